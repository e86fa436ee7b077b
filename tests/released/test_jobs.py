"""A job or a migration that an earlier release left unfinished goes on from where it stopped, and finishes."""

import contextlib
import json
import os
import re
import subprocess
import tarfile
import time
from pathlib import Path

from tests.released.stage import ORIGINAL, TOP
from tests.rig.center import eventually
from tests.rig.networks import packs
from tests.rig.trees import LONG_AGO, MIB, drafts, names, snapshot, write

RESUME = ("resume", 1)
READ_SIZE = 32 << 10


def finish(command, stage, *arguments, on_event=lambda event: None):
    """Runs a command to its successful end, and switches the VPN whenever it asks. Returns its last event."""
    events = []
    with command.start(*arguments, "--json", stderr=None) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        for event in map(json.loads, process.stdout):
            events.append(event)
            on_event(event)
            if event["event"] == "need_network":
                stage.switch(event["site"])
        assert process.wait() == 0, events
    return events[-1]


def assert_old_job_finished(ended, stage):
    assert (ended["event"], ended["job"], ended["state"]) == ("finished", 1, "done")
    assert snapshot(stage.b.root / "run") == snapshot(ORIGINAL / "run")
    assert names(stage.b.root) == ["run"]
    assert drafts(TOP) == []
    assert packs(TOP) == []


def assert_copied(ended, stage):
    assert_old_job_finished(ended, stage)
    assert snapshot(stage.a.root / "run") == snapshot(ORIGINAL / "run")


def assert_moved(ended, stage):
    assert_old_job_finished(ended, stage)
    assert names(stage.a.root) == []


@contextlib.contextmanager
def only_the_rest_is_read(source):
    """Checks at the server that the large file is not sent from its start. The destination has 2 of its 3 MiB."""
    for compressor in ("zstd", "gzip"):
        source.wrap(compressor, "exit 1")  # so that all data goes through SFTP, where the reads are counted
    source.set_faults(short_reads=READ_SIZE)
    yield
    reads = [name for name, _ in source.requests if name == "read"]
    assert MIB <= len(reads) * READ_SIZE < 2 * MIB


def test_repeating_the_command_of_a_paused_copy_goes_on_inside_the_file(restore, stage, command):
    restore("copy-paused")
    with only_the_rest_is_read(stage.a):
        ended = finish(command, stage, *stage.old_command)
    assert_copied(ended, stage)


def test_a_paused_move_goes_on_inside_the_file_and_removes_the_source(restore, stage, command):
    restore("move-paused")
    with only_the_rest_is_read(stage.a):
        ended = finish(command, stage, *RESUME)
    assert_moved(ended, stage)


def test_a_paused_sync_deletes_the_extras_that_it_had_found_and_no_others(restore, stage, command):
    restore("sync-paused")
    newer = write(stage.b.root / "run/logs/made-after-the-comparison")
    with only_the_rest_is_read(stage.a):
        ended = finish(command, stage, *RESUME)
    assert ended["files_deleted"] == 2
    assert newer.read_bytes() == b"data"
    newer.unlink()
    os.utime(newer.parent, (LONG_AGO, LONG_AGO))
    assert_copied(ended, stage)


def test_an_incomplete_job_still_names_its_failures_and_retries_only_those(restore, stage, command, ferry):
    restore("copy-incomplete")
    failures = ferry.engine.failures(1).result()
    assert sorted(os.path.basename(failure.path) for failure in failures) == [b"locked.nc", b"logs"]
    ended = finish(command, stage, *RESUME)
    assert_copied(ended, stage)
    assert ("open", str(stage.a.root / "run/big.nc")) not in stage.a.requests


def test_a_hop_delivers_its_cached_load_without_fetching_it_again(restore, stage, command):
    restore("hop-loaded")
    stage.switch("b")
    ended = finish(command, stage, *stage.old_command)
    assert_copied(ended, stage)
    assert "read" not in dict(stage.a.requests)


def test_a_hop_move_deletes_the_sources_of_what_it_had_delivered(restore, stage, command):
    restore("hop-move-delivered")
    stage.switch("a")
    ended = finish(command, stage, *RESUME)
    assert_moved(ended, stage)
    assert ended["bytes_sent"] == 0


def test_a_hop_move_between_two_loads_carries_the_rest(restore, stage, command):
    restore("hop-move-midway")
    stage.switch("a")
    ended = finish(command, stage, *stage.old_command)
    assert_moved(ended, stage)
    assert ended["bytes_sent"] < 100_000


