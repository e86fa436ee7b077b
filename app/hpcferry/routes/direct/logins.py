"""Logs the starter in at its targets, with signatures from this computer that pass the agent guard."""

import asyncio
import contextlib
import dataclasses
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from hpcferry.agent.guard import GuardedKey, GuardServices
from hpcferry.agent.job_guard import Announcement, ExpectedLogins, JobGuard
from hpcferry.agent.wire import Bind, SignLogin
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.agent import Ruling
from hpcferry.model.errors import Refused
from hpcferry.model.jobs.direct import DirectChoice, Way
from hpcferry.routes.direct.issued_keys import Confinement, IssuedKeys
from hpcferry.routes.direct.setup import StarterSetup, Target
from hpcferry.routes.rounds.starter import Unsuitable
from hpcferry.ssh.direct import logs
from hpcferry.ssh.direct.starter import Attempt, WorkFolder
from hpcferry.ssh.job_keys import guarded_local_key, keys_for
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import in_thread


@dataclasses.dataclass(frozen=True)
class Credentials:
    """The services that let one center log in at another. All jobs share them."""

    guard: GuardServices
    issued: IssuedKeys


@dataclasses.dataclass(frozen=True)
class LoggedIn:
    folder: WorkFolder  # its shell runs on the login node that has made the logins
    sockets: Sequence[Sequence[bytes]]  # for each target, the control sockets of the logins that have worked


class Logins:
    def __init__(self, job: StoredJob, setup: StarterSetup, credentials: Credentials, choice: DirectChoice) -> None:
        self._job = job
        self._setup = setup
        self._credentials = credentials
        self._choice = choice
        self._starter = setup.pair.starter.name
        self.has_signed = False  # true once the guard has signed a login, which uses up the user's approval

    @contextlib.asynccontextmanager
    async def made(self, count: int, confinements: Mapping[int, Confinement]) -> AsyncIterator[LoggedIn]:
        """Makes up to `count` logins at each target. By the time of the yield, the forwarded agent offers no key.

        `confinements` says, by the number of a target, what a single-purpose key may do there.
        """
        setup = self._setup
        async with contextlib.AsyncExitStack() as opened:
            async with contextlib.AsyncExitStack() as keys_in_use:
                expected = []
                for number, target in enumerate(setup.targets):
                    keys = await keys_in_use.enter_async_context(self._keys(target, confinements.get(number)))
                    user, accepts = target.peer.user, target.trust.accepts
                    expected.append(ExpectedLogins(target.center.name, user, accepts, _one_at_a_time(keys), count))
                title, approved_ahead = self._job.request.title, self._choice.approved_ahead
                guard = JobGuard(self._credentials.guard, Announcement(self._starter, title, approved_ahead, expected))
                try:
                    connection = setup.pair.starter.ssh.shell_connection
                    shell = await Shell.over(await opened.enter_async_context(connection.forwarding(guard)))
                    folder = shell and WorkFolder(shell, setup.folder.path, setup.record.socket.encode())
                    if not (folder and await folder.has_agent()):
                        raise Unsuitable(f"{self._starter} does not allow agent forwarding.")
                    pairs = zip(setup.targets, expected, strict=True)
                    sockets = [await self._log_in(folder, guard, target, logins) for target, logins in pairs]
                finally:
                    guard.end()
                    self.has_signed = guard.has_signed
            yield LoggedIn(folder, sockets)

    async def _log_in(
        self, folder: WorkFolder, guard: JobGuard, target: Target, expected: ExpectedLogins
    ) -> list[bytes]:
        """A login that the target turns away before it is signed is done without. Any other failure ends the round."""
        sockets = self._setup.sockets(target, expected.count)
        attempts = await folder.log_in(target.peer, sockets)
        working = [socket for socket, attempt in zip(sockets, attempts, strict=True) if attempt.worked]
        failed = next((attempt for attempt in attempts if not attempt.worked), None)
        if failed and (not working or guard.misused.is_set() or expected.signed > len(working)):
            raise self._login_error(guard, expected, failed)
        return working

    @contextlib.asynccontextmanager
    async def _keys(self, target: Target, confinement: Confinement | None) -> AsyncIterator[Sequence[GuardedKey]]:
        if confinement:
            async with self._credentials.issued.issued(target.center, self._job, confinement) as key:
                yield [guarded_local_key(key, "made for this transfer")]
            return
        connection = target.center.ssh.connection
        loop = asyncio.get_running_loop()
        notes = list[str]()
        prompter = connection.prompter.for_new_login()

        def passphrase(file: Path) -> str | None:
            return asyncio.run_coroutine_threadsafe(prompter.passphrase(connection.host, file), loop).result()

        if not (keys := await in_thread(lambda: keys_for(connection, passphrase, notes))):
            raise Unsuitable(" ".join([f"No key for {target.center.name} is available.", *notes]))
        yield keys

    def _login_error(self, guard: JobGuard, expected: ExpectedLogins, attempt: Attempt) -> Exception:
        starter, other = self._starter, expected.other
        if guard.misused.is_set():
            return Refused(
                f"Another program at {starter} asked for the login that was meant for this transfer.",
                f"Check your account at {other}, tell both centers, and use the stream route (--route stream).",
            )
        if expected.ruling and not expected.ruling.signs:
            why = "was not answered" if expected.ruling is Ruling.UNANSWERED else "was not allowed"
            return Refused(
                f"The login of {starter} at {other} {why}.",
                "Try again and allow it (in a script: --allow-login), or use the stream route.",
            )
        if b"partial success" in attempt.output:
            reason = (
                f"{other} wants a password or code besides the key, and HPC Ferry never gives those to another center."
            )
        elif logs.methods_wanted(attempt.output) is None:
            reason = f"{starter} could not log in at {other}. {logs.error_summary(attempt.output, 1)}"
        elif self._choice.way is Way.SINGLE_PURPOSE_KEY:
            reason = (
                f"{other} did not accept the single-purpose key. "
                "Perhaps that center does not use ~/.ssh/authorized_keys."
            )
        else:
            reason = (
                f"{other} did not accept your key from {starter}. "
                "The key may be limited to certain addresses (from= in its entry)."
            )
        return Unsuitable(reason, final=guard.has_signed or expected.ruling is not None)


def _one_at_a_time(keys: Sequence[GuardedKey]) -> list[GuardedKey]:
    """Signing may ask for a passphrase or for a touch of a security key, so parallel logins must take turns."""
    turn = threading.Lock()

    def waiting(key: GuardedKey) -> GuardedKey:
        def sign(login: SignLogin, binds: Sequence[Bind]) -> bytes | None:
            with turn:
                return key.sign(login, binds)

        return dataclasses.replace(key, sign=sign)

    return list(map(waiting, keys))
