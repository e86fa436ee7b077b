"""However a hop is interrupted, it comes to an end and reports the true outcome of each file."""

import shutil

from hpcferry.copy.items import Postponed
from hpcferry.model.errors import LinkLost
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from hpcferry.routes.hop.delivery import HopDelivery
from hpcferry.routes.hop.hop_log import HopLog
from tests.rig.networks import Networks
from tests.rig.trees import names, noise, write

CACHE = 140_000


def test_a_file_that_was_half_carried_and_has_arrived_in_another_way_is_not_carried_for_ever(ferry, net):
    source = write(net.a.root / "run/data", noise(170_000))
    net.switch("a")
    job = ferry.start(net.a.at("run"), net.b.at(), cache_limit=CACHE)
    net.switch(net.next_need(ferry).site)
    assert net.next_need(ferry).site == "a"
    shutil.copy2(source, net.b.root / "run")
    net.switch("a")
    ended = net.switch_until_done(ferry)
    assert (ended.status.id, ended.status.state, names(net.b.root / "run")) == (job, JobState.DONE, ["data"])


def test_a_hop_that_gets_nowhere_pauses(ferry, centers, home, quick_probes, monkeypatch):
    async def put_off(delivery, item):
        raise Postponed

    monkeypatch.setattr(HopDelivery, "send_file", put_off)
    net = Networks(centers, home)
    write(net.a.root / "run/data", noise(1000))
    net.switch("ab")
    ended = ferry.copy(net.a.at("run"), net.b.at(), route=Route.HOP)
    assert ended.status.state == JobState.PAUSED
    assert "have brought no file closer" in ended.status.message


def test_a_move_that_stops_just_after_a_deletion_still_calls_that_file_copied(ferry, net, monkeypatch):
    for name in "abc":
        write(net.a.root / "run" / name, noise(1000))

    def lose_the_link_once(log, path):
        monkeypatch.setattr(HopLog, "drop", real_drop)
        raise LinkLost("a")

    real_drop = HopLog.drop
    monkeypatch.setattr(HopLog, "drop", lose_the_link_once)
    net.switch("ab")
    ended = ferry.copy(net.a.at("run"), net.b.at(), action=Action.MOVE, route=Route.HOP)
    assert (ended.status.outcome, names(net.a.root)) == ("3 files moved and verified", [])


def test_files_that_arrived_before_their_folder_went_are_not_called_left_out(ferry, net):
    write(net.a.root / "run/sub/arrived", noise(1000))
    net.switch("a")
    job = ferry.start(net.a.at("run"), net.b.at(), action=Action.MOVE)
    net.switch(net.next_need(ferry).site)
    assert net.next_need(ferry).site == "a"
    shutil.rmtree(net.a.root / "run")
    net.switch("ab")
    assert net.switch_until_done(ferry).status.state is JobState.PAUSED
    ended = ferry.resume(job, regardless=True)
    assert "left out" not in ferry.outcomes(ended).values()


def test_an_emptied_folder_that_the_user_has_accepted_does_not_pause_each_later_load(ferry, net):
    write(net.a.root / "run/sub/late", noise(4 * CACHE))
    (net.a.root / "run/sub/link").symlink_to("late")  # it needs no room in the cache, so it is moved first
    net.switch("a")
    job = ferry.start(net.a.at("run"), net.b.at(), action=Action.MOVE, cache_limit=CACHE)
    for _ in range(2):
        net.switch(net.next_need(ferry).site)
    need = net.next_need(ferry)
    (net.b.root / "run/sub/link").unlink()
    net.switch(need.site)
    assert "no longer holds the files" in net.switch_until_done(ferry).status.message
    ferry.engine.resume(job, regardless=True).result()
    assert net.switch_until_done(ferry).status.state is JobState.DONE
    assert names(net.b.root / "run/sub") == ["late"]


def test_a_file_whose_source_goes_between_two_loads_leaves_no_partial_copy(ferry, net):
    source = write(net.a.root / "run/data", noise(3 * CACHE))
    write(net.a.root / "run/stays")
    net.switch("a")
    ferry.start(net.a.at("run"), net.b.at(), cache_limit=CACHE)
    net.switch(net.next_need(ferry).site)
    assert net.next_need(ferry).site == "a"
    source.unlink()
    net.switch("a")
    assert ferry.outcomes(net.switch_until_done(ferry))["data"] == "failed"
    assert names(net.b.root / "run") == ["stays"]
