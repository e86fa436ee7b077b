"""Every name has one name on Windows, and comes back as it was."""

from pathlib import PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcferry.model.files import windows_names
from hpcferry.model.files.paths import is_plain_name
from hpcferry.ssh.cygwin_paths import windows_path

PIECES = [b"a", b".", b" ", b":", b"\\", b"\n", b"aux", b"COM1", b"\xc3", b"\xa9", b"\xed\xa0\x80"]
PIECES += [text.encode() for text in "\uf000\uf03a\uf02e\uf02f\uf061\uf0c3\uf0a9\uff1aé"]
NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map(b"".join).filter(is_plain_name)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        (b"wrfout_d01_2026-01-31_12:00:00", "wrfout_d01_2026-01-31_12\uf03a00\uf03a00"),
        (b"..\\up", "..\uf05cup"),
        (b"etc.", "etc\uf02e"),
        (b"Aux.h", "Aux\uf000.h"),
        (b"caf\xe9", "caf\uf0e9"),
    ],
)
def test_stored_names_never_change_between_releases(name, stored):
    assert "Windows" in windows_names.problem_with(name)
    assert windows_names.substitute(name) == stored.encode()
    assert windows_names.restored(stored.encode()) == name


@pytest.mark.parametrize("name", ["auxiliary.nc", ".bashrc", "é 100%", "結果\uff1a1"])
def test_ordinary_names_are_stored_as_they_are(name):
    name = name.encode()
    assert windows_names.problem_with(name) is None
    assert windows_names.substitute(name) == windows_names.restored(name) == name


@given(NAMES)
def test_a_name_is_accepted_only_if_it_is_listed_as_it_was_given(name):
    stored = windows_names.substitute(name)
    is_accepted = not windows_names.problem_with(name) or windows_names.can_substitute(name)
    assert is_accepted == (windows_names.restored(stored) == name)
    assert not windows_names.has_forbidden_character(stored) and not stored.endswith((b".", b" "))


@given(NAMES)
def test_a_listed_name_leads_to_the_stored_file_and_nowhere_else(stored):
    name = windows_names.restored(stored)
    assert is_plain_name(name)
    assert name == stored or windows_names.substitute(name) == stored


@pytest.mark.parametrize(
    ("written", "path"),
    [(r"\\?\C:\a\12" + "\uf03a00", b"C:/a/12:00"), (r"\\?\UNC\nas\group\a", b"//nas/group/a"), (r"..\a", b"../a")],
)
def test_paths_from_windows_get_slashes_and_true_names(written, path):
    assert windows_names.restored_path(written.encode()) == path


@pytest.mark.parametrize(
    ("printed", "path"),
    [
        ("/c/Users/me/.ssh/known_hosts", "C:/Users/me/.ssh/known_hosts"),
        ("/cygdrive/d/keys/id", "D:/keys/id"),
        ("/etc/ssh/ssh_known_hosts", "C:/Program Files/Git/etc/ssh/ssh_known_hosts"),
        ("//nas/home/id", "//nas/home/id"),
        ("C:/keys/id", "C:/keys/id"),
    ],
)
def test_the_paths_of_git_bash_are_understood(printed, path):
    assert windows_path(printed, PureWindowsPath("C:/Program Files/Git")) == path
