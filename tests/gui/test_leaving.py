"""Files that leave the window: the clipboard, drags, and other programs."""

from pathlib import Path

from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtWidgets import QApplication

from hpcferry.gui.commands import Command
from hpcferry.model.jobs.status import JobState
from tests.rig.desktop import desktop_program
from tests.rig.trees import names, write
from tests.rig.user import rows, words

NETCDF = b"CDF\x01" + bytes(2000)


def test_copy_cut_and_paste_between_panes_and_from_a_file_manager(open_window, a, tmp_path):
    for name in ("copied", "cut"):
        write(a.root / name)
    here = write(tmp_path / "here/local").parent
    user = open_window(a.at(), here)
    user.select(user.left, "copied")
    user.press("Ctrl+C", "Ctrl+V")
    assert "cannot be pasted where they are" in words(user.left)
    user.press("Tab", "Ctrl+V")
    user.job(1, JobState.DONE)
    user.select(user.left, "cut")
    user.press("Ctrl+X", "Tab", "Ctrl+V")
    user.click("Move")
    user.job(2, JobState.DONE)
    assert (names(a.root), names(here)) == (["copied"], ["copied", "cut", "local"])
    user.select(user.right, "local")
    user.press("Ctrl+V")
    assert "no files on the clipboard" in words(user.right)
    user.press("Ctrl+C")
    assert QApplication.clipboard().mimeData().urls() == [QUrl.fromLocalFile(here / "local")]
    foreign = QMimeData()
    foreign.setUrls([QUrl.fromLocalFile(write(tmp_path / "foreign"))])
    QApplication.clipboard().setMimeData(foreign)
    user.press("Tab", "Ctrl+V")
    QApplication.clipboard().clear()
    user.until(lambda: rows(user.left) == ["copied", "foreign"])


def test_a_double_click_opens_data_in_its_program_and_asks_first_if_it_is_large(open_window, a, tmp_path, monkeypatch):
    opened = desktop_program("xdg-open", tmp_path, monkeypatch)
    monkeypatch.setattr("hpcferry.gui.tools.pane_tools.LARGEST_UNASKED_DOWNLOAD", 3000)
    (a.root / "latest.nc").symlink_to(write(a.root / "small.nc", NETCDF))
    write(a.root / "large.nc", NETCDF * 2)
    user = open_window(a.at(), tmp_path)
    user.select(user.left, "latest.nc")
    user.press("Return")
    user.until(lambda: "read-only copy" in words(user.left))
    assert user.job(1, JobState.DONE).route.text() == "Download: a → this computer, to open it"
    copy = Path(opened()[0][1])
    assert (copy.read_bytes(), copy.stat().st_mode & 0o777) == (NETCDF, 0o400)
    user.select(user.left, "large.nc")
    user.press("Return")
    user.until(lambda: "NetCDF format" in words(user.dialog()))
    assert "43 44 46" not in words(user.dialog())
    user.click("Download 4.0 kB and open")
    user.until(lambda: len(opened()) == 2)
    user.select(user.left, "large.nc")
    user.press("F3")
    user.click("Show the bytes")
    user.until(lambda: "43 44 46" in words(user.dialog()))


def test_a_program_is_never_opened_and_a_missing_viewer_is_named(open_window, tmp_path, monkeypatch):
    opened = desktop_program("xdg-open", tmp_path, monkeypatch, status=3)
    files = {"plot.pdf.EXE": b"x", "script.nc": b"#!/bin/sh\n", "out.nc": NETCDF}
    for name, content in files.items():
        write(tmp_path / "here" / name, content)
    user = open_window(tmp_path / "here", tmp_path)
    for name, told in zip(files, ("“plot.pdf.EXE” is a program", "“script.nc” is a", "no program that"), strict=True):
        user.select(user.left, name)
        user.press("Shift+F3")
        user.until(lambda told=told: told in words(user.left))
    assert [call[1] for call in opened()] == [str(tmp_path / "here/out.nc")]


def test_the_file_manager_and_a_terminal_open_on_the_panes_folder(open_window, a, tmp_path, monkeypatch):
    opened = desktop_program("xdg-open", tmp_path, monkeypatch)
    terminals = desktop_program("my-terminal", tmp_path, monkeypatch)
    monkeypatch.setenv("TERMINAL", "my-terminal")
    here = write(tmp_path / "here/f").parent
    user = open_window(here, a.at())
    user.select(user.left, "f")
    user.window.commands[Command.FILE_MANAGER].trigger()
    user.press("Shift+F4")
    user.until(lambda: terminals() == [[str(here)]] and [call[1] for call in opened()] == [str(here)])
    user.press("Tab", "Shift+F4")
    remote = user.until(lambda: terminals()[1:])[0]
    assert remote[-2] == "a" and f"{a.root}/." in remote[-1]


def test_a_drag_gives_other_programs_whole_files_or_else_offers_a_download(open_window, a, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.gui.panes.drag_out.WAIT_SECONDS", 60)
    write(a.root / "small")
    write(a.root / "run/f")
    vanishing = write(a.root / "vanishing")
    local = write(tmp_path / "here/a #1%")
    desktop = tmp_path / "user/Desktop"
    desktop.mkdir()
    user = open_window(a.at(), local.parent)

    def dragged_out(pane, name):
        user.select(pane, name)
        data = pane.table.drag_data()
        pane.table.drag_ended_outside(data, was_accepted=data.hasUrls())
        return [Path(url.toLocalFile()) for url in data.urls()]

    assert dragged_out(user.right, local.name) == [local]
    assert [(copy.name, copy.read_bytes()) for copy in dragged_out(user.left, "small")] == [("small", b"data")]
    vanishing.unlink()
    assert dragged_out(user.left, "vanishing") == []
    user.click("Cancel")
    assert dragged_out(user.left, "run") == []
    user.click("Desktop")
    user.job(1, JobState.DONE)
    assert names(desktop / "run") == ["f"]
