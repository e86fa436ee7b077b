"""The commands for single files and folders: cat, put, find, du, chmod and edit."""

import os
import signal
import subprocess

import pytest

from tests.rig.center import eventually
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.terminal import Terminal
from tests.rig.trees import MIB, drafts, names, noise, write


def piped(command, *arguments, data=None):
    return subprocess.run([*command.start_of_line, *map(str, arguments)], input=data or b"", capture_output=True)


@pytest.mark.parametrize("size", [0, 5, 32 * MIB, 33 * MIB + 1])
def test_what_is_put_comes_out_of_cat(command, a, size):
    data = noise(size)
    assert piped(command, "put", a.at("f"), data=data).returncode == 0
    assert ((a.root / "f").read_bytes() == data, (a.root / "f").stat().st_mode & 0o777) == (True, 0o600)
    assert (piped(command, "cat", a.at("f")).stdout == data, drafts(a.root)) == (True, [])
    assert piped(command, "cat", a.at("f"), "--tail", "3 B").stdout == data[-3:]


def test_put_replaces_only_when_told_to_and_follows_no_link(command, a):
    write(a.root / "f", b"old", mode=0o640)
    (a.root / "link").symlink_to("f")
    (a.root / "d").mkdir()
    refused = piped(command, "put", a.at("f"), data=b"new")
    assert (refused.returncode, b"--on-conflict overwrite" in refused.stderr) == (1, True)
    statuses = [
        piped(command, "put", a.at(name), "--on-conflict=overwrite", data=b"new").returncode for name in ("link", "d")
    ]
    assert (statuses, (a.root / "f").read_bytes(), (a.root / "link").is_symlink()) == ([0, 1], b"old", False)
    assert piped(command, "put", a.at("f"), "--on-conflict=overwrite", data=b"new").returncode == 0
    assert ((a.root / "f").read_bytes(), (a.root / "f").stat().st_mode & 0o777) == (b"new", 0o640)


@pytest.mark.parametrize(
    ("faults", "words"), [({"refuse": ["write"]}, b"space or quota"), ({"flip_byte": "always"}, b"checksum")]
)
def test_a_put_that_goes_wrong_keeps_the_old_file(command, centers, faults, words):
    a = centers.start("a", faults=faults)
    write(a.root / "f", b"old")
    result = piped(command, "put", a.at("f"), "--on-conflict=overwrite", data=noise(MIB))
    assert (result.returncode, words in result.stderr, names(a.root)) == (1, True, ["f"])
    assert (a.root / "f").read_bytes() == b"old"


@pytest.mark.parametrize("trouble", ["lost link", "Ctrl+C"])
@BOTH_TRANSPORTS
def test_a_put_survives_a_lost_connection_and_leaves_nothing_when_interrupted(command, a, trouble):
    data = noise(40 * MIB)
    with command.start("put", a.at("f"), stdin=subprocess.PIPE, encoding=None) as process:
        process.stdin.write(data[: 33 * MIB])
        process.stdin.flush()
        eventually(lambda: [path for path in drafts(a.root) if path.stat().st_size > MIB])
        assert not (a.root / "f").exists()
        if trouble == "Ctrl+C":
            process.send_signal(signal.SIGINT)
            assert (process.wait(), names(a.root)) == (130, [])
        else:
            a.drop_connections()
            process.communicate(data[33 * MIB :])
            assert (process.returncode, (a.root / "f").read_bytes() == data, names(a.root)) == (0, True, ["f"])


@pytest.mark.parametrize("trouble", ["changed", "closed"])
def test_cat_fails_if_the_file_changes_and_ends_quietly_if_nobody_reads(command, a, trouble):
    write(a.root / "f", noise(MIB))
    with command.start("cat", a.at("f"), encoding=None) as process:
        process.stdout.read(1)
        write(a.root / "f", noise(MIB, 1))
        if trouble == "changed":
            process.stdout.read()
        else:
            process.stdout.close()
        errors = process.stderr.read()
        assert process.wait() == (1 if trouble == "changed" else 130)
        assert (b"still being written" in errors) == (trouble == "changed")


def test_cat_reads_only_files_and_escapes_control_characters_on_a_terminal(command, a):
    os.mkfifo(a.root / "pipe")
    write(a.root / "f", b"a\tb\x1b[2J\n")
    assert [command("cat", a.at(name)).returncode for name in ("pipe", "", "missing")] == [1, 1, 1]
    with Terminal([*command.start_of_line, "cat", a.at("f")]) as terminal:
        assert (terminal.status(), terminal.text) == (0, "a\tb\\x1b[2J\r\n")


def test_find_du_and_chmod_go_through_a_tree_but_through_no_link(command, a):
    write(a.root / "run/sub/Out.NC", b"12345")
    write(a.root / "run/tool", mode=0o700)
    write(a.root / "else/x.nc")
    (a.root / "run/link").symlink_to("../else")
    (a.root / "run/sub").chmod(0o2700)
    assert command("find", a.at("run"), "*.nc").stdout == "sub/Out.NC\n"
    assert command("du", a.at("run")).stdout.splitlines()[-1] == "9 B in 3 files."
    assert command("chmod", "-R", "g=rX,o=", a.at("run")).returncode == 0
    modes = [(a.root / name).stat().st_mode & 0o7777 for name in ("run/sub", "run/sub/Out.NC", "run/tool", "else/x.nc")]
    assert modes == [0o2750, 0o640, 0o750, 0o644]
    assert command("chmod", "-R", "000", a.at("run/sub")).returncode == 0
    assert (a.root / "run/sub/Out.NC").stat().st_mode & 0o777 == 0
    assert "1 item could not be read" in command("find", a.at("run"), "x").stderr


@pytest.mark.parametrize("meanwhile", [False, True])
def test_edit_sends_the_file_back_unless_it_changed_meanwhile(command, a, home, tmp_path, monkeypatch, meanwhile):
    file = write(a.root / "$(job) 1.sh", b"one\n", mode=0o750)
    other = f"echo two >'{file}'; touch -d @1600000000 '{file}'" if meanwhile else ""
    monkeypatch.setenv(
        "VISUAL", str(write(tmp_path / "my editor", f'#!/bin/sh\necho mine >>"$1"\n{other}'.encode(), mode=0o755))
    )
    result = command("edit", a.at(file.name))
    kept = [path.read_bytes() for path in home.glob("edits/*/*")]
    assert (result.returncode, file.read_bytes(), kept) == (
        (1, b"two\n", [b"one\nmine\n"]) if meanwhile else (0, b"one\nmine\n", [])
    )
    assert file.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(("script", "said"), [(': >"$1"; exit 1', "status 1"), ("true", "ended at once")])
def test_an_editor_that_fails_or_does_not_wait_sends_nothing(command, a, home, tmp_path, monkeypatch, script, said):
    file = write(a.root / "notes", b"old")
    monkeypatch.setenv("VISUAL", str(write(tmp_path / "editor", f"#!/bin/sh\n{script}".encode(), mode=0o755)))
    result = command("edit", a.at("notes"))
    (kept,) = home.glob("edits/*/*")
    assert (result.returncode, file.read_bytes()) == (1, b"old")
    assert said in result.stderr and str(kept) in result.stderr


@pytest.mark.parametrize(("name", "place"), [("cat", "big"), ("ls", ".")])
def test_a_command_ends_quietly_if_its_reader_has_gone(command, tmp_path, name, place):
    write(tmp_path / "big", noise(MIB))
    with command.start(name, place, cwd=tmp_path) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 130)
