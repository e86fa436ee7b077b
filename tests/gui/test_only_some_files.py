"""Copy with options, and dragging the results of Find."""

from hpcferry.gui.panes.dragged_files import DraggedFilesMimeData
from hpcferry.model.jobs.status import JobState
from tests.rig.trees import all_below, write


def test_copy_with_options_previews_what_will_go_and_then_copies_that(open_window, tmp_path):
    for name in ("out/a.nc", "out/b.nc", "logs/a.log"):
        write(tmp_path / "from/run" / name)
    write(tmp_path / "to/run/out/b.nc", b"older")
    user = open_window(tmp_path / "from", tmp_path / "to")
    user.select(user.left, "run")
    user.press("Ctrl+F5")
    dialog = user.dialog()
    user.until(lambda: dialog.results.status.text() == "3 files, 12 B.")
    dialog.only.setPlainText("*.grib")
    user.until(lambda: dialog.results.status.text() == "No file matches.")
    dialog.list_file.setText(str(tmp_path / "no list"))
    user.click("Copy")
    user.until(dialog.messages.isVisible)

    dialog.list_file.clear()
    dialog.only.setPlainText("*.nc")
    user.until(lambda: dialog.results.status.text() == "2 files, 8 B.")
    assert [found.path for found in dialog.results.table.rows] == [b"run/out/a.nc", b"run/out/b.nc"]
    dialog.conflicts.setCurrentText("Keep both")
    dialog.verify.setCurrentText("By size only")
    user.click("Copy")
    assert user.job(1, JobState.DONE).status.outcome.startswith("2 files copied and size-checked")
    assert all_below(tmp_path / "to/run") == ["out/", "out/a.nc", "out/b (2).nc", "out/b.nc"]


def test_results_of_find_are_dragged_and_keep_their_folders_if_names_clash(open_window, tmp_path):
    for name in ("one/out.nc", "one/single.nc", "two/out.nc", "two/a.log"):
        write(tmp_path / "runs" / name)
    (tmp_path / "to").mkdir()
    user = open_window(tmp_path / "runs", tmp_path / "to")
    user.press("Ctrl+Shift+F")
    dialog = user.dialog()
    for job, pattern in enumerate(("single", "out"), 1):
        dialog.field.setText(pattern)
        dialog.field.setFocus()
        user.click("Find")
        user.until(lambda: "found" in dialog.results.status.text())
        dialog.results.table.selectAll()
        user.drop(DraggedFilesMimeData(dialog.results.table.dragged_files), user.right)
        user.job(job, JobState.DONE)
    assert all_below(tmp_path / "to") == [
        *("runs/", "runs/one/", "runs/one/out.nc", "runs/two/", "runs/two/out.nc", "single.nc")
    ]
