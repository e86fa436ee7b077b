"""The commands open and terminal."""

import os
from pathlib import Path

import pytest

from tests.rig.desktop import desktop_program
from tests.rig.terminal import Terminal
from tests.rig.trees import LONG_AGO, write


def test_open_downloads_and_later_removes_only_unchanged_copies(command, ferry, a, tmp_path, monkeypatch):
    opened = desktop_program("xdg-open", tmp_path, monkeypatch)
    for name in ("a:b.nc", "other.nc"):
        assert command("open", a.at(write(a.root / name).name)).returncode == 0
    first, second = (Path(call[1]) for call in opened())
    assert (first.name, first.read_bytes()) == ("a_b.nc", b"data")
    second.chmod(0o600)
    second.write_bytes(b"mine")
    for copy in (first, second):
        os.utime(copy.parent, (LONG_AGO, LONG_AGO))
    ferry.engine.desktop.remove_old_copies().result()
    assert (first.parent.exists(), second.read_bytes()) == (False, b"mine")


@pytest.mark.parametrize("shell", ["bash", "tcsh"])
def test_terminal_starts_in_a_folder_of_any_name(command, centers, shell):
    a = centers.start("a", shell=shell)
    folder = a.root / "it's $HOME! `x` %s\\n\"é"
    folder.mkdir()
    with Terminal([*command.start_of_line, "terminal", a.at(folder.name)]) as terminal:
        terminal.answer("", "touch here; exit")
        assert terminal.status() == 0
    assert (folder / "here").exists()
