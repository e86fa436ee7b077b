"""Offers a holder's login to other programs, and answers their calls."""

import asyncio
import contextlib
import dataclasses
import os
import secrets
from typing import Any

from hpcferry.agent.wire import Bind
from hpcferry.model.errors import FerryError
from hpcferry.model.events import Event, Notice
from hpcferry.model.questions import Answer, Question
from hpcferry.model.sites.logins import HeldBy
from hpcferry.ssh.connection import Service
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.sharing import messages, sockets
from hpcferry.ssh.sharing.holder import Holder, Visit
from hpcferry.ssh.sharing.link import Link, LinkClosed
from hpcferry.ssh.sharing.messages import Farewell, Fields, JoinRequest
from hpcferry.ssh.sharing.records import Record, Records, new_id
from hpcferry.ssh.sharing.streams import Inbox, splice
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import SharedTask, all_of, in_thread

_HELLO_SECONDS = 30


class Reception:
    def __init__(self, holder: Holder, records: Records, held_by: HeldBy) -> None:
        self.holder = holder
        self.record: Record | None = None
        self.until: float | None = None
        self.guests: set[_Guest] = set()
        self.has_had_joiner = False
        self.closed = asyncio.Event()
        self._records = records
        self._held_by = held_by
        self._opening: SharedTask[None] | None = None
        self._opened = contextlib.ExitStack()
        self._closed_links: list[Link] = []

    async def open(self, key: str) -> None:
        """Listens for guests, and writes the record by which they find this login. Raises `OSError`.

        Further calls only wait for the first.
        """
        self._opening = self._opening or SharedTask(self._open(key))
        await self._opening.result()

    async def _open(self, key: str) -> None:
        id = new_id()
        site, host = self.holder.site, self.holder.host
        with contextlib.ExitStack() as opened:
            await in_thread(lambda: self._records.reserve(id, opened))
            record = self.record = Record(
                id=id,
                version=messages.VERSION,
                key=key,
                site=site.name,
                is_shell_host=host.site != site.name,
                address=host.address,
                in_background=self._held_by is HeldBy.BACKGROUND,
                process=os.getpid(),
                listens_at=await sockets.listen(self._records.path(id, "sock"), self._new_link, opened),
                guest_word=secrets.token_hex(16),
                holder_word=secrets.token_hex(16),
            )
            await in_thread(lambda: self._records.write(record))
            if not self.closed.is_set():
                self._opened = opened.pop_all()

    def _new_link(self) -> Link:
        guest = _Guest(self)
        self.guests.add(guest)
        if self.closed.is_set():
            guest.link.close()
        return guest.link

    def close(self, reason: Farewell) -> None:
        """Ends the login, and tells each guest why."""
        self.closed.set()
        self._opened.close()
        for guest in list(self.guests):
            self._closed_links.append(guest.link)
            guest.link.close(reason.value)
        self.holder.close()

    async def wait_until_told(self) -> None:
        await all_of(link.wait_until_sent() for link in self._closed_links)


class _Guest:
    """The holder's side of one link. It passes questions, notices and the server's agent channels on to the guest."""

    def __init__(self, reception: Reception) -> None:
        self.link = Link(is_holder=True)
        self.link.handlers = {"hello": self._hello}
        self.link.on_close = self._left
        self.visit: Visit | None = None
        self._reception = reception
        self._holder = reception.holder
        self._impatience = asyncio.get_running_loop().call_later(_HELLO_SECONDS, self.link.close)

    def _left(self) -> None:
        self._impatience.cancel()
        self._reception.guests.discard(self)
        if self.visit:
            self.visit.leave()
            if self.link.farewell == Farewell.CUT.value:
                self.visit.cut()

    # The guest's calls

    async def _hello(self, word: str) -> Fields | None:
        reception, record = self._reception, self._reception.record
        if not (record and secrets.compare_digest(ascii(word), ascii(record.guest_word))):
            self.link.close()
            return None
        self._impatience.cancel()
        self.link.handlers = {"log_out": self._log_out, "join": self._join, "ping": self._ping}
        return {
            "word": record.holder_word,
            "connected": self._holder.is_connected,
            "until": reception.until,
            "users": sum(guest.visit is not None for guest in reception.guests),
        }

    async def _ping(self) -> None:
        """The reply shows the guest that this program is not hanging."""

    async def _log_out(self) -> None:
        self._reception.close(Farewell.LOGGED_OUT)

    async def _join(self, request: Fields) -> Fields:
        self._reception.has_had_joiner = True
        self.link.handlers = {"ping": self._ping}
        services = LoginServices(self, self._holder.switchboard.services.secrets, self._emit)
        # A renew command may need the guest's terminal, so the guest runs it.
        self.visit = await self._holder.admit(JoinRequest(**request), services, may_renew=False)
        self.visit.on_lost = lambda: self.link.close(Farewell.LOST.value)
        self.link.handlers = {"ping": self._ping, "open": self._open, "forward": self._forward, "keep": self._keep}
        return dataclasses.asdict(self.visit.facts)

    async def _keep(self, until: float) -> None:
        self._reception.until = until

    async def _open(self, stream: int, service: str) -> bool:
        assert self.visit
        near = self.link.stream(stream)
        try:
            far = await self.visit.open(Service(service))
        except BaseException:
            near.close()
            raise
        if far:
            splice(far, near)
        else:
            near.close()
        return far is not None

    async def _forward(self, stream: int, call: int) -> None:
        """Keeps a shell open until the guest cancels this call. The guest's forwarding `call` is the shell's agent."""
        assert self.visit
        with contextlib.closing(self.link.stream(stream)) as near:
            async with self.visit.forwarding(_GuestsGuard(self.link, call)) as far:
                if far:
                    splice(far, near)
                self.link.tell("forwarding", call=call, has_shell=far is not None)
                await asyncio.Event().wait()

    # Calls to the guest

    async def ask(self, question: Question[Answer]) -> Answer | None:
        with contextlib.suppress(LinkClosed):
            answer: Answer | None = messages.answer_from(
                await self.link.call("ask", question=messages.question_fields(question))
            )
            return answer
        return None

    def _emit(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.link.tell("notice", message=event.message)


class _GuestsGuard:
    """Passes the server's requests for the agent on to a guest's guard. The holder's own agent takes no part."""

    def __init__(self, link: Link, call: int) -> None:
        self._link = link
        self._call = call
        self._passing: set[asyncio.Future[Any]] = set()

    def serve(self, stream: ByteStream, first: Bind | None = None) -> None:
        requests = Inbox()  # they wait here until the guest's guard listens
        stream.start(requests.deliver, requests.end)
        task = SharedTask(self._pass_on(stream, requests, first)).task
        self._passing.add(task)
        task.add_done_callback(self._passing.discard)

    async def _pass_on(self, far: ByteStream, requests: Inbox, first: Bind | None) -> None:
        near = self._link.stream()
        try:
            await self._link.call("agent", call=self._call, stream=near.number, bind=messages.bind_value(first))
        except (LinkClosed, FerryError):
            near.close()
        near.start(far.write, far.close)
        requests.start(near.write, near.close)
