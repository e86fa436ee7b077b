"""A hop's work grows with its data alone: batches, short passes, and only the changed parts of a file."""

import asyncio
import shutil

import pytest

from hpcferry.copy.source.live import LiveSource
from hpcferry.model.events import JobChanged
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Verify
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.ferry import checkpointed
from tests.rig.networks import Networks, packs
from tests.rig.shortcuts import reuse_files_from
from tests.rig.trees import LONG_AGO, MIB, drafts, noise, snapshot, write

CACHE = 420_000  # for about a hundred small files
SYNC = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE}


@pytest.fixture
def net(centers, home, quick_probes):
    return Networks(centers, home, a={"faults": {}}, b={"faults": {}})


def make_files(net, folders, files=500):
    for number in range(files):
        write(net.a.root / f"run/d{number * folders // files}/f{number:03}", noise(4000, number))
    return snapshot(net.a.root / "run")


def start(ferry, net, first="a", **options):
    net.switch(first)
    return ferry.start(net.a.at("run"), net.b.at(), **{"cache_limit": CACHE} | options)


def count(center, request):
    return sum(name == request for name, _ in center.requests)


def test_small_files_travel_in_batches_and_each_load_looks_only_at_its_own_folders(ferry, net):
    before = make_files(net, folders=10)
    start(ferry, net)
    ended = net.switch_until_done(ferry)
    assert (ended.files_copied, snapshot(net.b.root / "run"), net.visits.count("b")) == (500, before, 5)
    assert count(net.a, "open") < 40 and count(net.b, "rename") < 40
    listed = [path for name, path in net.b.requests if name == "opendir"]
    assert listed.count(str(net.b.root / "run/d1")) == 1  # it was complete after the first load


@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
def test_progress_never_runs_past_its_total_or_far_backwards_between_short_passes(ferry, net, action):
    make_files(net, folders=3, files=200)
    write(net.a.root / "run/d1/large", noise(3 * CACHE))
    before = snapshot(net.a.root / "run")
    start(ferry, net, action=action)
    between_loads = []
    ended = net.switch_until_done(
        ferry, between=lambda need: between_loads.append(ferry.seen(JobChanged)[-1].status.progress)
    )
    assert (ended.status.progress.files_done, snapshot(net.b.root / "run")) == (201, before)
    done = [progress.bytes_done for progress in between_loads]
    assert done == sorted(done) and done[-1] <= ended.status.progress.bytes_total
    assert all(progress.files_total <= 201 for progress in between_loads)


