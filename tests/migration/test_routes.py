"""The advice on routes: the trial of the direct route, and the time for VPN switches."""

import datetime
import time

import pytest

from hpcferry.cli.migration_commands import _print_advice
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Route
from hpcferry.model.migration.plan import MigrationPlan, Part
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.model.migration.routes import DirectTrial, TrialResult, advise, deadline_text
from hpcferry.model.migration.survey import Node, Survey
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.units.durations import DAY
from tests.rig.direct import save_sites
from tests.rig.trees import names, write

FIREWALL = "echo 'ssh: connect to host <b>x port 22: Connection timed out' >&2; exit 255"
CLOSED = "[migration]\ncloses = 01.01.2020"  # Streaming misses that day, so the direct route is wanted.


def advice_for(size, vpn="", result=None, reference=1e8, **more):
    part = Part("x", Location("a", b"/x"))
    plan = MigrationPlan(closes=datetime.date.today() + datetime.timedelta(20), parts=(part,))
    progress = MigrationProgress("", surveys={"x": Survey(part.source, Node(b"", True, size, 1))})
    sites = [SshSite("a")], SshSite("b", vpn=vpn)
    trial = result and DirectTrial(result, "", time.time())
    rates = dict.fromkeys(Side, 1e7)
    return advise(plan, progress, sites, rates, cache=10**10, together=False, reference=reference, trial=trial, **more)


def direct_of(advice):
    return next(option for option in advice.options if option.route is Route.DIRECT)


@pytest.mark.parametrize(
    ("vpn", "size", "result", "route", "in_time"),
    [
        ("", 10**9, TrialResult.WORKS, Route.STREAM, True),
        ("B", 10**9, None, Route.HOP, True),
        ("B", 10**14, None, Route.HOP, False),
        ("", 10**13, TrialResult.WORKS, Route.DIRECT, True),
        ("", 10**13, TrialResult.FAILS, Route.STREAM, True),
        ("", 10**13, TrialResult.UNKNOWN, Route.STREAM, True),
        ("", 10**13, None, Route.STREAM, True),
    ],
)
def test_the_advice_follows_the_networks_the_size_the_trial_and_the_deadline(vpn, size, result, route, in_time):
    advice = advice_for(size, vpn, result)
    best = advice.options[0]
    assert (best.route, deadline_text(best, advice.closes)[1]) == (route, in_time)


def test_a_direct_route_that_is_known_to_be_slower_is_not_recommended():
    assert advice_for(10**13, result=TrialResult.WORKS, reference=1e6).options[0].route is Route.STREAM


def test_the_time_of_a_hop_includes_its_switches():
    by_hand = advice_for(2 * 10**10, "B").options[0]
    automatic = advice_for(2 * 10**10, "B", automatic_vpns=["b"]).options[0]
    assert (by_hand.switches, by_hand.switch_seconds, automatic.switch_seconds) == (5, 3000, 300)
    assert by_hand.seconds == pytest.approx(4000 + 3000, abs=1)
    assert [option.switches for option in advice_for(2 * 10**10).options] == [0, 0, 0]


def test_switches_by_hand_wait_through_the_night_and_can_miss_the_deadline():
    by_hand = advice_for(4 * 10**12, "B")
    automatic = advice_for(4 * 10**12, "B", automatic_vpns=["B"])
    assert automatic.options[0].seconds < 10 * DAY < 28 * DAY < by_hand.options[0].seconds < 31 * DAY
    assert deadline_text(automatic.options[0], automatic.closes)[1]
    assert not deadline_text(by_hand.options[0], by_hand.closes)[1]


def test_the_direct_route_is_recommended_only_after_a_trial_that_needs_no_login(small):
    small.plan(CLOSED)
    small.survey()
    untried = small.engine.advice(measure=False).result(60)
    assert untried.awaits_trial and untried.options[0].route is Route.STREAM
    best = small.engine.advice(measure=False, trial=True).result(60).options[0]
    assert best.route is Route.DIRECT and "a reaches b" in best.reason
    assert (small.a.logins, small.b.logins, small.ferry.questions) == (1, 1, [])
    assert small.a.work_folders + small.b.work_folders + names(small.b.root) == []


def test_both_directions_are_tried_and_a_failure_names_its_causes(small, home):
    small.plan(CLOSED)
    small.survey()
    small.a.wrap("ssh", FIREWALL)
    assert "b reaches a" in small.engine.advice(measure=False, trial=True).result(60).options[0].reason
    small.b.wrap("ssh", FIREWALL)
    advice = small.engine.advice(measure=False, trial=True).result(60)
    assert advice.options[0].route is Route.STREAM and not direct_of(advice).possible
    for text in ("a cannot reach b", "b cannot reach a", "Connection timed out"):
        assert text in direct_of(advice).reason
    save_sites(home, '[sites.a]\nslurm_partition = "mover"')
    advice = small.engine.advice(measure=False, trial=True).result(60)
    assert advice.options[0].route is Route.STREAM and direct_of(advice).possible


def test_a_trial_stops_counting_when_it_is_old_or_the_settings_have_changed(small, home, monkeypatch):
    small.plan(CLOSED)
    small.survey()
    small.engine.advice(measure=False, trial=True).result(60)
    assert small.engine.advice(measure=False).result(60).options[0].route is Route.DIRECT
    with monkeypatch.context() as patch:
        patch.setattr("hpcferry.migration.route_advice._TRIAL_LASTS_SECONDS", 0)
        assert small.engine.advice(measure=False).result(60).awaits_trial
    save_sites(home, '[sites.b]\ndirect_host = "127.0.0.1:1"')
    assert small.engine.advice(measure=False).result(60).awaits_trial


def test_the_command_line_compares_the_routes_and_copies_nothing(command, centers, tmp_path):
    # With no shell at either center, the trial fails, and the measurement is short.
    a, b = (centers.start(name, sshd="ForceCommand internal-sftp") for name in "ab")
    write(a.root / "file")
    text = f'{CLOSED}\n[areas.work]\nsource = "{a.at()}"\ndestination = "{b.at("work")}"'
    plan = write(tmp_path / "plan.toml", text.encode())
    routes = [event for event in command("migrate", plan, "--estimate", "--json").events if event["event"] == "route"]
    assert [(event["route"], event["recommended"], event["in_time"], event["trial"]) for event in routes] == [
        ("stream", True, False, None),
        ("hop", False, False, None),
        ("direct", False, None, "fails"),
    ]
    assert "a has no shell" in routes[-1]["message"]
    assert names(b.root) == []


def test_the_printed_advice_names_the_switches_and_their_time(capsys):
    _print_advice(advice_for(2 * 10**10, "B"))
    printed = capsys.readouterr().out
    assert 'Carry in loads (recommended): route = "hop"' in printed
    assert "About 1 h 57 min, including 50 min for 5 VPN switches. That finishes" in printed
    assert "Send directly (not possible)" in printed
