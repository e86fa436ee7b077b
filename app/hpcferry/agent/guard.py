"""The proxy that is forwarded to a center instead of the agent. It only lists keys and signs logins."""

import abc
import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hpcferry.agent import wire
from hpcferry.agent.key_format import fingerprint, plain_key, string
from hpcferry.agent.policy import Binds, Proof
from hpcferry.agent.recorder import FLOOD_WARNING, Recorder, flood_text
from hpcferry.agent.wire import Bind, Forbidden, ListKeys, MessageType, SignLogin
from hpcferry.model import agent
from hpcferry.model.agent import HostNames, Ruling
from hpcferry.model.errors import FerryError
from hpcferry.model.questions import AllowLogin, Asker
from hpcferry.model.text import shown
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import first_of, in_thread

_MAX_CONNECTIONS = 64
_MAX_MESSAGES = 10_000  # per connection, because replies pile up if nobody reads them
_FAILURE, _SUCCESS = bytes([MessageType.FAILURE]), bytes([MessageType.SUCCESS])
_NOT_AN_SSH_CLIENT = "No login needs that. Someone there may be trying to misuse your agent."
_DOUBTS = {
    Proof.BOUND: "The destination cannot be verified: one of the two sides has an SSH that is too old to prove it.",
    Proof.NONE: "The destination cannot be verified, so this could be a login to any host that takes your key.",
}


@dataclass(frozen=True)
class GuardedKey:
    blob: bytes
    name: str
    sign: Callable[[SignLogin, Sequence[Bind]], bytes | None]  # this call blocks


@dataclass(frozen=True)
class GuardServices:
    asker: Asker
    names: HostNames
    recorder: Recorder


class GuardConnection:
    """One connection to the guard."""

    def __init__(self, stream: ByteStream) -> None:
        self.binds = Binds()
        self.ended = asyncio.Event()
        self._stream = stream
        self._unread = bytearray()
        self._arrived = asyncio.Event()
        stream.start(self._received, self._end)

    def _received(self, data: bytes) -> None:
        if not self.ended.is_set():
            self._unread += data
            self._arrived.set()
        if len(self._unread) > 2 * wire.MAX_MESSAGE:  # the client keeps sending without waiting for replies
            self._unread.clear()
            self.close()

    def _end(self) -> None:
        self.ended.set()
        self._arrived.set()

    async def receive(self) -> bytes | None:
        """Returns the next message, or None when the connection has ended.

        A message that is too long is returned as an empty message, and the connection is closed.
        """
        while len(self._unread) < (end := 4 + int.from_bytes(self._unread[:4])):
            if end > 4 + wire.MAX_MESSAGE:
                self._unread.clear()
                self.close()
                return b""
            if self.ended.is_set():
                return None
            self._arrived.clear()
            await self._arrived.wait()
        message = bytes(self._unread[4:end])
        del self._unread[:end]
        await asyncio.sleep(0)  # a flood of requests must not delay transfers
        return message

    def send(self, message: bytes) -> None:
        if not self.ended.is_set():
            self._stream.write(string(message))

    def close(self) -> None:
        self._end()
        self._stream.close()


