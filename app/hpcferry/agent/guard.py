"""The proxy that a center gets in place of the agent. It lists keys and signs logins, and nothing else."""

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

_MOST_LINES = 64
_MOST_MESSAGES = 10_000  # on one line, whose answers pile up if nobody reads them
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
    sign: Callable[[SignLogin, Sequence[Bind]], bytes | None]  # blocks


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
        if len(self._unread) > 2 * wire.MAX_MESSAGE:  # it does not wait for answers
            self._unread.clear()
            self.close()

    def _end(self) -> None:
        self.ended.set()
        self._arrived.set()

    async def receive(self) -> bytes | None:
        """An oversized message comes out as an empty one, and is the last."""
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
        await asyncio.sleep(0)  # a flood must not hold up transfers
        return message

    def send(self, message: bytes) -> None:
        if not self.ended.is_set():
            self._stream.write(string(message))

    def close(self) -> None:
        self._end()
        self._stream.close()


class Guard(abc.ABC):
    """Subclasses say which keys there are, who is asking, and which logins to sign."""

    site = ""

    def __init__(self, services: GuardServices) -> None:
        self._services = services
        self._lines: dict[asyncio.Task[None], GuardConnection] = {}

    @abc.abstractmethod
    async def _keys(self, line: GuardConnection) -> Sequence[GuardedKey]: ...

    @abc.abstractmethod
    async def _who(self, line: GuardConnection) -> str: ...

    @abc.abstractmethod
    async def _permits(self, line: GuardConnection, login: SignLogin, key: GuardedKey) -> bool:
        """Records its answer."""

    async def _bound(self, line: GuardConnection) -> None:  # noqa: B027 - most have nothing to do
        """A login to `line.binds.destination` has begun."""

    def serve(self, stream: ByteStream, first: Bind | None = None) -> None:
        """`first` names the session that the stream came over, where no `ssh` does that."""
        if len(self._lines) >= _MOST_LINES:
            stream.close()
            who = self.site or "A program"
            self._services.recorder.refused(who, flood_text(who), FLOOD_WARNING, self.site)
            return
        line = GuardConnection(stream)
        if first:
            line.binds.add(first)
        task = asyncio.create_task(self._converse(line))
        self._lines[task] = line
        task.add_done_callback(lambda _: self._lines.pop(task).close())

    def hang_up(self) -> None:
        for line in self._lines.values():
            line.close()

    async def _converse(self, line: GuardConnection) -> None:
        with contextlib.suppress(FerryError):  # the history cannot be written, so nothing is signed
            for _ in range(_MOST_MESSAGES):
                if (message := await line.receive()) is None:
                    break
                line.send(await self._reply(line, wire.parse(message)))

    async def _reply(self, line: GuardConnection, request: wire.Request) -> bytes:
        match request:
            case ListKeys():  # without their comments, which name files and computers
                keys = await self._keys(line)
                return (
                    bytes([MessageType.KEYS])
                    + len(keys).to_bytes(4)
                    + b"".join(string(k.blob) + string("") for k in keys)
                )
            case Bind() if line.binds.add(request):
                if not request.forwarding:
                    await self._bound(line)
                return _SUCCESS
            case Bind():
                await self._refuse(line, "names a destination with a forged proof", _NOT_AN_SSH_CLIENT)
            case Forbidden(what):
                await self._refuse(line, f"asks to {what}", _NOT_AN_SSH_CLIENT)
            case SignLogin() if signature := await self._sign(line, request):
                return bytes([MessageType.SIGNATURE]) + string(signature)
        return _FAILURE

    async def _sign(self, line: GuardConnection, login: SignLogin) -> bytes | None:
        key = next((key for key in await self._keys(line) if key.blob == login.key), None)
        if line.binds.proof_of(login) is Proof.FORGED:
            await self._refuse(line, "asks for a login that does not match its proof", _NOT_AN_SSH_CLIENT)
        elif not key:
            await self._refuse(line, await self._wish(line, login, "a key that is not on offer"), _NOT_AN_SSH_CLIENT)
        elif await self._permits(line, login, key):
            return await in_thread(lambda: key.sign(login, line.binds.verified))
        return None

    async def _refuse(self, line: GuardConnection, deed: str, warning: str) -> None:
        who = await self._who(line)
        self._services.recorder.refused(who, f"{who} {deed}", warning, self.site)

    async def _destination(self, line: GuardConnection) -> str:
        if not (key := line.binds.destination):
            return "a host that cannot be verified"
        return await self._services.names.name_of(key) or f"an unknown host ({fingerprint(plain_key(key))})"

    async def _wish(self, line: GuardConnection, login: SignLogin, key: str) -> str:
        return f"asks to log in as {_user(login.user)} at {await self._destination(line)} with {key}"

    async def _ask(self, line: GuardConnection, login: SignLogin, text: str, void: asyncio.Event) -> Ruling:
        """`void` takes the question back."""
        ruling = Ruling.UNANSWERED
        doubt = _DOUBTS.get(line.binds.proof_of(login), "")

        async def ask() -> None:
            nonlocal ruling
            allowed = await self._services.asker.ask(AllowLogin(text, doubt, agent.ANSWER_SECONDS))
            ruling = Ruling.ALLOWED if allowed is True else Ruling.DENIED

        await first_of([ask(), asyncio.sleep(agent.ANSWER_SECONDS), line.ended.wait(), void.wait()])
        if void.is_set():
            return Ruling.REFUSED
        return Ruling.WITHDRAWN if line.ended.is_set() else ruling


def _user(name: bytes) -> str:
    """A name with spaces could pass for the rest of the sentence."""
    text = shown(name[:64])
    return text if text.isascii() and text and " " not in text else ascii(text.replace(" ", "_"))
