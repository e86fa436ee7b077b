"""Names arrive byte for byte, links as links, and times and permissions with them."""

import os
import stat
import unicodedata

import pytest

from hpcferry.model.events import Notice
from hpcferry.model.jobs.status import JobState
from tests.rig.center import OTHER_GROUP
from tests.rig.ferry import BOTH_ROUTES, BOTH_TRANSPORTS
from tests.rig.trees import LONG_AGO, MIB, names, noise, snapshot, write

pytestmark = BOTH_ROUTES

LATIN = b"caf\xe9.dat"
TWINS = ["é", unicodedata.normalize("NFD", "é"), "Run.log", "run.log", "a:b", "NUL"]
SHELL_TRAPS = ["a b", "it's", "a\\b", "-n", "$HOME", "`touch pwned`", "!!", "*", 'q"q', " lead", "caf\udce9.dat"]


def test_a_name_that_is_not_utf8_can_be_listed_copied_renamed_and_deleted(ferry, a, b):
    write(a.root / os.fsdecode(LATIN))
    write(a.root / "ok.txt")
    assert {entry.name for entry in ferry.list(a.at()).entries} == {LATIN, b"ok.txt"}
    ferry.copy(a.at(os.fsdecode(LATIN)), b.at())
    assert os.listdir(bytes(b.root)) == [LATIN]
    folder = ferry.list(b.at()).location
    ferry.engine.changes.rename(folder, LATIN, b"\xff").result()
    assert os.listdir(bytes(b.root)) == [b"\xff"]
    ferry.engine.changes.delete_permanently(folder, [b"\xff"]).result()
    assert names(b.root) == []


def test_twins_and_the_longest_and_oddest_names_all_arrive(ferry, a, b):
    for number, name in enumerate([*TWINS, "n" * 255, "two\nlines", "\x1b[31m", "tab\t"]):
        write(a.root / "run" / name, noise(10, number))
    assert ferry.copy(a.at("run"), b.at()).status.state is JobState.DONE
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


def test_a_disk_that_ignores_case_takes_one_twin_and_reports_the_other(ferry, centers, a):
    b = centers.start("b", faults={"ignore_case": True}, sshd="MaxSessions 1")
    write(a.root / "run/Run.log", b"upper")
    write(a.root / "run/run.log", b"lower")
    ended = ferry.move(a.at("run"), b.at())
    [(left, reason)] = ferry.reasons(ended).items()
    assert "differs only in case" in reason
    kept = {path.read_bytes() for path in [*(a.root / "run").iterdir(), *(b.root / "run").iterdir()]}
    assert kept == {b"upper", b"lower"}
    assert os.fsdecode(left) in names(a.root / "run")


@pytest.mark.parametrize("shell", ["bash", "zsh", "tcsh"])
def test_names_are_taken_literally_by_every_login_shell(ferry, centers, a, shell):
    b = centers.start("b", shell=shell, faults={})
    for number, name in enumerate(SHELL_TRAPS):
        write(a.root / "run" / name / name, noise(100, number))
        write(a.root / "run" / name / "big", noise(MIB + 1, number))
    assert ferry.copy(a.at("run"), b.at()).status.state is JobState.DONE
    assert snapshot(b.root / "run") == snapshot(a.root / "run")
    assert "read" not in dict(b.requests)  # so the checksums came from the shell
    assert names(b.home) == []


@BOTH_TRANSPORTS
def test_output_of_a_start_up_file_is_ignored(ferry, centers, a):
    b = centers.start("b", shell="zsh", faults={})
    write(b.home / ".zshenv", b"echo Loading modules...\n")
    write(a.root / "f")
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    assert "read" not in dict(b.requests)


@BOTH_TRANSPORTS
def test_a_start_up_file_that_stops_sftp_is_quoted_and_named(ferry, centers, a):
    b = centers.start("b", shell="zsh", faults={})
    write(b.home / ".zshenv", b"echo Please accept the new terms; exit 1\n")
    message = str(ferry.copy(a.at("f"), b.at()).error)
    assert "Please accept the new terms" in message and ".bashrc" in message


