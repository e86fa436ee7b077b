"""Copy with options, and dragging the results of Find."""

from hpcferry.gui.panes.dragged_files import DraggedFilesMimeData
from hpcferry.model.jobs.status import JobState
from tests.rig.trees import all_below, write
from tests.rig.user import words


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


def test_copy_with_options_warns_of_several_patterns_in_one_line(open_window, tmp_path):
    write(tmp_path / "from/run/a.nc")
    user = open_window(tmp_path / "from", tmp_path)
    user.select(user.left, "run")
    user.press("Ctrl+F5")
    dialog = user.dialog()
    dialog.leave_out.setPlainText("*.nc, *.log")
    user.until(lambda: "is read as one pattern" in words(dialog))
    dialog.leave_out.setPlainText("*.nc\nold run*")
    user.until(lambda: dialog.results.status.text() == "No file matches.")
    assert not dialog.messages.isVisible()


def test_only_some_files_are_kept_up_to_date(open_window, tmp_path):
    for name in ("1990.nc", "restart.dat"):
        write(tmp_path / "from/run" / name)
    (tmp_path / "to").mkdir()
    user = open_window(tmp_path / "from", tmp_path / "to")
    user.select(user.left, "run")
    user.press("Ctrl+F5")
    dialog = user.dialog()
    dialog.only.setPlainText("*.nc")
    user.click(dialog.watch)
    assert dialog.conflicts.currentText() == "Replace if newer"
    user.click("Copy")
    row = user.job(1, JobState.WAITING)
    for name in ("1991.nc", "restart2.dat"):
        write(tmp_path / "from/run" / name)
    user.click("Look now", row)
    user.until(lambda: "2 files copied" in row.detail.text())
    assert all_below(tmp_path / "to/run") == ["1990.nc", "1991.nc"]


def test_results_of_find_are_copied_by_a_button_but_not_onto_themselves(open_window, tmp_path):
    for name in ("runs/one/a.nc", "runs/two/b.nc"):
        write(tmp_path / name)
    user = open_window(tmp_path / "runs", tmp_path / "runs/one")
    user.press("Ctrl+Shift+F")
    dialog = user.dialog()
    user.enter("*.nc")
    user.until(lambda: "2 found" in dialog.results.status.text())
    assert not dialog.copy_button.isEnabled()
    dialog.results.table.selectAll()
    user.click("Copy to the other pane")
    assert "cannot be copied to where they are" in words(user.right)

    user.right.navigator.up()
    user.until(lambda: user.right.location == user.left.location)
    user.click("Copy to the other pane")
    user.job(1, JobState.DONE)
    assert (tmp_path / "runs/a.nc").exists()
    assert (tmp_path / "runs/b.nc").exists()