class Guard(abc.ABC):
    """The base class of the guards.

    Subclasses decide which keys are offered, who is asking, and which logins are signed.
    """

    site = ""

    def __init__(self, services: GuardServices) -> None:
        self._services = services
        self._connections: dict[asyncio.Task[None], GuardConnection] = {}

    @abc.abstractmethod
    async def _keys(self, connection: GuardConnection) -> Sequence[GuardedKey]: ...

    @abc.abstractmethod
    async def _requester(self, connection: GuardConnection) -> str: ...

    @abc.abstractmethod
    async def _permits(self, connection: GuardConnection, login: SignLogin, key: GuardedKey) -> bool:
        """Decides whether the login may be signed, and records the decision in the history."""

    async def _on_login_started(self, connection: GuardConnection) -> None:  # noqa: B027 - overriding is optional
        """Called when a login to `connection.binds.destination` has begun."""

    def serve(self, stream: ByteStream, first: Bind | None = None) -> None:
        """Starts answering the requests that arrive on a stream.

        `first` identifies the SSH session that carries the stream. It is needed when no `ssh` program sends that bind.
        """
        if len(self._connections) >= _MAX_CONNECTIONS:
            stream.close()
            who = self.site or "A program"
            self._services.recorder.refused(who, flood_text(who), FLOOD_WARNING, self.site)
            return
        connection = GuardConnection(stream)
        if first:
            connection.binds.add(first)
        task = asyncio.create_task(self._serve_connection(connection))
        self._connections[task] = connection
        task.add_done_callback(lambda _: self._connections.pop(task).close())

    def hang_up(self) -> None:
        for connection in self._connections.values():
            connection.close()

    async def _serve_connection(self, connection: GuardConnection) -> None:
        with contextlib.suppress(FerryError):  # the history cannot be written, so nothing is signed
            for _ in range(_MAX_MESSAGES):
                if (message := await connection.receive()) is None:
                    break
                connection.send(await self._reply(connection, wire.parse(message)))

    async def _reply(self, connection: GuardConnection, request: wire.Request) -> bytes:
        match request:
            case ListKeys():  # the keys' comments are left out, because they name files and computers
                keys = await self._keys(connection)
                return (
                    bytes([MessageType.KEYS])
                    + len(keys).to_bytes(4)
                    + b"".join(string(key.blob) + string("") for key in keys)
                )
            case Bind() if connection.binds.add(request):
                if not request.forwarding:
                    await self._on_login_started(connection)
                return _SUCCESS
            case Bind():
                await self._refuse(connection, "names a destination with a forged proof", _NOT_AN_SSH_CLIENT)
            case Forbidden(what):
                await self._refuse(connection, f"asks to {what}", _NOT_AN_SSH_CLIENT)
            case SignLogin() if signature := await self._sign(connection, request):
                return bytes([MessageType.SIGNATURE]) + string(signature)
        return _FAILURE

    async def _sign(self, connection: GuardConnection, login: SignLogin) -> bytes | None:
        key = next((key for key in await self._keys(connection) if key.blob == login.key), None)
        if connection.binds.proof_of(login) is Proof.FORGED:
            await self._refuse(connection, "asks for a login that does not match its proof", _NOT_AN_SSH_CLIENT)
        elif not key:
            description = await self._describe_login(connection, login, "a key that is not on offer")
            await self._refuse(connection, description, _NOT_AN_SSH_CLIENT)
        elif await self._permits(connection, login, key):
            return await in_thread(lambda: key.sign(login, connection.binds.verified))
        return None

    async def _refuse(self, connection: GuardConnection, action: str, warning: str) -> None:
        who = await self._requester(connection)
        self._services.recorder.refused(who, f"{who} {action}", warning, self.site)

    async def _destination(self, connection: GuardConnection) -> str:
        if not (key := connection.binds.destination):
            return "a host that cannot be verified"
        return await self._services.names.name_of(key) or f"an unknown host ({fingerprint(plain_key(key))})"

    async def _describe_login(self, connection: GuardConnection, login: SignLogin, key: str) -> str:
        host = await self._destination(connection)
        return f"asks to log in to {host} as user {_shown_user(login.user)}, with the key “{key}”"

    async def _ask(
        self, connection: GuardConnection, login: SignLogin, text: str, cancelled: asyncio.Event, covers: int = 1
    ) -> Ruling:
        """Asks the user whether to allow the login. Setting `cancelled` withdraws the question."""
        ruling = Ruling.UNANSWERED
        doubt = _DOUBTS.get(connection.binds.proof_of(login), "")

        async def ask() -> None:
            nonlocal ruling
            allowed = await self._services.asker.ask(AllowLogin(text, doubt, agent.ANSWER_SECONDS, covers))
            ruling = Ruling.ALLOWED if allowed is True else Ruling.DENIED

        await first_of([ask(), asyncio.sleep(agent.ANSWER_SECONDS), connection.ended.wait(), cancelled.wait()])
        if cancelled.is_set():
            return Ruling.REFUSED
        return Ruling.WITHDRAWN if connection.ended.is_set() else ruling


def _shown_user(name: bytes) -> str:
    """Formats a user name for a message.

    A name with spaces is changed and quoted, because it could look like the rest of the sentence.
    """
    text = shown(name[:64])
    return text if text.isascii() and text and " " not in text else ascii(text.replace(" ", "_"))
