"""The mover sends files in ranges over several lanes, and gives a file its name only when all of it is verified."""

import ast
import os
import re
import shutil
import subprocess
import sys

import pytest

from hpcferry.model.events import Detached
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.direct import Share, share_out_in_ranges
from hpcferry.model.jobs.job_files import FileQuery, FileState, Step
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from hpcferry.ssh.direct import mover
from hpcferry.system.shipped import resource
from tests.rig.center import eventually
from tests.rig.direct import AHEAD, Cluster, direct, save_sites, start_direct
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

OVERWRITE = {"on_conflict": OnConflict.OVERWRITE}
ALMOST_STOPPED = Pace(limit=1000)


@pytest.fixture(params=["push", "pull"])
def starter(request, a, b, home):
    if request.param == "pull":
        save_sites(home, "[sites.a]\noutgoing_ssh = false")
    return a if request.param == "push" else b


def assert_equal_and_tidy(a, b):
    assert (snapshot(b.root / "run"), drafts(b.root)) == (snapshot(a.root / "run"), [])
    assert a.work_folders == b.work_folders == []


def leave_waiting(ferry, a, b, **options):
    a.hold_movers()
    job = start_direct(ferry, a.at("run"), b.at(), **options)
    eventually(lambda: ferry.seen(Detached))
    return job


