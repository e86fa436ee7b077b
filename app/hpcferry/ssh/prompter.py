"""The questions of one login, for either transport: what is asked, what is recalled, and what is kept."""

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
from hpcferry.model.questions import Answer, Asker, GiveSecrets, Keeping, Prompt, Question, SecretStore
from hpcferry.model.text import shown
from hpcferry.ssh.config import HostConfig
from hpcferry.system.tasks import in_thread

# sshd waits 120 seconds, and then counts the login against the address that it came from.
ANSWER_SECONDS = 100

# Any other prompt is taken for a code. "Password + OTP" is one, and so is "New password".
_ASKS_FOR_PASSWORD = re.compile(r"(\S+'s |ldap |kerberos |your |enter (your )?)?passwor[dt]( for \S+)?\s*:?", re.I)
# Some centers take a password with the code typed after it: six digits or more, or a YubiKey's output.
_MAY_HOLD_CODE = re.compile(r"([0-9]{6}|[cbdefghijklnrtuv]{32})$")


@dataclass(frozen=True)
class LoginServices:
    asker: Asker
    secrets: SecretStore
    emit: Emit


@dataclass(frozen=True)
class _Given:
    secret: str = field(repr=False)
    typed: bool
    remember: bool = False


def password_name(host: HostConfig) -> str:
    """It holds the whole way there: one name behind two gateways is two machines."""
    way = [hop.identity for hop in reversed(host.hops)]
    if proxy := host.hops[0].proxy_command:
        way.append(f"proxy {hashlib.sha256(os.fsencode(proxy)).hexdigest()[:12]}")
    return f"password for {' via '.join(way)}"


def passphrase_name(file: Path | str) -> str:
    return f"passphrase for {shown(str(file)[:100])}"  # ssh's prompt names no more of it


def secret_names(host: HostConfig) -> list[str]:
    return [name for hop in host.hops for name in (password_name(hop), *map(passphrase_name, hop.identity_files))]


def asks_for_password(prompt: Prompt) -> bool:
    return not prompt.echo and _ASKS_FOR_PASSWORD.fullmatch(prompt.text.strip()) is not None


class Prompter:
    """A secret that is wanted a second time was wrong, and is never sent again unasked. `silent` declines all."""

    def __init__(self, site: str, services: LoginServices, *, silent: bool = False) -> None:
        self._site = site
        self._services = services
        self._silent = silent
        self._given: dict[str, _Given] = {}
        self._seen: set[tuple[str, str]] = set()
        self.has_asked = False
        self.asked_again = False
        self.asked_for_code = False
        self.waiting = False

    def anew(self) -> "Prompter":
        """For another login, or another use of a key."""
        return Prompter(self._site, self._services)

    async def ask(self, question: Question[Answer]) -> Answer | None:
        """Raises `Unanswered`."""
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
        replies = await self._fill(host, [(prompt, password_name(host))], instructions)
        return replies[0] if replies else None

    async def passphrase(self, host: HostConfig, file: Path | str, caller: int = 0) -> str | None:
        """`caller` tells apart two programs that each need the key once."""
        prompt = Prompt(f"Passphrase for the key {shown(str(file))}:")
        replies = await self._fill(host, [(prompt, passphrase_name(file))], "", caller=caller)
        return replies[0] if replies else None

    async def replies(
        self, host: HostConfig, prompts: Sequence[Prompt], instructions: str, *, may_keep: bool = True
    ) -> list[str] | None:
        """To a server's own prompts. Without `may_keep`, as where it is unsure who asks, each is taken for a code."""
        first = next(filter(asks_for_password, prompts), None) if may_keep else None
        wanted = [(prompt, password_name(host) if prompt is first else None) for prompt in prompts]
        return await self._fill(host, wanted, instructions)

    async def _fill(
        self, host: HostConfig, wanted: list[tuple[Prompt, str | None]], instructions: str, *, caller: int | None = None
    ) -> list[str] | None:
        """Each prompt comes with the name under which its answer may be kept."""
        store = self._services.secrets
        asking = f"{password_name(host)} {caller}"
        marks = {(asking, name or prompt.text) for prompt, name in wanted}
        again = self.asked_again = not self._seen.isdisjoint(marks)
        if again:  # the server has started over, and that is said once
            self._seen = {mark for mark in self._seen if mark[0] != asking}
        self._seen |= marks
        known: dict[int, str] = {}
        for place, (_, name) in enumerate(wanted):
            if name and (again or (caller is None and name in self._given)):
                await self.rejected(name)
            elif name and (secret := await in_thread(functools.partial(store.recall, name))) is not None:
                known[place] = secret
                self._given.setdefault(name, _Given(secret, typed=False))
            elif name in self._given:  # one key, for a jump host and for the host behind it
                known[place] = self._given[name].secret
        open_ones = [(place, prompt, name) for place, (prompt, name) in enumerate(wanted) if place not in known]
        if open_ones:
            if not all(name for _, _, name in open_ones):
                self.asked_for_code = True
            keeping = Keeping.NEVER
            if any(name for _, _, name in open_ones):
                keeping = Keeping.KEYRING if await in_thread(store.has_keyring) else Keeping.UNTIL_QUIT
            prompts = tuple(prompt for _, prompt, _ in open_ones)
            problem = "That was not accepted." if again else ""
            answer = await self.ask(GiveSecrets(host.site, prompts, instructions.strip()[-4000:], problem, keeping))
            if answer is None:
                return None
            for (place, _, name), secret in zip(open_ones, answer.replies, strict=True):
                known[place] = secret
                if name:
                    self._given[name] = _Given(secret, True, answer.remember and keeping is Keeping.KEYRING)
        return [known[place] for place in range(len(wanted))]

    async def rejected(self, name: str) -> None:
        if (given := self._given.pop(name, None)) and not given.typed:
            await in_thread(lambda: self._services.secrets.forget(name))

    async def succeeded(self) -> None:
        for name, given in self._given.items():
            spent = name.startswith("password") and _MAY_HOLD_CODE.search(given.secret) and not given.remember
            if given.typed and given.secret and not spent:
                keep = functools.partial(self._services.secrets.keep, name, given.secret, in_keyring=given.remember)
                try:
                    await in_thread(keep)
                except Refused as error:
                    self._services.emit(Notice(None, str(error)))
