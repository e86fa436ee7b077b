"""A transfer that runs while nobody watches, and all that can change meanwhile."""

import dataclasses
import os
import signal
import subprocess

import pytest

from hpcferry.model.events import Detached, JobChanged, Notice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually, keygen
from tests.rig.direct import AHEAD, SINGLE_PURPOSE, Cluster, save_sites, start_direct, start_slurm
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

SFTP_ONLY = "ForceCommand internal-sftp"


def wait_until_ended(center):
    eventually(lambda: list(center.home.glob(".hpcferry-*/ended")))


def leave_running(ferry, a, b, **options):
    a.hold_rsync()
    job = start_direct(ferry, a.at("run"), b.at(), **options)
    eventually(lambda: ferry.seen(Detached))
    ferry.engine.close()
    return job


@pytest.mark.parametrize("how", ["--detach", "SIGINT", "SIGKILL"])
def test_a_detached_job_finishes_while_the_program_is_closed_and_is_verified_later(command, a, b, how):
    for number in range(20):
        write(a.root / f"run/f{number}", noise(1000, number))
    a.hold_rsync()
    options = ["--detach"] if how == "--detach" else []
    process = command.start("copy", a.at("run"), b.at(), "--route=direct", "--allow-login", *options)
    while "It runs at a" not in (line := process.stderr.readline()):
        assert line
    if how != "--detach":
        process.send_signal(signal.Signals[how])
    assert command.finish(process).returncode == {"--detach": 4, "SIGINT": 130, "SIGKILL": -9}[how]
    a.drop_connections()
    blocked = command("copy", a.at("run"), b.at())
    assert blocked.returncode == 4
    assert "left running at a center" in blocked.stderr
    assert names(b.root / "run") == []
    a.release()
    wait_until_ended(a)
    assert len(names(b.root / "run")) == 20
    resumed = command("resume", 1)
    assert resumed.returncode == 0
    assert "20 files copied and verified" in resumed.stdout
    assert (snapshot(b.root / "run"), a.work_folders) == (snapshot(a.root / "run"), [])


def test_what_changed_before_the_sending_is_not_overwritten(new_ferry, a, b):
    for name in ("edited", "taken", "plain"):
        write(a.root / "run" / name, b"from a")
    write(b.root / "run/edited", b"old", mtime=LONG_AGO - 9)
    job = leave_running(new_ferry(), a, b, on_conflict=OnConflict.NEWER)
    for name in ("edited", "taken"):
        write(b.root / "run" / name, b"work done at b", mtime=LONG_AGO + 9)
    a.release()
    wait_until_ended(a)
    ended = new_ferry().resume(job)
    assert (ended.files_copied, ended.files_skipped, names(b.root / "run")) == (1, 2, ["edited", "plain", "taken"])
    assert (b.root / "run/edited").read_bytes() == (b.root / "run/taken").read_bytes() == b"work done at b"


@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
def test_what_changed_after_the_sending_is_never_called_verified_or_lost(new_ferry, a, b, action):
    for name in ("flipped", "grown", "purged", "used", "plain"):
        write(a.root / "run" / name, b"from a")
    job = leave_running(new_ferry(), a, b, action=action)
    a.release()
    wait_until_ended(a)
    write(b.root / "run/flipped", b"from x")
    write(b.root / "run/used", b"a result", mtime=LONG_AGO + 9)
    write(a.root / "run/grown", b"from a, and more")
    write(a.root / "run/late")
    (a.root / "run/purged").unlink()
    ferry = new_ferry()
    ended = ferry.resume(job)
    assert {name: (b.root / "run" / name).read_bytes() for name in names(b.root / "run")} == {
        **dict.fromkeys(("flipped", "purged", "plain"), b"from a"),
        "grown": b"from a, and more",
        "late": b"data",
        "used": b"a result",
    }
    reasons = ferry.reasons(ended)
    assert reasons.keys() == {b"purged", b"used"}
    assert "cannot be verified" in reasons[b"purged"]
    assert "through this computer" in ferry.seen(Notice)[0].message
    assert action is Action.COPY or names(a.root / "run") == ["used"]


