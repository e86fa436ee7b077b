"""Copies between real servers of every kind, and to and from this computer."""

import sys

import pytest

from hpcferry.model.events import JobChanged, WouldCopy
from hpcferry.model.jobs.request import Route, Verify
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import Transport
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_ROUTES, BOTH_TRANSPORTS
from tests.rig.memory import peak_mib
from tests.rig.trees import MIB, drafts, names, noise, snapshot, write


def make_run(folder):
    write(folder / "big.bin", noise(5 * MIB + 3))
    write(folder / "empty", b"")
    write(folder / "deep/er/job.sh", b"#!/bin/sh\n", mode=0o755, mtime=1_000_000_000)
    for number in range(40):
        write(folder / f"many/{number}", noise(number * 100, number))
    (folder / "nothing").mkdir()
    (folder / "latest").symlink_to("deep/er")
    return 44


@pytest.mark.parametrize("way", ["site to site", "upload", "download", "within a site", "within this computer"])
@BOTH_ROUTES
def test_a_tree_arrives_whole_and_a_second_run_sends_nothing(ferry, a, b, way):
    files = make_run(a.root / "run")
    source, target = {
        "site to site": (a.at("run"), b.at("new/in")),
        "upload": (a.root / "run", b.at("new/in")),
        "download": (a.at("run"), b.root / "new/in"),
        "within a site": (a.at("run"), f"a:{b.root}/new/in"),
        "within this computer": (a.root / "run", b.root / "new/in"),
    }[way]
    first = ferry.copy(source, target)
    second = ferry.copy(source, target)
    assert snapshot(b.root / "new/in/run") == snapshot(a.root / "run")
    assert (first.status.state, first.files_copied, first.files_failed) == (JobState.DONE, files, 0)
    assert (second.status.state, second.files_copied, second.files_skipped) == (JobState.DONE, 0, files)
    assert second.bytes_sent == 0
    assert names(b.root / "new/in") == ["run"]
    assert max(a.logins, b.logins) <= 1


@pytest.mark.parametrize(
    "server",
    [
        pytest.param({"sshd": "ForceCommand internal-sftp"}, id="sftp only"),
        pytest.param({"sshd": "MaxSessions 1"}, id="one channel"),
        pytest.param({"sshd": "MaxSessions 2\nMaxStartups 2"}, id="two channels"),
        pytest.param({"faults": {"no_extensions": True}, "sshd": "MaxSessions 1"}, id="no extensions"),
        pytest.param({"faults": {"short_reads": 10_000}}, id="short reads"),
        pytest.param({"sshd": "RekeyLimit 1M"}, id="new keys every MiB"),
        pytest.param({"sshd": "Ciphers aes128-ctr"}, id="no GCM"),
        pytest.param({"sshd": "Ciphers aes256-gcm@openssh.com"}, id="AES-256"),
    ],
)
@pytest.mark.parametrize(
    ("transport", "route"),
    [(Transport.BUILTIN, Route.STREAM), (Transport.OPENSSH, Route.STREAM), (Transport.BUILTIN, Route.HOP)],
    ids=["builtin", "openssh", "hop"],
)
def test_a_limited_server_still_copies_and_moves_on_one_login(ferry, centers, server):
    a = centers.start("a", **server)
    b = centers.start("b", **server)
    make_run(a.root / "run")
    before = snapshot(a.root / "run")
    assert ferry.copy(a.at("run"), b.at("copied")).status.state is JobState.DONE
    assert ferry.move(a.at("run"), b.at("moved")).status.state is JobState.DONE
    assert snapshot(b.root / "copied/run") == snapshot(b.root / "moved/run") == before
    assert names(a.root) == []
    assert (a.logins, b.logins) == (1, 1)


@pytest.mark.parametrize("ending", ["", "/", "/.", "/sub/.."])
@BOTH_ROUTES
def test_a_folder_arrives_under_its_name_however_its_path_ends(ferry, a, b, ending):
    write(a.root / "run/sub/f")
    ferry.copy(a.at("run") + ending, b.at() + "/")
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


@BOTH_ROUTES
def test_relative_paths_start_in_the_home_folder(ferry, a, b):
    write(a.home / "f")
    ferry.copy("a:f", "b:~/in")
    ferry.copy("a:~/f", "b:")
    assert snapshot(b.home / "in/f") == snapshot(b.home / "f") == snapshot(a.home / "f")


@BOTH_ROUTES
def test_one_bad_file_stops_nothing_and_can_be_retried(ferry, a, b):
    write(a.root / "run/good")
    write(a.root / "run/secret", mode=0)
    write(a.root / "run/locked/f")
    write(a.root / "run/listable/f")
    (a.root / "run/locked").chmod(0)
    (a.root / "run/listable").chmod(0o400)
    ended = ferry.copy(a.at("run"), a.at("missing"), b.at())
    assert ended.status.state is JobState.INCOMPLETE
    reasons = ferry.reasons(ended)
    assert "No such file" in reasons.pop(b"missing")
    assert reasons.keys() == {b"secret", b"locked", b"listable"}
    assert all("Permission denied" in reason for reason in reasons.values())
    assert names(b.root / "run") == ["good"]
    write(a.root / "missing")
    for name in ("secret", "locked", "listable"):
        (a.root / "run" / name).chmod(0o700)
    again = ferry.resume(ended.status.id)
    assert (again.status.state, again.files_copied) == (JobState.DONE, 4)
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


