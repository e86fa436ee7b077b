"""The words of the offer to send the rest of a long copy directly."""

from hpcferry.model.jobs.faster_route import Basis, FasterRoute
from hpcferry.model.text import counted, duration_text, size_text


def times_text(offer: FasterRoute) -> str:
    direct, stream = _rough_time(offer.direct_seconds), _rough_time(offer.stream_seconds)
    what = "the files found so far" if offer.is_scanning else "the rest"
    return f"Sent directly, {what} may take about {direct} instead of {stream}."


def basis_text(offer: FasterRoute) -> str:
    path, rate = offer.path, f"{size_text(offer.rate.bytes_per_second)}/s"
    if offer.rate.basis is Basis.EARLIER_TRANSFER:
        return f"This is an estimate from your last direct transfer between these sites, which ran at {rate}."
    if offer.rate.basis is Basis.PRESET:
        return f"This is an estimate from the presets of these centers, which give {rate}."
    if path.round_trip is None:
        return f"This estimate assumes {rate}. The real speed has not been measured."
    milliseconds = max(1, round(path.round_trip * 1000))
    return f"This estimate assumes {rate}. Only the round trip between the sites was measured: up to {milliseconds} ms."


def demands_text(offer: FasterRoute) -> str:
    """Says what the switch asks of the user, and what becomes of the data that has been sent."""
    path = offer.path
    if path.is_with_store:
        demand = f"{path.starter} would get temporary web addresses for the files at {path.other}, but not your key."
    else:
        again = f"log in to {path.starter} once more, and " if path.needs_new_login else ""
        demand = f"You would {again}approve {counted(offer.rate.logins, 'login')} of {path.starter} at {path.other}."
    if path.continues_files:
        return f"{demand} What has arrived is kept."
    return f"{demand} Whole files are kept, and partly sent files start again."


def _rough_time(seconds: float) -> str:
    """Rounds an estimate, so that it does not look exact, and does not change at every look."""
    step = 60 if seconds < 1800 else 300 if seconds < 7200 else 1800 if seconds < 36000 else 3600
    return duration_text(max(1, round(seconds / step)) * step).replace(" h 0 min", " h")
