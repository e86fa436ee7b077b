"""Carrying data between two networks that exclude each other."""

import math
import random

import pytest

from hpcferry.model.events import JobChanged, NeedNetwork, NeedRoom
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite, Transport
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_TRANSPORTS, checkpointed
from tests.rig.networks import Networks, packs
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

CACHE = 2 * MIB


def make_tree(folder):
    """Makes a tree five times the size of the cache, with one file that is larger than the cache."""
    write(folder / "big", noise(int(2.5 * CACHE) + 7))
    for number in range(8):
        write(folder / f"sub/{number % 3}/part{number}", noise(650_000, number))
    write(folder / "empty", b"")
    (folder / "link").symlink_to("big")
    return snapshot(folder)


def start(ferry, net, first="a", **options):
    net.switch(first)
    return ferry.start(net.a.at("run"), net.b.at(), cache_limit=CACHE, **options)


def assert_arrived(net, ended, before, home):
    assert (ended.status.state, ended.status.progress.files_failed) == (JobState.DONE, 0)
    assert (snapshot(net.b.root / "run"), names(net.b.root), packs(home)) == (before, ["run"], [])


@pytest.mark.parametrize(("transport", "action"), [(Transport.BUILTIN, Action.MOVE), (Transport.OPENSSH, Action.COPY)])
def test_a_tree_five_times_the_cache_takes_the_fewest_loads_and_never_overfills_it(ferry, net, home, action):
    before = make_tree(net.a.root / "run")
    start(ferry, net, action=action)
    loaded = []
    ended = net.switch_until_done(
        ferry, between=lambda need: loaded.append(sum(pack.stat().st_size for pack in packs(home)))
    )
    assert_arrived(net, ended, before, home)
    [plan] = ferry.plans
    assert net.visits.count("b") <= math.ceil(plan.size / CACHE) + 1
    assert 0.98 * CACHE < max(loaded) <= CACHE and not any(loaded[1::2])
    assert (plan.loads, plan.cache, plan.codes, ended.bytes_sent) == (5, CACHE, 5, plan.size)  # b may ask for a code
    assert ferry.seen(NeedNetwork)[2].message.startswith("Load 2 of ")
    assert ferry.seen(NeedNetwork)[2].message.endswith("is on this computer, for b. Switch to the B VPN.")
    assert names(net.a.root) == ([] if action is Action.MOVE else ["run"])
    assert (net.a.logins, net.b.logins) == (net.visits.count("a"), net.visits.count("b"))