def test_a_hop_move_carries_again_the_copies_that_were_deleted_before_the_upgrade(restore, stage, command):
    restore("hop-move-delivered")
    for name in ("out1.nc", "logs/first.log", "latest"):
        (stage.b.root / "run" / name).unlink()
    stage.switch("a")
    ended = finish(command, stage, *RESUME)
    for folder in ("run", "run/logs"):  # the user's deletions have changed their times
        os.utime(stage.b.root / folder, (LONG_AGO, LONG_AGO))
    assert_moved(ended, stage)


def test_a_direct_job_that_ended_at_its_center_is_verified_and_not_sent_again(restore, stage, command):
    restore("direct-sent")
    large = stage.b.root / "run/big.nc"
    before = large.stat().st_ino
    ended = finish(command, stage, *RESUME)
    assert_copied(ended, stage)
    assert large.stat().st_ino == before
    assert "read" not in dict(stage.a.requests)


@contextlib.contextmanager
def old_runner(stage):
    """Starts the stored scripts of the direct job again, with a new login, as if they had never stopped."""
    (folder,) = stage.a.work_folders
    socket = Path(re.search(r"ControlPath=(\S+)", (folder / "lane-0").read_text())[1])
    lanes = [script.name.removeprefix("lane-") for script in folder.glob("lane-*")]
    environment = {"PATH": f"{stage.a.bin}:/usr/bin:/bin", "socket": str(socket)}
    with contextlib.ExitStack() as stack:

        def start(*line):
            options = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL}
            process = stack.enter_context(subprocess.Popen(line, **options))
            stack.callback(process.terminate)
            return process

        socket.parent.mkdir(mode=0o700, exist_ok=True)
        start("ssh", "-F", stage.centers.ssh_config, "-M", "-S", socket, "-N", "b")
        eventually(socket.exists)
        (folder / "beat").write_text(f"{int(time.time())}\n")
        runner = start("sh", "runner", *lanes)
        (folder / "process").write_text(f"login1 {runner.pid}\n")
        yield


def test_a_direct_job_that_still_runs_at_its_center_is_followed_to_its_end(restore, stage, command):
    def let_it_send(event):
        if event["event"] == "detached":
            stage.a.release()

    restore("direct-running")
    stage.a.hold_rsync()
    with old_runner(stage):
        # No new login is allowed, so the job cannot start a transfer of its own.
        ended = finish(command, stage, *RESUME, on_event=let_it_send)
    assert_copied(ended, stage)
    assert "read" not in dict(stage.a.requests)


def test_a_direct_job_whose_processes_have_died_is_started_again(restore, stage, command):
    restore("direct-running")
    (folder,) = stage.a.work_folders
    # The runner's last sign of life is old, whatever this computer's clock says.
    (folder / "beat").write_text(f"{LONG_AGO}\n")
    ended = finish(command, stage, *stage.old_command)
    assert_copied(ended, stage)


def test_a_killed_migration_goes_on_inside_the_file_and_ends_safe(restore, stage, command, ferry):
    restore("migration-killed")
    old_jobs = [job.id for job in ferry.engine.jobs().result()]
    with only_the_rest_is_read(stage.a):
        proof = finish(command, stage, *stage.old_command)
    assert (proof["safe"], proof["doubts"]) == (True, [])
    states = {job.id: job.state.value for job in ferry.engine.jobs().result()}
    assert {states[job] for job in old_jobs} == {"done"}
    new = stage.b.root
    assert snapshot(new / "home/paper/draft.tex") == snapshot(stage.a.home / "paper/draft.tex")
    assert (names(new / "home"), names(new / "dotfiles")) == (["paper"], [".profile"])
    with tarfile.open(new / "run/stations.tar") as archive:
        assert archive.extractfile("./stations/1.csv").read() == (ORIGINAL / "run/stations/1.csv").read_bytes()
    for name in set(names(ORIGINAL / "run")) - {"stations"}:
        assert snapshot(new / "run" / name) == snapshot(ORIGINAL / "run" / name)
    assert drafts(TOP) == []


def test_a_catch_up_knows_what_the_migration_had_delivered(restore, stage, ferry):
    """A catch-up replaces a copy only if the journal says that the migration put it there."""
    restore("migration-killed")
    changed = write(stage.a.home / "paper/draft.tex", b"The second draft.\n", mtime=LONG_AGO + 60)
    migration = ferry.engine.migration
    migration.open().result(60)  # as the window does, which finds its latest plan
    assert migration.run().result(60) == []  # finishes the run that was killed
    assert migration.run().result(60) == []
    assert snapshot(stage.b.root / "home/paper/draft.tex") == snapshot(changed)
