"""Files change while a job is stopped. When the job resumes, it loses no data and reports nothing false."""

import shutil

import pytest

from hpcferry.copy.gate.delete_sources import SourceGate
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.model.errors import MustPause
from hpcferry.model.events import Notice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from tests.rig.center import SFTP_ONLY_WITH_FAULTS, eventually
from tests.rig.ferry import BOTH_ROUTES, checkpointed
from tests.rig.trees import LONG_AGO, MIB, names, noise, snapshot, write

SYNC = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE}


@pytest.fixture
def b(centers):
    return centers.start("b", faults={})


def stop_inside_a_big_file(ferry, a, b, **options):
    write(a.root / "run/big", noise(6 * MIB))
    b.set_faults(hold_writes_from=2 * MIB)
    job = ferry.start(a.at("run"), b.at(), **options)
    eventually(lambda: checkpointed(ferry.home) >= MIB)
    ferry.pause(job)
    b.drop_connections()
    b.set_faults()
    return job


class TestASyncByChecksum:
    def test_that_stops_just_before_a_rename_does_not_take_the_bad_copy_for_its_own(self, ferry, a, b, monkeypatch):
        async def stop(*_):
            raise MustPause("Stopped.", "Resume.")

        write(a.root / "run/f", noise(2 * MIB))
        write(b.root / "run/f", noise(2 * MIB, 1))
        with monkeypatch.context() as patch:
            patch.setattr(SftpEndpoint, "put_in_place", stop)
            job = ferry.copy(a.at("run"), b.at(), **SYNC, by_checksum=True).status.id
        assert ferry.resume(job).status.state is JobState.DONE
        assert snapshot(b.root / "run") == snapshot(a.root / "run")

    def test_that_is_retried_repairs_its_own_copy(self, ferry, a, b):
        write(a.root / "run/f", b"good")
        write(a.root / "run/closed", mode=0)
        job = ferry.copy(a.at("run"), b.at(), **SYNC, by_checksum=True).status.id
        write(b.root / "run/f", b"torn")
        (a.root / "run/closed").chmod(0o600)
        assert (ferry.resume(job).status.state, (b.root / "run/f").read_bytes()) == (JobState.DONE, b"good")


def test_a_sync_keeps_the_old_name_of_a_file_whose_source_has_gone(ferry, a, b):
    write(a.root / "run/kept")
    write(a.root / "run/closed", mode=0)
    write(b.root / "run/old name", noise(6 * MIB))
    job = stop_inside_a_big_file(ferry, a, b, **SYNC, delete_extras=True)
    (a.root / "run/big").unlink()
    (a.root / "run/closed").chmod(0o600)
    assert ferry.outcomes(ferry.resume(job))["big"] == "left out"
    assert "old name" in names(b.root / "run")
    assert any("continues with its earlier comparison" in notice.message for notice in ferry.seen(Notice))


def test_repeating_an_interrupted_sync_compares_again_and_keeps_the_partial_file(ferry, a, b):
    write(a.root / "run/same")
    write(b.root / "run/same")
    write(b.root / "run/extra")
    job = stop_inside_a_big_file(ferry, a, b, **SYNC, delete_extras=True)
    write(a.root / "run/same", b"changed since")
    write(a.root / "run/added")
    ended = ferry.copy(a.at("run"), b.at(), **SYNC, delete_extras=True)
    assert ended.status.id == job
    assert ended.bytes_sent < 6 * MIB
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


@BOTH_ROUTES
def test_a_file_that_the_listing_hides_fails_on_every_retry(ferry, centers, b, monkeypatch):
    async def forgetful(self, path, real=SftpEndpoint.list_folder):
        return [entry for entry in await real(self, path) if entry.name != b"hidden"]

    a = centers.start("a", faults={}, sshd=SFTP_ONLY_WITH_FAULTS)
    write(a.root / "run/seen")
    write(a.root / "run/hidden", mode=0)
    job = ferry.copy(a.at("run"), b.at()).status.id
    monkeypatch.setattr(SftpEndpoint, "list_folder", forgetful)
    for _ in range(2):
        assert "listing does not show it" in ferry.reasons(ferry.resume(job))[b"hidden"]


def test_a_deletion_that_was_only_begun_is_not_called_done_while_the_disk_is_away(ferry, a, b, monkeypatch):
    async def stop(*_):
        raise MustPause("Stopped.", "Resume.")

    write(a.root / "run/f")
    write(a.root / "run/sub/closed", mode=0)
    with monkeypatch.context() as patch:
        patch.setattr(SourceGate, "_require_unchanged", stop)
        job = ferry.copy(a.at("run"), b.at(), action=Action.MOVE).status.id
    (a.root / "run").rename(a.root / "away")
    (a.root / "run").mkdir()
    assert ferry.resume(job).status.state is JobState.PAUSED
    assert not any(entry.source_deleted for entry in ferry.engine.outcomes(job).result())
    (a.root / "away").replace(a.root / "run")
    assert ferry.outcomes(ferry.resume(job))["f"] == "copied"


class TestWritingInPlace:
    def test_does_not_take_a_complete_copy_for_its_own_part(self, ferry, a, b):
        job = stop_inside_a_big_file(ferry, a, b, in_place=True)
        shutil.move(a.root / "run/big", b.root / "run/big")
        write(a.root / "run/big", b"next", mtime=LONG_AGO + 9)
        assert (ferry.resume(job).files_failed, (b.root / "run/big").read_bytes()) == (1, noise(6 * MIB))

    @pytest.mark.parametrize("policy", [OnConflict.SKIP, OnConflict.NEWER])
    def test_does_not_skip_what_may_be_its_own_part(self, ferry, a, b, policy):
        write(a.root / "f", noise(MIB))
        b.set_faults(hold_writes_from=MIB // 2)
        job = ferry.start(a.at("f"), b.at(), in_place=True, on_conflict=policy)
        eventually(lambda: (b.root / "f").exists() and (b.root / "f").stat().st_size)
        ferry.pause(job)
        b.drop_connections()
        b.set_faults()
        for _ in range(2):
            assert "may be an incomplete copy" in ferry.reasons(ferry.resume(job))[b"f"]
        (b.root / "f").unlink()
        assert (ferry.resume(job).status.state, (b.root / "f").read_bytes()) == (JobState.DONE, noise(MIB))

    @pytest.mark.parametrize("new", [b"new", b""], ids=["with data", "empty"])
    def test_keeps_the_old_file_until_the_new_one_can_be_read(self, ferry, a, b, new):
        write(a.root / "f", b"unreadable", mode=0)
        write(b.root / "f", b"the old one")
        ended = ferry.copy(a.at("f"), b.at(), in_place=True, on_conflict=OnConflict.OVERWRITE)
        assert (ended.files_failed, (b.root / "f").read_bytes()) == (1, b"the old one")
        (a.root / "f").unlink()
        write(a.root / "f", new)
        assert (ferry.resume(ended.status.id).files_copied, (b.root / "f").read_bytes()) == (1, new)