def test_text_takes_at_most_half_the_loads_and_the_cache_shows_none_of_it(ferry, net, home):
    rows = random.Random(1)
    text = "".join(
        f"2026-01-01,buoy-{rows.randrange(40)},{rows.gauss(12, 3):.2f},ok\n" for _ in range(400_000)
    ).encode()
    write(net.a.root / "run/secret-name.csv", text)
    write(net.a.root / "run/plain", b"buoy-" + noise(999))

    def inspect(need):
        assert len(packs(home)) <= 1
        assert not any(b"buoy-" in pack.read_bytes() or "secret" in pack.name for pack in packs(home))

    start(ferry, net)
    assert_arrived(net, net.switch_until_done(ferry, between=inspect), snapshot(net.a.root / "run"), home)
    assert net.visits.count("b") <= math.ceil(len(text) / CACHE) // 2
    assert (home / "cache.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("first", ["a", "b"])
def test_what_is_there_already_is_not_carried_once_the_destination_has_been_seen(ferry, net, home, first):
    make_tree(net.a.root / "run")
    make_tree(net.b.root / "run")
    write(net.a.root / "run/zz-new", noise(MIB))
    start(ferry, net, first)
    ended = net.switch_until_done(ferry)
    assert_arrived(net, ended, snapshot(net.a.root / "run"), home)
    # A load that is filled before the first visit to b may contain the new file by chance. The whole tree would take
    # six loads.
    assert "".join(net.visits) in (("ab", "abab") if first == "a" else ("bab",))
    assert ended.bytes_sent == MIB


def test_too_little_room_is_noticed_before_anything_is_carried(ferry, net, home, monkeypatch):
    async def little(self, path):
        return MIB

    monkeypatch.setattr("hpcferry.endpoints.sftp.endpoint.SftpEndpoint.free_space", little)
    before = make_tree(net.a.root / "run")
    job = start(ferry, net, "b")
    assert "had only 1.0 MB free" in net.switch_until_done(ferry).status.message and not packs(home)
    ferry.engine.resume(job).result()
    assert_arrived(net, net.switch_until_done(ferry), before, home)


def test_with_both_sides_in_reach_auto_streams(ferry, net, home):
    before = make_tree(net.a.root / "run")
    start(ferry, net, "ab")
    assert_arrived(net, ferry.end(), before, home)
    assert not ferry.plans and not (home / "cache.key").exists()


@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
def test_a_job_changes_between_hopping_and_streaming_and_sends_nothing_twice(
    ferry, centers, home, quick_probes, action
):
    net = Networks(centers, home, a={"faults": {"hold_reads_from": 2 * MIB}})
    write(net.a.root / "run/f", noise(9 * MIB))
    before = snapshot(net.a.root / "run")
    start(ferry, net, "ab", action=action)
    eventually(lambda: checkpointed(home) == 2 * MIB)
    net.switch("")
    net.a.set_faults()
    for side in "aba":
        net.next_need(ferry)
        net.switch(side)
    net.next_need(ferry)
    net.switch("ab")
    ended = ferry.end()
    assert_arrived(net, ended, before, home)
    assert ended.bytes_sent == 9 * MIB and drafts(net.a.root) == []


def test_jobs_in_both_directions_share_their_visits(ferry, net, home):
    write(net.a.root / "run/f", noise(int(2.9 * CACHE)))
    write(net.b.root / "back/g", noise(int(2.9 * CACHE), 1))
    start(ferry, net)
    ferry.start(net.b.at("back"), net.a.at(), cache_limit=CACHE)
    net.switch_until_done(ferry, jobs=2)
    assert snapshot(net.a.root / "back") == snapshot(net.b.root / "back")
    assert snapshot(net.b.root / "run") == snapshot(net.a.root / "run")
    assert net.visits == list("abababa")


def test_a_paused_job_gives_up_the_cache_and_fetches_its_load_again(ferry, net, home):
    before = make_tree(net.a.root / "run")
    write(net.a.root / "other", noise(CACHE - 20_000))
    job = start(ferry, net)
    net.next_need(ferry)
    ferry.pause(job)
    ferry.start(net.a.at("other"), f"b:{net.b.home}", cache_limit=CACHE)
    assert net.switch_until_done(ferry).status.state is JobState.DONE and net.visits == ["a", "b"]
    ferry.engine.resume(job).result()
    assert_arrived(net, net.switch_until_done(ferry), before, home)


@pytest.mark.parametrize("mishap", ["flip", "cut", "delete", "lose the key"])
def test_damaged_or_missing_cache_data_is_fetched_again(new_ferry, net, home, mishap):
    write(net.a.root / "run/f", noise(3 * MIB))
    first = new_ferry()
    job = start(first, net)
    net.next_need(first)
    first.engine.close()
    [pack] = packs(home)
    data = pack.read_bytes()
    pack.write_bytes({"flip": data[:99] + bytes([data[99] ^ 1]) + data[100:], "cut": data[:MIB]}.get(mishap, data))
    if mishap in ("delete", "lose the key"):
        (pack if mishap == "delete" else home / "cache.key").unlink()
    ferry = new_ferry()
    ferry.engine.resume(job).result()
    assert_arrived(net, net.switch_until_done(ferry), snapshot(net.a.root / "run"), home)


@pytest.mark.parametrize("mtime", [LONG_AGO + 1, LONG_AGO], ids=["with a new time", "unnoticeably"])
def test_a_file_that_changes_between_loads_starts_over(ferry, net, home, mtime):
    write(net.a.root / "run/f", noise(3 * MIB))

    def change(need):
        if net.visits == ["a", "b"]:
            write(net.a.root / "run/f", noise(3 * MIB, 1), mtime=mtime)

    start(ferry, net)
    assert_arrived(net, net.switch_until_done(ferry, between=change), snapshot(net.a.root / "run"), home)


def test_a_move_deletes_on_a_later_visit_and_only_what_is_unchanged(ferry, net):
    write(net.a.root / "run/edited", b"first")
    write(net.a.root / "run/sub/same")

    def edit(need):
        if need.site == "a":
            assert (net.a.root / "run/sub/same").exists() and (net.b.root / "run/sub/same").exists()
            write(net.a.root / "run/edited", b"other")

    start(ferry, net, action=Action.MOVE)
    ended = net.switch_until_done(ferry, between=edit)
    assert "changed after it was copied" in ferry.reasons(ended)[b"edited"]
    assert (ended.status.state, snapshot(net.a.root).keys()) == (JobState.INCOMPLETE, {b"", b"/run", b"/run/edited"})


def test_a_move_onto_the_same_disk_is_refused_though_the_sides_never_meet(ferry, net):
    write(net.a.root / "run/f")
    net.switch("a")
    ferry.start(net.a.at("run"), f"b:{net.a.root}", action=Action.MOVE)
    assert "same disk" in str(net.switch_until_done(ferry).error)
    net.switch("a")
    ferry.list(net.a.at())
    eventually(lambda: snapshot(net.a.root).keys() == {b"", b"/run", b"/run/f"})


def test_a_copy_onto_the_same_disk_never_puts_old_contents_over_an_edit(ferry, net):
    write(net.a.root / "f", b"old")
    net.switch("a")
    ferry.start(net.a.at("f"), f"b:{net.a.root}", on_conflict=OnConflict.OVERWRITE)
    net.next_need(ferry)
    (net.a.root / "f").write_bytes(b"edited")
    net.switch("b")
    net.switch_until_done(ferry)
    assert (net.a.root / "f").read_bytes() == b"edited"


@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
def test_cancelling_frees_the_cache_at_once_and_tidies_each_site_at_its_next_visit(ferry, net, home, action):
    write(net.a.root / "run/f", noise(9 * MIB))
    job = start(ferry, net, action=action)
    for side in "ba":
        net.next_need(ferry)
        net.switch(side)
    net.next_need(ferry)
    ferry.engine.cancel(job).result()
    assert (packs(home), drafts(net.a.root), len(drafts(net.b.root))) == ([], [], 1)
    assert "next connection to b" in ferry.engine.jobs().result()[0].message
    net.switch("b")
    ferry.list(net.b.at())
    eventually(lambda: not ferry.engine.jobs().result()[0].message)
    assert (drafts(net.b.root), names(net.a.root / "run")) == ([], ["f"])


def test_unplugging_the_caches_disk_only_makes_the_job_wait(ferry, net, home, tmp_path):
    before = make_tree(net.a.root / "run")
    disk = tmp_path / "disk"
    disk.mkdir()
    ferry.engine.set_cache(str(disk), "").result()
    start(ferry, net)
    net.next_need(ferry)
    disk.rename(tmp_path / "in the bag")
    disk.mkdir()  # the empty mount point
    net.switch("b")
    assert "Connect its disk" in eventually(lambda: ferry.seen(NeedRoom))[0].message
    assert names(disk) == []
    (tmp_path / "in the bag").replace(disk)
    assert_arrived(net, net.switch_until_done(ferry), before, tmp_path)
    assert net.visits.count("b") <= 6


@BOTH_TRANSPORTS
def test_the_same_address_on_the_wrong_network_gets_nothing_and_is_tried_rarely(ferry, centers, home, quick_probes):
    net = Networks(centers, home, b={"known": False})
    with centers.known_hosts.open("a") as file:
        file.write(f"[127.0.0.1]:{net.b.port} {net.a.host_key}")
    write(net.a.root / "run/f")
    start(ferry, net, "ab")
    need = net.next_need(ferry)
    assert "wrong network, or the key has changed" in need.message and "delete" not in need.message
    seen = len(ferry.seen(JobChanged))
    eventually(lambda: len(ferry.seen(JobChanged)) > seen + 10)
    assert ferry.questions == []
    assert net.b.log.count("[preauth]") <= 2
    assert "researcher" not in net.b.log


def test_a_second_program_waits_for_the_cache(new_ferry, net):
    write(net.a.root / "run/f")
    write(net.a.root / "other")
    first = new_ferry()
    second = new_ferry()
    start(first, net)
    net.next_need(first)
    second.start(net.a.at("other"), f"b:{net.b.home}")
    eventually(lambda: any("using the cache" in event.status.message for event in second.seen(JobChanged)))
    net.switch("b")
    assert first.end().status.state is net.switch_until_done(second).status.state is JobState.DONE


def test_only_one_side_needs_to_name_a_vpn(ferry, net):
    ferry.engine.save_site(SshSite("b"), "b").result()
    write(net.a.root / "run/f")
    start(ferry, net)
    assert net.next_need(ferry).message.endswith("Leave the A VPN.")
