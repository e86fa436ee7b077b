"""Receives the prompts of `ssh`, and shows each to the user as the matching kind of question."""

import asyncio
import contextlib
import json
import os
import re
import secrets
import shutil
import sys
import sysconfig
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from hpcferry.model.errors import LoginFailed
from hpcferry.model.questions import Confirm, Prompt, TrustHostKey
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh import certificates, failures, known_hosts
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.openssh.askpass_program import VARIABLE
from hpcferry.ssh.openssh.diagnosis import certificate_problem
from hpcferry.ssh.prompter import Prompter
from hpcferry.system.tasks import first_of, in_thread

_NEW_HOST = re.compile(r"The authenticity of host '([^' ]+).*?\n(\S+) key fingerprint is:? (\S+?)\.?\n", re.DOTALL)
_PASSPHRASE = re.compile(r"Enter passphrase for key '(.*)': ?", re.DOTALL)
_PASSWORD = re.compile(r"(\S+)'s password: ?")
# ssh puts "(user@host)" before a server's prompt, so that a server cannot imitate ssh's request for a passphrase.
_FROM_SERVER = re.compile(r"\((\S+)\) (.*)", re.DOTALL)
_MARKS_SERVER_PROMPTS = (8, 5)


class Askpass:
    """Answers the prompts that the askpass program passes on from `ssh`.

    `login_state` returns the host whose login is in progress, the text that this host has sent since the last prompt,
    and the log of that login.
    """

    def __init__(
        self, prompter: Prompter, version: tuple[int, int], login_state: Callable[[], tuple[HostConfig, str, str]]
    ) -> None:
        self._prompter = prompter
        self._login_state = login_state
        self._marks_server_prompts = version >= _MARKS_SERVER_PROMPTS
        self._token = secrets.token_hex(16)
        self._calls: set[asyncio.Task[None]] = set()
        self.failure: BaseException | None = None  # why the login must end
        self.sent_secret = False

    @contextlib.asynccontextmanager
    async def serving(self, host: HostConfig) -> AsyncIterator[dict[str, str]]:
        """Listens for the askpass program, and yields the environment variables for `ssh`."""
        program = _program(host)
        server = await asyncio.start_server(self._on_connection, "127.0.0.1", 0)
        try:
            yield os.environ | {
                VARIABLE: f"{server.sockets[0].getsockname()[1]} {self._token}",
                "SSH_ASKPASS": program,
                "SSH_ASKPASS_REQUIRE": "force",
                "DISPLAY": os.environ.get("DISPLAY") or "none",  # before 8.4, ssh uses askpass only if DISPLAY is set
            }
        finally:
            server.close()
            for call in self._calls:
                call.cancel()

    def _on_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        call = asyncio.create_task(self._serve(reader, writer))
        call.add_done_callback(lambda _: writer.close())
        self._calls.add(call)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            token, caller, hint, text = json.loads(await reader.readline())
            if not secrets.compare_digest(token, self._token):
                return
        except (ValueError, TypeError, OSError):
            return

        async def reply() -> None:
            writer.write(json.dumps(await self._answer(caller, hint, text)).encode() + b"\n")

        try:
            # ssh ends the askpass program once the user has touched a security key.
            await first_of([reply(), reader.read(1)])
        except ConnectionError:
            return
        except Exception as error:
            self.failure = error
            await asyncio.Event().wait()  # never answer, because ssh must be ended first

    async def _answer(self, caller: int, hint: str, text: str) -> str:
        prompter = self._prompter
        host, instructions, log = self._login_state()
        account = f"{host.user}@{host.key_alias or host.hostname}"
        reply: str | None
        if found := _FROM_SERVER.fullmatch(text):
            # The prompt may also come from another ssh, such as an ssh in the user's own ProxyCommand.
            is_from_host = self._marks_server_prompts and found[1] == account
            prompt = Prompt(shown_lines(found[2] if is_from_host else text))
            replies = await prompter.replies(host, [prompt], instructions, may_keep=is_from_host)
            reply = replies[0] if replies else None
        elif found := _NEW_HOST.match(text):
            label = host.site if found[1].lower() == host.known_as.lower() else shown(found[1])
            if not await prompter.ask(TrustHostKey(label, shown(found[1]), shown(found[2]), shown(found[3]))):
                raise failures.key_not_accepted(host, shown(found[3]), certificate_problem(log))
            # Older ssh would add the key to the last line if that line has no line break.
            with contextlib.suppress(OSError):
                await in_thread(lambda: known_hosts.append(host.known_hosts[0], ""))
            return "yes"
        elif hint or "(yes/no" in text:
            if not await prompter.ask(Confirm(host.site, shown_lines(text), only_tells=hint == "none")):
                raise LoginFailed(host.site, f"The login to {host.site} was cancelled.")
            return "yes"
        elif self._marks_server_prompts and (found := _PASSPHRASE.fullmatch(text)):
            # After an empty passphrase, ssh tries its next key.
            return await prompter.passphrase(host, found[1], caller) or ""
        elif (found := _PASSWORD.fullmatch(text)) and found[1] == account:
            reply = await prompter.password(host, instructions)
        else:
            replies = await prompter.replies(host, [Prompt(shown_lines(text))], instructions, may_keep=False)
            reply = replies[0] if replies else None
        if reply is None:
            notes = await in_thread(lambda: certificates.expiry_notes(host))
            if prompter.asked_again:
                notes.append("The last answer was not accepted.")
            raise failures.declined(host, notes, instructions)
        self.sent_secret = True
        return reply


def _program(host: HostConfig) -> str:
    folders = (Path(sys.executable).parent, sysconfig.get_path("scripts"), Path(sys.argv[0]).parent)
    search_path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    if found := shutil.which("hpcferry-askpass", path=search_path):
        return os.path.abspath(found)
    raise LoginFailed(host.site, "The program hpcferry-askpass is missing.", "Install HPC Ferry again.")
