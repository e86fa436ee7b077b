"""A sync that keeps a copy up to date while a simulation writes its source."""

import itertools
import json
import os
import shutil
import signal
import threading
import time

import pytest

from hpcferry.model.events import ChangesSent, JobChanged, NeedNetwork, RunEnded
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from hpcferry.model.jobs.watching import is_log_name
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import LONG_AGO, MIB, all_below, drafts, text, write

NEVER_QUIET = 3600


@pytest.fixture(autouse=True)
def short_rests(monkeypatch):
    for name, seconds in (
        ("LONGEST_USUAL_REST", 0.1),
        ("REST_FOR_EACH_SECOND_OF_LOOKING", 0),
        ("LONGEST_REST_AFTER_SENDING", 0),
    ):
        monkeypatch.setattr(f"hpcferry.sync.watch._{name}", seconds)


def watch(ferry, *places, quiet_seconds=NEVER_QUIET, **options):
    options = {"on_conflict": OnConflict.NEWER} | options
    return ferry.start(*places, action=Action.SYNC, watch=True, quiet_seconds=quiet_seconds, **options)


def holds(path, content):
    return eventually(lambda: path.is_file() and path.read_bytes() == content)


def summary(ferry, part):
    """Waits until the job rests, with `part` in its message."""
    return eventually(
        lambda: any(event.status.is_watching and part in event.status.message for event in ferry.seen(JobChanged)[-1:])
    )


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@BOTH_ROUTES
def test_a_file_waits_until_it_is_quiet_and_nothing_is_ever_deleted(ferry, a, tmp_path):
    write(a.root / "run/old.nc", b"old")
    write(a.root / "run/new/open.nc", b"half", mtime=time.time())
    write(a.root / "run/scratch.tmp")
    copy = tmp_path / "to/run"
    job = watch(ferry, a.at("run"), tmp_path / "to", excludes=("*.tmp",))
    summary(ferry, "1 file copied · 1 still being written · 1 left out")
    assert all_below(copy) == ["new/", "old.nc"]

    write(a.root / "run/later/deep/done.nc", b"done")
    holds(copy / "later/deep/done.nc", b"done")
    summary(ferry, "2 files copied")
    shutil.rmtree(a.root / "run/later")
    (a.root / "run/old.nc").unlink()
    write(a.root / "run/last.nc", b"last")
    summary(ferry, "3 files copied · 1 still being written · 1 left out")
    assert all_below(copy) == ["last.nc", "later/", "later/deep/", "later/deep/done.nc", "new/", "old.nc"]
    ferry.engine.cancel(job).result()
    assert drafts(tmp_path / "to") == []


def test_a_file_whose_time_lies_in_the_future_goes_once_it_is_seen_to_be_quiet(ferry, tmp_path):
    write(tmp_path / "run/out.nc", b"whole", mtime=time.time() + 9000)
    watch(ferry, tmp_path / "run", tmp_path / "to", quiet_seconds=1)
    holds(tmp_path / "to/run/out.nc", b"whole")
    assert ferry.seen(ChangesSent)[0].files_not_quiet == 1


def test_only_the_new_end_of_a_log_is_sent(ferry, a, b):
    log = write(a.root / "run/slurm-1.out", text(3 * MIB + 1234), mtime=time.time())
    watch(ferry, a.at("run"), b.at())
    eventually(lambda: ferry.seen(ChangesSent))
    append(log, b"step 2\n")
    changes = eventually(lambda: ferry.seen(ChangesSent)[1:])[0]
    assert (changes.files_copied, changes.bytes_sent) == (1, 1234 + 7)
    assert (b.root / "run/slurm-1.out").read_bytes() == log.read_bytes()

    write(log, text(3 * MIB + 5000, seed=1), mtime=time.time() + 1)
    holds(b.root / "run/slurm-1.out", log.read_bytes())


@BOTH_ROUTES
def test_a_log_that_never_rests_arrives_as_a_true_beginning(ferry, a, tmp_path):
    log = write(a.root / "run/LOG.exp1", text(100_000), mtime=time.time())
    stop = threading.Event()

    def keep_writing():
        for step in itertools.takewhile(lambda _: not stop.wait(0.002), itertools.count()):
            append(log, b"step %d\n" % step)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        watch(ferry, a.at("run"), tmp_path / "to")
        eventually(lambda: len(ferry.seen(ChangesSent)) >= 3)
        copied = (tmp_path / "to/run/LOG.exp1").read_bytes()
    finally:
        stop.set()
        writer.join()
    assert len(copied) > 100_000 and log.read_bytes().startswith(copied)
    assert not any(changes.files_failed for changes in ferry.seen(ChangesSent))
    holds(tmp_path / "to/run/LOG.exp1", log.read_bytes())


def test_a_copy_that_the_user_has_edited_stays(ferry, tmp_path):
    write(tmp_path / "run/namelist", b"first")
    watch(ferry, tmp_path / "run", tmp_path / "to", quiet_seconds=1)
    summary(ferry, "1 file copied")
    write(tmp_path / "to/run/namelist", b"my notes", mtime=time.time())
    write(tmp_path / "run/namelist", b"second", mtime=time.time() - 100)
    summary(ferry, "1 left out")
    assert (tmp_path / "to/run/namelist").read_bytes() == b"my notes"


