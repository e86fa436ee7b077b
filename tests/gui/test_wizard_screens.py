"""Every screen of the migration wizard can be read, even with long names."""

from PySide6.QtWidgets import QListWidget, QScrollArea

from hpcferry.demo.centers import practice_centers
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.window import Window
from tests.gui.test_screens import faults_in
from tests.rig.user import User
from tests.rig.wizard_screens import migration_tour

SITES = "lakeside-supercomputing-center-of-the-old-university", "hilltop-national-center-for-climate-computing"
PROJECT = "drifting_buoys_of_the_southern_ocean_quality_controlled_1990_to_2020_version_17"


def test_no_text_is_cut_off_and_no_page_is_too_wide(qtbot, stack, quick_probes, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.sftp.speed_test.SAMPLE_SECONDS", 0.01)
    demo = stack.enter_context(practice_centers())
    config = demo.ssh_config.read_text()
    demo.ssh_config.write_text(
        config.replace("Host lakeside", f"Host {SITES[0]}").replace("Host hilltop", f"Host {SITES[1]}")
    )
    user = User(qtbot, Window(Bridge(demo.ssh_config, demo.home), {}, []))
    stack.callback(user.quit)
    user.window.resize(1280, 720)
    top = demo.ssh_config.parent
    faults = []
    for name, screen in migration_tour(user.window, top / "lakeside", top / "hilltop", SITES, PROJECT):
        faults += [f"{name}: {fault}" for fault in faults_in(screen)]
        areas = user.window.stage.wizard.findChildren(QScrollArea)
        faults += [f"{name}: too wide" for area in areas if area.horizontalScrollBar().isVisible()]
        if user.window.stage.wizard.findChild(QListWidget, "steps").verticalScrollBar().isVisible():
            faults.append(f"{name}: the steps do not fit")
    assert not faults, "\n".join(faults)
    assert user.window.size().toTuple() == (1280, 720)
