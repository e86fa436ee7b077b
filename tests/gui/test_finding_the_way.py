"""The sidebar, the toolbar, the lower panel, the settings and the manual."""

import json
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import Qt, QUrl
from PySide6.QtTest import QTest

from hpcferry.gui.commands import Command
from hpcferry.gui.panes.file_icons import file_icon
from hpcferry.gui.program.manual import ManualDialog
from hpcferry.gui.sidebar.rows import area_row
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.storage import Area, AreaKind, AreaRule, AreaUse, FreeSpace
from hpcferry.ssh.quotas import quota_in
from tests.rig.trees import write
from tests.rig.user import rows, words


def sidebar_row(user, name):
    return next((row for row in user.window.sidebar.rows if row.name == name), None)


def click_in_sidebar(user, name):
    sidebar = user.window.sidebar
    number = sidebar.rows.index(user.until(lambda: sidebar_row(user, name)))
    point = sidebar.places.visualItemRect(sidebar.places.item(number)).center()
    QTest.mouseClick(sidebar.places.viewport(), Qt.MouseButton.LeftButton, pos=point)


def test_a_click_opens_a_site_in_the_active_pane_and_lists_its_storage_areas(open_window, a, tmp_path):
    write(a.home / "notes")
    user = open_window(tmp_path, tmp_path)
    click_in_sidebar(user, "a")
    user.until(lambda: "notes" in rows(user.left))
    home = user.until(lambda: sidebar_row(user, "Home"))
    assert (sidebar_row(user, "a").state, home.is_open, home.place) == ("connected", True, user.left.location)
    assert home.state.endswith(("free", "left")) and user.right.location.site is None


def test_at_the_first_start_a_site_opens_beside_this_computer(open_window, a):
    user = open_window()
    user.until(lambda: user.left.location)
    click_in_sidebar(user, "a")
    user.until(lambda: user.right.location)
    assert (user.left.location.site, user.right.location.site) == (None, "a")


def test_storage_areas_are_not_touched_until_the_user_asks(open_window, a, tmp_path):
    user = open_window(a.at(), tmp_path)
    assert not user.window.sidebar.areas.looking and not sidebar_row(user, "Home")
    click_in_sidebar(user, "Show storage areas")
    user.until(lambda: sidebar_row(user, "Home") and not sidebar_row(user, "Show storage areas"))


def test_an_area_shows_its_quota_and_when_it_expires(monkeypatch):
    quota = quota_in(b"==lustre user me\n/work 750 1000 2000 - 5 0 0 -\n")
    space = FreeSpace("disk", 10**12, quota_bytes=quota.bytes_left, quota_limit=quota.bytes_limit)
    monkeypatch.setattr("time.time", lambda: 0)
    area = Area(Location("a", b"/ws"), AreaRule("Workspace ocean", "", AreaKind.WORKSPACE), expires=12.5 * 86400)
    row = area_row(AreaUse(area, space, 0), None, is_open=False)
    assert (row.spoken, row.fullness) == ("ocean, 256 kB left, Expires in 12 days", 0.75)


def test_the_sidebar_works_by_keyboard_and_stays_hidden_after_a_restart(open_window, a, tmp_path):
    user = open_window(tmp_path, tmp_path)
    user.until(lambda: sidebar_row(user, "a"))
    user.press("Ctrl+D", "Down", "Return")
    user.until(lambda: user.left.location and user.left.location.site == "a")
    user.window.resize(900, 720)
    user.until(user.window.sidebar.isHidden)
    user.window.resize(1280, 720)
    user.until(user.window.sidebar.isVisible)
    user.press("Ctrl+Shift+B")
    user.quit()
    user = open_window()
    user.window.resize(1280, 720)
    user.until(lambda: user.window.centralWidget().width() == 1280)
    assert user.window.sidebar.isHidden()


