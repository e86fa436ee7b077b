"""One file from or to a stream of bytes, which cannot be read twice, and so is no job."""

import asyncio
import contextlib
import functools
import hashlib
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from hpcferry.browse.explore import plain_file
from hpcferry.copy.budget import Budget
from hpcferry.copy.checksums import Checksums
from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.copy.gate.replacing import Replacer
from hpcferry.endpoints.base import Endpoint, Writer
from hpcferry.endpoints.file_system.trials import Trials, forbidden_in
from hpcferry.endpoints.temporary import Draft
from hpcferry.jobs.job import GIVE_UP_SECONDS, LONGEST_RETRY_SECONDS
from hpcferry.model.errors import FileError, Mismatch, OutOfSpace, Refused, SourceChanged, Unreachable, WriteFailed
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Manners
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.files.segments import BLOCK, GRAIN, Digests, Segment
from hpcferry.model.text import shown
from hpcferry.system.tasks import SharedTask, all_of, both, in_thread

T = TypeVar("T")

PIECE = 32 << 20  # one is on the way while the next is read


@dataclass(frozen=True)
class ReconnectingEndpoint:
    """`connect` is told whether this is a retry, which must ask for nothing that was refused before."""

    connect: Callable[[bool], Awaitable[Endpoint]]
    budget: Budget

    async def do(self, step: Callable[[Endpoint], Awaitable[T]]) -> T:
        endpoint, delay, since = await self.connect(False), 1.0, time.monotonic()
        while True:
            try:
                return await step(endpoint if delay == 1 else await self.connect(True))
            except Unreachable:
                if time.monotonic() - since > GIVE_UP_SECONDS:
                    raise
            await asyncio.sleep(delay)
            delay = min(2 * delay, LONGEST_RETRY_SECONDS)


def _blocks(piece: Segment) -> list[Segment]:
    return [Segment(at, min(BLOCK, piece.end - at)) for at in range(piece.start, piece.end, BLOCK)]


async def read_out(
    side: ReconnectingEndpoint, path: bytes, write: Callable[[bytes], object], tail: int | None = None
) -> Entry:
    """`write` may block. Raises `SourceChanged` at the end if what was written is not one state of the file."""
    real, entry = await side.do(lambda endpoint: plain_file(endpoint, path))
    wanted = 0 if tail is None else max(0, entry.size - tail)
    pieces = [Segment(at, min(PIECE, entry.size - at)) for at in range(wanted - wanted % GRAIN, entry.size, PIECE)]
    digests: Digests = {}

    async def fetch(piece: Segment, endpoint: Endpoint) -> bytes:
        reader = await endpoint.open_reader(real, piece.size)
        try:
            data = b"".join(await all_of(reader.read(one.start, one.size) for one in _blocks(piece)))
        finally:
            reader.release()
        if len(data) != piece.size:
            raise SourceChanged(path)
        return data

    def hand_on(piece: Segment, data: bytes) -> None:
        digests[piece] = hashlib.sha256(data).digest()
        write(data[max(0, wanted - piece.start) :])

    async def unchanged(endpoint: Endpoint) -> bool:
        if not (await endpoint.stat(real)).unchanged_since(entry):
            return False
        sums = Checksums(endpoint, side.budget)
        now = await sums.in_place(real, pieces, entry.size)
        return now in (None, digests) or not await sums.differing(real, digests, entry.size, in_place=False)

    writing: Awaitable[None] = asyncio.sleep(0)
    for piece in pieces:
        data, _ = await both(side.do(functools.partial(fetch, piece)), writing)
        writing = in_thread(functools.partial(hand_on, piece, data))
    await writing
    if tail is None and not await side.do(unchanged):  # the end of a log is wanted as it is
        raise SourceChanged(path)
    return entry


class _NoJournal:
    async def note_aside(self, path: bytes, aside: bytes) -> None:
        raise FileError(path, "This server cannot replace a file in one step.", "Use copy, which keeps a record.")

    def clear_aside(self, path: bytes) -> None:
        """Nothing was put aside."""


async def _manners_for(endpoint: Endpoint, target: bytes, tag: str) -> Manners:
    if forbidden := await forbidden_in(endpoint, paths.parent(target), tag):
        raise Refused(
            f"{endpoint.label} does not allow {' or '.join(forbidden)} files, so nothing was sent.",
            "Save the data on this computer, and copy it with --in-place.",
        )
    return await SharedTask(Trials(endpoint, paths.parent(target), tag).manners()).result() or Manners()


