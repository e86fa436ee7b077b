"""Running the commands that connect and disconnect a VPN."""

import socket
from collections.abc import Iterable

from hpcferry.model.settings import Vpn
from hpcferry.system.programs import run_users_command

_TIMEOUT_SECONDS = 120  # a VPN client may wait for a login in the browser


async def switch(leave: Iterable[Vpn], join: Vpn | None) -> str | None:
    """Disconnects the VPNs in `leave`, and then connects `join`. Returns what went wrong, or None.

    Most clients fail to disconnect a VPN that is already down. So a failed disconnect is reported only if there is no
    connect command to run.
    """
    problem = None
    for vpn in leave:
        if vpn.disconnect and (failure := await run_users_command(vpn.disconnect, _TIMEOUT_SECONDS)):
            problem = f"The command to disconnect {vpn.name} {failure}"
    if join and join.connect:
        failure = await run_users_command(join.connect, _TIMEOUT_SECONDS)
        return f"The command to connect {join.name} {failure}" if failure else None
    return problem


def network_hint() -> object:
    """Returns a value that changes when a tunnel appears or disappears.

    A change is a reason to try a site again. It does not prove that the site can be reached.
    """
    try:
        return socket.if_nameindex()
    except OSError:
        return None
