"""A long copy is offered the direct route, and can switch to it."""

import pytest

from hpcferry.model.events import JobChanged, Notice
from hpcferry.model.jobs import faster_route
from hpcferry.model.jobs.direct import RunsOn
from hpcferry.model.jobs.faster_route import Basis, DirectPath, DirectRate, FasterRoute
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from hpcferry.wording.faster_route import basis_text, demands_text, times_text
from tests.rig.buckets import save_site
from tests.rig.center import eventually
from tests.rig.direct import AHEAD, Cluster, save_sites
from tests.rig.ferry import checkpointed
from tests.rig.long_copies import SLOW_LINE, latest_status, offer_routes_at_once, offers
from tests.rig.trees import MIB, drafts, noise, snapshot, write

SIZE = 32 * MIB


@pytest.fixture
def ferry(new_ferry, monkeypatch):
    offer_routes_at_once(monkeypatch)
    return new_ferry(offers_routes=True)


@pytest.fixture
def a(centers):
    center = centers.start("a", kind=Cluster)
    write(center.root / "run/big", noise(SIZE))
    write(center.root / "run/small")
    return center


@pytest.fixture
def b(centers):
    return centers.start("b", kind=Cluster)


def drag(ferry, source, destination):
    return ferry.start(source, destination, offer_route=True, pace=Pace(limit=SLOW_LINE))


def switch(ferry, job, answer):
    """Accepts the offer, and returns the end of the new run. The slow line is gone once the stream has stopped."""

    def at_full_speed(_):
        ferry.engine.set_pace(job, limit=0)
        return answer

    ferry.answers.append(at_full_speed)
    ferry.engine.accept_faster_route(job).result()
    assert ferry.end().status.state is JobState.INTERRUPTED
    return ferry.end()