@pytest.mark.parametrize(
    "faults", [None, {"no_extensions": True, "links_as_in_the_draft": True}], ids=["OpenSSH", "the draft's order"]
)
def test_link_loops_end_and_a_fifo_is_reported(ferry, centers, a, faults):
    b = centers.start("b", faults=faults)
    write(a.root / "d/f")
    for name, target in {"up": "..", "x": "y", "y": "x", "dangling": "/no/where"}.items():
        (a.root / "d" / name).symlink_to(target)
    os.mkfifo(a.root / "d/fifo")
    ended = ferry.copy(a.at("d"), b.at())
    assert ferry.reasons(ended) == {b"fifo": "Left out: it is a pipe, socket or device, not a file."}
    before = (a.root / "d").stat()
    (a.root / "d/fifo").unlink()
    os.utime(a.root / "d", (before.st_mtime, before.st_mtime))
    assert snapshot(b.root / "d") == snapshot(a.root / "d")


def test_a_hole_is_not_written_out(ferry, a, b):
    with (a.root / "sparse").open("wb") as file:
        file.truncate(256 * MIB)
        file.seek(100 * MIB)
        file.write(b"x")
    assert ferry.copy(a.at("sparse"), b.at()).bytes_sent <= MIB + 1
    assert snapshot(b.root / "sparse") == snapshot(a.root / "sparse")
    assert (b.root / "sparse").stat().st_blocks * 512 < 4 * MIB


def test_each_name_of_a_hard_linked_file_arrives_and_is_counted(ferry, a, b):
    first = write(a.root / "run/0", noise(4 * MIB))
    for number in range(1, 5):
        (a.root / f"run/{number}").hardlink_to(first)
    assert ferry.copy(a.at("run"), b.at()).status.progress.bytes_total == 20 * MIB
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


def test_permission_bits_are_kept_and_the_destinations_group_is_too(ferry, a, b):
    write(a.root / "run/tool", mode=0o4755)
    write(a.root / "run/private", mode=0o600)
    write(a.root / "run/fixed/f")
    (a.root / "run/fixed").chmod(0o555)
    os.chown(b.root, -1, OTHER_GROUP)
    b.root.chmod(0o2770)
    assert ferry.copy(a.at("run"), b.at()).status.state is JobState.DONE
    found = {path.name: path.stat() for path in b.root.rglob("*")}
    modes = {name: stat.S_IMODE(status.st_mode) for name, status in found.items()}
    assert modes == {"run": 0o2755, "tool": 0o755, "private": 0o600, "fixed": 0o2555, "f": 0o644}
    assert {status.st_gid for status in found.values()} == {OTHER_GROUP}


def test_a_read_only_copy_can_be_updated(ferry, a, b):
    write(a.root / "run/f")
    (a.root / "run").chmod(0o555)
    ferry.copy(a.at("run"), b.at())
    (a.root / "run").chmod(0o755)
    write(a.root / "run/g")
    (a.root / "run").chmod(0o555)
    assert ferry.copy(a.at("run"), b.at()).files_copied == 1
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


@pytest.mark.parametrize(("source", "there", "after"), [(0o700, 0o755, 0o700), (0o755, 0o700, 0o700)])
def test_a_folder_that_is_there_already_never_exposes_anything(ferry, a, b, source, there, after):
    write(a.root / "run/f")
    write(b.root / "run/other")
    (a.root / "run").chmod(source)
    (b.root / "run").chmod(there)
    ferry.copy(a.at("run"), b.at())
    assert stat.S_IMODE((b.root / "run").stat().st_mode) == after


def test_times_survive_a_file_system_that_resets_them_at_close(ferry, centers, a):
    b = centers.start("b", faults={"touch_at_close": True})
    write(a.root / "big", noise(3 * MIB))
    write(a.root / "fraction", mtime=LONG_AGO + 0.75)
    ferry.copy(a.root / "big", a.root / "fraction", b.at())
    assert {path.stat().st_mtime for path in b.root.iterdir()} == {LONG_AGO}
    assert ferry.copy(a.root / "big", a.root / "fraction", b.at()).files_skipped == 2


def test_a_refusal_to_set_times_is_a_warning(ferry, centers, a):
    b = centers.start("b", faults={"deny": ["setstat"]})
    write(a.root / "run/f")
    write(a.root / "run/g")
    assert ferry.copy(a.at("run"), b.at()).status.state is JobState.DONE
    assert sum("times could not be kept" in notice.message for notice in ferry.seen(Notice)) == 1
    assert (b.root / "run/f").read_bytes() == b"data"
