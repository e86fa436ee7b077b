"""Looking into a transfer."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from hpcferry.model.jobs.pace import Pace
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
    row, height = user.job(1, JobState.RUNNING), user.window.jobs.height()
    QTest.mouseClick(row.title, Qt.MouseButton.LeftButton)
    panel = row.details
    user.until(lambda: ["run/<b>big", "8.4 MB", "Sending · 2.1 MB (25%)"] in cells(panel.table))
    user.until(lambda: "the destination (b)" in panel.limit.text())
    assert panel.summary.text().startswith("8.4 MB in 3 files") and user.window.jobs.height() > height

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
    user.until(lambda: not row.details and user.window.jobs.height() < user.window.jobs.content_height() + 10)


def test_the_window_looks_into_a_job_of_another_program_and_pauses_it(open_window, ferry, tmp_path):
    ferry.start(write(tmp_path / "big", noise(4 * MIB)), tmp_path / "to", pace=Pace(limit=1000))
    user = open_window(tmp_path, tmp_path)
    row = user.job(1, JobState.RUNNING)
    user.click(row.details_button)
    user.until(lambda: row.details.limit.text() == "Limited by a speed limit that you have set.")
    user.click(row.pause_button)
    user.job(1, JobState.PAUSED)
    assert ferry.end().status.state is JobState.PAUSED
    user.until(lambda: [path for path, *_ in cells(row.details.table)] == ["big"] and row.details.tabs.currentIndex())