def test_a_large_file_goes_over_all_lanes_and_is_not_read_again(ferry, a, b, starter):
    write(a.root / "run/big", noise(9 * MIB + 5), mode=0o440)
    write(a.root / "run/sparse", bytes(3 * MIB) + b"x" + bytes(2 * MIB))
    write(a.root / os.fsdecode(b"run/it's \xe9 \\ $x/empty"), b"")
    for center in (a, b):
        center.wrap("python3", f'echo "$4" >>{center.home}/lanes; exec "$real" "$@"')
        center.wrap("dd", f'echo "$*" >>{center.home}/read; exec "$real" "$@"')
    ended = direct(ferry, a.at("run"), b.at())
    assert (ended.status.outcome, ended.bytes_sent // MIB) == ("3 files copied and verified", 9)
    assert_equal_and_tidy(a, b)
    assert (b.root / "run/sparse").stat().st_blocks * 512 < MIB
    for center in (a, b):
        assert sorted(re.findall(r"^\d$", (center.home / "lanes").read_text(), re.MULTILINE)) == list("0123")
        assert not (center.home / "read").exists()


def test_all_lanes_get_about_the_same_work():
    sizes = [1 << 30, 300 * MIB, *[20 * MIB] * 10, *[4096] * 1000]
    loads = [0] * 16
    for size, share in zip(sizes, share_out_in_ranges(sizes, 16), strict=True):
        for place, start in enumerate(range(0, size, share.range_size)):
            loads[share.lanes[place % len(share.lanes)]] += min(share.range_size, size - start)
    assert sum(loads) == sum(sizes) and max(loads) < 1.25 * sum(sizes) / 16


@pytest.mark.parametrize("change", ["bytes changed", "bytes inserted", "bytes removed", "appended", "shortened"])
def test_a_changed_file_sends_only_its_differences(ferry, a, b, change):
    old = noise(8 * MIB)
    new = {
        "bytes changed": old[: 3 * MIB] + b"new" + old[3 * MIB + 3 :],
        "bytes inserted": old[:1000] + b"a new line" + old[1000:],
        "bytes removed": old[:1000] + old[100_000:],
        "appended": old + b"a new line",
        "shortened": old[: 5 * MIB + 1],
    }[change]
    write(b.root / "run/f", old)
    write(a.root / "run/f", new, mtime=LONG_AGO + 10)
    ended = direct(ferry, a.at("run"), b.at(), **OVERWRITE)
    assert (ended.status.outcome, ended.bytes_sent < MIB / 4) == ("1 file copied and verified", True)
    assert_equal_and_tidy(a, b)


def drafted_bytes(center):
    return sum(draft.stat().st_blocks * 512 for draft in drafts(center.root))


def test_another_program_sees_a_transfer_that_was_left_running_and_stops_it_at_its_center(ferry, new_ferry, a, b):
    write(a.root / "run/big", noise(16 * MIB))
    job = start_direct(ferry, a.at("run"), b.at(), pace=Pace(limit=100_000))
    eventually(lambda: ferry.seen(Detached))
    ferry.engine.leave(job).result()
    other = new_ferry()
    [file] = other.engine.details.first_files(job, FileQuery(), 10).result()
    assert (file.state, file.step, file.size) == (FileState.UNDER_WAY, Step.AT_CENTER, 16 * MIB)
    other.engine.pause_anywhere(job).result()
    assert (other.end().status.state, other.seen(Detached)) == (JobState.PAUSED, [])
    eventually(lambda: not (a.detached() or b.detached()))
    assert [file.state for file in other.engine.details.first_files(job, FileQuery(), 10).result()] == [
        FileState.WAITING
    ]


@pytest.mark.parametrize("stop", ["pause", "the center kills it"])
def test_a_stopped_transfer_goes_on_by_range_and_mends_a_damaged_draft(ferry, a, b, starter, stop):
    write(a.root / "run/big", noise(16 * MIB))
    job = start_direct(ferry, a.at("run"), b.at(), pace=Pace(limit=1_500_000))
    eventually(lambda: drafted_bytes(b) > 3 * MIB)
    if stop == "pause":
        ferry.engine.pause(job).result()
    else:
        starter.kill_detached()
    assert (ferry.end().status.state, "big" in names(b.root / "run")) == (JobState.PAUSED, False)
    [draft] = drafts(b.root)
    with draft.open("r+b") as file:
        file.write(b"rot")
    ferry.engine.set_pace(job, limit=0).result()
    ferry.answers.append(AHEAD)
    ended = ferry.resume(job)
    assert (ended.status.outcome, ended.bytes_sent < 14 * MIB) == ("1 file copied and verified", True)
    assert_equal_and_tidy(a, b)


def test_a_speed_limit_holds_and_can_be_lifted_while_the_transfer_runs(ferry, a, b, starter):
    write(a.root / "run/big", noise(4 * MIB))
    job = start_direct(ferry, a.at("run"), b.at(), pace=ALMOST_STOPPED)
    eventually(lambda: drafts(b.root) and ferry.seen(Detached))
    assert drafted_bytes(b) == 0
    ferry.engine.set_pace(job, limit=0).result()
    assert ferry.end().status.state is JobState.DONE
    assert_equal_and_tidy(a, b)


@pytest.mark.parametrize(("program", "option"), [("rsync", "--bwlimit=977 "), ("sftp", "-l 7813 ")])
def test_rsync_and_sftp_are_given_the_speed_limit(ferry, centers, a, program, option):
    b = centers.start("b", kind=Cluster, sshd="ForceCommand internal-sftp" if program == "sftp" else "")
    a.wrap(program, f'echo "$*" >>{a.home}/lines; exec "$real" "$@"')
    write(a.root / "run/f")
    assert direct(ferry, a.at("run"), b.at(), pace=Pace(limit=1_000_000)).status.state is JobState.DONE
    assert option in (a.home / "lines").read_text()


def test_a_cancel_leaves_nothing_at_either_center(ferry, a, b, starter):
    write(a.root / "run/big", noise(4 * MIB))
    job = start_direct(ferry, a.at("run"), b.at(), pace=ALMOST_STOPPED)
    eventually(lambda: drafts(b.root) and ferry.seen(Detached))
    ferry.engine.cancel(job).result()
    assert (names(b.root / "run"), a.work_folders, b.work_folders) == ([], [], [])


@pytest.mark.parametrize("tool", ["mover", "rsync"])
@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
def test_hard_links_are_kept_and_their_data_is_sent_once(ferry, a, b, tool, action):
    if tool == "rsync":
        a.without_python()
    first = write(a.root / "run/one/f", noise(MIB))
    (a.root / "run/two").mkdir()
    for name in ("one/g", "two/h"):
        os.link(first, a.root / "run" / name)
    ended = direct(ferry, a.at("run"), b.at(), action=action)
    assert (ended.status.state, ended.status.outcomes.copied, ended.bytes_sent // MIB) == (JobState.DONE, 3, 1)
    assert ((b.root / "run/two/h").stat().st_nlink, (b.root / "run/one/g").read_bytes()) == (3, noise(MIB))


def test_data_that_is_changed_on_the_way_never_gets_its_name(ferry, a, b, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.direct.delivery.STRAGGLER_BYTES", 0)
    b.wrap("python3", 'case "$3" in *mover.py) stdbuf -o0 tr Q R | "$real" "$@"; exit;; esac; exec "$real" "$@"')
    write(a.root / "run/f", b"Q" * 1000, mtime=LONG_AGO + 5)
    write(b.root / "run/f", b"old")
    assert "checksum differs" in ferry.reasons(direct(ferry, a.at("run"), b.at(), **OVERWRITE))[b"f"]
    assert (names(b.root / "run"), (b.root / "run/f").read_bytes()) == (["f"], b"old")


def test_what_changes_before_the_mover_runs_is_neither_lost_nor_followed(ferry, a, b, tmp_path):
    for name in ("new there", "edited there", "edited here", "gone", "linked/f"):
        write(a.root / "run" / name, b"from a", mtime=LONG_AGO + 5)
    write(b.root / "run/edited there", b"old")
    leave_waiting(ferry, a, b, on_conflict=OnConflict.NEWER)
    for name in ("new there", "edited there"):
        write(b.root / "run" / name, b"work at b", mtime=LONG_AGO + 100)
    write(a.root / "run/edited here", b"edited", mtime=LONG_AGO + 6)
    (a.root / "run/gone").unlink()
    (tmp_path / "elsewhere").mkdir()
    shutil.rmtree(b.root / "run/linked")
    (b.root / "run/linked").symlink_to(tmp_path / "elsewhere")
    a.release()
    outcomes = ferry.outcomes(ferry.end())
    assert (outcomes["new there"], outcomes["edited there"], outcomes["edited here"]) == (
        "left out",
        "left out",
        "copied",
    )
    found = [(b.root / "run" / name).read_bytes() for name in ("new there", "edited there", "edited here")]
    assert (found, names(tmp_path / "elsewhere"), drafts(b.root)) == ([b"work at b", b"work at b", b"edited"], [], [])


@pytest.mark.parametrize("meanwhile", ["the draft is deleted", "the source is rewritten with its old time"])
def test_what_happens_before_a_late_lane_begins_never_gives_a_wrong_file_its_names(ferry, a, b, meanwhile):
    os.link(write(a.root / "run/big", noise(4 * MIB)), a.root / "run/second name")
    late = f'case "$3 $4" in *"mover.py 3") while [ ! -e {b.gate} ]; do sleep 0.05; done;; esac'
    b.wrap("python3", f'{late}; exec "$real" "$@"')
    start_direct(ferry, a.at("run"), b.at())
    eventually(lambda: len(list(a.home.glob(".hpcferry-*/status-*"))) == 3)
    if meanwhile == "the draft is deleted":
        drafts(b.root)[0].unlink()
    else:
        write(a.root / "run/big", noise(4 * MIB, 1))
    b.release()
    assert ferry.end().status.state is JobState.DONE  # the file has gone through this computer instead
    assert_equal_and_tidy(a, b)


def test_a_move_keeps_a_source_whose_copy_has_rotted_since_the_mover_checked_it(new_ferry, a, b, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.direct.delivery.STRAGGLER_BYTES", 0)
    write(a.root / "run/f", b"right")
    first = new_ferry()
    job = leave_waiting(first, a, b, action=Action.MOVE)
    first.engine.close()
    a.release()
    eventually(lambda: list(a.home.glob(".hpcferry-*/ended")))
    write(b.root / "run/f", b"wrong")
    assert new_ferry().resume(job).status.state is JobState.INCOMPLETE
    assert (a.root / "run/f").read_bytes() == b"right"


@pytest.mark.needs_unix("what the mover needs at a center")
def test_a_lane_that_is_kept_waiting_does_nothing_once_the_transfer_has_ended(tmp_path):
    entry = Entry(b"f", Kind.FILE, 4, LONG_AGO, 0o644)
    name = mover.Name(bytes(tmp_path / "copy"), bytes(tmp_path / "draft"), None)
    file = mover.PlannedFile(bytes(write(tmp_path / "f")), entry, [name], False, Share((0,), MIB))
    for role, plan in zip(("sender", "receiver"), mover.plans([file], 1, b".old"), strict=True):
        write(tmp_path / role / "plan", plan)
        shutil.copy(resource("mover.py"), tmp_path / role)
    hello = b"\0HPC Ferry's mover 1\0"

    def run_after_the_end(role, stream):
        line, pipe = [sys.executable, "-IS", tmp_path / role / "mover.py", "0"], subprocess.PIPE
        with subprocess.Popen(line, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as lane:
            assert lane.stdout.read(len(hello)) == hello
            (tmp_path / role / "plan").unlink()
            return lane.communicate(stream)

    stream = subprocess.check_output([sys.executable, "-IS", tmp_path / "sender/mover.py", "0"], input=hello)
    assert b"data" in stream
    assert (
        run_after_the_end("sender", hello)
        == run_after_the_end("receiver", stream)
        == (b"", b"The transfer has been ended.\n")
    )
    assert names(tmp_path) == ["f", "receiver", "sender", "user"]


def test_a_forged_log_does_not_make_another_file_count_as_verified(ferry, a, b, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.direct.delivery.STRAGGLER_BYTES", 0)
    write(a.root / "run/f", b"the source")
    line = f"mover hpcferry 0 0 2 2020/09/13-12:26:40 {b.root}/run/f"
    forge = f'printf no >{b.root}/run/f; touch -d @{LONG_AGO} {b.root}/run/f; echo "{line}" >&2; exit 0'
    b.wrap("python3", f'case "$3" in *mover.py) {forge};; esac; exec "$real" "$@"')
    assert ferry.outcomes(direct(ferry, a.at("run"), b.at())) == {"f": "failed"}


def test_a_chatty_shell_and_few_sessions_do_no_harm(ferry, centers, a):
    b = centers.start("b", kind=Cluster, sshd="MaxSessions 3")
    b.wrap("python3", 'case "$3" in *mover.py) echo "Welcome to the center";; esac; exec "$real" "$@"')
    write(a.root / "run/big", noise(4 * MIB))
    assert direct(ferry, a.at("run"), b.at()).status.outcome == "1 file copied and verified"
    assert_equal_and_tidy(a, b)


def test_the_mover_uses_nothing_that_python_3_6_lacks():
    """The tests run it with a newer Python, which would not notice."""
    tree = ast.parse(resource("mover.py").read_text(), feature_version=(3, 6))
    subscripted = {
        node.value.id for node in ast.walk(tree) if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name)
    }
    annotations = [getattr(node, name, None) for node in ast.walk(tree) for name in ("annotation", "returns")]
    assert subscripted.isdisjoint({"list", "dict", "tuple", "set"})
    assert not any(isinstance(annotation, ast.BinOp) for annotation in annotations)
