"""After a pause, a crash or a lost link, a job goes on inside the file where it stopped."""

import os
import signal

import pytest

from hpcferry.model.errors import Refused
from hpcferry.model.events import NeedNetwork, RunEnded, SiteChanged, SiteState
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action, Verify
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_TRANSPORTS, checkpointed, knows_a_source_inode
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

NAME = "caf\udce9.dat"  # not UTF-8
STALL = {"hold_reads_from": 3 * MIB}


@pytest.fixture
def a(centers):
    """A center with an 8 MiB file, whose server stalls after sending 3 MiB of it."""
    center = centers.start("a", faults=STALL)
    write(center.root / "run" / NAME, noise(8 * MIB))
    return center


def start_and_pause(ferry, a, b, **options):
    job = ferry.start(a.at("run"), b.at(), pace=Pace(limit=50_000), **options)
    eventually(lambda: knows_a_source_inode(ferry.home))  # the stalled server would not let the job learn it
    ferry.engine.set_pace(job, limit=0).result()
    eventually(lambda: checkpointed(ferry.home) == 3 * MIB)
    assert ferry.pause(job).status.state is JobState.PAUSED
    a.set_faults()
    return job


def wait_for_disconnect(ferry, site):
    eventually(lambda: SiteChanged(site, SiteState.DISCONNECTED) in ferry.events)


def assert_equal(a, b):
    assert snapshot(b.root / "run") == snapshot(a.root / "run")
    assert names(b.root) == ["run"]


def test_a_job_paused_twice_sends_only_the_rest(ferry, a, b):
    job = start_and_pause(ferry, a, b)
    a.drop_connections()  # this also ends the reads that the server still holds back
    wait_for_disconnect(ferry, "a")
    a.set_faults(hold_reads_from=6 * MIB)
    ferry.engine.resume(job).result()
    eventually(lambda: checkpointed(ferry.home) == 6 * MIB)
    assert ferry.pause(job).bytes_sent == 3 * MIB
    a.set_faults()
    ended = ferry.resume(job)
    assert (ended.bytes_sent, ended.status.progress.bytes_done) == (2 * MIB, 8 * MIB)
    assert_equal(a, b)


def damage(draft):
    with draft.open("r+b") as file:
        file.write(b"rot")


@pytest.mark.parametrize("verify", list(Verify))
@pytest.mark.parametrize(
    "mishap",
    [
        pytest.param(lambda source, draft: os.truncate(draft, MIB + 5), id="draft shortened"),
        pytest.param(lambda source, draft: os.truncate(draft, 9 * MIB), id="draft lengthened"),
        pytest.param(lambda source, draft: draft.unlink(), id="draft purged"),
        pytest.param(lambda source, draft: damage(draft), id="draft damaged"),
        pytest.param(lambda source, draft: write(source, noise(8 * MIB, 1), mtime=LONG_AGO + 1), id="source changed"),
        pytest.param(lambda source, draft: write(source, noise(8 * MIB, 1)), id="source changed unnoticeably"),
        pytest.param(lambda source, draft: write(source, b"tiny"), id="source shrank"),
        pytest.param(lambda source, draft: source.unlink(), id="source gone"),
    ],
)
def test_whatever_happened_meanwhile_the_copy_equals_todays_source(ferry, a, b, mishap, verify):
    job = start_and_pause(ferry, a, b, verify=verify)
    mishap(a.root / "run" / NAME, *drafts(b.root / "run"))
    assert ferry.resume(job).status.state is JobState.DONE
    assert_equal(a, b)


def test_a_resumed_file_with_a_wrong_byte_is_never_called_verified(ferry, centers, a):
    b = centers.start("b", faults={"flip_byte": "always"})
    ended = ferry.resume(start_and_pause(ferry, a, b))
    assert "checksum differs" in ferry.reasons(ended)[os.fsencode(NAME)]
    assert names(b.root / "run") == []


@pytest.mark.parametrize(
    ("how", "status", "state"),
    [("SIGKILL", -9, "interrupted"), ("SIGINT", 130, "paused"), ("SIGTERM", 130, "paused")],
)
@pytest.mark.parametrize("again", ["resume", "the same command"])
@BOTH_TRANSPORTS
def test_a_killed_command_goes_on_inside_the_file(command, a, b, home, how, status, state, again):
    line = ("copy", "--json", a.at("run"), b.at())
    process = command.start(*line)
    eventually(lambda: checkpointed(home) == 3 * MIB)
    process.send_signal(signal.Signals[how])
    assert command.finish(process).returncode == status
    assert [job["state"] for job in command("jobs", "--json").events] == [state]
    a.set_faults()
    result = command("resume", "--json") if again == "resume" else command(*line)
    assert (result.returncode, result.events[-1]["job"], result.events[-1]["bytes_sent"]) == (0, 1, 5 * MIB)
    assert_equal(a, b)


