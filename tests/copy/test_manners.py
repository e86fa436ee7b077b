"""A job tests how its destination behaves and what time it is at each site, and assumes neither."""

import io
import os
import signal
import time

import pytest

from hpcferry.model.events import JobChanged, Notice
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.filters import Rules
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import WriteInPlace
from tests.rig.center import SFTP_ONLY_WITH_FAULTS, eventually, sftp_server
from tests.rig.direct import Cluster, direct
from tests.rig.disks import mount_exfat
from tests.rig.ferry import BOTH_ROUTES, checkpointed
from tests.rig.servers import Rclone
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

SYNC = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE}


def contents(*folders):
    return sorted(file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("way", ["stream", "hop", "to a site", "direct", "as named files"])
def test_of_two_names_that_differ_in_case_one_stays_at_the_source(ferry, centers, stack, way):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    disk = mount_exfat(stack, b.root / "stick")
    for number in range(100):
        write(a.root / f"run/Run{number}.log", b"upper %d" % number)
        write(a.root / f"run/run{number}.log", b"lower %d" % number)
    before = contents(a.root)
    if way == "direct":
        ended = direct(ferry, a.at("run"), b.at("stick"), action=Action.MOVE)
    elif way == "as named files":  # from two folders, so that no listing shows both
        (a.root / "other").mkdir()
        for file in a.root.glob("run/Run*"):
            file.rename(a.root / "other" / file.name)
        ended = ferry.move(*(a.at(file) for file in a.root.glob("*/*")), disk)
    else:
        route = Route.HOP if way == "hop" else Route.STREAM
        ended = ferry.move(a.at("run"), b.at("stick") if way == "to a site" else disk, route=route)
    assert contents(a.root, disk) == before
    assert (ended.status.outcomes.copied, ended.status.outcomes.failed, len(contents(a.root))) == (100, 100, 100)


def test_a_second_sync_to_exfat_has_nothing_to_do(ferry, a, stack, tmp_path):
    disk = mount_exfat(stack, tmp_path / "stick")
    write(a.root / "run/f", mtime=LONG_AGO + 1, mode=0o600)
    ferry.copy(a.at("run"), disk, **SYNC)
    assert ferry.copy(a.at("run"), disk, action=Action.COMPARE).status.outcome == "1 the same"


class TestAServerWhoseRenameReplaces:
    @pytest.fixture
    def b(self, centers):
        return centers.start("b", kind=Rclone, sshd="--vfs-cache-mode writes --vfs-write-back 0s")

    def test_a_file_that_someone_uploads_meanwhile_survives(self, ferry, centers, b):
        a = centers.start("a", faults={"hold_reads_from": MIB})
        write(a.root / "f", noise(2 * MIB))
        ferry.start(a.at("f"), b.at(), on_conflict=OnConflict.SKIP)
        eventually(lambda: "read" in dict(a.requests))
        write(b.root / "f", b"theirs")
        a.set_faults()
        assert "name is taken" in ferry.reasons(ferry.end())[b"f"]
        assert (b.root / "f").read_bytes() == b"theirs"

    def test_renaming_in_the_window_replaces_nothing(self, ferry, b):
        write(b.root / "one", b"1")
        write(b.root / "two", b"2")
        assert "taken" in str(ferry.engine.changes.rename(Location.parse(b.at()), b"one", b"two").exception())
        assert contents(b.root) == [b"1", b"2"]


class TestAServerThatTakesWritesInOrderOnly:
    @pytest.fixture
    def b(self, centers):
        return centers.start("b", kind=Rclone)

    def test_large_files_and_holes_arrive(self, ferry, a, b):
        write(a.root / "run/big", noise(70 * MIB + 5))
        write(a.root / "run/holes", bytes(3 * MIB) + b"end")
        assert ferry.copy(a.at("run"), b.at()).status.outcome == "2 files copied and verified"
        assert contents(b.root) == contents(a.root)

    def test_an_interrupted_file_begins_anew(self, ferry, centers, b):
        a = centers.start("a", faults={"hold_reads_from": 3 * MIB})
        write(a.root / "f", noise(6 * MIB))
        job = ferry.start(a.at("f"), b.at())
        eventually(lambda: checkpointed(ferry.home))
        ferry.pause(job)
        a.set_faults()
        assert (ferry.resume(job).status.state, contents(b.root)) == (JobState.DONE, contents(a.root))

    def test_a_hop_delivers_what_fits_a_load_and_explains_the_rest(self, ferry, a, b):
        for name, size in (("a", 2 * MIB), ("b", 2 * MIB), ("huge", 5 * MIB)):
            write(a.root / "run" / name, noise(size))
        ended = ferry.copy(a.at("run"), b.at(), route=Route.HOP, cache_limit=3 * MIB)
        assert "did not fit into one load" in ferry.reasons(ended)[b"huge"]
        assert names(b.root / "run") == ["a", "b"]

    def test_put_works_too(self, ferry, b, monkeypatch):
        monkeypatch.setattr("hpcferry.browse.pipes.PIECE", 2 * MIB)
        data = noise(5 * MIB)
        ferry.engine.files.put(Location.parse(b.at("f")), io.BytesIO(data).read, None, overwrite=False).result()
        assert contents(b.root) == [data]


@BOTH_ROUTES
@pytest.mark.parametrize("fault", ["even_seconds", "ignore_times"])
def test_coarse_or_unsettable_times_make_no_conflicts_and_no_resending(ferry, centers, a, fault):
    b = centers.start("b", faults={fault: True}, sshd=SFTP_ONLY_WITH_FAULTS)
    for number in range(10):
        write(a.root / f"run/f{number}", mtime=LONG_AGO + number)
    ferry.copy(a.at("run"), b.at())
    for options in ({}, {"dry_run": True}, SYNC):
        ended = ferry.copy(a.at("run"), b.at(), **options)
        assert (ended.status.outcomes.already_there, ended.bytes_sent, ferry.questions) == (10, 0, [])
    assert ferry.copy(a.at("run"), b.at(), action=Action.COMPARE).status.outcome == "10 the same"
    write(a.root / "run/f3", b"DATA", mtime=LONG_AGO + 5)
    assert (ferry.copy(a.at("run"), b.at(), **SYNC).files_copied, (b.root / "run/f3").read_bytes()) == (1, b"DATA")


def test_a_coarse_copy_that_another_program_made_is_not_sent_again(ferry, centers, a):
    b = centers.start("b", faults={"even_seconds": True})
    write(a.root / "run/f", mtime=LONG_AGO + 1)
    write(b.root / "run/f", mtime=LONG_AGO + 2)
    assert ferry.copy(a.at("run"), b.at(), **SYNC).status.outcome == "No files copied, 1 already there"


@BOTH_ROUTES
@pytest.mark.parametrize(("requests", "word"), [("rename,posix-rename", "renaming"), ("remove", "deleting")])
def test_a_site_that_forbids_renaming_or_deleting_is_refused_before_sending(ferry, centers, a, requests, word):
    b = centers.start("b", sshd=f"ForceCommand internal-sftp -P {requests}")
    write(a.root / "run/big", noise(4 * MIB))
    write(a.root / "run/small")
    ended = ferry.copy(a.at("run"), b.at("new"))
    assert (ended.status.state, ended.bytes_sent, names(b.root)) == (JobState.FAILED, 0, [])
    assert f"b does not allow {word} files" in ended.status.message and "--in-place" in ended.status.message
    ferry.answers.append(True)
    assert ferry.copy(a.at("run"), b.at("new")).status.outcome == "2 files copied and verified"
    assert isinstance(ferry.questions[-1], WriteInPlace)
    assert snapshot(b.root / "new/run") == snapshot(a.root / "run")


@pytest.mark.parametrize("meanwhile", ["nothing", "someone replaces it"])
def test_a_file_written_in_place_goes_on_only_if_it_is_still_ours(ferry, command, centers, meanwhile):
    a = centers.start("a", faults={"hold_reads_from": 3 * MIB})
    b = centers.start("b", sshd="ForceCommand internal-sftp -P rename,posix-rename")
    write(a.root / "f", noise(6 * MIB))
    job = ferry.start(a.at("f"), b.at(), in_place=True)
    eventually(lambda: checkpointed(ferry.home) >= 2 * MIB)
    ferry.pause(job)
    a.set_faults()
    if meanwhile == "nothing":
        result = command("copy", a.at("f"), b.at(), "--in-place", "--json")
        assert result.events[-1].items() >= {"job": job, "state": "done"}.items()
        assert result.events[-1]["bytes_sent"] <= 4 * MIB
        assert contents(b.root) == contents(a.root)
    else:
        write(b.root / "f", noise(3 * MIB, 1))
        assert (ferry.resume(job).files_failed, contents(b.root)) == (1, [noise(3 * MIB, 1)])


@pytest.fixture
def our_clock_is_off(monkeypatch):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 3 * 86_400)
    return real


