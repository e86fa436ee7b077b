"""Tests connecting to sites, browsing folders, and creating, renaming and deleting files."""

import os

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from hpcferry.gui.panes.folder_model import MODIFIED, SIZE, FolderModel
from hpcferry.model.files.entries import Entry, Kind
from tests.rig.center import PASSWORD, USER, free_port
from tests.rig.trees import LONG_AGO, names, noise, write
from tests.rig.user import rows, words


def test_a_host_from_the_ssh_config_connects_with_one_choice(open_window, a):
    write(a.home / "notes.txt")
    user = open_window()
    hosts = user.right.connect_page.hosts
    user.until(lambda: hosts.count() == 1)
    hosts.setCurrentRow(0)
    user.click(user.right.connect_page.button)
    user.until(lambda: rows(user.right) == ["notes.txt"])
    assert user.right.chooser.state.text() == "connected"
    assert user.right.free_space.text().endswith("B free")


def test_a_typed_site_shows_its_fingerprint_and_asks_for_the_password(open_window, centers):
    new = centers.start("new", known=False, sshd="PasswordAuthentication yes\nPubkeyAuthentication no")
    user = open_window()
    user.until(lambda: user.left.location)
    user.press("Tab")
    user.enter(f" {USER}@127.0.0.1:{new.port} ")
    assert "SHA256:" in words(user.dialog())
    user.click("Trust")
    user.until(lambda: "Password for" in words(user.dialog()))
    user.enter("wrong")
    user.until(lambda: "not accepted" in words(user.dialog()))
    user.enter(PASSWORD)
    user.until(lambda: user.right.location)
    assert new.host_key.split()[1] in centers.known_hosts.read_text()


def test_a_site_that_does_not_answer_says_so_in_its_pane(open_window):
    user = open_window()
    user.until(lambda: user.left.location)
    user.press("Tab")
    user.enter(f"127.0.0.1:{free_port()}")
    user.until(lambda: "refused the connection" in words(user.right))
    assert user.right.messages.button.text() == "Try again"


def test_keys_and_breadcrumbs_lead_through_folders(open_window, a, b):
    write(a.root / "one/two/f")
    user = open_window(a.at(), b.at())
    for keys, expected in ((["Return"], "two"), (["Return"], "f"), (["Backspace"], "two"), (["Alt+Left"], "f")):
        user.press(*keys)
        user.until(lambda expected=expected: rows(user.left) == [expected])
    user.until(lambda: user.left.path_bar.crumbs[-3].isVisible())
    user.click(user.left.path_bar.crumbs[-3])
    user.until(lambda: rows(user.left) == ["one"])
    user.press("Ctrl+L")
    user.enter("one/two")
    user.until(lambda: rows(user.left) == ["f"])
    user.press("Ctrl+L")
    user.enter("/no/such")
    user.until(lambda: "No such file" in words(user.left))
    assert rows(user.left) == ["f"]
    user.press("Tab")
    assert user.window.active is user.right


def test_sorting_hiding_filtering_and_the_selections_total(open_window, a, b):
    write(a.root / "run10", noise(1000), mtime=LONG_AGO - 1)
    write(a.root / "run9", noise(2000))
    write(a.root / ".hidden")
    write(a.root / "z/f")
    user = open_window(a.at(), b.at())
    pane = user.left
    assert rows(pane) == ["z", "run9", "run10"]
    assert pane.summary.text() == "3 items, 1 hidden"
    for column in (SIZE, MODIFIED):
        pane.table.sortByColumn(column, Qt.SortOrder.AscendingOrder)
        assert rows(pane) == ["z", "run10", "run9"]
    user.press("Down", "Space", "Insert")
    assert pane.summary.text() == "2 selected, 3.0 kB"
    user.press("Ctrl+H")
    assert ".hidden" in rows(pane) and pane.summary.text() == "2 selected, 3.0 kB"
    user.press("Ctrl+F")
    user.enter("RUN1")
    assert rows(pane) == ["run10"]


def test_new_folder_rename_and_delete_at_a_site(open_window, a, b):
    write(a.root / "taken")
    user = open_window(a.at(), b.at())
    user.press("F7")
    user.enter(" results ")
    user.until(lambda: [entry.name for entry in user.left.table.selected] == [b"results"])
    user.press("F2")
    user.enter("taken")
    user.until(lambda: "The name is taken" in words(user.left))
    user.press("F2")
    user.enter("final")
    user.until(lambda: rows(user.left) == ["final", "taken"])
    user.press("Shift+Del")
    assert "cannot be undone" in words(user.dialog())
    user.press("Return")  # the default button is Cancel
    assert names(a.root) == ["final", "taken"]
    user.press("Shift+Del")
    user.click("Delete")
    user.until(lambda: rows(user.left) == ["taken"])
    assert names(a.root) == ["taken"]


@pytest.mark.needs_linux("a trash in the test's own home folder")
def test_deleting_on_this_computer_uses_the_trash(open_window, tmp_path):
    file = write(tmp_path / "user/work/draft.txt")
    user = open_window(file.parent, tmp_path)
    user.select(user.left, "draft.txt")
    user.press("F8")
    user.click("Move to trash")
    user.until(lambda: not rows(user.left))
    assert [path.read_bytes() for path in tmp_path.glob("user/*/Trash/files/draft.txt")] == [b"data"]


def test_names_are_never_read_as_markup(open_window, a, b):
    write(a.root / "<h1>x&y")
    write(a.root / os.fsdecode(b"caf\xe9"))
    user = open_window(a.at(), b.at())
    assert rows(user.left) == ["<h1>x&y", r"caf\xe9"]
    user.select(user.left, "<h1>x&y")
    user.press("F8")
    assert "<h1>x&y" in words(user.dialog())
    assert {label.textFormat() for label in user.window.findChildren(QLabel)} == {Qt.TextFormat.PlainText}


def test_panes_folders_and_geometry_are_restored_after_a_restart(open_window, a, b):
    write(a.root / "sub/.f")
    write(b.root / "gone/f")
    user = open_window(a.at("sub"), b.at("gone"))
    user.press("Ctrl+H")
    user.window.resize(760, 600)
    user.quit()
    (b.root / "gone").rename(b.root / "away")
    user = open_window()
    user.until(lambda: rows(user.left) == [".f"] and user.right.location)
    assert user.right.location.path == bytes(b.home)
    assert user.window.size().toTuple() == (760, 600)


def test_the_folder_model_keeps_qts_rules(qapp, qtmodeltester):
    model = FolderModel()
    model.set_entries([Entry(kind.value.encode(), kind, 1, 2, 0o644) for kind in Kind])
    qtmodeltester.check(model)
    model.set_filter("f*")
    assert model.rowCount() == 2
