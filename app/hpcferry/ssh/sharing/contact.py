"""Contacts the holder that a record names, and asks how its login is."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass

from hpcferry.model.errors import FerryError
from hpcferry.model.sites.logins import LoginState
from hpcferry.model.text import shown
from hpcferry.ssh.sharing import messages, sockets
from hpcferry.ssh.sharing.link import Link, LinkClosed
from hpcferry.ssh.sharing.records import Record, Records
from hpcferry.system.tasks import all_of, in_thread

ANSWER_SECONDS = 10


@dataclass(frozen=True)
class Contact:
    record: Record
    link: Link
    state: LoginState
    until: float | None = None
    users: int = 0

    @property
    def is_usable(self) -> bool:
        return self.state in (LoginState.CONNECTED, LoginState.LOST)

    @property
    def is_worth_listing(self) -> bool:
        """False for a window that is no longer connected, and for a program that has not logged in yet."""
        return self.state is not LoginState.LOST or self.until is not None

    @property
    def obstacle(self) -> str:
        """Tells the user why a login is not usable."""
        site = shown(self.record.site)
        if self.state is LoginState.NO_ANSWER:
            return f"The program that holds the login to {site} (process {self.record.process}) does not answer."
        remedy = f"run “hpcferry logout {site}” and log in again" if self.record.in_background else "restart the window"
        return f"The login to {site} is held by another version of HPC Ferry. To share a login, {remedy}."

    async def log_out(self) -> bool:
        """Returns whether the holder has ended its login. It then closes the link instead of replying."""
        if self.state is LoginState.NO_ANSWER:
            return False
        with contextlib.suppress(LinkClosed, TimeoutError):
            await asyncio.wait_for(self.link.call("log_out"), ANSWER_SECONDS)
        return self.link.closed


@contextlib.asynccontextmanager
async def contact_all(wanted: list[Record], records: Records) -> AsyncIterator[list[Contact]]:
    """Yields the holders that still run, oldest first. To keep a link open afterwards, take it out of the list."""
    found: list[Contact] = []

    async def add(record: Record) -> None:
        if answer := await _contact(record, records):
            found.append(answer)

    try:
        await all_of(map(add, wanted))
        found.sort(key=lambda answer: answer.record.id)
        yield found
    finally:
        for answer in found:
            answer.link.close()


async def _contact(record: Record, records: Records) -> Contact | None:
    """Returns None if the holder is gone, or is on another computer. The caller must close the link."""
    link = Link(is_holder=False)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await sockets.connect(record.listens_at, link)
            reply = await link.call("hello", word=record.guest_word)
    except BaseException as error:
        link.close()
        if isinstance(error, TimeoutError):
            return Contact(record, link, LoginState.NO_ANSWER)
        if not isinstance(error, OSError | ValueError | LinkClosed | FerryError):
            raise
        await in_thread(lambda: records.remove_if_abandoned(record))
        return None
    # Another user's program could have taken the address of a holder that has died.
    if not (isinstance(reply, dict) and secrets.compare_digest(ascii(reply.get("word")), ascii(record.holder_word))):
        link.close()
        return None
    state = LoginState.CONNECTED if reply["connected"] else LoginState.LOST
    if record.version != messages.VERSION:
        state = LoginState.OTHER_VERSION
    return Contact(record, link, state, reply["until"], reply["users"])