@pytest.mark.needs_unix("disks that are mounted in a folder")
def test_a_disk_is_in_the_sidebar_while_it_is_plugged_in(open_window, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.system.disks.mount_folders", lambda: [tmp_path / "media"])
    user = open_window(tmp_path, tmp_path)
    write(tmp_path / "media/Field data/core.csv")
    user.until(lambda: sidebar_row(user, "Field data"))
    user.press("Ctrl+D", "Down", "Return")
    user.until(lambda: rows(user.left) == ["core.csv"])
    (tmp_path / "media/Field data").rename(tmp_path / "unplugged")
    user.until(lambda: not sidebar_row(user, "Field data"))


def test_each_site_keeps_a_color_of_its_own(open_window, a, b, home):
    user = open_window(a.at(), b.at())
    user.until(lambda: sidebar_row(user, "b"))
    colors = user.left.chooser.color, user.right.chooser.color
    assert colors[0] is not colors[1] and sidebar_row(user, "b").color is colors[1]
    user.quit()
    layout = json.loads((home / "window.json").read_text())
    assert layout["colors"] == {"a": colors[0].name, "b": colors[1].name}
    layout["colors"] = {"a": "PINK", "b": ["no color"]}
    (home / "window.json").write_text(json.dumps(layout))
    user = open_window()
    user.until(lambda: user.left.location)
    assert user.left.chooser.color.name == "PINK"


def test_files_have_icons_by_their_type():
    assert file_icon(b"sst.NC") is file_icon(b"run.h5") is not file_icon(b"nc")
    assert file_icon(b"nc") is file_icon(b"data.unknown")


def test_the_first_button_says_where_a_copy_goes_and_the_lower_panel_fits_its_jobs(open_window, a, b):
    write(a.root / "f")
    user = open_window(a.at(), b.at())
    window = user.window
    user.select(user.left, "f")
    assert window.toolbar.copy_button.text() == "Copy to b"
    for job in (1, 2):
        user.click(window.toolbar.copy_button)
        user.job(job, JobState.DONE)
    user.until(lambda: abs(window.lower_panel.jobs.height() - window.lower_panel.jobs.content_height()) < 10)
    assert not window.lower_panel.jobs.verticalScrollBar().isVisible()
    with_jobs = window.lower_panel.height()
    user.click(window.lower_panel.clear_button)
    user.until(lambda: window.lower_panel.height() < with_jobs - 40)
    window.levels.moveSplitter(300, 1)
    chosen = window.lower_panel.height()
    window.levels.fit()
    assert window.lower_panel.height() == window.saved_layout()["lower_height"] == chosen
    QTest.mouseDClick(window.levels.handle(1), Qt.MouseButton.LeftButton)
    user.until(lambda: window.lower_panel.height() < with_jobs)


def test_a_pane_keeps_its_rows_while_a_slow_folder_opens(open_window, centers, tmp_path):
    a = centers.start("a", faults={})
    write(a.root / "slow/f")
    user = open_window(a.at(), tmp_path)
    a.set_faults(hold=["readdir"])
    user.select(user.left, "slow")
    user.press("Return")
    user.until(lambda: user.left.summary.text() == "Opening slow…")
    assert user.left.table.isVisible() and rows(user.left) == ["slow"]
    user.click(user.left.stop_button)
    assert user.left.stop_button.isHidden() and not user.left.navigator.pending_location
    a.set_faults()


def test_settings_that_are_not_saved_are_shown_before_the_dialog_closes(open_window, home):
    user = open_window()
    user.window.commands[Command.BANDWIDTH].trigger()
    dialog = user.dialog()
    user.enter("fast")
    user.until(lambda: "is not a rate" in words(dialog))
    dialog.section.rate.setText("1,5 MB/s")
    dialog.titles.setCurrentRow(0)
    user.press("Escape")
    assert "not saved" in words(dialog) and dialog.section.title == "Speed limit"
    user.click("Save")
    user.until(lambda: "Saved." in words(dialog))
    assert 'limit = "1,5 MB/s"' in (home / "settings.toml").read_text()
    dialog.titles.setCurrentRow(len(dialog.sections) - 1)
    dialog.section.command.setCurrentText(editor := f'"{Path(sys.executable).as_posix()}" --wait')
    user.click("Save")
    user.until(lambda: user.window.bridge.engine.settings().result().editor == editor)


def test_help_opens_the_manual_at_the_page_for_the_screen_and_follows_its_links(open_window):
    user = open_window()
    user.window.commands[Command.HOOKS].trigger()
    user.dialog()
    user.press("Shift+F1")
    manual = user.until(lambda: user.window.findChild(ManualDialog))
    assert manual.text.toPlainText().startswith("Saved jobs and hooks")
    user.until(lambda: manual.text.cursorForPosition(manual.text.rect().topLeft()).position() > 1000)
    user.click("Contents", manual)
    manual.text.anchorClicked.emit(QUrl("recipes/two-vpns.md"))
    manual.text.anchorClicked.emit(QUrl("../hopping.md#the-cache"))
    assert manual.text.toPlainText().startswith("Between VPNs")
