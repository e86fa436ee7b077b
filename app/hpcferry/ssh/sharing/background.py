"""The program that holds a login in the background: starting it, and what it does until the login ends."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import IO, Any

from hpcferry.model.errors import Refused
from hpcferry.model.sites.logins import HeldBy
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.sharing.contact import Contact
from hpcferry.ssh.sharing.holder import Holder
from hpcferry.ssh.sharing.matching import login_key
from hpcferry.ssh.sharing.messages import Farewell
from hpcferry.ssh.sharing.reception import Reception
from hpcferry.ssh.sharing.records import Records
from hpcferry.system.programs import own_command
from hpcferry.system.tasks import in_thread

_START_SECONDS = 60
_POLL_SECONDS = 0.05
_TICK_SECONDS = 1


async def start(home: Path, site: SshSite, host: HostConfig, find: Callable[[], Awaitable[Contact | None]]) -> Contact:
    """Starts the program, and waits until `find` reaches it. It logs in when its first guest joins."""
    command = [*own_command(), "--transport", site.transport.value]
    if host.config:
        command += ["-F", str(host.config)]
    command += ["hold-login", *(["--shell-host"] if host.site != site.name else []), "--", site.name]
    # The program leaves the current folder unless it needs it, because a disk that is in use cannot be ejected.
    files = [file for hop in host.hops for file in (*hop.identity_files, *hop.certificate_files, *hop.known_hosts)]
    folder = home if all(file.anchor for file in files) else None
    with tempfile.TemporaryFile() as output:
        try:
            process = await in_thread(lambda: _spawn(command, home, folder, output))
        except OSError as error:
            raise _did_not_start(str(error)) from error
        try:
            async with asyncio.timeout(_START_SECONDS):
                while not (answer := await find()):
                    if process.poll() is not None:
                        output.seek(0)
                        raise _did_not_start(shown_lines(output.read()[-500:]))
                    await asyncio.sleep(_POLL_SECONDS)
        except BaseException as error:
            process.terminate()
            if isinstance(error, TimeoutError):
                raise _did_not_start("It does not answer.") from None
            raise
    return answer


def _did_not_start(reason: str) -> Refused:
    message = f"The program that keeps a login in the background did not start. {reason}"
    return Refused(message.strip(), "Try again. While the window is open, it shares its logins too.")


def _spawn(command: list[str], home: Path, folder: Path | None, output: IO[bytes]) -> subprocess.Popen[bytes]:
    """Starts a program that outlives this program and its terminal, and holds none of its pipes open."""
    options: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        options = {"creationflags": subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP}
    environment = os.environ | {"HPCFERRY_HOME": str(home)}
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=folder, env=environment, **options
    )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


async def hold(home: Path, site: SshSite, host: HostConfig, services: LoginServices) -> Farewell:
    """Holds a login until it is no longer wanted, and returns why it has ended."""
    records = Records(home)
    reception = Reception(Holder(site, host, services), records, HeldBy.BACKGROUND)
    reason = Farewell.QUIT
    try:
        await reception.open(login_key(host))
    except OSError as error:
        raise Refused(
            f"Logins cannot be shared in {shown(str(home))}: {shown(error.strerror or str(error))}.",
            "Set HPCFERRY_HOME to a private folder on this computer's own disk.",
        ) from error
    try:
        reason = await _until_unwanted(reception, records)
    finally:
        reception.close(reason)
        await reception.wait_until_told()
    return reason


async def _until_unwanted(reception: Reception, records: Records) -> Farewell:
    """Looks at the clock again and again, because a timer does not count the time for which the computer sleeps."""
    record = reception.record
    assert record
    give_up = time.monotonic() + _START_SECONDS
    while True:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(reception.closed.wait(), _TICK_SECONDS if reception.until else _POLL_SECONDS)
        if reception.closed.is_set():
            return Farewell.LOGGED_OUT
        if reception.until is None:  # `hpcferry login` sets the time once the login has worked
            if not reception.guests and (reception.has_had_joiner or time.monotonic() > give_up):
                return Farewell.QUIT
        elif time.time() >= reception.until:
            return Farewell.TIME_IS_UP
        elif await in_thread(lambda: records.is_gone(record)):  # nobody could find or end this login any more
            return Farewell.QUIT
