"""Jobs to and from a site that acts as an object store: no rename, no folders, no settable times, and whole parts."""

import io

import pytest

from hpcferry.model.errors import MustPause
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.memory_site import Node, Store, add_memory_sites
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, write

SYNC = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE}


@pytest.fixture
def store(home, monkeypatch, quick_probes):
    store = Store(is_object_store=True, part_size=2 * MIB)
    add_memory_sites(monkeypatch, home, {"s3": store})
    return store


@pytest.fixture
def ferry(store, new_ferry):
    return new_ferry()


@pytest.fixture
def run(tmp_path):
    write(tmp_path / "run/small", b"small")
    write(tmp_path / "run/sub/big", noise(7 * MIB))
    return tmp_path / "run"


def contents(store):
    return {path: node.data for path, node in store.nodes.items()}


def stop_once(monkeypatch, store, when):
    real_request = store.request

    async def request():
        if when():
            monkeypatch.setattr(store, "request", real_request)
            raise MustPause("Stopped.", "Resume.")
        await real_request()

    monkeypatch.setattr(store, "request", request)


@BOTH_ROUTES
def test_a_tree_moves_to_a_store_and_back(ferry, store, run, tmp_path):
    assert ferry.move(run, "s3:/bucket").status.outcome == "2 files moved and verified"
    assert contents(store) == {b"/bucket/run/small": b"small", b"/bucket/run/sub/big": noise(7 * MIB)}
    assert (store.bytes_received, store.uploads, run.exists()) == (7 * MIB + 5, {}, False)
    assert ferry.move("s3:/bucket/run", tmp_path).status.outcome == "2 files moved and verified"
    assert (contents(store), (run / "sub/big").read_bytes()) == ({}, noise(7 * MIB))
    assert (run / "sub").stat().st_mtime > LONG_AGO


@BOTH_ROUTES
def test_a_second_copy_or_sync_sends_nothing_although_times_are_lost(ferry, store, run):
    ferry.copy(run, "s3:/bucket")
    for options in ({}, SYNC):
        ended = ferry.copy(run, "s3:/bucket", **options)
        assert (ended.status.outcome, ended.bytes_sent) == ("No files copied, 2 already there", 0)


@BOTH_ROUTES
def test_a_sync_replaces_changed_files_and_deletes_extras(ferry, store, run):
    ferry.copy(run, "s3:/bucket")
    write(run / "small", b"SMALL", mtime=LONG_AGO + 10)
    store.nodes[b"/bucket/run/old/extra"] = Node(Kind.FILE, b"extra", LONG_AGO)
    assert ferry.copy(run, "s3:/bucket", **SYNC, delete_extras=True).status.state is JobState.DONE
    assert contents(store) == {b"/bucket/run/small": b"SMALL", b"/bucket/run/sub/big": noise(7 * MIB)}


@BOTH_ROUTES
def test_a_move_keeps_what_a_store_cannot_hold_and_says_so(ferry, store, run):
    (run / "empty").mkdir()
    (run / "link").symlink_to("small")
    ended = ferry.move(run, "s3:/bucket")
    assert ferry.outcomes(ended) == {"small": "copied", "big": "copied", "empty": "left out", "link": "failed"}
    assert "cannot keep links" in ferry.reasons(ended)[b"link"]
    assert names(run) == ["empty", "link"]


def stop_inside_the_big_file(ferry, store, run, monkeypatch):
    """Only one part is in flight at a time, so that some parts are on record when the job stops."""
    monkeypatch.setattr("hpcferry.copy.pump._BLOCKS_AT_ONCE", 1)
    stop_once(monkeypatch, store, lambda: store.bytes_received >= 4 * MIB)
    status = ferry.copy(run / "sub/big", "s3:/bucket").status
    assert (status.state, len(store.uploads)) == (JobState.PAUSED, 1)
    return status.id


def test_a_copy_resumes_inside_a_file(ferry, store, run, monkeypatch):
    job = stop_inside_the_big_file(ferry, store, run, monkeypatch)
    assert ferry.resume(job).bytes_sent == 3 * MIB
    assert contents(store) == {b"/bucket/big": noise(7 * MIB)}


def test_a_cancel_aborts_only_the_jobs_own_upload(ferry, store, run, monkeypatch):
    job = stop_inside_the_big_file(ferry, store, run, monkeypatch)
    store.uploads[b"someone else's"] = {}
    ferry.engine.cancel(job).result()
    assert (contents(store), list(store.uploads)) == ({}, [b"someone else's"])


def test_a_move_that_stops_after_the_last_file_of_a_folder_does_not_miss_that_folder(
    ferry, store, tmp_path, monkeypatch
):
    store.nodes[b"/bucket/run/sub/f"] = Node(Kind.FILE, b"data", LONG_AGO)

    async def stop(*_):
        raise MustPause("Stopped.", "Resume.")

    with monkeypatch.context() as patch:
        patch.setattr("hpcferry.copy.gate.delete_sources.SourceGate.remove_emptied", stop)
        job = ferry.move("s3:/bucket/run", tmp_path).status.id
    assert contents(store) == {}
    assert ferry.resume(job).status.outcome == "1 file moved and verified"


def test_a_cache_that_is_smaller_than_a_part_fails_the_file_with_advice(ferry, store, run):
    ended = ferry.copy(run, "s3:/bucket", route=Route.HOP, cache_limit=MIB)
    assert "Make the cache larger" in ferry.reasons(ended)[b"big"]
    assert (contents(store), store.uploads) == ({b"/bucket/run/small": b"small"}, {})


def test_a_pipe_goes_to_a_store_in_parts(ferry, store, monkeypatch):
    monkeypatch.setattr("hpcferry.browse.pipes.PIECE", 2 * MIB)
    data = noise(5 * MIB)
    ferry.engine.files.put(Location("s3", b"/f"), io.BytesIO(data).read, None, overwrite=False).result()
    assert contents(store) == {b"/f": data}


def test_a_resumed_download_does_not_mix_two_versions_of_equal_size_and_time(ferry, store, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.copy.pump._BLOCKS_AT_ONCE", 1)
    store.nodes[b"/big"] = Node(Kind.FILE, noise(4 * MIB), LONG_AGO)
    stop_once(monkeypatch, store, lambda: any(draft.stat().st_size >= 2 * MIB for draft in drafts(tmp_path / "in")))
    status = ferry.copy("s3:/big", tmp_path / "in").status
    assert status.state is JobState.PAUSED
    store.nodes[b"/big"] = Node(Kind.FILE, noise(4 * MIB, 1), LONG_AGO)
    assert ferry.resume(status.id).status.state is JobState.DONE
    assert (tmp_path / "in/big").read_bytes() == noise(4 * MIB, 1)


@BOTH_ROUTES
def test_a_folder_whose_files_are_all_left_out_is_not_called_empty(ferry, store, run):
    ended = ferry.copy(run, "s3:/bucket", excludes=("big",))
    assert ferry.outcomes(ended) == {"small": "copied", "big": "left out"}


def test_a_sync_goes_on_regardless_after_its_destination_was_emptied(ferry, store, run):
    (run / "link").symlink_to("small")
    job = ferry.copy(run, "s3:/bucket", **SYNC).status.id
    store.nodes.clear()
    (run / "link").unlink()
    assert ferry.resume(job).status.state is JobState.PAUSED
    assert ferry.resume(job, regardless=True).status.state is JobState.DONE
    assert contents(store) == {b"/bucket/run/small": b"small", b"/bucket/run/sub/big": noise(7 * MIB)}