async def write_in(
    side: ReconnectingEndpoint, target: bytes, read: Callable[[int], bytes], old: Entry | None, mode: int
) -> Entry:
    """`read` may block, and gives fewer bytes only at the end. Only `old`, as it was, is replaced."""
    tag, digests, size = secrets.token_hex(6), Digests(), 0
    name = Draft(await side.connect(False), target, tag).name
    manners = await side.do(lambda endpoint: _manners_for(endpoint, target, tag))
    kept_open: list[Writer] = []  # where a file must be written in one go

    def next_piece() -> bytes:
        data = read(PIECE)
        if data or not size:
            digests[Segment(size, len(data))] = hashlib.sha256(data).digest()
        return data

    async def send(start: int, data: bytes, endpoint: Endpoint) -> None:
        try:
            await (send_anywhere if manners.writes_anywhere else send_in_order)(start, data, endpoint)
        except WriteFailed:
            await SpaceCheck(endpoint, tag).after_failure(paths.parent(target))
            raise

    async def write_blocks(writer: Writer, start: int, data: bytes) -> None:
        blocks = _blocks(Segment(0, len(data)))
        await all_of(writer.write(start + one.start, data[one.start : one.end]) for one in blocks)

    async def send_anywhere(start: int, data: bytes, endpoint: Endpoint) -> None:
        writer = await Draft(endpoint, target, tag, name).begin(len(data), resume=bool(start))
        try:
            await write_blocks(writer, start, data)
            await writer.close()
        finally:
            writer.release()

    async def send_in_order(start: int, data: bytes, endpoint: Endpoint) -> None:
        if not start:
            kept_open.append(await Draft(endpoint, target, tag, name, in_order=True).begin(0, resume=False))
        try:
            await write_blocks(kept_open[0], start, data)
        except Unreachable as error:
            raise FileError(target, "The link was lost, and this server cannot go on inside a file.") from error

    async def finish(endpoint: Endpoint) -> Entry:
        draft, sums = Draft(endpoint, target, tag, name), Checksums(endpoint, side.budget)
        if kept_open:
            await kept_open.pop().close()
        if await draft.held() != size or await sums.differing(draft.path, digests, size, in_place=True):
            raise Mismatch(target, "checksum")
        with contextlib.suppress(FileError):
            await endpoint.set_attributes(draft.path, mode=mode)
        await endpoint.flush(draft.path)
        written = await endpoint.stat(draft.path)
        await Replacer(endpoint, manners, tag, _NoJournal()).put_in_place(draft.path, target, old)
        return written

    try:
        data = await in_thread(next_piece)
        while True:
            start, size = size, size + len(data)
            if len(data) < PIECE:
                if data or not start:
                    await side.do(functools.partial(send, start, data))
                return await side.do(finish)
            _, data = await both(side.do(functools.partial(send, start, data)), in_thread(next_piece))
    except BaseException as error:
        for writer in kept_open:
            writer.release()
        with contextlib.suppress(Exception):
            async with asyncio.timeout(5):
                await (endpoint := await side.connect(True)).settle()
                await Draft(endpoint, target, tag, name).abort()
        if isinstance(error, OutOfSpace):
            raise Refused(error.message, "Nothing was changed. Make room there, and try again.") from error
        if isinstance(error, FileError) and paths.basename(error.path) == name:
            raise FileError(target, error.reason, error.advice) from error
        raise


async def put(
    side: ReconnectingEndpoint,
    path: bytes,
    read: Callable[[int], bytes],
    change: ModeChange | None = None,
    *,
    overwrite: bool,
) -> Entry:
    """A name that is taken is found out before anything is read."""

    async def look(endpoint: Endpoint) -> tuple[bytes, Entry | None]:
        folder, name = paths.split(await endpoint.expand(path))
        if not paths.is_plain_name(name) or path.endswith(b"/") or path == b"~":
            raise Refused(f"{shown(path) or 'That'} names no file.", "Give the path of the file to write.")
        if problem := endpoint.name_problem(name):
            raise FileError(path, problem)
        target = paths.join(await endpoint.resolve(folder), name)
        if (old := await endpoint.find(target)) and (old.kind is Kind.FOLDER or not overwrite):
            advice = "Give the path of a file." if old.kind is Kind.FOLDER else "To replace it: --on-conflict overwrite"
            raise FileError(path, f"A {old.kind.value} of this name is there, and was left alone.", advice)
        if old and not endpoint.replaces_atomically:
            await _NoJournal().note_aside(path, b"")
        return target, old

    target, old = await side.do(look)
    # Nothing tells how private a stream is.
    like = old if old and old.kind is Kind.FILE else Entry(b"", Kind.FILE, 0, 0, 0o600)
    return await write_in(side, target, read, old, (change or ModeChange()).applied_to(like))
