"""The trash, Undo, and Forward."""

from hpcferry.gui.commands import Command
from tests.rig.trees import names, write
from tests.rig.user import rows, words


def test_a_rename_and_a_deletion_are_undone_in_turn_and_logged(open_window, a, tmp_path):
    write(a.root / "run/one", bytes(1000))
    write(a.root / "run/deep/two", bytes(2000))
    user = open_window(a.at(), tmp_path)
    user.select(user.left, "run")
    user.press("F2")
    user.enter("old")
    user.select(user.left, "old")
    user.press("Del")
    user.until(lambda: "2 files, 3.0 kB" in words(user.dialog()))
    assert "quota" in words(user.dialog())
    user.click("Move to trash")
    user.until(lambda: not rows(user.left))
    assert user.window.commands[Command.UNDO].text() == "&Undo deleting “old”"
    user.click("Undo", within=user.left)
    user.until(lambda: rows(user.left) == ["old"])
    user.left.take_focus()
    user.press("Ctrl+Z")
    user.until(lambda: rows(user.left) == ["run"])
    assert names(a.root) == ["run"]
    assert not user.window.commands[Command.UNDO].isEnabled()
    for text in ("Renamed: ", "Moved to the trash: ", "Restored from the trash: ", "Renamed back: "):
        assert text + a.at() in user.window.lower_panel.log.toPlainText()


def test_the_trash_is_seen_restored_from_and_emptied(open_window, a, tmp_path):
    write(a.root / "one")
    write(a.root / "two")
    user = open_window(a.at(), tmp_path)
    user.select(user.left, "one", "two")
    user.press("Del")
    user.click("Move to trash")
    user.until(lambda: not rows(user.left))
    user.window.commands[Command.TRASH].trigger()
    trash = user.dialog()
    user.until(lambda: "2 items: 2 files, 8 B" in words(trash))
    trash.table.selectRow(0)
    user.click("Restore")
    user.until(lambda: rows(user.left) == ["one"])
    user.click("Empty")
    user.until(lambda: "In all: 1 file, 4 B" in words(user.dialog()))
    user.click("Delete permanently")
    user.until(lambda: "Deleted “two” permanently" in words(trash))
    assert names(a.root) == ["one"]
    assert not user.window.commands[Command.UNDO].isEnabled() and user.left.messages.isHidden()


def test_if_the_trash_fails_only_the_user_makes_the_deletion_final(open_window, centers, tmp_path):
    a = centers.start("a", faults={"refuse": ["mkdir"]})
    write(a.root / "f")
    user = open_window(a.at(), tmp_path)
    user.select(user.left, "f")
    user.press("Del")
    user.click("Move to trash")
    user.click("Delete permanently", within=user.left)
    assert names(a.root) == ["f"]
    user.click("Delete permanently")
    user.until(lambda: not rows(user.left))
    user.left.take_focus()
    user.press("Ctrl+Z")
    assert "cannot be undone" in words(user.left)


def test_no_restoring_is_offered_from_a_trash_that_was_deleted_with_its_folder(open_window, a):
    write(a.root / "run/f")
    user = open_window(a.at("run"), a.at())
    for pane, name, key, button in ((user.left, "f", "Del", "Move to"), (user.right, "run", "Shift+Del", "Delete")):
        user.select(pane, name)
        user.press(key)
        user.click(button)
        user.until(lambda pane=pane: not rows(pane))
    user.right.take_focus()
    user.press("Ctrl+Z")
    assert not user.window.commands[Command.UNDO].isEnabled()


def test_forward_returns_from_back_until_another_folder_is_opened(open_window, tmp_path):
    write(tmp_path / "top/one/two/f")
    user = open_window(tmp_path / "top", tmp_path)
    steps = [("Return", "two"), ("Return", "f"), ("Alt+Left", "two"), ("Alt+Left", "one"), ("Alt+Right", "two")]
    for key, expected in steps:
        user.press(key)
        user.until(lambda expected=expected: rows(user.left) == [expected])
    assert user.left.forward_button.isEnabled()
    user.press("Backspace")
    user.until(lambda: rows(user.left) == ["one"])
    assert not user.left.forward_button.isEnabled()
