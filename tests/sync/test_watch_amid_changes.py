"""A sync that watches while its user, its disks and its simulation change things under it."""

import time

import pytest

from hpcferry.model.errors import MustPause
from hpcferry.model.events import ChangesSent
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.sync.sync import Sync
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import LONG_AGO, all_below, write
from tests.sync.test_watch import holds, short_rests, summary, watch  # noqa: F401


@BOTH_ROUTES
def test_the_files_of_a_failed_folder_are_sent_when_the_folder_works(ferry, tmp_path):
    write(tmp_path / "run/out/deep/result", b"result")
    in_the_way = write(tmp_path / "to/run/out")
    watch(ferry, tmp_path / "run", tmp_path / "to", on_conflict=OnConflict.OVERWRITE)
    summary(ferry, "1 failed")
    in_the_way.unlink()
    write(tmp_path / "run/next")
    summary(ferry, "2 files copied")
    assert (tmp_path / "to/run/out/deep/result").exists()


@pytest.mark.parametrize("folder", ["run", "run/out"])
def test_files_whose_disk_was_away_just_during_their_sync_are_sent(ferry, tmp_path, monkeypatch, folder):
    write(tmp_path / "run/out/first")
    watch(ferry, tmp_path / "run", tmp_path / "to")
    summary(ferry, "1 file copied")
    run = Sync.run

    async def run_without_the_disk(sync):
        monkeypatch.setattr(Sync, "run", run)
        (tmp_path / folder).rename(tmp_path / "unmounted")
        await run(sync)
        (tmp_path / "unmounted").rename(tmp_path / folder)

    monkeypatch.setattr(Sync, "run", run_without_the_disk)
    write(tmp_path / "second", b"second").rename(tmp_path / "run/out/second")
    holds(tmp_path / "to/run/out/second", b"second")


@BOTH_ROUTES
def test_a_listed_file_that_appears_later_also_waits_until_it_is_quiet(ferry, tmp_path):
    write(tmp_path / "run/other")
    watch(ferry, tmp_path / "run", tmp_path / "to", listed=(b"final.nc", b"first.nc", b"out/deep/late.nc"))
    summary(ferry, "3 failed")
    write(tmp_path / "half", b"half", mtime=time.time()).rename(tmp_path / "run/final.nc")
    summary(ferry, "1 still being written")
    write(tmp_path / "run/first.nc")
    write(tmp_path / "run/out/deep/late.nc")
    holds(tmp_path / "to/run/first.nc", b"data")
    holds(tmp_path / "to/run/out/deep/late.nc", b"data")
    summary(ferry, "copied · 1 still being written")
    assert not (tmp_path / "to/run/final.nc").exists()


def test_a_sync_that_goes_on_after_a_pause_sends_no_file_that_is_being_written(ferry, tmp_path, monkeypatch):
    write(tmp_path / "run/done.nc")
    write(tmp_path / "run/open.nc", b"half", mtime=time.time())
    send = Sync._send

    async def pause_first(*_):
        monkeypatch.setattr(Sync, "_send", send)
        raise MustPause("The disk is full.")

    monkeypatch.setattr(Sync, "_send", pause_first)
    watch(ferry, tmp_path / "run", tmp_path / "to")
    ferry.engine.resume(ferry.end().status.id).result()
    summary(ferry, "1 still being written")
    assert all_below(tmp_path / "to/run") == ["done.nc"]


@BOTH_ROUTES
@pytest.mark.parametrize("was_there", [False, True], ids=["copied", "already there"])
def test_an_edited_copy_stays_although_its_source_changes_later(ferry, tmp_path, was_there):
    write(tmp_path / "run/table.csv", b"first")
    if was_there:
        write(tmp_path / "to/run/table.csv", b"first")
    watch(ferry, tmp_path / "run", tmp_path / "to")
    summary(ferry, "copied")
    copy = write(tmp_path / "to/run/table.csv", b"my notes", mtime=LONG_AGO + 100)
    for content in (b"second", b"the third"):
        rounds = len(ferry.seen(ChangesSent))
        write(tmp_path / "new", content, mtime=LONG_AGO + 200).replace(tmp_path / "run/table.csv")
        assert eventually(lambda rounds=rounds: ferry.seen(ChangesSent)[rounds:])[0].files_failed == 1
        assert copy.read_bytes() == b"my notes"
    copy.rename(tmp_path / "notes.csv")
    write(tmp_path / "run/next")
    holds(copy, b"the third")


@BOTH_ROUTES
def test_a_log_that_grows_within_one_second_arrives_whole(ferry, tmp_path):
    log = write(tmp_path / "run/run.log", b"one")
    watch(ferry, tmp_path / "run", tmp_path / "to")
    summary(ferry, "1 file copied")
    write(tmp_path / "longer", b"one two").replace(log)
    holds(tmp_path / "to/run/run.log", b"one two")


@BOTH_ROUTES
def test_it_takes_included_files_that_appear_behind_links_and_in_folders_that_had_none(ferry, a, tmp_path):
    write(a.root / "run/out/notes")
    write(a.root / "pool/notes")
    (a.root / "run/pool").symlink_to("../pool")
    watch(ferry, a.at("run"), tmp_path / "to", includes=("*.nc",), follow_links=True)
    summary(ferry, "0 files copied")
    write(a.root / "run/out/deep/a.nc", b"a")
    write(a.root / "pool/b.nc", b"b")
    holds(tmp_path / "to/run/out/deep/a.nc", b"a")
    holds(tmp_path / "to/run/pool/b.nc", b"b")
    summary(ferry, "2 files copied")
    assert all_below(tmp_path / "to/run") == ["out/", "out/deep/", "out/deep/a.nc", "pool/", "pool/b.nc"]
    assert not [outcome for outcome in ferry.engine.outcomes(1).result() if outcome.kind is Kind.FOLDER]