def test_a_folder_that_may_not_be_written_to_is_refused(ferry, a, b):
    write(a.root / "f")
    b.root.chmod(0o555)
    ended = ferry.copy(a.at("f"), b.at())
    assert ended.status.state is JobState.FAILED
    assert "may not write" in str(ended.error)


@BOTH_ROUTES
def test_two_sources_of_one_name_are_refused(ferry, a, b):
    write(a.root / "x/f")
    write(a.root / "y/f")
    assert "same name" in str(ferry.copy(a.at("x/f"), a.at("y/f"), b.at()).error)
    assert names(b.root) == []


@BOTH_ROUTES
def test_excluded_files_are_left_out_and_a_move_leaves_them(ferry, a, b):
    for name in ("keep.dat", "x.tmp", "sub/y.tmp", "cache/z", "sub/cache"):
        write(a.root / "run" / name)
    assert ferry.move(a.at("run"), b.at(), excludes=("*.tmp", "cache/")).files_copied == 2
    assert snapshot(b.root / "run").keys() == {b"", b"/keep.dat", b"/sub", b"/sub/cache"}
    assert snapshot(a.root / "run").keys() == {b"", b"/x.tmp", b"/sub", b"/sub/y.tmp", b"/cache", b"/cache/z"}


def test_a_dry_run_tells_and_changes_nothing(ferry, a, b):
    files = make_run(a.root / "run")
    before = snapshot(a.root), snapshot(b.root)
    assert ferry.move(a.at("run"), b.at("new"), dry_run=True).files_copied == files
    assert len(ferry.seen(WouldCopy)) == files
    assert (snapshot(a.root), snapshot(b.root)) == before
    assert ferry.engine.jobs().result() == []


def test_files_arrive_while_the_scan_still_runs(ferry, centers, b):
    a = centers.start("a", faults={"hold": ["readdir"]})
    write(a.root / "first")
    write(a.root / "slow/f")
    # The held listing blocks one channel, so send enough files that some use the others.
    files = [write(a.root / f"f{number}", noise(200_000)).name for number in range(200)]  # too large for batches
    ferry.start(*map(a.at, ["slow", *files]), b.at())
    status = eventually(lambda: [event.status for event in ferry.seen(JobChanged) if event.status.progress.files_done])[
        0
    ]
    assert status.scanning
    a.set_faults()
    assert ferry.end().files_copied == 201


def test_streaming_stages_nothing_and_a_draft_is_private(ferry, centers, b, home):
    a = centers.start("a", faults={"hold_reads_from": 6 * MIB})
    write(a.root / "f", noise(8 * MIB))
    ferry.start(a.at("f"), b.at())
    draft = eventually(lambda: [path for path in drafts(b.root) if path.stat().st_size >= 6 * MIB])[0]
    assert draft.stat().st_mode & 0o777 == 0o600
    assert not (b.root / "f").exists()
    assert sum(path.stat().st_size for path in home.rglob("*")) < MIB
    a.set_faults()
    assert ferry.end().status.state is JobState.DONE
    assert names(b.root) == ["f"]


def test_jobs_on_overlapping_paths_take_turns_across_programs(new_ferry, centers, b):
    a = centers.start("a", faults={"hold": ["read"]})
    write(a.root / "run/f")
    write(a.root / "other")
    first = new_ferry()
    second = new_ferry()
    first.start(a.at("run"), b.at())
    eventually(lambda: (b.root / "run").exists())
    second.start(a.root / "other", b.at("run"))
    eventually(lambda: any("Waiting for job 1" in event.status.message for event in second.seen(JobChanged)))
    assert not (b.root / "run/other").exists()
    a.set_faults()
    assert first.end().status.state is second.end().status.state is JobState.DONE
    assert names(b.root / "run") == ["f", "other"]


def test_a_size_check_is_called_a_size_check(ferry, a, b):
    write(a.root / "f")
    assert ferry.copy(a.at("f"), b.at("x"), verify=Verify.SIZE).status.outcome == "1 file copied and size-checked"
    assert ferry.copy(a.at("f"), b.at("y")).status.outcome == "1 file copied and verified"


def test_a_commands_memory_is_measured_apart_from_that_of_the_tests():
    ballast = b"x" * (200 * MIB)
    assert 50 < peak_mib([sys.executable, "-c", "b'x' * (50 << 20)"]) < len(ballast) / MIB / 2


@BOTH_TRANSPORTS
def test_memory_stays_bounded_with_a_large_file_and_a_slow_destination(command, centers, a):
    b = centers.start("b", link=(30, 400))
    with (a.root / "f").open("wb") as file:
        for seed in range(20):
            file.write(noise(16 * MIB, seed))
    assert peak_mib([*command.start_of_line, "copy", a.at("f"), b.at("in")]) < 300
    assert snapshot(b.root / "in/f") == snapshot(a.root / "f")
    for path in (a.root / "f", b.root / "in/f"):
        path.unlink()
