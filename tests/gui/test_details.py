"""Looking into a transfer."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from hpcferry.gui.widgets import link_button
from hpcferry.model.jobs.pace import Bandwidth, Pace
from hpcferry.model.jobs.status import JobState
from tests.rig.trees import MIB, noise, write


def cells(table):
    model = table.model()
    return [[model.index(row, column).data().strip() for column in range(3)] for row in range(model.rowCount())]


def test_a_click_on_a_job_shows_its_files_which_can_be_searched_and_exported(open_window, centers, a, tmp_path):
    b = centers.start("b", faults={"hold_writes_from": 2 * MIB})
    write(a.root / "run/<b>big", noise(8 * MIB))
    write(a.root / "run/small.nc")
    write(a.root / "run/secret", mode=0)
    user = open_window(a.at(), b.at())
    user.drag("run", user.left, user.right)
    row, height = user.job(1, JobState.RUNNING), user.window.lower_panel.jobs.height()
    QTest.mouseClick(row.title, Qt.MouseButton.LeftButton)
    panel = user.details
    user.until(lambda: ["run/<b>big", "8.4 MB", "Sending · 2.1 MB (25%)"] in cells(panel.table))
    user.until(lambda: "the destination (b)" in panel.limit.text())
    assert panel.graph.isVisible() and panel.x() > row.width()
    assert panel.summary.text().startswith("8.4 MB in 3 files") and user.window.lower_panel.jobs.height() > height

    b.set_faults()
    user.job(1, JobState.INCOMPLETE)
    user.until(lambda: panel.tabs.tabText(2) == "Done (2)" and "Took" in panel.summary.text())
    [[path, _, reason]] = user.until(lambda: cells(panel.table))
    assert (path, reason.startswith("Permission denied"), panel.limit.isHidden()) == ("run/secret", True, True)
    QTest.mouseClick(panel.tabs, Qt.MouseButton.LeftButton, pos=panel.tabs.tabRect(2).center())
    QTest.keyClicks(panel.search, "*.nc")
    user.until(lambda: cells(panel.table) == [["run/small.nc", "4 B", "Copied and verified"]])

    for action, count in zip(panel.export_menu.actions(), (3, 1), strict=True):
        action.trigger()
        dialog = user.dialog()
        dialog.focusWidget().setText(str(tmp_path / f"list{count}"))
        dialog.accept()
        user.until(lambda count=count: f"list of {count} file" in panel.note.text())
        assert len((tmp_path / f"list{count}.csv").read_bytes().splitlines()) == 1 + count
    user.click(row.details_button)
    user.until(
        lambda: (
            not user.details
            and user.window.lower_panel.jobs.height() < user.window.lower_panel.jobs.content_height() + 10
        )
    )


def test_the_window_looks_into_a_job_of_another_program_and_pauses_it(open_window, ferry, tmp_path):
    ferry.start(write(tmp_path / "big", noise(4 * MIB)), tmp_path / "to", pace=Pace(limit=1000))
    user = open_window(tmp_path, tmp_path)
    row = user.job(1, JobState.RUNNING)
    user.click(row.details_button)
    user.until(lambda: user.details.limit.text() == "Limited by a speed limit that you have set.")
    user.click(row.pause_button)
    user.job(1, JobState.PAUSED)
    assert ferry.end().status.state is JobState.PAUSED
    user.until(lambda: [path for path, *_ in cells(user.details.table)] == ["big"] and user.details.tabs.currentIndex())


def test_finished_files_are_listed_in_natural_order(open_window, tmp_path):
    for name in ("f10", "f9", "F2"):
        write(tmp_path / "from/run" / name)
    (tmp_path / "to").mkdir()
    user = open_window(tmp_path / "from", tmp_path / "to")
    user.drag("run", user.left, user.right)
    user.click(user.job(1, JobState.DONE).details_button)
    assert [path for path, *_ in user.until(lambda: cells(user.details.table))] == ["run/F2", "run/f9", "run/f10"]


def test_a_job_that_copies_nothing_says_why(open_window, tmp_path):
    write(tmp_path / "from/old")
    (tmp_path / "from/empty").mkdir()
    (tmp_path / "to").mkdir()
    user = open_window(tmp_path / "from", tmp_path / "to")
    results = []
    for job, names in enumerate((["old"], ["old"], ["empty"], ["old", "new"]), 1):
        write(tmp_path / "from/new")
        user.left.navigator.refresh()
        user.select(user.left, *names)
        user.press("F5")
        results.append(user.job(job, JobState.DONE).detail.text())
    assert results[1:] == [
        "Nothing to copy: the destination already has the file, judged by size and time",
        "Nothing to copy: no files were found",
        "1 file copied and verified, 1 already there. “Already there” is judged by size and time.",
    ]


def test_progress_does_not_make_the_window_measure_its_lower_panel_again(open_window, tmp_path):
    write(tmp_path / "from/big", noise(16 * MIB))
    (tmp_path / "to").mkdir()
    user = open_window(tmp_path / "from", tmp_path / "to")
    lower = user.window.lower_panel
    user.window.bridge.engine.set_bandwidth(Bandwidth("2 MB/s")).result()
    user.drag("big", user.left, user.right)
    row = user.job(1, JobState.RUNNING)
    user.until(lambda: row.status.progress.fraction > 0.2)
    changes = []
    lower.height_changed.connect(lambda: changes.append(row.status.state))
    user.until(lambda: row.status.progress.fraction > 0.4)
    assert JobState.RUNNING not in changes


def test_the_second_half_of_a_double_click_does_not_press_a_button_that_has_moved_under_the_pointer(qtbot):
    presses = []
    button = link_button("Cancel", lambda: presses.append(1))
    qtbot.addWidget(button)
    QTest.mouseDClick(button, Qt.MouseButton.LeftButton)
    QTest.mouseRelease(button, Qt.MouseButton.LeftButton)
    assert not presses
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    assert presses
