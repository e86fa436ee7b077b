"""Proving who the user is: by key, by password, or by answering the server's prompts (RFC 4252 and 4256)."""

from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import paramiko

from hpcferry.agent.client import running_agents
from hpcferry.agent.key_format import fingerprint, plain_key, string
from hpcferry.model.errors import ConnectError, LinkLost, LoginFailed
from hpcferry.model.questions import Prompt
from hpcferry.model.text import shown_lines
from hpcferry.ssh import certificates, failures
from hpcferry.ssh.builtin.algorithms import signature_for
from hpcferry.ssh.builtin.paramiko_private import ClientTransport, LoginHandler
from hpcferry.ssh.builtin.wire import BROKEN
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.keys import Keys, Offer
from hpcferry.ssh.prompter import Prompter, asks_for_password, passphrase_name, password_name

_SERVICE_REQUEST = 5
_REQUEST = 50
_FAILURE = 51
_SUCCESS = 52
_BANNER = 53
_METHOD_SPECIFIC = 60
_REPLIES = 61
_HARMLESS_TRIES = 3  # a center does not block an account for so few keys
_MAX_PROMPTS = 20

Wait = Callable[[Coroutine[Any, Any, Any]], Any]  # runs a coroutine on the engine's loop, and waits for its result


class Authenticator:
    """Performs one login on one connection. `run` blocks, also while the user types."""

    def __init__(self, transport: ClientTransport, host: HostConfig, prompter: Prompter, wait: Wait) -> None:
        self._transport = transport
        self._host = host
        self._prompter = prompter
        self._wait = wait
        self._handler = LoginHandler(transport)
        self._allowed: list[str] = []
        self._accepted = False  # whether the server accepted the latest step, even if more steps must follow
        self._notes: list[str] = []
        self._pending_text = ""  # text from the server, kept until it can be shown with a prompt
        self._sent_secret = False
        self._key_is_known = False  # whether the server has agreed to check a signature
        self._password_asked = False
        self._tries = 0
        self.accepted_keys: set[str] = set()

    def run(self) -> None:
        try:
            self._handler.send(bytes([_SERVICE_REQUEST]) + string("ssh-userauth"))
            self._handler.send(self._request("none"))
            self._handler.receive()
            self._reply()
            self._try_methods()
        except BROKEN as error:
            raise self._hung_up_error() from error

    def _hung_up_error(self) -> ConnectError:
        farewell = self._transport.farewell
        self._add_pending_text(farewell)
        # PAM refuses an account after its key was accepted. sshd then sends the reason, and hangs up.
        has_reason = (self._key_is_known and self._pending_text) or b"Too many authentication failures" in farewell
        # An automatic retry is safe only if no secret was sent, and only a few keys were tried.
        if not (has_reason or self._sent_secret or self._tries >= _HARMLESS_TRIES):
            return failures.turned_away(self._host, shown_lines(farewell)) if farewell else LinkLost(self._host.site)
        if self._pending_text:
            self._allowed = []
        else:
            self._notes.append(failures.SERVER_HUNG_UP)
        return self._refused_error()

    def _try_methods(self) -> None:
        host = self._host
        transport = self._transport
        with running_agents(host.agent_socket, [transport.bind(forwarding=False)]) as agents:
            keys = Keys(host, agents, lambda file: self._wait(self._prompter.passphrase(host, file)), self._notes)
            offers = keys.offers()
            methods = {
                "publickey": lambda: self._by_keys(offers),
                "keyboard-interactive": self._by_prompts,
                "password": self._by_password,
            }
            failed: set[str] = set()
            for _ in range(10):
                method = next((name for name in host.methods if name in self._allowed and name not in failed), None)
                if method is None or self._handler.is_authenticated():
                    break
                if not methods[method]():
                    failed.add(method)
                    if method != "publickey":
                        self._wait(self._prompter.rejected(password_name(host)))
        for file in keys.stayed_locked:
            self._wait(self._prompter.rejected(passphrase_name(file)))
        if not self._handler.is_authenticated():
            raise self._refused_error()

    def _request(self, method: str, rest: bytes = b"") -> bytes:
        return bytes([_REQUEST]) + string(self._host.user) + string("ssh-connection") + string(method) + rest

    def _exchange(self, payload: bytes) -> paramiko.Message | None:
        self._handler.send(payload)
        return self._reply()

    def _reply(self) -> paramiko.Message | None:
        """Returns the next method-specific message, or None once the server has accepted or rejected the step."""
        kind, message = self._handler.receive()
        while kind == _BANNER:
            self._add_pending_text(message.get_string())
            kind, message = self._handler.receive()
        self._accepted = kind == _SUCCESS
        if kind == _FAILURE:
            self._allowed = message.get_string().decode(errors="replace").split(",")
            self._accepted = message.get_boolean()
        return message if kind == _METHOD_SPECIFIC else None

    def _add_pending_text(self, text: bytes) -> None:
        self._pending_text = f"{self._pending_text}\n{shown_lines(text[-4000:])}".strip()[-4000:]

    def _take_pending_text(self) -> str:
        text = self._pending_text
        self._pending_text = ""
        return text

    def _by_keys(self, offers: Iterator[Offer]) -> bool:
        assert self._transport.session_id
        announced = self._transport.server_extensions.get("server-sig-algs", b"").decode(errors="replace")
        at_server = announced.split(",") if announced else []
        for offer in offers:
            if not (chosen := signature_for(offer.blob, self._host.algorithms, at_server)):
                self._notes.append("A key was not offered, because of PubkeyAcceptedAlgorithms or RequiredRSASize.")
                continue
            algorithm, name = chosen
            key = string(name) + string(offer.blob)
            self._tries += 1
            # First ask whether the server accepts the key, because signing may need a passphrase or a touch.
            if self._exchange(self._request("publickey", b"\0" + key)) is None:
                continue
            self._key_is_known = True
            request = self._request("publickey", b"\1" + key)
            if signature := offer.sign(string(self._transport.session_id) + request, algorithm):
                self._exchange(request + string(signature))
                if self._accepted:
                    self.accepted_keys.add(fingerprint(plain_key(offer.blob)))
                    return True
        return False

    def _by_password(self) -> bool:
        for _ in range(self._host.password_tries):
            words = self._take_pending_text()
            if (password := self._wait(self._prompter.password(self._host, words))) is None:
                raise self._declined_error(words)
            self._sent_secret = True
            if (change := self._exchange(self._request("password", b"\0" + string(password)))) is not None:
                raise failures.password_expired(self._host, shown_lines(change.get_string()))
            if self._accepted:
                return True
            self._notes.append("The password was not accepted.")
        return False

    def _by_prompts(self) -> bool:
        self._accepted = False
        language_and_devices = string("") + string(self._host.prompt_devices)
        for _ in range(self._host.password_tries):
            asked = False
            self._password_asked = False
            challenge = self._exchange(self._request("keyboard-interactive", language_and_devices))
            while challenge is not None:
                replies = self._answer(challenge)
                asked = asked or bool(replies)
                challenge = self._exchange(
                    bytes([_REPLIES]) + len(replies).to_bytes(4) + b"".join(map(string, replies))
                )
            if self._accepted or not asked:
                break
            self._notes.append("The answers to its prompts were not accepted.")
        return self._accepted

    def _answer(self, challenge: paramiko.Message) -> list[str]:
        title, instructions, _language = (challenge.get_string() for _ in range(3))
        self._add_pending_text(title + b"\n" + instructions)
        if (count := challenge.get_int()) > _MAX_PROMPTS:
            raise LoginFailed(
                self._host.site, f"{self._host.site} sends {count:,} prompts at once.", "Tell the center."
            )
        prompts = [Prompt(shown_lines(challenge.get_string()[-1000:]), challenge.get_boolean()) for _ in range(count)]
        if not prompts:
            return []
        # A second factor often asks for a "Password:" too.
        words = self._take_pending_text()
        asking = self._prompter.replies(self._host, prompts, words, may_keep=not self._password_asked)
        replies: list[str] | None = self._wait(asking)
        if any(map(asks_for_password, prompts)):
            self._password_asked = True
        if replies is None:
            raise self._declined_error(words)  # an empty answer would count as a failed login for the account
        self._sent_secret = True
        return replies

    def _declined_error(self, words: str) -> LoginFailed:
        return failures.declined(self._host, [*certificates.expiry_notes(self._host), *self._notes], words)

    def _refused_error(self) -> LoginFailed:
        notes = [*certificates.expiry_notes(self._host), *self._notes]
        return failures.login_refused(self._host, self._allowed, notes, self._pending_text)