def test_folders_that_rest_are_not_listed_again(ferry, centers, tmp_path):
    a = centers.start("a", faults={})
    write(a.root / "run/spinup/old.nc")
    os.utime(a.root / "run/spinup", (LONG_AGO, LONG_AGO))
    log = write(a.root / "run/out/run.log", mtime=time.time())
    watch(ferry, a.at("run"), tmp_path / "to")
    summary(ferry, "2 files copied")
    before = len(a.requests)
    append(log, b" and more")
    holds(tmp_path / "to/run/out/run.log", b"data and more")
    listed = {path.rpartition("/")[2] for kind, path in a.requests[before:] if kind == "opendir"}
    assert "out" in listed and "spinup" not in listed
    write(a.root / "run/spinup/added.nc", b"added")
    holds(tmp_path / "to/run/spinup/added.nc", b"added")


def test_a_failed_file_is_not_forgotten_and_is_tried_again(ferry, tmp_path):
    write(tmp_path / "run/blocked")
    (tmp_path / "to/run/blocked").mkdir(parents=True)
    watch(ferry, tmp_path / "run", tmp_path / "to", on_conflict=OnConflict.OVERWRITE)
    summary(ferry, "0 files copied · 1 failed")
    write(tmp_path / "run/second")
    summary(ferry, "1 file copied · 1 failed")
    (tmp_path / "to/run/blocked").rmdir()
    write(tmp_path / "run/third")
    summary(ferry, "3 files copied")
    assert ferry.seen(ChangesSent)[-1].files_failed == 0


def test_it_outlasts_a_lost_link_and_a_missing_source_but_not_a_missing_destination(ferry, a, tmp_path):
    write(a.root / "run/one")
    (tmp_path / "disk").mkdir()
    watch(ferry, a.at("run"), tmp_path / "disk")
    summary(ferry, "1 file copied")
    (a.root / "run").rename(a.root / "away")
    summary(ferry, "the source cannot be found")
    a.drop_connections()
    write(a.root / "away/two")
    (a.root / "away").rename(a.root / "run")
    summary(ferry, "2 files copied")

    (tmp_path / "disk").rename(tmp_path / "unmounted")
    (tmp_path / "disk").mkdir()
    write(a.root / "run/three")
    assert ferry.end().status.state is JobState.PAUSED
    assert all_below(tmp_path / "disk") == []


def test_a_watch_that_rests_lets_other_jobs_use_its_folders_and_goes_on_after_a_restart(new_ferry, tmp_path):
    write(tmp_path / "run/one")
    ferry = new_ferry()
    job = watch(ferry, tmp_path / "run", tmp_path / "to")
    summary(ferry, "1 file copied")
    assert ferry.copy(tmp_path / "run", tmp_path / "to").status.state is JobState.DONE
    ferry.engine.close()
    write(tmp_path / "run/two", b"two")
    ferry = new_ferry()
    ferry.engine.resume(job).result()
    summary(ferry, "2 files copied")
    assert not ferry.seen(RunEnded)


def test_between_vpns_it_asks_for_a_switch_only_when_it_has_something_to_deliver(ferry, net):
    write(net.a.root / "run/one", b"one")
    net.switch("a")
    watch(ferry, net.a.at("run"), net.b.at())
    for name in ("one", "two"):
        rounds = len(ferry.seen(ChangesSent))

        def switch_if_asked(rounds=rounds):
            needs = [need for need in ferry.seen(NeedNetwork) if need.hop]
            if len(needs) > ferry.needs_seen:
                ferry.needs_seen = len(needs)
                net.switch(needs[-1].site)
            return len(ferry.seen(ChangesSent)) > rounds

        eventually(switch_if_asked)
        assert (net.b.root / "run" / name).exists()
        eventually(lambda: not ferry.seen(NeedNetwork)[-1].hop)
        write(net.a.root / "run/two")
        net.switch("a")


@pytest.mark.needs_unix("a way to send Ctrl+C to one program")
def test_the_command_reports_each_change_until_it_is_stopped(command, tmp_path):
    write(tmp_path / "run/one")
    process = command.start("sync", tmp_path / "run", tmp_path / "to", "--watch", "--quiet-for", "3 s", "--json")
    sent = (event for event in map(json.loads, process.stdout) if event["event"] == "changes_sent")
    assert next(sent)["files_copied"] == 1
    write(tmp_path / "run/two")
    assert next(sent)["bytes_sent"] == 4
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130


@pytest.mark.parametrize(
    ("source", "options", "status", "words"),
    [
        ("run", ["--delete"], 2, "never deletes"),
        ("run", ["--quiet-for", "1 s"], 2, "between 3 s and 1 day"),
        ("run/o*", [], 1, "use --include"),
        ("run", ["--exclude-newer", "10 min"], 1, "would never send one"),
        ("typo", [], 1, "No such file"),
    ],
)
def test_what_cannot_be_watched_is_refused(command, tmp_path, source, options, status, words):
    write(tmp_path / "run/one")
    result = command("sync", tmp_path / source, tmp_path / "to", "--watch", *options)
    assert (result.returncode, words in result.stderr) == (status, True), result.stderr


def test_logs_are_known_by_their_names():
    assert all(map(is_log_name, [b"run.log", b"slurm-7.out", b"job.o123", b"LOG.exp.run.4.o", b"log.lammps", b"a.CSV"]))
    assert not any(map(is_log_name, [b"out.nc", b"log_pressure.nc", b"run.log.gz", b"logo.png", b"restart.h5"]))
