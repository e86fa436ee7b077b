"""Copies one file to or from a stream of bytes. A stream cannot be read twice, so such a copy is not a job."""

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
from hpcferry.copy.gate.replacing import commit
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sites import GIVE_UP_SECONDS, LONGEST_RETRY_SECONDS
from hpcferry.endpoints.upload import Metadata, PartPlan, Put, Upload, UploadRules
from hpcferry.model.errors import (
    CannotReplace,
    FerryError,
    FileError,
    Mismatch,
    OutOfSpace,
    Refused,
    SourceChanged,
    Unreachable,
    WriteFailed,
)
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Manners
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.files.segments import BLOCK, GRAIN, Digests, Segment, total
from hpcferry.model.text import shown
from hpcferry.system.tasks import SharedTask, all_of, both, in_thread

T = TypeVar("T")

PIECE = 32 << 20  # one piece is transferred while the next piece is read


@dataclass(frozen=True)
class ReconnectingEndpoint:
    """Runs steps on an endpoint, and connects again if the site becomes unreachable.

    The argument of `connect` is true for a retry. A retry must not ask for anything that was refused before.
    """

    connect: Callable[[bool], Awaitable[Endpoint]]
    budget: Budget

    async def do(self, step: Callable[[Endpoint], Awaitable[T]]) -> T:
        endpoint = await self.connect(False)
        delay = 1.0
        started = time.monotonic()
        while True:
            try:
                return await step(endpoint if delay == 1 else await self.connect(True))
            except Unreachable:
                if time.monotonic() - started > GIVE_UP_SECONDS:
                    raise
            await asyncio.sleep(delay)
            delay = min(2 * delay, LONGEST_RETRY_SECONDS)


def _blocks(piece: Segment) -> list[Segment]:
    return [Segment(at, min(BLOCK, piece.end - at)) for at in range(piece.start, piece.end, BLOCK)]


async def read_to_stream(
    side: ReconnectingEndpoint, path: bytes, write: Callable[[bytes], object], tail: int | None = None
) -> Entry:
    """Passes a file's contents to `write`, which may block. With `tail`, only that many bytes at the end are passed.

    Without `tail`, raises `SourceChanged` at the end if the file changed while it was read.
    """
    real, entry = await side.do(lambda endpoint: plain_file(endpoint, path))
    first_byte = 0 if tail is None else max(0, entry.size - tail)
    pieces = [
        Segment(at, min(PIECE, entry.size - at)) for at in range(first_byte - first_byte % GRAIN, entry.size, PIECE)
    ]
    digests: Digests = {}

    async def fetch(piece: Segment, endpoint: Endpoint) -> bytes:
        reader = await endpoint.open_reader(real, piece.size, entry.version)
        try:
            data = b"".join(await all_of(reader.read(block.start, block.size) for block in _blocks(piece)))
        finally:
            reader.release()
        if len(data) != piece.size:
            raise SourceChanged(path)
        return data

    def hash_and_write(piece: Segment, data: bytes) -> None:
        digests[piece] = hashlib.sha256(data).digest()
        write(data[max(0, first_byte - piece.start) :])

    async def unchanged(endpoint: Endpoint) -> bool:
        if not (await endpoint.stat(real)).unchanged_since(entry):
            return False
        sums = Checksums(endpoint, side.budget)
        now = await sums.at_site(real, pieces, entry.size)
        return now in (None, digests) or not await sums.differing(real, digests, entry.size, at_site=False)

    writing: Awaitable[None] = asyncio.sleep(0)
    for piece in pieces:
        data, _ = await both(side.do(functools.partial(fetch, piece)), writing)
        writing = in_thread(functools.partial(hash_and_write, piece, data))
    await writing
    # A `tail` is not checked, since the user wants the end of a log even while the log grows.
    if tail is None and not await side.do(unchanged):
        raise SourceChanged(path)
    return entry


async def _rules_for(endpoint: Endpoint, folder: bytes, tag: str) -> UploadRules:
    if forbidden := await endpoint.forbidden_in(folder, tag):
        raise Refused(
            f"{endpoint.label} does not allow {' or '.join(forbidden)} files, so nothing was sent.",
            "Save the data on this computer, and copy it with --in-place.",
        )
    trial = await SharedTask(endpoint.try_out(folder, tag)).result()  # a cancel must not leave trial files behind
    return UploadRules(tag, trial.manners if trial else Manners())


