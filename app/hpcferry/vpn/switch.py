"""Running the commands that connect and disconnect a VPN."""

import socket
from collections.abc import Iterable

from hpcferry.model.settings import Vpn
from hpcferry.system.programs import run_users_command

_DISCONNECT_SECONDS = 120


async def disconnect(vpns: Iterable[Vpn]) -> str | None:
    """Runs the disconnect commands of the VPNs. Returns what went wrong, or None."""
    problem = None
    for vpn in vpns:
        if vpn.disconnect and (failure := await run_users_command(vpn.disconnect, _DISCONNECT_SECONDS)):
            problem = f"The command to disconnect {vpn.name} {failure}"
    return problem


async def connect(vpn: Vpn) -> str | None:
    """Runs the connect command of a VPN. Returns what went wrong, or None.

    The command is never ended, and may never return, because it may be the VPN client itself.
    """
    failure = await run_users_command(vpn.connect, None)
    return f"The command to connect {vpn.name} {failure}" if failure else None


def network_hint() -> object:
    """Returns a value that changes when a tunnel appears or disappears.

    A change is a reason to try a site again. It does not prove that the site can be reached.
    """
    try:
        return socket.if_nameindex()
    except OSError:
        return None
