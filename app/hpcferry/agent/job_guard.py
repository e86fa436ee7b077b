"""The guard for a job: it expects the one login that the job has announced, and takes all else for misuse."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hpcferry.agent.guard import Guard, GuardConnection, GuardedKey, GuardServices
from hpcferry.agent.policy import Facts, Handling, judge
from hpcferry.agent.wire import SignLogin
from hpcferry.model.agent import Ruling


@dataclass(frozen=True)
class Announcement:
    site: str  # where the agent is forwarded to
    other: str
    user: str
    is_other: Callable[[bytes], bool]  # whether a host key is that of `other`
    title: str
    approved_ahead: bool


class JobGuard(Guard):
    def __init__(self, services: GuardServices, expected: Announcement, keys: Sequence[GuardedKey]) -> None:
        super().__init__(services)
        self.site = expected.site
        self._expected = expected
        self._offered = keys
        self.ruling: Ruling | None = None  # on the one login
        self.misused = asyncio.Event()  # a second one was asked for
        self._first: tuple[GuardConnection, bytes, bytes, bytes | None] | None = None
        self._tried: set[bytes] = set()

    def end(self) -> None:
        """sshd keeps its socket for as long as the connection lasts, so requests can still come. They find no key."""
        self._offered = ()
        self.hang_up()

    async def _keys(self, line: GuardConnection) -> Sequence[GuardedKey]:
        return self._offered

    async def _who(self, line: GuardConnection) -> str:
        return self.site

    async def _destination(self, line: GuardConnection) -> str:
        key = line.binds.destination
        return self._expected.other if key and self._expected.is_other(key) else await super()._destination(line)

    async def _bound(self, line: GuardConnection) -> None:
        if not self._offered:  # with no key to be had, this is all that ssh will ask
            await self._refuse(line, f"tries to log in at {await self._destination(line)}, unexpectedly", self._warning)

    @property
    def _warning(self) -> str:
        warning = f"Someone at {self.site} may be misusing your agent."
        if self.ruling and self.ruling.signs:
            return (
                f"{warning} The earlier login, which was allowed, may have been the thief's: "
                f"check your account at {self._expected.other}, and tell both centers."
            )
        return f"{warning} Tell the center."

    async def _permits(self, line: GuardConnection, login: SignLogin, key: GuardedKey) -> bool:
        expected = self._expected
        wish = await self._wish(line, login, f"key {key.name}")
        if (line, login.session_id, login.user, login.host_key) == self._first and key.blob not in self._tried:
            self._tried.add(key.blob)
            return False  # the same login, going on to its next key
        host = line.binds.destination or login.host_key
        action = judge(
            Facts(
                line.binds.proof_of(login),
                right_user=login.user == expected.user.encode("utf-8", "surrogateescape"),
                right_host=not host or expected.is_other(host),
                asked_before=self._first is not None,
                approved_ahead=expected.approved_ahead,
            )
        )
        if action is Handling.REFUSE_OTHER:
            await self._refuse(line, f"{wish}; no transfer expects that", self._warning)
            return False
        if action is Handling.REFUSE_FURTHER:
            self.misused.set()
            await self._refuse(line, f"{wish}; the transfer {expected.title} needs no second login", self._warning)
            return False
        self._first = (line, login.session_id, login.user, login.host_key)
        self._tried = {key.blob}
        text = f"{self.site} {wish}; expected for the transfer {expected.title}"
        self.ruling = (
            Ruling.APPROVED_AHEAD if action is Handling.SIGN else await self._ask(line, login, text, self.misused)
        )
        await self._services.recorder.answered(text, self.ruling, self.site)
        return self.ruling.signs
