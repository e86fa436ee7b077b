"""The guard for a job. It expects the logins that the job announced, and treats anything else as misuse."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hpcferry.agent.guard import Guard, GuardConnection, GuardedKey, GuardServices
from hpcferry.agent.policy import Handling, LoginFacts, Proof, judge
from hpcferry.agent.wire import SignLogin
from hpcferry.model.agent import Ruling

_Login = tuple[GuardConnection, bytes, bytes, bytes | None]  # with the session's id, the user and the host key


@dataclass(eq=False)
class ExpectedLogins:
    """The logins that a job has announced at one site, and what has become of them."""

    other: str
    user: str
    is_other: Callable[[bytes], bool]  # whether a host key is that of `other`
    keys: Sequence[GuardedKey]
    count: int = 1
    ruling: Ruling | None = None  # the decision about the first login
    signed: int = 0
    is_approved: bool = False  # the user has approved all of these logins
    tried_keys: dict[_Login, set[bytes]] = field(default_factory=dict)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # later logins wait for the answer about the first


@dataclass(frozen=True)
class Announcement:
    site: str  # the site that the agent is forwarded to
    title: str
    approved_ahead: bool
    logins: Sequence[ExpectedLogins]


class JobGuard(Guard):
    def __init__(self, services: GuardServices, announced: Announcement) -> None:
        super().__init__(services)
        self.site = announced.site
        self._announced = announced
        self._has_ended = False
        self.misused = asyncio.Event()  # set when more logins are requested than were announced

    @property
    def has_signed(self) -> bool:
        return any(expected.signed for expected in self._announced.logins)

    def end(self) -> None:
        """Stops offering keys, and closes all connections to the guard.

        sshd keeps its agent socket open as long as the SSH connection lasts, so requests can still arrive. Those
        requests find no key.
        """
        self._has_ended = True
        self.hang_up()

    def _expected_at(self, host_key: bytes | None) -> list[ExpectedLogins]:
        """Returns all announced logins if the request names no host."""
        return [expected for expected in self._announced.logins if not host_key or expected.is_other(host_key)]

    async def _keys(self, connection: GuardConnection) -> Sequence[GuardedKey]:
        if self._has_ended:
            return ()
        candidates = self._expected_at(connection.binds.destination) or self._announced.logins
        return list({key.blob: key for expected in candidates for key in expected.keys}.values())

    async def _requester(self, connection: GuardConnection) -> str:
        return self.site

    async def _destination(self, connection: GuardConnection) -> str:
        key = connection.binds.destination
        matching = self._expected_at(key) if key else []
        return matching[0].other if matching else await super()._destination(connection)

    async def _on_login_started(self, connection: GuardConnection) -> None:
        if self._has_ended:  # when no key is offered, the bind is the only sign that ssh tries to log in
            await self._refuse(
                connection, f"tries to log in at {await self._destination(connection)}, unexpectedly", self._warning
            )

    @property
    def _warning(self) -> str:
        warning = f"Someone at {self.site} may be trying to misuse your key."
        if self.has_signed:
            others = " and ".join(expected.other for expected in self._announced.logins)
            return (
                f"{warning} The earlier login, which was allowed, may have been the thief's: "
                f"check your account at {others}, and tell both centers."
            )
        return f"{warning} Tell the center."

    def _expected_for(self, connection: GuardConnection, login: SignLogin, key: GuardedKey) -> ExpectedLogins | None:
        """Returns the announcement that a login belongs to. Two sites can have the same host key and user."""
        this_login = (connection, login.session_id, login.user, login.host_key)
        fitting = [
            expected
            for expected in self._expected_at(connection.binds.destination or login.host_key)
            if login.user == expected.user.encode("utf-8", "surrogateescape")
            and any(offered.blob == key.blob for offered in expected.keys)
        ]
        begun = [expected for expected in fitting if this_login in expected.tried_keys]
        with_room = [expected for expected in fitting if len(expected.tried_keys) < expected.count]
        return next(iter([*begun, *with_room, *fitting]), None)

    async def _permits(self, connection: GuardConnection, login: SignLogin, key: GuardedKey) -> bool:
        description = await self._describe_login(connection, login, key.name)
        this_login = (connection, login.session_id, login.user, login.host_key)
        expected = self._expected_for(connection, login, key)
        if expected and key.blob not in expected.tried_keys.get(this_login, {key.blob}):
            expected.tried_keys[this_login].add(key.blob)
            return False  # this is still the same login, which now tries its next key
        is_used_up = bool(
            expected and (this_login in expected.tried_keys or len(expected.tried_keys) >= expected.count)
        )
        proof = connection.binds.proof_of(login)
        facts = LoginFacts(proof, bool(expected), is_used_up, self._announced.approved_ahead)
        action = judge(facts)
        if action is Handling.REFUSE_OTHER or not expected:
            await self._refuse(connection, f"{description}. No transfer needs this login", self._warning)
            return False
        title = self._announced.title
        if action is Handling.REFUSE_FURTHER:
            self.misused.set()
            needs = "no second login" if expected.count == 1 else f"only {expected.count} logins"
            await self._refuse(connection, f"{description}. The transfer {title} needs {needs}", self._warning)
            return False
        expected.tried_keys[this_login] = {key.blob}
        text = f"{self.site} {description}. The transfer {title} needs this login"
        if expected.count > 1:
            text += f". It is login {len(expected.tried_keys)} of {expected.count}"
        async with expected.turn:
            ruling = await self._rule(expected, connection, login, text, signs=action is Handling.SIGN)
            expected.ruling = expected.ruling or ruling
        expected.signed += ruling.signs
        await self._services.recorder.answered(text, ruling, self.site)
        return ruling.signs

    async def _rule(
        self, expected: ExpectedLogins, connection: GuardConnection, login: SignLogin, text: str, *, signs: bool
    ) -> Ruling:
        """One answer covers all the announced logins, but only those whose signature works for this host alone."""
        is_proven = connection.binds.proof_of(login) is Proof.HOST_BOUND
        if self.misused.is_set():
            return Ruling.REFUSED
        if expected.ruling and not expected.ruling.signs:
            return expected.ruling
        if signs or (is_proven and expected.is_approved):
            return Ruling.APPROVED_AHEAD
        covers_all = is_proven and expected.count > 1 and not expected.ruling
        if covers_all:
            text += f". Allowing this one allows all {expected.count}"
        ruling = await self._ask(connection, login, text, self.misused, expected.count if covers_all else 1)
        expected.is_approved |= covers_all and ruling.signs
        return ruling