def test_a_huge_folder_is_not_listed_for_each_load(ferry, net, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.hop.short_pass._ENTRIES_FOR_ONE_LOOKUP", 2)
    before = make_files(net, folders=1)
    start(ferry, net)
    assert (net.switch_until_done(ferry).files_copied, snapshot(net.b.root / "run")) == (500, before)
    listed = [path for name, path in net.b.requests if name == "opendir"]
    assert listed.count(str(net.b.root / "run/d0")) == 1


def test_a_name_taken_between_loads_is_a_conflict_and_its_new_name_is_no_later_file(ferry, net, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.hop.short_pass._ENTRIES_FOR_ONE_LOOKUP", 2)
    make_files(net, folders=1)
    write(net.a.root / "run/d0/f150", b"ours")
    write(net.a.root / "run/d0/f150 (1)", noise(2 * CACHE))  # it puts the next file into a later load
    write(net.a.root / "run/d0/f150 (2)", b"another file")

    def take_a_name(need):
        if net.visits == ["a", "b"]:
            write(net.b.root / "run/d0/f150", b"theirs")

    start(ferry, net, on_conflict=OnConflict.RENAME)
    assert net.switch_until_done(ferry, between=take_a_name).status.state is JobState.DONE
    found = [(net.b.root / "run/d0" / name).read_bytes() for name in ("f150", "f150 (2)", "f150 (3)")]
    assert found == [b"theirs", b"another file", b"ours"]


def test_copies_that_are_removed_between_short_passes_are_carried_again(ferry, net):
    before = make_files(net, folders=10)

    def tidy_up(need):
        if net.visits == list("abab"):
            shutil.rmtree(net.b.root / "run/d0")

    start(ferry, net)
    ended = net.switch_until_done(ferry, between=tidy_up)
    assert (ended.status.state, snapshot(net.b.root / "run")) == (JobState.DONE, before)


def test_a_small_file_that_changes_or_goes_after_the_survey_affects_no_other(ferry, net):
    make_files(net, folders=2, files=300)

    def change(need):
        if net.visits == ["a", "b"]:
            write(net.a.root / "run/d1/f160", b"edited", mtime=LONG_AGO + 5)
            (net.a.root / "run/d1/f170").unlink()

    start(ferry, net)
    ended = net.switch_until_done(ferry, between=change)
    assert (ended.files_copied, list(ferry.reasons(ended))) == (299, [b"f170"])
    assert (net.b.root / "run/d1/f160").read_bytes() == b"edited"


def test_a_damaged_cache_spoils_no_batch(ferry, net, home):
    before = make_files(net, folders=1, files=80)

    def damage(need):
        if net.visits == ["a"]:
            with packs(home)[0].open("r+b") as file:
                file.seek(50_000)
                file.write(bytes(100))

    start(ferry, net)
    assert (net.switch_until_done(ferry, between=damage).files_copied, snapshot(net.b.root / "run")) == (80, before)


OLD = noise(6 * MIB + 100)
NEW = {
    "edited": OLD[: 2 * MIB] + noise(100, 1) + OLD[2 * MIB + 100 :],
    "grown": OLD + noise(MIB - 100, 1),
    "rewritten": noise(7 * MIB, 2),
    "touched": OLD,
}


def sync_large_file(ferry, net, monkeypatch, change, first, between=lambda need: None):
    reuse_files_from(monkeypatch, MIB)
    write(net.a.root / "run/f", NEW[change], mtime=LONG_AGO + 9)
    write(net.b.root / "run/f", OLD)
    start(ferry, net, first, cache_limit=8 * MIB, **SYNC)
    ended = net.switch_until_done(ferry, between=between)
    assert (ended.status.state, drafts(net.b.root)) == (JobState.DONE, [])
    assert snapshot(net.b.root / "run/f") == snapshot(net.a.root / "run/f")
    return ended


@pytest.mark.parametrize(
    ("change", "first", "visits", "sent"),
    [
        ("edited", "a", "abab", MIB),
        ("touched", "a", "abab", 0),
        ("rewritten", "a", "abab", 7 * MIB),
        ("grown", "b", "bab", MIB),
        ("rewritten", "b", "babab", 7 * MIB),
    ],
)
def test_only_the_changed_parts_of_a_file_are_carried(ferry, net, home, monkeypatch, change, first, visits, sent):
    cached = []
    ended = sync_large_file(
        ferry, net, monkeypatch, change, first, lambda need: cached.extend(pack.stat().st_size for pack in packs(home))
    )
    assert ("".join(net.visits), ended.bytes_sent) == (visits, sent)
    assert sum(cached) < sent + 100


@pytest.mark.parametrize("mishap", ["damaged", "removed"])
def test_parts_that_the_old_file_no_longer_has_come_with_the_next_load(ferry, net, monkeypatch, mishap):
    def spoil(need):
        if net.visits == list("aba") and mishap == "damaged":
            write(net.b.root / "run/f", bytes(MIB) + OLD[MIB:])
        elif net.visits == list("aba"):
            (net.b.root / "run/f").unlink()

    sync_large_file(ferry, net, monkeypatch, "edited", "a", spoil)
    assert "".join(net.visits) == "ababab"


def test_a_hop_goes_on_with_parts_that_were_streamed_without_hashing(ferry, net, home, monkeypatch):
    monkeypatch.setattr("hpcferry.copy.source.live.LiveSource.can_hash_later", True)
    write(net.a.root / "run/f", noise(6 * MIB))
    net.a.set_faults(hold_reads_from=3 * MIB)
    start(ferry, net, "ab", cache_limit=8 * MIB, verify=Verify.SIZE)
    eventually(lambda: checkpointed(home) >= MIB)
    net.switch("")
    net.a.set_faults()
    ended = net.switch_until_done(ferry)
    assert snapshot(net.b.root / "run") == snapshot(net.a.root / "run")
    assert ended.bytes_sent < 7 * MIB


def test_a_whole_draft_that_was_streamed_without_hashing_waits_for_the_source(ferry, net, home, monkeypatch):
    monkeypatch.setattr("hpcferry.copy.source.live.LiveSource.can_hash_later", True)
    write(net.a.root / "run/a", noise(4 * MIB + 5, 1))
    write(net.a.root / "run/z", noise(2 * MIB))
    real_check = LiveSource.require_unchanged

    async def never_finish(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr(LiveSource, "require_unchanged", never_finish)
    job = start(ferry, net, "ab", cache_limit=3 * MIB, verify=Verify.SIZE)
    eventually(lambda: checkpointed(home) == 6 * MIB + 5)
    ferry.pause(job)
    monkeypatch.setattr(LiveSource, "require_unchanged", real_check)
    monkeypatch.setattr("hpcferry.routes.hop.fetch._LARGE_FILES_AT_ONCE", 1)
    write(net.a.root / "run/a", noise(4 * MIB, 2))  # it fills the first load
    net.switch("a")
    ferry.engine.resume(job).result()
    assert net.switch_until_done(ferry).status.state is JobState.DONE
    assert snapshot(net.b.root / "run") == snapshot(net.a.root / "run")
