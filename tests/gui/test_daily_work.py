"""Links, groups, typing paths, keeping a folder up to date, and the choices of saved and waiting jobs."""

import time

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QComboBox

from hpcferry.config.saved_jobs import SavedJobs
from hpcferry.config.site_book import SiteBook
from hpcferry.gui.commands import Command
from hpcferry.gui.dialogs.conflict_choice import ConflictChoice
from hpcferry.gui.panes.folder_model import GROUP, NAME
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite
from tests.rig.trees import LONG_AGO, all_below, write
from tests.rig.user import rows, words


def cell(pane, name, column, role=Qt.ItemDataRole.DisplayRole):
    return pane.table.folder.index(rows(pane).index(name), column).data(role)


def test_a_pane_shows_where_links_lead_and_a_copy_can_follow_them(open_window, a, tmp_path):
    write(a.root / "pool/<b>grid", mode=0o600)
    (a.root / "run").mkdir()
    (a.root / "run/grid").symlink_to("../pool/<b>grid")
    (a.root / "lost").symlink_to("nowhere")
    (tmp_path / "to").mkdir(mode=0o750)
    user = open_window(a.at(), tmp_path / "to")
    user.select(user.left, "lost")
    user.until(lambda: user.left.summary.text() == "lost → nowhere (not found)")
    assert "nowhere" in cell(user.left, "lost", NAME, Qt.ItemDataRole.ToolTipRole)

    user.select(user.left, "run")
    user.press("Ctrl+F5")
    dialog = user.dialog()
    user.until(lambda: dialog.results.status.text() == "1 file, 0 B.")
    dialog.links.setCurrentText("Copy the data that a link leads to")
    user.until(lambda: dialog.results.status.text() == "1 file, 4 B.")
    dialog.permissions.setCurrentText("Like the destination folder")
    user.click("Copy")
    user.job(1, JobState.DONE)
    assert (tmp_path / "to/run/grid").lstat().st_mode == 0o100640


def test_the_group_is_shown_and_changed(open_window, a, tmp_path):
    write(a.root / "run/file")
    user = open_window(a.at(), tmp_path)
    user.select(user.left, "run")
    assert "owner researcher, group" in user.left.summary.text()
    user.press("Ctrl+Shift+O")
    assert not user.left.table.isColumnHidden(GROUP)
    user.window.commands[Command.GROUP].trigger()
    box = user.dialog().findChild(QComboBox)
    assert box.count()
    box.setCurrentText("mistyped")
    user.press("Return")
    assert "Choose one of your groups" in words(user.dialog())
    box.setCurrentText("4242")
    user.click("Also for everything")
    user.click("Apply")
    user.until(lambda: cell(user.left, "run", GROUP) == "project")
    assert (a.root / "run/file").stat().st_gid == 4242
    user.quit()
    assert open_window().left.table.shows_owners


def test_the_path_bar_completes_names_and_knows_variables(open_window, a, tmp_path):
    write(a.home / ".profile", f"export WORK={a.root}\n".encode())
    for name in ("run41/file", "run42/output/file", "readme"):
        write(a.root / name)
    (a.root / "removed").symlink_to("nothing")
    user = open_window("a:~", tmp_path)
    user.left.take_focus()
    user.press("Ctrl+L")
    field, completion = user.left.path_bar.field, user.left.completion
    QTest.keyClicks(field, "$WORK/r")
    user.until(lambda: completion.offered == ["$WORK/run41/", "$WORK/run42/"])
    QTest.keyClick(completion.popup, Qt.Key.Key_Tab)
    assert field.text() == "$WORK/run4"
    QTest.keyClicks(field, "2/O")
    QTest.keyClick(field, Qt.Key.Key_Tab)
    user.until(lambda: field.text() == "$WORK/run42/output/")
    QTest.keyClick(field, Qt.Key.Key_Return)
    user.until(lambda: user.left.location.path == bytes(a.root / "run42/output"))


