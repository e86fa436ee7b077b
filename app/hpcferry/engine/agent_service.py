"""Everything that the agent panel needs: the guard's services, the user's agent, and the socket for terminals."""

import asyncio
import contextlib
from pathlib import Path

import filelock

from hpcferry.agent.guard import GuardServices
from hpcferry.agent.job_guard import Announcement, ExpectedLogins, JobGuard
from hpcferry.agent.listener import listen
from hpcferry.agent.recorder import Recorder
from hpcferry.agent.terminal_guard import TerminalGuard
from hpcferry.config.site_book import SiteBook
from hpcferry.endpoints.sites import Sites
from hpcferry.journal.agent_log import AgentLog
from hpcferry.journal.jobs import Journal
from hpcferry.model.agent import IssuedKey
from hpcferry.model.errors import Refused
from hpcferry.model.questions import GiveSecrets, Prompt
from hpcferry.model.text import shown
from hpcferry.routes.direct.issued_keys import IssuedKeys
from hpcferry.routes.direct.logins import Credentials
from hpcferry.ssh.host_names import KnownNames
from hpcferry.ssh.job_keys import keys_for
from hpcferry.ssh.known_hosts import HostTrust
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.user_agent import UserAgent
from hpcferry.system.tasks import in_thread


class AgentService:
    def __init__(
        self, home: Path, config: Path | None, book: SiteBook, journal: Journal, sites: Sites, logins: LoginServices
    ) -> None:
        self._config = config
        self._sites = sites
        self._asker = logins.asker
        self._socket = home / "agent.sock"
        self._lock = filelock.FileLock(home / "locks" / "agent", thread_local=False)
        self.own = UserAgent(config, self._socket)
        self.log = AgentLog(journal.database)
        self._services = GuardServices(logins.asker, KnownNames(config, book.all), Recorder(self.log, logins.emit))
        self.credentials = Credentials(self._services, IssuedKeys(sites, journal, logins.emit))
        self._serving = contextlib.ExitStack()

    async def issued_keys(self) -> list[IssuedKey]:
        return [line.key for line in await self.log.key_lines()]

    async def add_key(self, file: Path, seconds: int) -> None:
        loop = asyncio.get_running_loop()
        problem = ""

        def passphrase(file: Path) -> str | None:
            nonlocal problem
            prompt = Prompt(f"Passphrase for the key {shown(str(file))}:")
            question = GiveSecrets("agent", (prompt,), problem=problem, heading="Add a key to your agent")
            answer = asyncio.run_coroutine_threadsafe(self._asker.ask(question), loop).result()
            problem = "That was not accepted."
            return answer.replies[0] if answer else None

        await in_thread(lambda: self.own.add(file, seconds, passphrase))

    async def serve(self) -> str:
        if not self._lock.is_locked:
            with contextlib.ExitStack() as opened:
                try:
                    opened.enter_context(self._lock.acquire(timeout=0))
                except filelock.Timeout:
                    raise Refused(
                        "Another window or command is guarding terminal logins.", "Answer the requests there."
                    ) from None
                guard = TerminalGuard(self._services, self.own.address)
                opened.callback((await listen(self._socket, guard.serve)).close)
                opened.callback(self._socket.unlink, missing_ok=True)
                opened.callback(guard.hang_up)
                self._socket.chmod(0o600)
                self._serving = opened.pop_all()
        return f'ForwardAgent "{str(self._socket).replace("%", "%%")}"'

    async def rehearse(self, site: str, other: str, title: str) -> None:
        """Announces a login and forwards the guard, as a transfer does. A practice center then sends the requests."""
        first, second = [(await self._sites.for_browsing(name, self._config)).ssh for name in (site, other)]
        assert first and second  # the practice centers are SSH sites
        target = second.connection
        trust, keys = await in_thread(lambda: (HostTrust(target.host), keys_for(target, lambda _: None, [])))
        expected = ExpectedLogins(other, target.host.user, trust.accepts, keys)
        guard = JobGuard(self._services, Announcement(site, title, False, [expected]))
        ended = asyncio.Event()
        try:
            async with first.connection.forwarding(guard) as stream:
                if stream:
                    stream.start(lambda _: None, ended.set)
                    await ended.wait()
        finally:
            guard.end()

    async def close(self) -> None:
        self._serving.close()
        await self._services.recorder.finish()
