"""What a hop will cost and how far it is, from what was measured at each site before."""

from hpcferry.model.errors import MustPause
from hpcferry.model.files.locations import site_label
from hpcferry.model.jobs.hop import HopPlan, HopStatus, Phase, Side, loads_for
from hpcferry.model.text import size_text
from hpcferry.routes.hop.trip import Trip

_WORTH_MEASURING = 32 << 20


async def plan_for(trip: Trip, files: int) -> HopPlan:
    asks, rates = {}, {}
    for side in Side:
        site = trip.site(side)
        asks[side] = bool(site) and await trip.journal.database.recall(f"{site} asks") is not False
        if rate := await trip.journal.database.recall(f"{site} as {side.value}"):
            rates[side] = rate
    return HopPlan.of(trip.bytes_wanted, files, trip.limit, moving=trip.moving, asks=asks, rates=rates)


def note_login(trip: Trip, side: Side) -> None:
    if site := trip.site(side):
        trip.journal.database.remember(f"{site} asks", trip.services.sites.asked_for_code(site))


def note_rate(trip: Trip, side: Side, size: int, seconds: float) -> None:
    if size >= _WORTH_MEASURING:
        trip.journal.database.remember(f"{trip.site(side)} as {side.value}", size / seconds)


async def check_room(trip: Trip) -> None:
    """Once only: holes and compression at the destination can make it fit after all."""
    record = trip.hop.record
    if record.free_space is not None and trip.bytes_wanted > record.free_space and not record.warned_of_room:
        record.warned_of_room = True
        await trip.hop.save()
        raise MustPause(
            f"{size_text(trip.bytes_wanted)} are left to carry, but {site_label(trip.site(Side.DESTINATION))} "
            f"had only {size_text(record.free_space)} free.",
            "Make room there and resume, or resume to go on regardless.",
        )


def status_of(trip: Trip, working_at: Side | None, carried: int, rate: float) -> HopStatus:
    """`carried` counts this visit's bytes, before compression."""
    record, cached = trip.hop.record, trip.cache.used_by(trip.record.id)
    gain = max(1.0, record.load_size / cached) if cached > 1 << 20 else 1.0
    full_load = int(trip.limit * gain)
    left = 0 if record.phase in (Phase.CLEAR, Phase.DONE) else loads_for(trip.bytes_wanted, full_load)
    needed_in = None
    if working_at and rate:
        filling = working_at is Side.SOURCE
        to_go = min(trip.bytes_wanted, full_load) - record.load_size if filling else record.load_size - carried
        needed_in = max(0, to_go) / rate
    loads = max(1, record.loads + left)
    return HopStatus(record.phase, min(record.loads + 1, loads), loads, cached, working_at, needed_in)
