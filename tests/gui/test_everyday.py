"""Comparing, saved jobs, filters, hooks, and the tools of a pane."""

import pytest
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QCheckBox, QComboBox, QLineEdit

from hpcferry.gui.commands import Command
from hpcferry.gui.tools.preview import PAGE
from hpcferry.model.jobs.status import JobState
from tests.rig.trees import LONG_AGO, MIB, names, snapshot, write
from tests.rig.user import rows, words


def cells(table, column=0):
    return [table.model().index(row, column).data().strip() for row in range(table.model().rowCount())]


def check_box(dialog, name):
    return next(box for box in dialog.findChildren(QCheckBox) if box.accessibleName() == name)


def test_two_panes_are_compared_and_synced_and_the_job_is_saved_and_run_again(open_window, a, b, qtmodeltester):
    write(a.root / "run/<b>new")
    write(a.root / "run/same")
    write(b.root / "copy/same")
    write(b.root / "copy/extra")
    user = open_window(a.at("run"), b.at("copy"))
    user.press("F9")
    user.click("Compare")
    dialog = user.until(lambda: hasattr(user.dialog(), "table") and user.dialog())
    qtmodeltester.check(dialog.table.model())
    assert cells(dialog.table) == ["<b>new", "extra"]
    assert not dialog.delete.isChecked()
    assert "1 new (4 B), 1 the same, 1 only at the destination" in words(dialog)
    user.click(dialog.delete)
    user.click("Sync to b")
    job = user.job(1, JobState.DONE)
    assert snapshot(b.root / "copy") == snapshot(a.root / "run")
    assert "1 deleted" in job.detail.text()
    user.click(job.more_button)
    job.menu.actions()[1].trigger()
    job.menu.close()
    user.dialog().findChild(QComboBox).setCurrentText("daily 02:00")
    user.click("Save")
    saved = user.window.lower_panel.saved
    user.until(lambda: cells(saved.table, 5) == ["none yet"])
    write(a.root / "run/later")
    saved.table.selectRow(0)
    user.click("Run now", within=saved)
    user.job(2, JobState.DONE)
    user.window.lower_panel.tabs.setCurrentWidget(saved)
    user.until(lambda: cells(saved.table, 5) != ["none yet"] and "later" in rows(user.right))
    history = user.window.lower_panel.history
    user.window.lower_panel.tabs.setCurrentWidget(history)
    user.until(lambda: len(history.table.rows) == 2)
    history.table.selectRow(0)
    user.click("Verify the copy", within=history)
    assert user.job(3, JobState.DONE).detail.text() == "3 the same"


def test_closing_a_comparison_changes_nothing(open_window, a, b):
    write(a.root / "f")
    user = open_window(a.at(), b.at())
    user.press("F9")
    user.click("Swap")
    user.click("Compare")
    user.click("Close")
    assert user.job(1, JobState.DONE).detail.text() == "Only compared: 1 only at the destination (4 B)"
    assert names(a.root) == ["f"]


def test_a_filter_is_tried_saved_and_chosen(open_window, a, b):
    write(a.root / "run/keep")
    write(a.root / "run/x.tmp")
    user = open_window(a.at(), b.at())
    user.select(user.left, "run")
    user.window.commands[Command.FILTERS].trigger()
    dialog = user.dialog().section
    dialog.name.setCurrentText("lean")
    dialog.patterns.setPlainText("*.tmp")
    dialog.limits[2].setText("soon")
    user.click("Save")
    user.until(lambda: "not a length of time" in words(dialog))
    dialog.limits[2].clear()
    user.click("Try the filter")
    user.until(lambda: "would leave out 1 file, 4 B" in words(dialog))
    assert cells(dialog.results.table) == ["x.tmp"]
    user.click("Save")
    user.until(lambda: "Saved." in words(dialog))
    user.click("Close")
    user.until(lambda: user.window.lower_panel.filter_chooser.count() == 2)
    user.window.lower_panel.filter_chooser.setCurrentIndex(1)
    user.drag("run", user.left, user.right)
    assert "with the filter lean" in user.job(1, JobState.DONE).route.text()
    assert names(b.root / "run") == ["keep"]


def test_a_hook_is_tried_and_set(open_window, a, b, tmp_path):
    write(a.root / "f")
    user = open_window(a.at(), b.at())
    user.window.commands[Command.HOOKS].trigger()
    user.dialog().section.findChild(QLineEdit).setText(f'echo "$HPCFERRY_TITLE" >>{tmp_path}/told')
    user.click("Try")
    user.until(lambda: "without an error" in words(user.dialog()))
    user.click("Save")
    user.until(lambda: user.window.bridge.engine.settings().result().hooks and "Saved." in words(user.dialog()))
    user.click("Close")
    user.drag("f", user.left, user.right)
    user.until(lambda: (tmp_path / "told").read_text() == "a test\nf\n")


