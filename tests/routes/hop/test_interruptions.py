"""Whenever a hop is cut short, it ends with identical trees and an empty cache."""

import json
import random

import pytest

from hpcferry.journal.database import Database
from hpcferry.model.events import RunEnded
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.networks import packs
from tests.rig.trees import MIB, drafts, names, noise, snapshot, write

CACHE = 300_000


class Crash(Exception):
    """From this step on, nothing more reaches the journal, as after kill -9."""


def make_tree(folder):
    write(folder / "big", noise(500_000))
    write(folder / "sub/text", b"text " * 9000)
    write(folder / "sub/empty", b"")
    (folder / "link").symlink_to("big")
    return snapshot(folder)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
def test_a_crash_at_every_step_in_turn(new_ferry, tmp_path, home, monkeypatch, action):
    """A step is a change to the journal. After each crash the next program may crash too, at a seeded step.

    Both sides are folders on this computer, since hundreds of logins would take most of the time.
    """
    later = Database.later
    call = Database._call
    rng = random.Random(2026)
    a = tmp_path / "a"
    b = tmp_path / "b"
    steps_left = 0

    def counted(database, statement, *values):
        nonlocal steps_left
        if " history " in statement or " activity " in statement:  # these only report on the job
            return
        if not statement.startswith("UPDATE jobs SET state"):
            steps_left -= 1
        if steps_left == 0:
            database.crashed = True
        if getattr(database, "crashed", False):
            if not statement.startswith(("UPDATE jobs SET state", "DELETE FROM claims")):
                raise Crash
            return
        later(database, statement, *values)

    async def unless_crashed(database, work, **options):
        if getattr(database, "crashed", False):
            database._queued.clear()
        return await call(database, work, **options)

    monkeypatch.setattr(Database, "later", counted)
    monkeypatch.setattr(Database, "_call", unless_crashed)
    # A move includes all the steps of a copy, so a copy is only sampled.
    for step in range(1, 500, 1 if action is Action.MOVE else 5):
        before = make_tree(a / str(step) / "run")
        crashes = 0
        for steps_left in (step, rng.randrange(1, 60), -1):
            ferry = new_ferry()
            ferry.start(a / f"{step}/run", b / str(step), action=action, route=Route.HOP, cache_limit=CACHE)
            ended = ferry.end()
            steps_left = -1
            ferry.engine.close()
            if "Crash" not in ended.status.message:
                break
            crashes += 1
        assert (ended.status.state, ferry.seen(RunEnded)[0].status.progress.files_failed) == (JobState.DONE, 0), step
        assert (snapshot(b / str(step) / "run"), drafts(b), packs(home)) == (before, [], []), step
        assert names(a / str(step)) == ([] if action is Action.MOVE else ["run"]) and not drafts(a), step
        if not crashes:
            break
    assert 30 < step < 495


def test_switching_too_early_and_quitting_at_random(new_ferry, net, home):
    rng = random.Random(2026)
    for number in range(12):
        write(net.a.root / f"run/{number % 3}/{number}", noise(rng.randrange(MIB), number))
    before = snapshot(net.a.root / "run")
    ferry = new_ferry()
    net.switch("a")
    job = ferry.start(net.a.at("run"), net.b.at(), action=Action.MOVE, cache_limit=MIB)
    for _ in range(10):
        wanted = len(ferry.events) + rng.randrange(1, 8)
        eventually(lambda: len(ferry.events) >= wanted or ferry.seen(RunEnded))  # noqa: B023
        if ferry.seen(RunEnded):
            break
        if (mishap := rng.choice(["a", "b", "", "quit"])) == "quit":
            ferry.engine.close()
            ferry = new_ferry()
            ferry.engine.resume(job).result()
        else:
            net.switch(mishap)
    assert net.switch_until_done(ferry).status.state is JobState.DONE
    assert snapshot(net.b.root / "run") == before
    assert names(net.b.root) == ["run"]
    assert names(net.a.root) == []
    assert packs(home) == []


def test_the_command_line_asks_in_json_and_goes_on_after_kill_9(command, net, home):
    write(net.a.root / "run/f", noise(MIB))
    net.switch("a")
    line = ["copy", "--json", "--route", "hop", "--cache-limit", "0,6 MB", net.a.at("run"), net.b.at()]
    events = []
    for killed in (True, False):
        with command.start(*(line if killed else ["resume", "--json"])) as process:
            for event in map(json.loads, process.stdout):
                events.append(event)
                if event["event"] == "need_network" and killed:
                    process.kill()
                elif event["event"] == "need_network":
                    net.switch(event["site"])
    assert [(event["site"], event["vpn"]) for event in events if event["event"] == "need_network"] == [
        (site, site.upper()) for site in "bbab"
    ]
    assert [event["loads"] for event in events if event["event"] == "hop_plan"] == [2]
    assert (process.returncode, snapshot(net.b.root / "run"), packs(home)) == (0, snapshot(net.a.root / "run"), [])