def test_one_click_keeps_a_folder_up_to_date(open_window, a, tmp_path):
    write(a.root / "run/first.nc")
    (tmp_path / "to").mkdir()
    user = open_window(a.at(), tmp_path / "to")
    user.select(user.left, "run")
    user.window.commands[Command.WATCH].trigger()
    row = user.job(1, JobState.WAITING)
    user.until(lambda: "1 file copied" in row.detail.text() and rows(user.right) == ["run"])
    write(a.root / "run/open.nc", mtime=time.time())
    write(a.root / "run/run.log", mtime=time.time())
    user.click("Look now", row)
    user.until(lambda: "2 files copied · 1 still being written" in row.detail.text())
    user.click(row.cancel_button)
    assert user.job(1, JobState.CANCELLED).detail.text() == "No longer kept up to date. The copies stay."
    assert all_below(tmp_path / "to/run") == ["first.nc", "run.log"]


def test_keeping_up_to_date_asks_before_it_first_replaces_a_file(open_window, tmp_path):
    write(tmp_path / "from/run/file", b"new", mtime=LONG_AGO + 9)
    write(tmp_path / "to/run/file", b"older")
    user = open_window(tmp_path / "from", tmp_path / "to")
    user.select(user.left, "run")
    user.press("Shift+F9")
    assert "gets all new and changed files" in words(user.dialog())
    user.click("Keep up to date")
    user.until(lambda: (tmp_path / "to/run/file").read_bytes() == b"new")


def test_a_saved_job_has_an_answer_to_conflicts(open_window, tmp_path, home):
    write(tmp_path / "from/run/file")
    (tmp_path / "to").mkdir()
    user = open_window(tmp_path / "from", tmp_path / "to")
    user.drag("run", user.left, user.right)
    row = user.job(1, JobState.DONE)
    user.click(row.more_button)
    next(action for action in row.menu.actions() if "Save" in action.text()).trigger()
    row.menu.hide()
    choice = user.dialog().findChild(ConflictChoice)
    assert choice.policy is OnConflict.NEWER
    choice.setCurrentText("Keep both")
    user.click("Save")
    user.until(lambda: SavedJobs(home).all()[0])
    assert SavedJobs(home).named("run").request.on_conflict is OnConflict.RENAME


def test_a_scheduled_run_opens_no_dialog_for_a_conflict(open_window, command, tmp_path, home, monkeypatch):
    write(tmp_path / "from/run/file", b"new")
    write(tmp_path / "to/run/file", b"other")
    command("copy", tmp_path / "from/run", tmp_path / "to", "--dry-run", "--save-as", "x", "--schedule", "every 6 h")
    monkeypatch.setattr("hpcferry.model.units.schedules.Schedule.next_after", lambda *_: 1)
    user = open_window(tmp_path / "from", tmp_path / "to")
    row = user.job(1, JobState.INCOMPLETE)
    assert (tmp_path / "to/run/file").read_bytes() == b"other"
    user.click(row.retry_button)
    user.click("Replace")
    user.job(1, JobState.DONE)
    assert command("saved", "on-conflict", "x", "skip").returncode == 0
    assert SavedJobs(home).named("x").request.on_conflict is OnConflict.SKIP


def test_the_banner_offers_loads_if_only_one_side_answers(open_window, net, home):
    for name in "ab":
        SiteBook(home).save(SshSite(name), name)
    write(net.a.root / "run/file")
    user = open_window(net.a.at(), net.b.at())
    net.switch("a")
    user.drag("run", user.left, user.right)
    user.click("Carry in loads", user.window.lower_panel.banner)
    assert "loads" in words(user.dialog()).lower()
    user.press("Return")
    user.until(lambda: user.window.lower_panel.banner.picture.isVisible())
    net.switch("b")
    user.job(1, JobState.DONE)
    assert all_below(net.b.root) == ["run/", "run/file"]
