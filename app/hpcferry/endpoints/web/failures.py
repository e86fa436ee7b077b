"""Explains why a web server could not be reached."""

import socket
import ssl

import aiohttp

from hpcferry.model.errors import ConnectError, LinkLost, LoginFailed, Unreachable
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.web import WebSite
from hpcferry.model.text import shown


class ServerBusy(Unreachable):
    """The server has kept asking us to come back later. A job waits and tries again, as after a lost connection."""

    def __init__(self, site: str, status: int) -> None:
        super().__init__(site, f"{site} is busy or out of order (HTTP {status}).", "Try again later.")


def explained(site: WebSite, error: BaseException) -> ConnectError:
    """Turns an error of the HTTP library into ours. The library's own text is not used, as it may contain a token."""
    detail = type(error).__name__
    network_advice = f"Connect to the {site.vpn} VPN." if site.vpn else "Check the URL, and the network or VPN."
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = error.certificate_error
        reason = shown(getattr(cause, "verify_message", None) or str(cause)[:200]).rstrip(".")
        message = f"The certificate of {site.name} is not trusted: {reason}. Nothing was sent."
        advice = "If the center signs its own certificates, give its CA file in the site's settings."
        if site.vpn:  # on another network, the same address may be another host
            return Unreachable(site.name, message, f"{network_advice} {advice}", detail, step=Step.ENCRYPTION)
        return LoginFailed(site.name, message, advice, detail, step=Step.ENCRYPTION)
    if isinstance(error, aiohttp.ClientConnectorError):
        if isinstance(error.os_error, ssl.SSLError):
            message = f"{site.name} answers, but no encrypted connection could be made."
            return Unreachable(site.name, message, "Check the URL and its port.", detail, step=Step.ENCRYPTION)
        if isinstance(error.os_error, socket.gaierror):
            message = f"The host name {shown(error.host)} was not found."
        else:
            message = f"{site.name} accepts no connection at {shown(error.host)}, port {error.port}."
        return Unreachable(site.name, message, network_advice, detail, step=Step.PORT)
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return no_answer(site)
    return LinkLost(site.name, detail)


def no_answer(site: WebSite) -> Unreachable:
    advice = f"Connect to the {site.vpn} VPN." if site.vpn else "Check the URL, and the network or VPN."
    return Unreachable(site.name, f"{site.name} does not answer.", advice, step=Step.PORT)
