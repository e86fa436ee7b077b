"""Starting transfers, and following them."""

import pytest
from PySide6.QtCore import QMimeData, Qt, QUrl

from hpcferry.model.jobs.status import JobState
from tests.rig.ferry import checkpointed
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write
from tests.rig.user import rows, words

SHIFT = Qt.KeyboardModifier.ShiftModifier


@pytest.mark.parametrize("onto", [None, "sub"])
def test_a_drag_copies_into_the_pane_or_into_a_folder_in_it(open_window, a, b, onto):
    write(a.root / "run/f")
    write(b.root / "sub/other")
    user = open_window(a.at(), b.at())
    user.drag("run", user.left, user.right, onto=onto)
    row = user.job(1, JobState.DONE)
    assert "a → this computer → b" in row.route.text() and row.detail.text() == "1 file copied and verified"
    assert snapshot(b.root / (onto or "") / "run") == snapshot(a.root / "run")
    user.until(lambda: onto or "run" in rows(user.right))
    assert a.logins == 1
    assert b.logins == 1
    user.click(user.window.lower_panel.clear_button)
    user.until(lambda: not user.window.lower_panel.jobs.rows)


def test_a_drop_from_the_desktop_uploads_and_never_tells_the_desktop_to_delete(open_window, a, b):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(write(a.root / "ü #1.txt"))])
    user = open_window(a.at(), b.at())
    assert user.drop(data, user.right, keys=SHIFT).dropAction() == Qt.DropAction.CopyAction
    user.click("Move")
    user.job(1, JobState.DONE)
    assert names(a.root) == []
    assert names(b.root) == ["ü #1.txt"]


def test_f5_copies_and_f6_moves_after_asking(open_window, a, b):
    for name in "xyz":
        write(a.root / name)
    user = open_window(a.at(), b.at())
    user.select(user.left, "x", "y")
    user.press("F5")
    user.job(1, JobState.DONE)
    user.select(user.left, "z")
    user.press("F6")
    assert "deleted from a" in words(user.dialog())
    user.press("Return")
    user.until(lambda: (rows(user.left), rows(user.right)) == (["x", "y"], ["x", "y", "z"]))


def test_a_folder_cannot_be_dropped_onto_itself(open_window, a):
    write(a.root / "run/f")
    user = open_window(a.at(), a.at())
    assert not user.drag("run", user.left, user.right, onto="run").isAccepted()


def test_dropping_onto_an_earlier_copy_offers_to_update_it_and_conflicts_show_both_sides(open_window, a, b):
    for name, later in (("stale", -9), ("edited", 9), ("edited too", 9)):
        write(a.root / "run" / name, b"A" * 11)
        write(b.root / "run" / name, b"B" * 11, mtime=LONG_AGO + later)
    write(b.root / "run/edited", b"B" * 22, mtime=LONG_AGO + 9)
    write(b.root / "run/edited too", b"B" * 22, mtime=LONG_AGO + 9)
    user = open_window(a.at(), b.at())
    user.drag("run", user.left, user.right)
    user.click("Merge")
    text = user.until(lambda: "At the destination" in (text := words(user.dialog())) and text)
    assert "11 B" in text and "22 B" in text and text.count("2020-09-1") == 2 and "(newer)" in text
    user.click("Do the same")
    user.click("Skip")
    assert user.job(1, JobState.DONE).status.progress.files_skipped == 2
    assert [(b.root / "run" / name).read_text()[0] for name in ("stale", "edited")] == ["A", "B"]


def test_pause_resume_and_cancel(open_window, centers, b, home):
    a = centers.start("a", faults={"hold_reads_from": 2 * MIB})
    write(a.root / "big", noise(8 * MIB))
    user = open_window(a.at(), b.at())
    user.drag("big", user.left, user.right)
    row = user.job(1, JobState.RUNNING)
    user.until(lambda: "2.1 MB of 8.4 MB" in row.detail.text() and "left" in row.detail.text())
    assert row.percent.text() == "24%"
    user.press("Ctrl+J", "Backtab", "Return")
    assert user.job(1, JobState.PAUSED).resume_button.hasFocus()
    user.press("Space", "Escape")
    assert user.left.table.hasFocus()
    user.click(user.job(1, JobState.RUNNING).cancel_button)
    user.job(1, JobState.CANCELLED)
    user.until(lambda: not drafts(b.root))
    assert names(b.root) == []


def test_a_job_interrupted_by_quitting_resumes_at_the_next_start(open_window, centers, b, home):
    a = centers.start("a", faults={"hold_reads_from": 2 * MIB})
    write(a.root / "big", noise(8 * MIB))
    user = open_window(a.at(), b.at())
    user.drag("big", user.left, user.right)
    user.until(lambda: checkpointed(home))
    user.quit()
    a.set_faults()
    open_window().job(1, JobState.DONE)
    assert snapshot(b.root / "big") == snapshot(a.root / "big")


def test_failed_files_are_listed_with_reasons_and_can_be_retried(open_window, a, b):
    write(a.root / "run/ok")
    write(a.root / "run/secret", mode=0)
    user = open_window(a.at(), b.at())
    user.drag("run", user.left, user.right)
    user.click(user.job(1, JobState.INCOMPLETE).failures_button)
    assert "run/secret\nPermission denied" in user.dialog().list.toPlainText()
    (a.root / "run/secret").chmod(0o600)
    user.click("Retry")
    assert user.job(1, JobState.DONE).detail.text() == "2 files copied and verified"


def test_the_banner_quotes_a_server_that_takes_no_login(open_window, centers, a):
    b = centers.start("b", sshd="MaxStartups 1", faults={"hold": ["write"]})
    write(a.root / "big", noise(MIB))
    user = open_window(a.at(), b.at())
    user.drag("big", user.left, user.right)
    user.until(lambda: "write" in dict(b.requests))
    with b.kept_busy() as earlier:
        b.drop_connections(only=earlier)
        user.until(lambda: "b accepts no login at the moment. It says" in words(user.window.lower_panel.banner))
    assert "VPN" not in words(user.window.lower_panel.banner)


def test_the_banner_asks_for_space_and_disappears_when_the_job_resumes(open_window, centers, a):
    b = centers.start("b", faults={"quota": MIB})
    write(a.root / "big", noise(3 * MIB))
    user = open_window(a.at(), b.at())
    banner = user.window.lower_panel.banner
    assert banner.isHidden()
    user.drag("big", user.left, user.right)
    user.until(lambda: "quota" in words(banner))
    b.set_faults()
    user.click(banner.button)
    user.job(1, JobState.DONE)
    assert banner.isHidden()
