"""Finds out why a server that has accepted a login does not start SFTP.

sshd drops what a subsystem prints as errors, such as "Your password has expired". It passes on the errors of a command.
"""

import asyncio
import contextlib
import re
import secrets

from hpcferry.model.errors import ConnectError
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown_lines
from hpcferry.ssh import failures
from hpcferry.ssh.connect import connect
from hpcferry.ssh.connection import Connection, Service
from hpcferry.ssh.prompter import LoginServices

_ANSWER_SECONDS = 5
_MOST_BYTES = 4000
_WORDS_OF_SSH_ITSELF = re.compile(r"mux_client|Control socket|exec request failed|kex_exchange|UNKNOWN port")


async def raise_reason_for_refusal(site: SshSite, connection: Connection, services: LoginServices) -> None:
    """Raises `LoginFailed` in the server's words, if the server ends every session and says why."""
    words = None
    with contextlib.suppress(ConnectError):
        words = await _words_of_ending_shell(connection)
        # `ssh` ends its login together with its only session. A login that has asked nothing can be repeated.
        if words is None and not connection.prompter.has_asked:
            again = await connect(site, connection.host, services, Service.SHELL, silent=True)
            with contextlib.closing(again):
                words = await _words_of_ending_shell(again)
    if words:
        raise failures.sessions_refused(connection.host, words)


async def _words_of_ending_shell(connection: Connection) -> str | None:
    """Returns what a shell prints if it ends by itself, "" if it does not end, and None if there is no shell."""
    if not (stream := await connection.open(Service.SHELL)):
        return None
    output = bytearray()
    finished = asyncio.Event()
    mark = secrets.token_hex(8).encode()

    def received(data: bytes) -> None:
        output.extend(data)
        if mark in output or len(output) > _MOST_BYTES:
            finished.set()

    with contextlib.closing(stream):
        stream.start(received, finished.set)
        stream.write(b"echo %s\n" % mark)
        try:
            await asyncio.wait_for(finished.wait(), _ANSWER_SECONDS)
        except TimeoutError:
            return ""
    if mark in output or len(output) > _MOST_BYTES:
        return ""
    words = shown_lines(bytes(output))
    return None if _WORDS_OF_SSH_ITSELF.search(words) else words
