"""Proving who the user is: by key, by password, or by answering the server's prompts."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import paramiko

from hpcferry.core.errors import LinkLost, LoginFailed
from hpcferry.core.questions import GiveSecrets, Prompt
from hpcferry.core.text import shown, shown_lines
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.keys import keys_for
from hpcferry.ssh.wire import BROKEN

_TRIES = 3


@dataclass
class Remembered:
    """What made a login work, kept in memory only, so that a lost link comes back without a question."""

    keys: dict[Path, paramiko.PKey] = field(default_factory=dict, repr=False)
    passwords: dict[str, str] = field(default_factory=dict, repr=False)


class Login:
    """One login on one connection. Blocks, also while the user types."""

    def __init__(
        self,
        transport: paramiko.Transport,
        host: HostConfig,
        remembered: Remembered,
        ask: Callable[[GiveSecrets], tuple[str, ...] | None],
    ) -> None:
        self._transport, self._host, self._remembered, self._ask = transport, host, remembered, ask
        self._allowed: list[str] = []
        self._notes: list[str] = []
        self._attempts = 0
        self._declined = False

    def run(self) -> None:
        host = self._host
        keys = keys_for(host, self._remembered.keys, self._passphrase, self._notes)
        methods = {
            "publickey": lambda: any(
                self._attempt(functools.partial(self._transport.auth_publickey, host.user, key)) for key in keys
            ),
            "keyboard-interactive": self._by_prompts,
            "password": self._by_password,
        }
        failed: set[str] = set()
        with contextlib.closing(keys):
            self._attempt(lambda: self._transport.auth_none(host.user))
            while not self._transport.is_authenticated():
                method = next((m for m in host.methods if m in self._allowed and m not in failed), None)
                if method is None or self._declined:
                    raise self._refusal()
                if not methods[method]():
                    failed.add(method)

    def _attempt(self, call: Callable[[], list[str]]) -> bool:
        """Whether the server accepted this step, be it the last or one of several."""
        self._attempts += 1
        try:
            self._allowed = call()
        except paramiko.BadAuthenticationType as error:
            self._allowed = list(error.allowed_types)
            return False
        except BROKEN as error:
            if self._transport.is_active() and isinstance(error, paramiko.AuthenticationException):
                return False
            if self._attempts == 1:
                raise LinkLost(self._host.site, shown(str(error))) from error
            self._notes.append("The server closed the connection, as it does after too many tries or a long wait.")
            raise self._refusal() from error
        return True

    def _passphrase(self, file: Path, problem: str) -> str | None:
        answer = self._ask(GiveSecrets(self._host.site, (Prompt(f"Passphrase for {shown(str(file))}:"),), "", problem))
        return answer[0] if answer else None

    def _secrets(self, prompts: tuple[Prompt, ...], instructions: str, problem: str) -> tuple[str, ...] | None:
        banner = shown_lines(self._transport.get_banner() or b"")
        answer = self._ask(GiveSecrets(self._host.site, prompts, f"{banner}\n{instructions}".strip()[-4000:], problem))
        self._declined = answer is None
        return answer

    def _by_password(self) -> bool:
        host, passwords = self._host, self._remembered.passwords
        password, problem = passwords.pop(host.address, None), ""
        for _ in range(_TRIES):
            if password is None:
                prompt = Prompt(f"Password for {shown(host.user)}@{shown(host.hostname)}:")
                if not (answer := self._secrets((prompt,), "", problem)):
                    return False
                password = answer[0]
            if self._attempt(functools.partial(self._transport.auth_password, host.user, password, fallback=False)):
                passwords[host.address] = password
                return True
            password, problem = None, "That password was not accepted."
        self._notes.append(problem)
        return False

    def _by_prompts(self) -> bool:
        problem, rounds = "", 0

        def answer(title: str, instructions: str, fields: list[tuple[str, bool]]) -> list[str]:
            nonlocal rounds
            if not fields:
                return []
            rounds += 1
            prompts = tuple(Prompt(shown_lines(text)[-1000:], echo) for text, echo in fields[:10])
            if (secrets := self._secrets(prompts, shown_lines(f"{title}\n{instructions}"), problem)) is None:
                self._transport.close()  # an empty answer would count against the account as a wrong one
            return list(secrets or ())

        for _ in range(_TRIES):
            if self._attempt(lambda: self._transport.auth_interactive(self._host.user, answer)):
                return True
            if not rounds:
                return False
            problem = "That was not accepted."
        self._notes.append("The answers to its prompts were not accepted.")
        return False

    def _refusal(self) -> LoginFailed:
        host = self._host
        if self._declined:
            return LoginFailed(
                host.site,
                f"{host.site} asks for a password or code, and none was given.",
                "Connect again to enter it; a script can supply it through SSH_ASKPASS.",
            )
        return LoginFailed(
            host.site,
            " ".join([f"{host.site} did not accept the login as {shown(host.user)}.", *self._notes]),
            "Check the user name, and that your key is registered there or your password is right.",
            f"The server allows: {shown(', '.join(self._allowed)) or 'nothing'}.",
        )