@BOTH_ROUTES
def test_a_file_that_is_rewritten_in_place_is_not_torn_though_our_clock_is_off(ferry, centers, b, our_clock_is_off):
    a = centers.start("a", faults={"hold_reads_from": MIB})
    now = int(our_clock_is_off()) + 30  # so that it stays recent, however slowly the test runs
    write(a.root / "f", noise(2 * MIB), mtime=now)
    ferry.start(a.at("f"), b.at())
    eventually(lambda: [name for name, _ in a.requests].count("read") >= 6)
    with (a.root / "f").open("r+b") as file:
        file.write(noise(2 * MIB, 1))
    os.utime(a.root / "f", (now, now))
    a.set_faults()
    assert (ferry.end().status.state, contents(b.root), drafts(a.home)) == (JobState.DONE, [noise(2 * MIB, 1)], [])


@pytest.mark.parametrize("options", [{}, SYNC, {"route": Route.HOP}], ids=["copy", "sync", "hop"])
def test_the_age_of_a_file_goes_by_its_sites_clock(ferry, a, b, our_clock_is_off, options):
    write(a.root / "run/being written", mtime=our_clock_is_off())
    write(a.root / "run/old")
    ended = ferry.copy(a.at("run"), b.at(), rules=Rules(newer_than="1 h"), **options)
    assert ended.status.outcome == "1 file copied and verified, 1 left out as newer than 1 h"


