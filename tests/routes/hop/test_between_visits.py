"""Much can change while a site is out of reach. No change causes a loss of data, and every job still ends."""

import shutil
import time

import pytest

from hpcferry.model.events import JobChanged, NeedRoom, Notice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.networks import Networks, packs
from tests.rig.trees import MIB, drafts, names, noise, snapshot, write

CACHE = 2 * MIB


def start(ferry, net, first="a", **options):
    net.switch(first)
    return ferry.start(net.a.at("run"), net.b.at(), cache_limit=CACHE, **options)


def wait_for_message(ferry, words):
    eventually(lambda: any(words in event.status.message for event in ferry.seen(JobChanged)))


@pytest.mark.parametrize("leads_to", ["the copy", "the moved original"])
def test_a_move_deletes_nothing_through_a_folder_that_became_a_link(ferry, net, leads_to):
    folder = write(net.a.root / "run/sub/f").parent
    target = net.b.root / "run/sub" if leads_to == "the copy" else net.a.root / "keep"

    def relink(need):
        if need.site == "a":
            folder.rename(net.a.root / "keep")
            folder.symlink_to(target)

    start(ferry, net, action=Action.MOVE)
    assert "no longer a folder" in ferry.reasons(net.switch_until_done(ferry, between=relink))[b"f"]
    assert (target / "f").read_bytes() == b"data"


def test_a_move_whose_markers_were_purged_deletes_nothing(ferry, net):
    write(net.a.root / "run/f")
    net.switch("a")
    ferry.start(net.a.at("run"), f"b:{net.a.root}", action=Action.MOVE)

    def purge_markers(need):
        for marker in drafts(net.a.root):
            marker.unlink()

    ended = net.switch_until_done(ferry, between=purge_markers)
    assert "test file" in ferry.reasons(ended)[b"f"] and names(net.a.root / "run") == ["f"]


def test_repeating_the_command_says_that_its_list_of_files_is_the_old_one(ferry, net):
    write(net.a.root / "run/f")
    job = start(ferry, net)
    net.next_need(ferry)
    ferry.pause(job)
    assert start(ferry, net) == job and "again afterwards" in ferry.seen(Notice)[0].message


def test_a_source_that_never_existed_is_not_reported_as_moved(ferry, net):
    job = start(ferry, net, action=Action.MOVE)
    assert net.switch_until_done(ferry).status.state is JobState.INCOMPLETE
    ferry.engine.resume(job).result()
    assert net.switch_until_done(ferry).status.state is JobState.INCOMPLETE


def test_a_name_that_is_taken_between_two_loads_of_its_file(ferry, net):
    write(net.a.root / "run/f.dat", noise(3 * MIB))

    def take_the_name(need):
        if net.visits == ["a", "b"]:
            write(net.b.root / "run/f.dat")

    start(ferry, net, on_conflict=OnConflict.RENAME)
    net.switch_until_done(ferry, between=take_the_name)
    assert names(net.b.root / "run") == ["f (2).dat", "f.dat"]
    assert snapshot(net.b.root / "run/f (2).dat") == snapshot(net.a.root / "run/f.dat")


def test_a_file_that_keeps_changing_at_the_destination_is_given_up(ferry, net):
    write(net.a.root / "run/log")
    start(ferry, net, on_conflict=OnConflict.OVERWRITE)
    ended = net.switch_until_done(
        ferry, between=lambda need: write(net.b.root / "run/log", mtime=time.time() + len(net.visits))
    )
    assert "keeps changing" in ferry.reasons(ended)[b"log"]


def test_files_that_are_taken_away_on_arrival_are_not_carried_for_ever(ferry, net):
    for number in range(4):
        write(net.a.root / f"run/f{number}", noise(900_000, number))

    def consume(need):
        for file in net.b.root.glob("run/f*"):
            shutil.move(file, net.b.home / file.name)

    start(ferry, net)
    net.switch_until_done(ferry, between=consume)
    consume(None)
    assert names(net.b.home) == names(net.a.root / "run")


