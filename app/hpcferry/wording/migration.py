"""The texts of a migration's amounts and routes, for the window and the command line."""

from hpcferry.model.jobs.request import Route
from hpcferry.model.migration.routes import Advice, Option
from hpcferry.model.text import counted, duration_text, size_text

ROUTE_NAMES = {
    Route.STREAM: "Stream through this computer",
    Route.HOP: "Carry in loads",
    Route.DIRECT: "Send directly",
}


def amount_text(size: int, files: int) -> str:
    return f"{size_text(size)} in {counted(files, 'file')}"


def estimate_texts(option: Option) -> tuple[str, str]:
    """Returns how long a route takes, and how much of that time goes into VPN switches."""
    time = "Time unknown" if option.seconds is None else f"About {duration_text(option.seconds)}"
    if not option.switches:
        return time, "with no VPN switches"
    return time, f"including {duration_text(option.switch_seconds)} for {option.switches:,} VPN switches"


def basis_text(advice: Advice) -> str:
    if advice.measured:
        basis = "The times come from a short speed test between this computer and each site."
    else:
        basis = "For a site whose speed has not been measured, the times assume a usual internet connection at home."
    return f"{basis} The proof takes extra time."
