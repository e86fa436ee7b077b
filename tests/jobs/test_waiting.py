"""What a job that waits for a site does when the user changes settings, or when only one side answers."""

import dataclasses

import pytest

from hpcferry.config.site_book import SiteBook
from hpcferry.model.events import JobChanged, NeedNetwork
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite
from tests.rig.center import eventually
from tests.rig.ferry import checkpointed
from tests.rig.trees import MIB, noise, snapshot, write


@pytest.fixture
def net(net, home):
    """The sites exclude each other, but their settings do not say so."""
    for name in "ab":
        SiteBook(home).save(SshSite(name), name)
    write(net.a.root / "run/large", noise(8 * MIB))
    return net


def start_and_lose_b(ferry, net):
    job = ferry.start(net.a.at("run"), net.b.at(), pace=Pace(limit=2 * MIB))
    eventually(lambda: checkpointed(ferry.home))
    net.switch("a")
    eventually(lambda: ferry.seen(NeedNetwork))
    ferry.engine.set_pace(job, limit=0).result()
    return job


def test_a_waiting_job_offers_loads_and_finishes_in_them(ferry, net):
    job = start_and_lose_b(ferry, net)
    eventually(lambda: ferry.seen(JobChanged)[-1].status.may_need_loads)
    assert ferry.seen(NeedNetwork)[-1].may_need_loads
    ferry.engine.resume(job, in_loads=True).result()
    assert ferry.end().status.state is JobState.INTERRUPTED
    assert net.switch_until_done(ferry).status.state is JobState.DONE
    assert snapshot(net.b.root / "run") == snapshot(net.a.root / "run")


def test_loads_are_not_offered_if_neither_side_answers(ferry, net):
    ferry.start(net.a.at("run"), net.b.at(), pace=Pace(limit=2 * MIB))
    eventually(lambda: checkpointed(ferry.home))
    net.switch("")
    eventually(lambda: len(ferry.seen(NeedNetwork)) >= 2)
    assert not any(need.may_need_loads for need in ferry.seen(NeedNetwork))


def test_a_waiting_job_hops_once_a_site_is_given_a_vpn(ferry, net, home):
    start_and_lose_b(ferry, net)
    SiteBook(home).save(SshSite("b", vpn="B"), "b")
    assert net.switch_until_done(ferry).status.state is JobState.DONE
    assert snapshot(net.b.root / "run") == snapshot(net.a.root / "run")


def test_a_waiting_job_tries_changed_settings_at_once(ferry, net, home, monkeypatch):
    monkeypatch.setattr("hpcferry.jobs.retries.random.uniform", lambda *_: 3600)
    start_and_lose_b(ferry, net)
    net.switch("ab")
    SiteBook(home).save(dataclasses.replace(SshSite("b"), max_connections=1), "b")
    assert ferry.end().status.state is JobState.DONE


def test_the_command_says_how_to_go_on_in_loads(command, net):
    net.switch("a")
    result = command("copy", net.a.at("run"), net.b.at())
    assert (result.returncode, "hpcferry resume 1 --route hop" in result.stderr) == (3, True)
    net.switch("ab")
    assert any("load" in event for event in command("resume", 1, "--route", "hop", "--json").events)
    assert snapshot(net.b.root / "run") == snapshot(net.a.root / "run")
