"""The guard for a job. It expects the single login that the job announced, and treats anything else as misuse."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hpcferry.agent.guard import Guard, GuardConnection, GuardedKey, GuardServices
from hpcferry.agent.policy import Handling, LoginFacts, judge
from hpcferry.agent.wire import SignLogin
from hpcferry.model.agent import Ruling


@dataclass(frozen=True)
class Announcement:
    site: str  # the site that the agent is forwarded to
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
        self.ruling: Ruling | None = None  # the decision about the expected login
        self.misused = asyncio.Event()  # set when a second login is requested
        self._first_login: tuple[GuardConnection, bytes, bytes, bytes | None] | None = None
        self._tried_keys: set[bytes] = set()

    def end(self) -> None:
        """Stops offering keys, and closes all connections to the guard.

        sshd keeps its agent socket open as long as the SSH connection lasts, so requests can still arrive. Those
        requests find no key.
        """
        self._offered = ()
        self.hang_up()

    async def _keys(self, connection: GuardConnection) -> Sequence[GuardedKey]:
        return self._offered

    async def _requester(self, connection: GuardConnection) -> str:
        return self.site

    async def _destination(self, connection: GuardConnection) -> str:
        key = connection.binds.destination
        return self._expected.other if key and self._expected.is_other(key) else await super()._destination(connection)

    async def _on_login_started(self, connection: GuardConnection) -> None:
        if not self._offered:  # when no key is offered, the bind is the only sign that ssh tries to log in
            await self._refuse(
                connection, f"tries to log in at {await self._destination(connection)}, unexpectedly", self._warning
            )

    @property
    def _warning(self) -> str:
        warning = f"Someone at {self.site} may be misusing your agent."
        if self.ruling and self.ruling.signs:
            return (
                f"{warning} The earlier login, which was allowed, may have been the thief's: "
                f"check your account at {self._expected.other}, and tell both centers."
            )
        return f"{warning} Tell the center."

    async def _permits(self, connection: GuardConnection, login: SignLogin, key: GuardedKey) -> bool:
        expected = self._expected
        description = await self._describe_login(connection, login, f"key {key.name}")
        this_login = (connection, login.session_id, login.user, login.host_key)
        if this_login == self._first_login and key.blob not in self._tried_keys:
            self._tried_keys.add(key.blob)
            return False  # this is still the same login, which now tries its next key
        host = connection.binds.destination or login.host_key
        action = judge(
            LoginFacts(
                connection.binds.proof_of(login),
                right_user=login.user == expected.user.encode("utf-8", "surrogateescape"),
                right_host=not host or expected.is_other(host),
                asked_before=self._first_login is not None,
                approved_ahead=expected.approved_ahead,
            )
        )
        if action is Handling.REFUSE_OTHER:
            await self._refuse(connection, f"{description}; no transfer expects that", self._warning)
            return False
        if action is Handling.REFUSE_FURTHER:
            self.misused.set()
            await self._refuse(
                connection, f"{description}; the transfer {expected.title} needs no second login", self._warning
            )
            return False
        self._first_login = this_login
        self._tried_keys = {key.blob}
        text = f"{self.site} {description}; expected for the transfer {expected.title}"
        self.ruling = (
            Ruling.APPROVED_AHEAD if action is Handling.SIGN else await self._ask(connection, login, text, self.misused)
        )
        await self._services.recorder.answered(text, self.ruling, self.site)
        return self.ruling.signs
