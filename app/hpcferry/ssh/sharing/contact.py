"""Contacts the holder that a record names, and asks how its login is."""

import asyncio
import secrets
from dataclasses import dataclass

from hpcferry.model.errors import FerryError
from hpcferry.model.sites.logins import LoginState
from hpcferry.ssh.sharing import messages, sockets
from hpcferry.ssh.sharing.link import Link, LinkClosed
from hpcferry.ssh.sharing.records import Record, Records
from hpcferry.system.tasks import in_thread

ANSWER_SECONDS = 10


@dataclass(frozen=True)
class Contact:
    record: Record
    link: Link
    state: LoginState
    until: float | None = None
    users: int = 0


async def contact(record: Record, records: Records) -> Contact | None:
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
