"""What scripts rely on: output, events and exit statuses."""

import base64
import os
import subprocess
import sys

import pytest

from tests.rig.center import free_port
from tests.rig.terminal import Terminal
from tests.rig.trees import LONG_AGO, MIB, names, noise, snapshot, write


def test_copy_reports_progress_and_counts_for_this_run(command, a, b):
    write(a.root / "run/f", noise(1000))
    write(a.root / "run/g", noise(500))
    first, second = (command("copy", "--json", a.at("run"), b.at("y")) for _ in range(2))
    progress = {"bytes_done": 1500, "bytes_total": 1500, "files_done": 2, "files_total": 2}
    assert first.events[-2] == {"event": "progress", "job": 1, **progress}
    finished = {"event": "finished", "job": 1, "files_copied": 2, "files_skipped": 0, "files_failed": 0}
    assert first.events[-1].items() >= (finished | {"bytes_sent": 1500}).items()
    assert second.events[-1].items() >= {"job": 2, "files_copied": 0, "files_skipped": 2, "bytes_sent": 0}.items()
    assert (first.returncode, second.returncode, first.stderr) == (0, 0, "")
    assert snapshot(b.root / "y/run") == snapshot(a.root / "run")


def test_move_takes_sources_from_several_places_and_relative_paths(command, a, b, tmp_path):
    write(a.root / "remote")
    write(tmp_path / "here/local")
    result = command("move", a.at("remote"), "local", b.at(), cwd=tmp_path / "here")
    assert (result.returncode, result.stdout) == (0, "1 file moved and verified; 4 B sent.\n" * 2)
    assert (names(b.root), names(a.root), names(tmp_path / "here")) == (["local", "remote"], [], [])


def test_with_no_terminal_a_conflict_fails_and_odd_names_are_exact_in_json_and_escaped_in_text(command, a, b):
    name = os.fsdecode(b"caf\xe9\x1b[2J")
    write(a.root / name, b"new")
    write(b.root / name, b"older")
    result = command("copy", "--json", a.at(name), b.at())
    [failed] = [event for event in result.events if event["event"] == "file_failed"]
    assert base64.b64decode(failed["path_base64"]) == bytes(a.root / name) and "--on-conflict" in failed["reason"]
    assert (result.returncode, (b.root / name).read_bytes()) == (1, b"older")
    assert r"caf\xe9\x1b[2J" in command("copy", a.at(name), b.at()).stderr


def test_ls_lists_a_folder_or_a_file(command, a):
    write(a.root / ".hidden")
    write(a.root / "sub/f", mode=0o600)
    assert [line.split()[-1] for line in command("ls", a.at()).stdout.splitlines()] == [".hidden", "sub/"]
    entry = {"event": "entry", "name": "f", "kind": "file", "size": 4, "mtime": LONG_AGO, "mode": 0o600}
    [listed] = command("ls", "--json", a.at("sub/f")).events
    assert listed == entry | {"owner": listed["owner"], "group": listed["group"]}


def test_a_full_quota_gives_status_4_and_resume_finishes_the_job(command, centers, a):
    b = centers.start("b", faults={"quota": MIB})
    write(a.root / "f", noise(3 * MIB))
    result = command("copy", a.at("f"), b.at())
    assert result.returncode == 4 and "quota" in result.stderr and "hpcferry resume 1" in result.stderr
    assert "paused" in command("jobs").stdout
    b.set_faults()
    command.start_of_line[-2:] = []  # This removes the option -F, because the job remembers its SSH config.
    assert command("resume").returncode == 0
    assert [job["state"] for job in command("jobs", "--json").events] == ["done"]
    assert "nothing to resume" in command("resume").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["copy", "only-one"], 2, "Missing argument"),
        (["copy", "x", "bad host:y"], 2, "is not a site"),
        (["copy", "--cache-limit", "much", "x", "y"], 2, "is not a size"),
        (["copy", "--verify", "md5", "x", "y"], 2, "checksum"),
        (["copy", "/no/such/file", "{top}"], 1, "No such file"),
        (["ls", "/no/such/folder"], 1, "No such file"),
        (["resume", "7"], 1, "no job 7"),
        (["resume", "9" * 30], 1, "no job"),
        (["ls", "127.0.0.1:{closed}:/"], 3, "refused the connection"),
        (["copy", "127.0.0.1:{closed}:/x", "{top}"], 3, "refused the connection"),
    ],
)
def test_each_kind_of_failure_has_its_status_and_says_why(command, tmp_path, arguments, status, words):
    result = command(*(word.format(top=tmp_path, closed=free_port()) for word in arguments))
    assert result.returncode == status and words in result.stderr


@pytest.mark.needs_linux("a desktop that can lack a display")
def test_without_a_display_the_window_says_so(command, monkeypatch):
    monkeypatch.delenv("QT_QPA_PLATFORM")
    result = command()
    assert result.returncode == 1 and "no display" in result.stderr


def test_the_command_line_does_not_load_qt(tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "hpcferry", "ls", tmp_path]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "hpcferry.engine" in imports and "PySide6" not in imports


def test_a_terminal_gets_questions_and_a_progress_bar(command, centers, b):
    a = centers.start("a", known=False, faults={"hold_reads_from": 2 * MIB})
    write(a.root / "f", noise(4 * MIB))
    write(b.root / "f")
    with Terminal([*command.start_of_line, "copy", a.at("f"), b.at()]) as terminal:
        terminal.answer("Trust this host?", "yes")
        terminal.answer("[o]verwrite", "o")
        terminal.wait_for("2.1 MB of 4.2 MB")
        assert "━" in terminal.text
        a.set_faults()
        terminal.wait_for("1 file copied and verified")
        assert terminal.status() == 0
    assert snapshot(b.root / "f") == snapshot(a.root / "f")
