"""Copies that take long enough for the offer of a faster route."""

from hpcferry.model.events import JobChanged
from tests.rig.center import eventually

SLOW_LINE = 300_000  # bytes per second


def offer_routes_at_once(monkeypatch):
    """Makes a copy of some seconds count as long. A speed limit then stands for this computer's slow line."""
    monkeypatch.setattr("hpcferry.model.jobs.faster_route.LONG_SECONDS", 0)
    monkeypatch.setattr("hpcferry.model.jobs.faster_route.START_SECONDS", 0)
    monkeypatch.setattr("hpcferry.jobs.route_offer.LOOK_SECONDS", 0.05)
    monkeypatch.setattr("hpcferry.copy.one_pass.PassSteps.speed_limit", 0)
    monkeypatch.setattr("hpcferry.routes.rounds.watch.LONGEST_PAUSE_SECONDS", 0.1)


def latest_status(ferry):
    return eventually(lambda: ferry.seen(JobChanged))[-1].status


def offers(ferry):
    return [event.status.faster_route for event in ferry.seen(JobChanged) if event.status.faster_route]
