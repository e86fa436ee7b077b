"""Asks the questions of a login, and decides which secrets are reused and stored. Both transports use it."""

import asyncio
import functools
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpcferry.model.errors import Refused, Unanswered
from hpcferry.model.events import Emit, Notice
from hpcferry.model.questions import Answer, Asker, GiveSecrets, Prompt, Question, SecretStorage, SecretStore
from hpcferry.model.text import shown
from hpcferry.ssh.config import HostConfig
from hpcferry.system.tasks import in_thread

# sshd waits 120 seconds, and then counts the login against the address that it came from.
ANSWER_SECONDS = 100

# Any other prompt, such as "Password + OTP" or "New password", is treated as a one-time code.
_ASKS_FOR_PASSWORD = re.compile(r"(\S+'s |ldap |kerberos |your |enter (your )?)?passwor[dt]( for \S+)?\s*:?", re.I)
# Some centers expect a one-time code at the end of the password: six or more digits, or a YubiKey's output.
_MAY_HOLD_CODE = re.compile(r"([0-9]{6}|[cbdefghijklnrtuv]{32})$")


@dataclass(frozen=True)
class LoginServices:
    asker: Asker
    secrets: SecretStore
    emit: Emit


@dataclass(frozen=True)
class _GivenSecret:
    secret: str = field(repr=False)
    typed: bool
    remember: bool = False


def password_name(host: HostConfig) -> str:
    """Returns the name under which a host's password is stored.

    The name includes all jump hosts, because the same host name behind two gateways can mean two machines.
    """
    way = [hop.identity for hop in reversed(host.hops)]
    if proxy := host.hops[0].proxy_command:
        way.append(f"proxy {hashlib.sha256(os.fsencode(proxy)).hexdigest()[:12]}")
    return f"password for {' via '.join(way)}"


def passphrase_name(file: Path | str) -> str:
    return f"passphrase for {shown(str(file)[:100])}"  # ssh's prompt shows only the first 100 characters of the path


def secret_names(host: HostConfig) -> list[str]:
    return [name for hop in host.hops for name in (password_name(hop), *map(passphrase_name, hop.identity_files))]


def asks_for_password(prompt: Prompt) -> bool:
    return not prompt.echo and _ASKS_FOR_PASSWORD.fullmatch(prompt.text.strip()) is not None


class Prompter:
    """Gets the answers for one login, from stored secrets or from the user.

    If a secret is requested a second time, it was wrong, and it is never sent again without asking the user. With
    `silent`, every question is declined.
    """

    def __init__(self, site: str, services: LoginServices, *, silent: bool = False) -> None:
        self._site = site
        self._services = services
        self._silent = silent
        self._given: dict[str, _GivenSecret] = {}
        self._seen: set[tuple[str, str]] = set()
        self.has_asked = False
        self.asked_again = False
        self.asked_for_code = False
        self.waiting = False

    def for_new_login(self) -> "Prompter":
        """Returns a new prompter for another login, or for another use of a key."""
        return Prompter(self._site, self._services)

    async def ask(self, question: Question[Answer]) -> Answer | None:
        """Asks the user a question. Raises `Unanswered` if no answer comes in time."""
        if self._silent:
            return None
        self.has_asked = True
        self.waiting = True
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await self._services.asker.ask(question)
        except TimeoutError:
            raise Unanswered(self._site) from None
        finally:
            self.waiting = False

    async def password(self, host: HostConfig, instructions: str) -> str | None:
        prompt = Prompt(f"Password for {shown(host.user)}@{shown(host.hostname)}:")
        replies = await self._answer_prompts(host, [(prompt, password_name(host))], instructions)
        return replies[0] if replies else None

    async def passphrase(self, host: HostConfig, file: Path | str, caller: int = 0) -> str | None:
        """Gets the passphrase of a key file. `caller` distinguishes two programs that each need the key once."""
        prompt = Prompt(f"Passphrase for the key {shown(str(file))}:")
        replies = await self._answer_prompts(host, [(prompt, passphrase_name(file))], "", caller=caller)
        return replies[0] if replies else None

    async def replies(
        self, host: HostConfig, prompts: Sequence[Prompt], instructions: str, *, may_keep: bool = True
    ) -> list[str] | None:
        """Gets the replies to a server's own prompts.

        If `may_keep` is false, every prompt is treated as a one-time code. Use that when it is not certain who is
        asking.
        """
        first = next(filter(asks_for_password, prompts), None) if may_keep else None
        wanted = [(prompt, password_name(host) if prompt is first else None) for prompt in prompts]
        return await self._answer_prompts(host, wanted, instructions)

    async def _answer_prompts(
        self, host: HostConfig, wanted: list[tuple[Prompt, str | None]], instructions: str, *, caller: int | None = None
    ) -> list[str] | None:
        """Answers prompts from stored secrets where possible, and asks the user for the rest.

        Each prompt in `wanted` comes with the name under which its answer may be stored, or with None.
        """
        store = self._services.secrets
        asking = f"{password_name(host)} {caller}"
        marks = {(asking, name or prompt.text) for prompt, name in wanted}
        again = self.asked_again = not self._seen.isdisjoint(marks)
        if again:  # the server has started again from its first prompt; tell the user only once
            self._seen = {mark for mark in self._seen if mark[0] != asking}
        self._seen |= marks
        known: dict[int, str] = {}
        for index, (_, name) in enumerate(wanted):
            if name and (again or (caller is None and name in self._given)):
                await self.rejected(name)
            elif name and (secret := await in_thread(functools.partial(store.recall, name))) is not None:
                known[index] = secret
                self._given.setdefault(name, _GivenSecret(secret, typed=False))
            elif name in self._given:  # the same key is used for a jump host and for the host behind it
                known[index] = self._given[name].secret
        unanswered = [(index, prompt, name) for index, (prompt, name) in enumerate(wanted) if index not in known]
        if unanswered:
            if not all(name for _, _, name in unanswered):
                self.asked_for_code = True
            keeping = SecretStorage.NEVER
            if any(name for _, _, name in unanswered):
                keeping = SecretStorage.KEYRING if await in_thread(store.has_keyring) else SecretStorage.UNTIL_QUIT
            prompts = tuple(prompt for _, prompt, _ in unanswered)
            problem = "That was not accepted." if again else ""
            answer = await self.ask(GiveSecrets(host.site, prompts, instructions.strip()[-4000:], problem, keeping))
            if answer is None:
                return None
            for (index, _, name), secret in zip(unanswered, answer.replies, strict=True):
                known[index] = secret
                if name:
                    self._given[name] = _GivenSecret(secret, True, answer.remember and keeping is SecretStorage.KEYRING)
        return [known[index] for index in range(len(wanted))]

    async def rejected(self, name: str) -> None:
        if (given := self._given.pop(name, None)) and not given.typed:
            await in_thread(lambda: self._services.secrets.forget(name))

    async def succeeded(self) -> None:
        for name, given in self._given.items():
            may_be_single_use = (
                name.startswith("password") and _MAY_HOLD_CODE.search(given.secret) and not given.remember
            )
            if given.typed and given.secret and not may_be_single_use:
                keep = functools.partial(self._services.secrets.keep, name, given.secret, in_keyring=given.remember)
                try:
                    await in_thread(keep)
                except Refused as error:
                    self._services.emit(Notice(None, str(error)))
