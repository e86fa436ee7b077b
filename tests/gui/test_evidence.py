"""What the window says when files are left out, a folder has gone, or a site behaves unusually."""

import shutil

import pytest

from hpcferry.model.jobs.status import JobState
from tests.rig.ferry import checkpointed
from tests.rig.trees import MIB, names, noise, snapshot, write
from tests.rig.user import words


def test_a_job_whose_folder_has_gone_can_be_resumed_regardless_and_shows_what_it_left_out(open_window, centers, home):
    a = centers.start("a")
    b = centers.start("b", faults={"hold_writes_from": 2 * MIB})
    write(a.root / "run/sub/<b>big", noise(6 * MIB))
    write(a.root / "run/small")
    user = open_window(a.at(), b.at())
    user.drag("run", user.left, user.right)
    user.until(lambda: checkpointed(home) >= MIB)
    user.click(user.job(1, JobState.RUNNING).pause_button)
    row = user.job(1, JobState.PAUSED)
    b.set_faults()
    shutil.rmtree(a.root / "run/sub")
    user.click(row.resume_button)
    user.until(lambda: "may not be mounted" in words(user.window.lower_panel.banner))
    assert row.reason.text().endswith("resume regardless.") and row.status.progress.bytes_done >= MIB
    user.click(user.window.lower_panel.banner.regardless_button)
    row = user.job(1, JobState.DONE)
    assert row.detail.text() == "1 file copied and verified, 1 left out because the source is gone"
    user.click(row.left_out_button)
    assert "run/sub/<b>big\nLeft out because the source is gone." in user.dialog().list.toPlainText()


@pytest.mark.parametrize(("choice", "is_link"), [("Copy the data", False), ("Copy only the link", True)])
def test_dragging_a_link_to_a_folder_asks_what_is_meant(open_window, a, b, choice, is_link):
    write(a.home / "scratch/result")
    (a.root / "data").symlink_to(a.home / "scratch")
    user = open_window(a.at(), b.at())
    user.drag("data", user.left, user.right)
    assert "A link by itself holds no data" in words(user.dialog())
    user.click(choice)
    assert not user.job(1, JobState.DONE).left_out_button.isVisible()
    assert (b.root / "data").is_symlink() == is_link
    assert names(b.root / "data") == ["result"]


def test_a_site_that_forbids_renaming_is_written_to_in_place_after_asking(open_window, centers, a):
    b = centers.start("b", sshd="ForceCommand internal-sftp -P rename,posix-rename")
    write(a.root / "run/f")
    user = open_window(a.at(), b.at())
    user.drag("run", user.left, user.right)
    assert "b does not allow renaming files" in words(user.dialog())
    user.click("Copy anyway")
    user.job(1, JobState.DONE)
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


def test_a_comparison_warns_when_the_source_is_empty_and_its_copy_is_not(open_window, a, b):
    (a.root / "run").mkdir()
    write(b.root / "copy/only copy")
    user = open_window(a.at("run"), b.at("copy"))
    user.press("F9")
    user.click("Compare")
    dialog = user.until(lambda: hasattr(user.dialog(), "table") and user.dialog())
    assert "holds no files, but its copy holds 1. Its disk may not be mounted." in words(dialog)
    assert not dialog.delete.isChecked()