def test_tabs_keep_their_places_also_across_a_restart(open_window, a, b):
    write(a.root / "one/f")
    write(a.root / "two/g")
    user = open_window(a.at(), b.at())
    user.select(user.left, "one")
    user.press("Ctrl+T")
    user.until(lambda: rows(user.left) == ["f"])
    assert user.left.navigator.history == []
    assert user.left.tabs.isVisible()
    user.press("Ctrl+PgUp")
    user.until(lambda: rows(user.left) == ["one", "two"] and user.left.location)
    user.quit()
    user = open_window()
    user.until(lambda: rows(user.left) == ["one", "two"])
    assert [user.left.tabs.tabText(index) for index in (0, 1)] == ["a: a", "a: one"]
    user.press("Ctrl+W")
    user.until(lambda: rows(user.left) == ["f"])
    assert not user.left.tabs.isVisible()


def test_find_sizes_copy_path_and_permissions(open_window, a, b):
    write(a.root / "run/deep/.Needle.nc", bytes(1500))
    write(a.root / "run/tool", mode=0o755)
    user = open_window(a.at(), b.at())
    user.select(user.left, "run")
    user.press("Ctrl+Shift+S", "Ctrl+Shift+C")
    user.until(lambda: cells(user.left.table, 1) == ["1.5 kB"])
    assert QApplication.clipboard().text() == str(a.root / "run")
    assert user.left.summary.text().startswith("1 selected, 1.5 kB")
    user.press("Alt+Return")
    for name in ("All other users: Read", "All other users: Run or open"):
        user.click(check_box(user.dialog(), name))
    user.click("Also for everything")
    user.click("Apply")
    files = [a.root / "run/deep/.Needle.nc", a.root / "run/tool"]
    user.until(lambda: [file.stat().st_mode & 0o777 for file in files] == [0o640, 0o750])
    user.press("Ctrl+Shift+F")
    user.enter("needle")
    results = user.dialog().results
    user.until(lambda: cells(results.table) == ["run/deep/.Needle.nc"])
    results.table.selectRow(0)
    user.click("Show in")
    user.until(lambda: [entry.name for entry in user.left.table.selected] == [b".Needle.nc"])


def test_a_preview_reads_only_what_it_shows_and_follows_a_log(open_window, centers, b, monkeypatch):
    monkeypatch.setattr("hpcferry.gui.tools.preview.FOLLOW_MILLISECONDS", 50)
    a = centers.start("a", faults={})
    log = write(a.root / "slurm.out", b"first\n" + b"line\n" * (4 * MIB) + b"<b>last\x1b\n")
    image = QImage(30, 20, QImage.Format.Format_RGB32)
    image.fill(0)
    image.save(str(a.root / "plot.png"))
    user = open_window(a.at(), b.at())
    user.select(user.left, "slurm.out")
    user.press("F3")
    text = user.dialog().text
    user.until(lambda: text.toPlainText().endswith("<b>last\\x1b\n"))
    assert [kind for kind, _ in a.requests].count("read") == 1
    assert len(text.toPlainText()) == PAGE + 3
    user.click("Show new lines")
    with log.open("ab") as file:
        file.write(b"done\n")
    user.until(lambda: text.toPlainText().endswith("done\n"))
    user.click("Close")
    user.select(user.left, "plot.png")
    user.press("Return")
    user.until(lambda: "30 by 20 pixels" in words(user.dialog()))


@pytest.mark.parametrize(("choice", "expected"), [("Keep both", [b"mine", b"theirs"]), ("Replace", [b"mine"])])
def test_each_save_is_sent_and_a_conflicting_change_asks_the_user(open_window, a, b, home, tmp_path, choice, expected):
    file = write(a.root / "job.sh", b"one")
    editor = write(tmp_path / "editor", b'#!/bin/sh\nprintf two >"$1.new"; mv "$1.new" "$1"', mode=0o755)
    user = open_window(a.at(), b.at())
    user.select(user.left, "job.sh")
    user.press("F4")
    user.dialog().findChild(QComboBox).setCurrentText(str(editor))
    user.click("Use this editor")
    user.until(lambda: file.read_bytes() == b"two" and "Saved to a:" in words(user.window.lower_panel.banner))
    write(file, b"theirs", mtime=LONG_AGO)
    next(home.glob("edits/*/job.sh")).write_bytes(b"mine")
    assert "has changed at a since you opened it" in words(user.dialog())
    user.click(choice)
    user.until(lambda: [(a.root / name).read_bytes() for name in names(a.root) if name[0] != "."] == expected)


def test_a_drawing_is_shown_unless_it_names_a_file_on_this_computer(open_window, a, b):
    for name, inside in (("plain.svg", ""), ("nosy.svg", '<image href="/etc/logo.png"/>')):
        write(a.root / name, f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="8">{inside}</svg>'.encode())
    user = open_window(a.at(), b.at())
    for name, told in (("plain.svg", "9 by 8 pixels"), ("nosy.svg", "cannot be read as a picture")):
        user.select(user.left, name)
        user.press("F3")
        user.until(lambda told=told: told in words(user.dialog()))
        user.click("Close")