def test_the_look_uses_no_login_and_the_switch_sends_only_what_is_missing(ferry, a, b, home, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    a.wrap("mktemp", f'TMPDIR={scratch} exec "$real" "$@"')
    (a.root / "run/big").chmod(0o444)
    job = drag(ferry, a.at("run"), b.at())
    offer = eventually(lambda: offers(ferry))[0]
    assert (offer.path.starter, offer.path.continues_files, offer.rate.basis) == ("a", True, Basis.ASSUMPTION)
    assert (a.logins, b.logins, ferry.questions) == (1, 1, [])
    assert a.work_folders + b.work_folders + list(scratch.iterdir()) == []
    ferry.engine.set_pace(job, limit=4 * SLOW_LINE)
    eventually(lambda: checkpointed(home) and (b.root / "run/small").exists())
    ferry.engine.set_pace(job, limit=SLOW_LINE).result()
    streamed, small = checkpointed(home), (b.root / "run/small").stat().st_ino
    ended = switch(ferry, job, AHEAD)
    assert (ended.status.id, ended.status.state, ended.status.request.route) == (job, JobState.DONE, Route.DIRECT)
    assert ended.status.outcome == "2 files copied and verified"
    assert 0 < ended.bytes_sent < SIZE - streamed + 100_000
    assert (snapshot(b.root / "run"), (b.root / "run/small").stat().st_ino) == (snapshot(a.root / "run"), small)
    assert a.work_folders + b.work_folders + drafts(b.root) == []


def test_closing_the_question_after_the_offer_lets_the_job_stream_on(ferry, a, b):
    job = drag(ferry, a.at("run"), b.at())
    eventually(lambda: offers(ferry))
    ended = switch(ferry, job, None)
    assert (ended.status.state, ended.status.request.route, b.logins) == (JobState.DONE, Route.STREAM, 1)
    assert snapshot(b.root / "run") == snapshot(a.root / "run")
    assert a.work_folders + b.work_folders + drafts(b.root) == []


def test_a_switch_that_cannot_work_after_all_streams_on_and_says_why(ferry, a, b):
    job = drag(ferry, a.at("run"), b.at())
    eventually(lambda: offers(ferry))
    for center in (a, b):
        center.wrap("ssh", "echo No route to host >&2; exit 255")
    ferry.engine.accept_faster_route(job).result()
    assert "continues through this computer. a cannot reach b." in eventually(lambda: ferry.seen(Notice))[0].message
    ferry.engine.set_pace(job, limit=0)
    assert [ferry.end().status.state for _ in range(2)] == [JobState.INTERRUPTED, JobState.DONE]
    assert (snapshot(b.root / "run"), ferry.questions) == (snapshot(a.root / "run"), [])


def test_an_offer_rests_on_the_last_direct_transfer_and_is_made_only_once(ferry, a, b, monkeypatch):
    monkeypatch.setattr("hpcferry.jobs.direct_rates.MEASURING_SECONDS", 0)
    a.hold_movers()
    # The round must not end before its rate is measured.
    a.wrap(
        "rm", f'case "$*" in *.direct) until [ -e {a.root}/measured ]; do sleep 0.05; done;; esac; exec "$real" "$@"'
    )
    ferry.answers.append(AHEAD)
    ferry.start(a.at("run"), b.at("first"), route=Route.DIRECT, logins=2)
    eventually(lambda: latest_status(ferry).direct)
    a.release()
    eventually(lambda: (status := latest_status(ferry)).direct and status.progress.bytes_done > SIZE)
    (a.root / "measured").touch()
    assert ferry.end().status.state is JobState.DONE
    job = drag(ferry, a.at("run"), b.at())
    rate = eventually(lambda: offers(ferry))[0].rate
    assert (rate.basis, rate.logins) == (Basis.EARLIER_TRANSFER, 2)
    ferry.engine.decline_faster_route(job).result()
    eventually(lambda: not latest_status(ferry).faster_route)
    assert not ferry.pause(job).status.request.offer_route


@pytest.mark.parametrize("reason", ["firewall", "settings"])
def test_nothing_is_offered_where_the_direct_route_cannot_work(ferry, a, b, home, reason):
    if reason == "firewall":
        for center in (a, b):
            center.wrap("ssh", "echo No route to host >&2; exit 255")
    else:
        save_sites(home, "[sites.a]\noutgoing_ssh = false\n[sites.b]\nagent_forwarding = false")
    drag(ferry, a.at("run"), b.at())
    eventually(lambda: not latest_status(ferry).request.offer_route)
    assert (offers(ferry), ferry.questions, latest_status(ferry).state) == ([], [], JobState.RUNNING)


def test_an_engine_without_a_window_never_looks_for_another_route(new_ferry, a, b, monkeypatch):
    offer_routes_at_once(monkeypatch)
    ferry = new_ferry()
    drag(ferry, a.at("run"), b.at())
    eventually(lambda: sum(bool(event.status.rate) for event in ferry.seen(JobChanged)) > 10)
    assert (offers(ferry), latest_status(ferry).request.offer_route) == ([], True)


def test_a_copy_to_a_store_switches_and_leaves_no_unfinished_upload(ferry, a, bucket, home):
    save_site(home, "s3", type="s3", url=bucket.server.url, direct_uploads=True)
    job = drag(ferry, a.at("run"), bucket.at())
    assert eventually(lambda: offers(ferry))[0].path == DirectPath("a", "s3", is_with_store=True)
    assert a.work_folders == []
    ended = switch(ferry, job, RunsOn.LOGIN_NODE)
    assert (ended.status.outcome, ended.status.request.route) == ("2 files copied and verified", Route.DIRECT)
    assert bucket.contents() == {f"run/{file.name}": file.read_bytes() for file in (a.root / "run").iterdir()}
    assert not bucket.uploads()


@pytest.mark.parametrize(
    ("stream", "direct", "is_offered"), [(1700, 100, False), (7200, 4000, False), (7200, 3000, True)]
)
def test_only_a_long_copy_gets_an_offer_and_only_of_a_clearly_faster_route(stream, direct, is_offered):
    assert faster_route.is_worth_offering(stream, direct) is is_offered


def test_the_estimate_respects_the_distance_and_the_speed_limit_and_says_what_it_rests_on():
    path = DirectPath("a", "b", round_trip=0.2, needs_new_login=True)
    rate = faster_route.rate_along(path, DirectRate(faster_route.ASSUMED_RATE, Basis.ASSUMPTION))
    assert rate.seconds_for(10**9, 0, limit=10**6) > 1000
    offer = FasterRoute(path, rate, stream_seconds=18_100, direct_seconds=rate.seconds_for(10**11, 0, limit=0))
    assert times_text(offer) == "Sent directly, the rest may take about 1 h 20 min instead of 5 h."
    assert basis_text(offer) == (
        "This estimate assumes 21.0 MB/s. Only the round trip between the sites was measured: up to 200 ms."
    )
    assert demands_text(offer).startswith("You would log in to a once more, and approve 1 login of a at b.")