class _PipeUpload:
    """An upload of unknown size. If the connection is lost, the next step gets a new endpoint."""

    def __init__(self, target: bytes, mode: int, rules: UploadRules, budget: Budget) -> None:
        self._target = target
        self._metadata = Metadata(None, mode, None)
        self._rules = rules
        self._budget = budget
        self._digests: Digests = {}
        self._part_tokens: dict[Segment, bytes] = {}
        self._upload: Upload | None = None
        self._sending = contextlib.AsyncExitStack()  # stays open on a site that must write a file in one go
        self._put: Put | None = None

    @property
    def temporary_path(self) -> bytes | None:
        return self._upload.readable_at if self._upload else None

    async def _resume(self, endpoint: Endpoint) -> tuple[Upload, PartPlan]:
        self._upload = endpoint.begin(self._target, self._rules, self._upload.token if self._upload else None)
        plan = await self._upload.start(self._metadata, self._part_tokens)
        if not plan.in_one_go and total(plan.held) < total(self._part_tokens):
            raise Mismatch(self._target, "size")
        return self._upload, plan

    async def send(self, piece: Segment, data: bytes, endpoint: Endpoint) -> None:
        hashing = in_thread(lambda: hashlib.sha256(data).digest())
        try:
            token, self._digests[piece] = await both(self._send(piece, data, endpoint), hashing)
        except WriteFailed:
            await SpaceCheck(endpoint, self._rules.tag).require_room(paths.parent(self._target))
            raise
        except Unreachable as error:
            if self._put:
                reason = "The connection was lost, and this server cannot continue a partly written file."
                raise FileError(self._target, reason) from error
            raise
        self._part_tokens[piece] = token

    async def _send(self, piece: Segment, data: bytes, endpoint: Endpoint) -> bytes:
        if self._put:
            return await _put_blocks(self._put, piece, data, BLOCK)
        upload, plan = await self._resume(endpoint)
        if plan.in_one_go:
            self._put = await self._sending.enter_async_context(upload.sending([piece]))
            return await _put_blocks(self._put, piece, data, BLOCK)
        async with upload.sending([piece]) as put:
            return await _put_blocks(put, piece, data, plan.block_size([piece]))

    async def finish(self, replacing: Entry | None, endpoint: Endpoint) -> Entry:
        await self._sending.aclose()
        upload, _ = await self._resume(endpoint)
        size = total(self._digests)
        path = upload.readable_at
        if path and await Checksums(endpoint, self._budget).differing(path, self._digests, size, at_site=True):
            raise Mismatch(self._target, "checksum")
        if path:
            await endpoint.flush(path)
        sealed = await upload.seal()
        if sealed and sealed.size != size:
            raise Mismatch(self._target, "size")
        return await commit(upload, sealed, replacing)

    async def abort(self, side: ReconnectingEndpoint) -> None:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(5):
                with contextlib.suppress(FerryError):
                    await self._sending.aclose()
                if self._upload:
                    endpoint = await side.connect(True)
                    await endpoint.settle()
                    await endpoint.discard_upload(self._target, self._upload.token)


async def _put_blocks(put: Put, piece: Segment, data: bytes, block_size: int) -> bytes:
    """Sends a piece in blocks, and returns the piece's token."""
    offsets = range(0, len(data), block_size)
    stored = await all_of(put(piece.start + offset, data[offset : offset + block_size]) for offset in offsets)
    return stored[0].token if stored else b""


async def write_from_stream(
    side: ReconnectingEndpoint, target: bytes, read: Callable[[int], bytes], old: Entry | None, mode: int
) -> Entry:
    """Writes the data from `read` to the file `target`, and returns the new file's entry.

    `read` may block, and returns fewer bytes than requested only at the end. The only file that may be replaced is
    `old`, and only if it is unchanged.
    """
    tag = secrets.token_hex(6)
    rules = await side.do(lambda endpoint: _rules_for(endpoint, paths.parent(target), tag))
    upload = _PipeUpload(target, mode, rules, side.budget)
    try:
        start = 0
        data = await in_thread(lambda: read(PIECE))
        while len(data) == PIECE:
            sending = side.do(functools.partial(upload.send, Segment(start, PIECE), data))
            _, data = await both(sending, in_thread(lambda: read(PIECE)))
            start += PIECE
        if data or not start:
            await side.do(functools.partial(upload.send, Segment(start, len(data)), data))
        return await side.do(functools.partial(upload.finish, old))
    except BaseException as error:
        await upload.abort(side)
        if isinstance(error, OutOfSpace):
            raise Refused(error.message, "Nothing was changed. Free some space there, and try again.") from error
        if isinstance(error, FileError) and error.path == upload.temporary_path:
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
    """Writes a stream to `path`. If the name is taken and cannot be replaced, this fails before anything is read."""

    async def look(endpoint: Endpoint) -> tuple[bytes, Entry | None]:
        folder, name = paths.split(await endpoint.expand(path))
        if not paths.is_plain_name(name) or path.endswith(b"/") or path == b"~":
            raise Refused(f"{shown(path) or 'That'} names no file.", "Give the path of the file to write.")
        if problem := endpoint.name_problem(name):
            raise FileError(path, problem)
        target = paths.join(await endpoint.resolve(folder), name)
        if (old := await endpoint.find(target)) and (old.kind is Kind.FOLDER or not overwrite):
            advice = "Give the path of a file." if old.kind is Kind.FOLDER else "To replace it: --on-conflict overwrite"
            raise FileError(path, f"A {old.kind.value} of this name already exists, and was not changed.", advice)
        if old and endpoint.renaming and not endpoint.renaming.replaces_atomically:
            raise CannotReplace(path)
        return target, old

    target, old = await side.do(look)
    # A stream has no permissions to copy, so by default only the owner can read a new file.
    template = old if old and old.kind is Kind.FILE else Entry(b"", Kind.FILE, 0, 0, 0o600)
    return await write_from_stream(side, target, read, old, (change or ModeChange()).applied_to(template))
