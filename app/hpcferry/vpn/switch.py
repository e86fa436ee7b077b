"""Running the commands that connect and disconnect a VPN."""

import socket
from collections.abc import Iterable

from hpcferry.model.settings import Vpn
from hpcferry.system.programs import run_users_command

_SECONDS = 120  # a client may lead through a browser


async def switch(leave: Iterable[Vpn], join: Vpn | None) -> str | None:
    """Returns what went wrong. Leaving a VPN that is down fails with most clients, so that counts only by itself."""
    problem = None
    for vpn in leave:
        if vpn.disconnect and (failure := await run_users_command(vpn.disconnect, _SECONDS)):
            problem = f"The command to disconnect {vpn.name} {failure}"
    if join and join.connect:
        failure = await run_users_command(join.connect, _SECONDS)
        return f"The command to connect {join.name} {failure}" if failure else None
    return problem


def network_hint() -> object:
    """Changes when a tunnel comes or goes. It is a reason to try a site again, and proves nothing."""
    try:
        return socket.if_nameindex()
    except OSError:
        return None