def test_a_move_goes_on_after_a_quit(new_ferry, a, b, home):
    write(a.root / "first")
    os.utime(a.root / "run", (LONG_AGO, LONG_AGO))
    before = snapshot(a.root / "run")
    first = new_ferry()
    job = first.start(a.at("run"), a.at("first"), b.at(), action=Action.MOVE)
    eventually(lambda: checkpointed(home) == 3 * MIB)
    first.engine.close()
    a.set_faults()
    ended = new_ferry().resume(job)
    assert (ended.status.state, ended.status.progress.files_done) == (JobState.DONE, 2)
    assert (names(a.root), names(b.root), snapshot(b.root / "run")) == ([], ["first", "run"], before)


@pytest.mark.parametrize("side", ["a", "b"])
@BOTH_TRANSPORTS
def test_a_broken_connection_is_made_again(ferry, a, b, side):
    ferry.start(a.at("run"), b.at())
    eventually(lambda: checkpointed(ferry.home) == 3 * MIB)
    {"a": a, "b": b}[side].drop_connections()
    wait_for_disconnect(ferry, side)
    a.set_faults()
    ended = ferry.end()
    assert ferry.seen(NeedNetwork)[0].site == side
    assert (ended.status.state, ended.bytes_sent) == (JobState.DONE, 8 * MIB)
    assert_equal(a, b)


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr("hpcferry.ssh.connection.PROBE_AFTER_SECONDS", 1)
    monkeypatch.setattr("hpcferry.ssh.connection.DEAD_AFTER_SECONDS", 4)


@BOTH_TRANSPORTS
def test_a_link_that_goes_silent_is_noticed_and_a_slow_server_is_not_dropped(ferry, centers, a, short_timeouts):
    b = centers.start("b", link=(2, 1000))
    ferry.start(a.at("run"), b.at())
    eventually(lambda: checkpointed(ferry.home) == 3 * MIB)
    b.set_link(up=False)
    wait_for_disconnect(ferry, "b")
    b.set_link(up=True)
    a.set_faults()
    assert ferry.end().bytes_sent == 8 * MIB
    assert (a.logins, b.logins) == (1, 2)  # a's data stalled for longer than b's link was down
    assert_equal(a, b)


@pytest.mark.parametrize("when", ["connecting", "copying"])
@BOTH_TRANSPORTS
def test_pause_and_quit_do_not_wait_for_a_silent_link(ferry, centers, a, when, monkeypatch):
    monkeypatch.setattr("hpcferry.ssh.connection.DEAD_AFTER_SECONDS", 10_000)
    b = centers.start("b", link=(2, 1000))
    b.set_link(up=when == "copying")
    job = ferry.start(a.at("run"), b.at())
    eventually(lambda: checkpointed(ferry.home) if when == "copying" else a.logins)
    b.set_link(up=False)
    assert ferry.pause(job).status.state is JobState.PAUSED
    ferry.engine.close()


def test_reconnecting_backs_off_and_a_command_pauses_in_the_end(ferry, a, b, monkeypatch):
    rests = []

    async def rest(waiting, seconds, site):
        rests.append(seconds)
        if len(rests) == 9:
            monkeypatch.setattr("hpcferry.jobs.retries.GIVE_UP_SECONDS", -1)

    monkeypatch.setattr("hpcferry.routes.waiting.Waiting.rest", rest)
    ferry.start(a.at("run"), b.at())
    eventually(lambda: checkpointed(ferry.home) == 3 * MIB)
    a.stop()
    ended = ferry.end()
    assert ended.status.state is JobState.PAUSED and "when the network is back" in ended.status.message
    for seconds, least in zip(rests, [1, 2, 4, 8, 16, 32, 60, 60, 60], strict=True):
        assert least <= seconds <= 1.2 * least


def test_a_job_pauses_if_its_alias_now_leads_elsewhere(new_ferry, centers, a, b):
    job = start_and_pause(new_ferry(), a, b)
    other = centers.start("other")
    centers.configure(f"Host b\nPort {other.port}")
    ended = new_ferry().resume(job)
    assert ended.status.state is JobState.PAUSED and "now leads to" in ended.status.message
    assert other.logins == 0


def test_a_job_pauses_if_its_folder_became_a_link(ferry, a, b):
    job = start_and_pause(ferry, a, b)
    b.root.rename(b.home / "elsewhere")
    b.root.symlink_to(b.home / "elsewhere")
    assert "has become a link" in ferry.resume(job).status.message


def test_one_program_at_a_time_runs_a_job(new_ferry, a, b):
    first = new_ferry()
    second = new_ferry()
    job = first.start(a.at("run"), b.at())
    assert [status.elsewhere for status in second.engine.jobs().result()] == [True]
    with pytest.raises(Refused, match="another window or command"):
        second.engine.resume(job).result()
    assert not first.seen(RunEnded)


def test_the_computer_is_kept_awake_only_while_a_job_runs(ferry, a, b, monkeypatch):
    from wakepy import keep

    modes = []
    real = keep.running

    def running(**options):
        modes.append(real(**options))
        return modes[-1]

    monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "1")  # there is no desktop here to ask
    monkeypatch.setattr(keep, "running", running)
    monkeypatch.setattr("hpcferry.system.awake.AFTER_SECONDS", 0)
    job = ferry.start(a.at("run"), b.at())
    eventually(lambda: modes and modes[0].active)
    ferry.pause(job)
    eventually(lambda: not modes[0].active)
    assert len(modes) == 1