def test_a_large_file_that_fails_its_check_leaves_the_old_one_and_is_not_streamed(new_ferry, a, b, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.direct.delivery.STRAGGLER_BYTES", 3)
    write(a.root / "run/f", b"from a")
    write(b.root / "run/f", b"old")
    job = leave_running(new_ferry(), a, b, on_conflict=OnConflict.OVERWRITE)
    a.release()
    wait_until_ended(a)
    write(b.root / "run/f", b"from x")
    ferry = new_ferry()
    assert "checksum differs" in ferry.reasons(ferry.resume(job))[b"f"]
    assert (names(b.root / "run"), (b.root / "run/f").read_bytes()) == (["f"], b"old")
    ferry.answers.append(AHEAD)
    assert (ferry.resume(job).status.state, (b.root / "run/f").read_bytes()) == (JobState.DONE, b"from a")


def start_slow_transfer(ferry, a, b, choice=AHEAD):
    write(a.root / "run/sub/big", noise(40 * MIB), mode=0o444)
    write(a.root / "run/small")
    for center in (a, b):
        center.slow_rsync()
        center.wrap("sftp", 'exec "$real" -l 16000 "$@"')
    job = start_direct(ferry, a.at("run"), b.at(), answers=[choice])
    eventually(lambda: any(event.status.progress.bytes_done > 4 * MIB for event in ferry.seen(JobChanged)))
    for center in (a, b):
        (center.bin / "rsync").unlink()
        (center.bin / "sftp").unlink()
    return job


@pytest.mark.parametrize("how", ["push", "pull", "rrsync", "sftp"])
def test_a_pause_stops_the_transfer_and_a_resume_goes_on_inside_the_file(ferry, centers, a, home, how):
    b = centers.start("b", kind=Cluster, sshd=SFTP_ONLY if how == "sftp" else "")
    save_sites(home, "[sites.a]\noutgoing_ssh = false" if how == "pull" else "")
    choice = SINGLE_PURPOSE if how == "rrsync" else AHEAD
    job = start_slow_transfer(ferry, a, b, choice)
    assert (ferry.pause(job).status.message, a.work_folders, b.work_folders) == ("", [], [])
    assert not (b.root / "run/sub/big").exists()
    ferry.answers += [dataclasses.replace(choice, approved_ahead=False), False]
    # A denied login does not discard the data that has arrived.
    assert ferry.resume(job).status.state is JobState.PAUSED
    ferry.answers.append(choice)
    ended = ferry.resume(job)
    assert ended.status.state == JobState.DONE
    assert 0 < ended.bytes_sent < 39 * MIB
    assert ferry.seen(Notice) == []
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


@pytest.mark.parametrize("how", ["rsync", "rrsync", "sftp"])
def test_a_cancel_stops_the_transfer_and_leaves_nothing_half_done(ferry, centers, a, how):
    b = centers.start("b", kind=Cluster, sshd=SFTP_ONLY if how == "sftp" else "")
    ferry.engine.cancel(start_slow_transfer(ferry, a, b, SINGLE_PURPOSE if how == "rrsync" else AHEAD)).result()
    expected = {b"", b"/sub"} if how == "sftp" else {b"", b"/sub", b"/small"}
    assert set(snapshot(b.root / "run")) == expected
    assert a.work_folders == []
    eventually(lambda: not a.detached())


def test_when_its_processes_are_killed_the_job_pauses_and_a_resume_tidies_up(ferry, a, b, home):
    save_sites(home, "[sites.a]\noutgoing_ssh = false")
    write(b.root / "run/sub/.big.backup", b"the user's", mode=0o600)
    job = start_slow_transfer(ferry, a, b)
    receivers = subprocess.run(["pgrep", "-f", f"rsync.*{b.root}/run"], capture_output=True).stdout.split()
    for pid in map(int, receivers):
        os.kill(pid, signal.SIGSTOP)
    for pid in map(int, receivers):
        os.kill(pid, signal.SIGKILL)
    b.kill_detached()
    ended = ferry.end()
    assert ended.status.state == JobState.PAUSED
    assert "stopped before the end" in ended.status.message
    assert len(names(b.root / "run/sub")) == 2
    ferry.answers.append(AHEAD)
    assert (ferry.resume(job).status.state, names(b.root / "run/sub")) == (JobState.DONE, [".big.backup", "big"])


def test_losing_this_computers_link_costs_no_second_login(ferry, a, b):
    write(a.root / "run/f")
    a.hold_rsync()
    start_direct(ferry, a.at("run"), b.at())
    eventually(lambda: ferry.seen(Detached))
    a.drop_connections()
    eventually(lambda: a.logins == 2)
    a.release()
    assert (ferry.end().status.state, len(ferry.questions)) == (JobState.DONE, 1)


def test_a_full_destination_pauses_the_job(ferry, centers, a):
    b = centers.start("b", kind=Cluster, faults={})
    write(a.root / "run/f", noise(4 * MIB))
    a.hold_rsync()
    b.wrap("rsync", 'trap "" XFSZ; ulimit -f 100; exec "$real" "$@"')
    job = start_direct(ferry, a.at("run"), b.at())
    eventually(lambda: ferry.seen(Detached))
    b.set_faults(refuse=["write"])
    a.release()
    assert "space or quota" in ferry.end().status.message
    b.set_faults()
    (b.bin / "rsync").unlink()
    ferry.answers.append(AHEAD)
    assert (ferry.resume(job).status.state, snapshot(b.root / "run")) == (JobState.DONE, snapshot(a.root / "run"))


def test_a_slurm_job_finishes_while_the_program_is_closed_and_others_can_wait_for_it(
    command, centers, b, home, stack, tmp_path
):
    slurm = start_slurm(stack, tmp_path / "slurm")
    a = centers.start("a", kind=Cluster, environment=slurm)
    save_sites(
        home, "[sites.a]\nslurm_partition = 'mover'\nslurm_options = '--time=5'\n[sites.b]\noutgoing_ssh = false"
    )
    for number in range(12):
        write(a.root / f"run/f{number}", noise(1000, number))
    copy = ["copy", a.at("run"), "--route=direct", "--slurm", "--detach", "--json"]
    a.wrap("sbatch", 'echo "Your project has 9 hours left"; "$real" "$@"')
    assert "by itself" in command(*copy, b.at()).stderr
    (a.home / ".ssh").mkdir()
    write(b.home / ".ssh/authorized_keys", keygen(a.home / ".ssh/id_ed25519").encode())
    a.hold_rsync()

    def submitted(folder):
        result = command(*copy, b.at(folder))
        assert result.returncode == 4, result.stderr
        return next(event for event in result.events if event["event"] == "detached")

    def run(*line):
        return subprocess.run(line, env=os.environ | slurm, cwd=tmp_path, capture_output=True, check=True).stdout

    to_cancel = submitted("never")
    assert command("cancel", to_cancel["job"]).returncode == 0
    assert (run("squeue", "-h"), names(b.root / "never/run"), a.work_folders) == (b"", [], [])
    told = submitted("")
    assert len(run("squeue", "-h", "--array", "-j", told["slurm_job"]).splitlines()) == 4
    then = f"ls {b.root}/run | wc -l >count.new; mv count.new count"
    run("sbatch", "-p", "mover", f"--dependency=afterok:{told['slurm_job']}", "--wrap", then)
    a.release()
    assert eventually((tmp_path / "count").exists) and (tmp_path / "count").read_text() == "12\n"
    assert "12 files copied and verified" in command("resume", told["job"]).stdout
    assert (snapshot(b.root / "run"), a.work_folders, drafts(b.root)) == (snapshot(a.root / "run"), [], [])
    assert command("agent", "history", "--json").events == []


def test_a_file_made_at_the_destination_while_rsync_runs_is_not_lost(ferry, a, b):
    write(a.root / "run/f", noise(2 * MIB))
    a.hold_rsync("--bwlimit=500")
    a.release()
    start_direct(ferry, a.at("run"), b.at(), on_conflict=OnConflict.SKIP)
    eventually(lambda: list(b.root.glob("run/.f.*")))
    write(b.root / "run/f", b"work done at b")
    assert ferry.end().files_skipped == 1
    assert (names(b.root / "run"), (b.root / "run/f").read_bytes()) == (["f"], b"work done at b")


@pytest.mark.parametrize("trouble", ["unreadable", "unmounted"])
def test_a_copy_that_cannot_be_verified_now_is_verified_by_a_retry(new_ferry, a, b, trouble):
    write(a.root / "run/sub/f", b"from a")
    write(b.root / "run/sub/f", b"old")
    job = leave_running(new_ferry(), a, b, on_conflict=OnConflict.OVERWRITE)
    a.release()
    wait_until_ended(a)
    write(b.root / "run/sub/f", b"from x")
    if trouble == "unreadable":
        (a.root / "run/sub/f").chmod(0)
    else:
        (a.root / "run").rename(a.root / "away")
    ferry = new_ferry()
    stopped = JobState.INCOMPLETE if trouble == "unreadable" else JobState.PAUSED
    assert (ferry.resume(job).status.state, len(names(b.root / "run/sub"))) == (stopped, 2)
    if trouble == "unreadable":
        (a.root / "run/sub/f").chmod(0o644)
    else:
        (a.root / "away").rename(a.root / "run")
    ferry.answers.append(AHEAD)
    assert (ferry.resume(job).status.state, names(b.root / "run/sub")) == (JobState.DONE, ["f"])
    assert (b.root / "run/sub/f").read_bytes() == b"from a"


def test_a_move_that_is_killed_while_it_deletes_goes_on_without_false_alarms(command, a, b):
    for number in range(400):
        write(a.root / f"run/f{number}")
    process = command.start("move", a.at("run"), b.at(), "--route=direct", "--allow-login")
    eventually(lambda: not (a.root / "run").exists() or len(names(a.root / "run")) < 400)
    process.kill()
    command.finish(process)
    assert (command("resume", 1).returncode, names(a.root), len(names(b.root / "run"))) == (0, [], 400)


def test_a_wrong_copy_that_a_killed_rsync_had_put_aside_is_still_replaced(new_ferry, a, b):
    write(a.root / "run/f", b"good")
    wrong = write(b.root / "run/f", b"torn")
    sync = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE, "by_checksum": True}
    job = leave_running(new_ferry(), a, b, **sync)
    [work_folder] = a.home.glob(".hpcferry-*.direct")
    a.kill_detached()
    wrong.rename(wrong.with_name(f"f{work_folder.stem}.old"))
    a.release()
    ferry = new_ferry()
    ferry.answers.append(AHEAD)
    assert ferry.resume(job).status.state is JobState.DONE
    assert snapshot(b.root / "run") == snapshot(a.root / "run")