@BOTH_ROUTES
def test_a_time_before_1970_gets_a_warning(ferry, a, b):
    write(a.root / "run/f", mtime=-315_619_200)
    assert ferry.copy(a.at("run"), b.at()).status.state is JobState.DONE
    assert "before 1970" in ferry.seen(Notice)[0].message


@pytest.mark.parametrize("hung", ["a", "b"])
def test_a_hung_file_system_is_named_and_waited_for(ferry, centers, monkeypatch, hung):
    monkeypatch.setattr("hpcferry.jobs.stalls.SILENT_SECONDS", 1.5)
    server = f"Subsystem sftp {sftp_server()}"
    sites = {name: centers.start(name, sshd=server) for name in "ab"}
    write(sites["a"].root / "f")
    ferry.list(sites[hung].at())
    stopped = sites[hung].sftp_servers()
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    ferry.start(sites["a"].at("f"), sites["b"].at())
    said = f"The file system on {hung} does not answer"
    eventually(lambda: any(said in event.status.message for event in ferry.seen(JobChanged)))
    assert any(said in notice.message for notice in ferry.seen(Notice))
    for pid in stopped:
        os.kill(pid, signal.SIGCONT)
    assert ferry.end().status.outcome == "1 file copied and verified"


@BOTH_ROUTES
@pytest.mark.parametrize("then", ["resume", "the same request", "clear it from the list"])
def test_a_failed_read_keeps_the_partial_file_for_the_retry(ferry, centers, b, then):
    a = centers.start("a", faults={"hold_reads_from": 5 * MIB})
    write(a.root / "run/f", noise(8 * MIB))
    job = ferry.start(a.at("run"), b.at())
    eventually(lambda: checkpointed(ferry.home) >= 2 * MIB)
    a.set_faults(refuse_reads_from=5 * MIB)
    assert (ferry.end().status.state, len(drafts(b.root))) == (JobState.INCOMPLETE, 1)
    a.set_faults()
    if then == "clear it from the list":
        ferry.engine.forget(job).result()
    else:
        ended = ferry.resume(job) if then == "resume" else ferry.copy(a.at("run"), b.at())
        assert ended.bytes_sent <= 6 * MIB
        assert snapshot(b.root / "run") == snapshot(a.root / "run")
    assert drafts(b.root) == []
