"""The names and the states of sites, as the window shows them."""

from hpcferry.model.events import SiteState
from hpcferry.model.files.locations import THIS_COMPUTER
from hpcferry.wording.logins import until_text


def site_title(site: str | None) -> str:
    """Returns the name for a list or a label. Inside a sentence, use `site_label`."""
    return site or THIS_COMPUTER.capitalize()


def connection_text(state: SiteState, vpn: str, until: float | None = None) -> str:
    """`until` is when the site's login ends, if `hpcferry login` keeps it."""
    if state is SiteState.DISCONNECTED and vpn:
        return "needs its VPN"
    if state is SiteState.CONNECTED and until:
        return f"connected until {until_text(until)}"
    return state.value
