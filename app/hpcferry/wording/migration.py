"""The texts of a migration's routes, for the window and the command line."""

from hpcferry.model.jobs.request import Route
from hpcferry.model.migration.routes import Advice, Option
from hpcferry.model.text import duration_text

ROUTE_NAMES = {
    Route.STREAM: "Stream through this computer",
    Route.HOP: "Carry it in loads",
    Route.DIRECT: "Send directly",
}


def estimate_text(option: Option) -> str:
    if option.seconds is None:
        return "Its time is not known. It needs no VPN switches."
    time = f"About {duration_text(option.seconds)}"
    if not option.switches:
        return f"{time}, with no VPN switches."
    return f"{time}, including {duration_text(option.switch_seconds)} for {option.switches:,} VPN switches."


def basis_text(advice: Advice) -> str:
    if advice.measured:
        return "The times are from a short measurement of your line to each site. The proof takes extra time."
    return "For a site that has not been measured, the times assume a home line. The proof takes extra time."