def test_a_job_that_waits_for_its_turn_does_not_block_the_cache(ferry, net):
    write(net.a.root / "run/f", noise(3 * MIB))
    job = start(ferry, net)
    net.next_need(ferry)
    ferry.pause(job)
    net.switch("")
    ferry.start(net.a.at("run/f"), net.b.at("run"), cache_limit=CACHE)
    net.next_need(ferry)
    ferry.engine.resume(job).result()
    wait_for_message(ferry, "Waiting for job 2")
    net.switch("a")
    assert net.switch_until_done(ferry, jobs=2).status.state is JobState.DONE


def test_a_waiting_job_does_not_keep_the_cache_from_the_program_that_it_waits_for(new_ferry, net):
    write(net.a.root / "run/f")
    write(net.a.root / "other")
    first = new_ferry()
    second = new_ferry()
    start(first, net)
    net.next_need(first)
    second.start(net.a.at("other"), f"b:{net.b.home}")
    wait_for_message(second, "using the cache")
    first.start(net.a.at("other"), f"b:{net.b.home}", cache_limit=CACHE)
    wait_for_message(first, "Waiting for job 2")
    net.switch("b")
    assert net.switch_until_done(second).status.state is JobState.DONE


def test_leaving_during_a_delivery_is_asked_about_though_another_job_waits_to_fill(ferry, centers, home, quick_probes):
    net = Networks(centers, home, b={"faults": {"hold": ["write"]}})
    write(net.a.root / "run/f", noise(MIB))
    write(net.b.root / "back/g", noise(MIB, 1))
    start(ferry, net)
    ferry.start(net.b.at("back"), net.a.at(), cache_limit=CACHE)
    net.switch(net.next_need(ferry, 2).site)
    eventually(lambda: "write" in dict(net.b.requests))
    net.switch("a")
    net.b.set_faults()
    net.switch_until_done(ferry, jobs=2)
    assert (names(net.a.root), names(net.b.root)) == (["back", "run"], ["back", "run"])


def test_choosing_another_cache_folder_leaves_nothing_in_the_old_one(ferry, net, tmp_path):
    write(net.a.root / "run/f", noise(3 * MIB))
    start(ferry, net)
    net.next_need(ferry)
    ferry.engine.set_cache(str(net.a.home), "").result()
    net.switch("b")
    assert (net.switch_until_done(ferry).status.state, packs(tmp_path)) == (JobState.DONE, [])


def test_a_load_cancelled_while_its_disk_was_away_goes_when_the_disk_is_back(ferry, net, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    ferry.engine.set_cache(str(disk), "").result()
    write(net.a.root / "run/f", noise(3 * MIB))
    write(net.a.root / "other", noise(3 * MIB, 1))
    job = start(ferry, net)
    net.next_need(ferry)
    [old] = packs(disk)
    ferry.start(net.a.at("other"), f"b:{net.b.home}", cache_limit=CACHE)
    wait_for_message(ferry, "Waiting until")
    disk.rename(tmp_path / "bag")
    eventually(lambda: ferry.seen(NeedRoom))
    ferry.engine.cancel(job).result()
    ferry.end()
    (tmp_path / "bag").rename(disk)
    eventually(lambda: packs(disk) and not old.exists())
    assert (net.switch_until_done(ferry).status.state, packs(disk)) == (JobState.DONE, [])


@pytest.mark.parametrize("mishap", ["shortened", "damaged", "purged"])
def test_a_draft_that_is_damaged_between_loads_is_repaired(ferry, net, mishap):
    write(net.a.root / "run/f", noise(3 * MIB))

    def spoil(need):
        if net.visits == ["a", "b"]:
            [draft] = drafts(net.b.root)
            held = draft.read_bytes()
            draft.write_bytes(held[:5000] if mishap == "shortened" else b"rot" + held[3:])
            if mishap == "purged":
                draft.unlink()

    start(ferry, net)
    assert net.switch_until_done(ferry, between=spoil).status.state is JobState.DONE
    assert snapshot(net.b.root / "run") == snapshot(net.a.root / "run")
