"""The cache that holds the loads of hops. One program at a time owns the cache, and that program's jobs share it."""

import asyncio
import contextlib
import errno
import functools
import itertools
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import filelock
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hpcferry.config.settings_file import SettingsFile
from hpcferry.journal.database import Database
from hpcferry.model.errors import CacheAway, MustPause
from hpcferry.model.files.segments import BLOCK, GRAIN
from hpcferry.model.questions import SecretStore
from hpcferry.model.text import shown
from hpcferry.routes.hop.cache import cache_folder, packs
from hpcferry.routes.hop.cache.packs import Chunk, Damaged, Pack
from hpcferry.system.tasks import SharedTask, in_thread

T = TypeVar("T")

# FAT32 cannot store a file of 4 GiB.
_PACK_BYTES = 2 << 30
_INLINE = 64 << 10  # up to this size, using a thread costs more than the work itself


class Cache:
    """Stores and fetches encrypted chunks of files. Use it only from the engine's event loop."""

    def __init__(self, home: Path, database: Database, settings: SettingsFile, vault: SecretStore) -> None:
        self._home = home
        self._database = database
        self._settings = settings
        self._vault = vault
        self._lock = filelock.FileLock(home / "locks" / "cache", thread_local=False)
        self._threads = ThreadPoolExecutor(3, "cache")
        self._opening = asyncio.Lock()
        self._folder: Path | None = None
        self._packs: dict[int, dict[str, Pack]] = {}  # by job and name
        self._small_reads: tuple[list[tuple[Pack, Chunk]], SharedTask[list[bytes]]] | None = None
        self._reserved = 0
        self._released = asyncio.Event()

    # Locking the cache, so that only one program uses it at a time

    def try_to_own(self) -> bool:
        with contextlib.suppress(filelock.Timeout):
            if not self._lock.is_locked:
                self._lock.acquire(timeout=0)
        return self._lock.is_locked

    def let_go(self) -> None:
        self._folder = None
        self._packs = {}
        self._lock.release(force=True)

    def close(self) -> None:
        self._threads.shutdown()
        self.let_go()

    async def open(self) -> None:
        """Makes the cache ready for use, or raises `CacheAway`.

        This removes packs that belong to no job, and any data that a crash has left at the end of the other packs.
        """
        async with self._opening:
            settings = await in_thread(self._settings.load)
            place = str(cache_folder.folder_for(self._home, settings))
            before = await self._database.recall("cache folder")
            seen = before == place
            folder = await in_thread(lambda: cache_folder.require(self._home, settings, seen_before=seen))
            if folder == self._folder:
                return
            if before and not seen:
                await in_thread(lambda: cache_folder.empty(Path(before)))
            self._database.remember("cache folder", place)
            self._cipher = AESGCM(await in_thread(lambda: cache_folder.key_for(self._home, self._vault)))
            query = "SELECT job, pack, max(offset + length) FROM chunks GROUP BY job, pack"
            self._packs = await self._on_disk_thread(
                functools.partial(_take_stock, folder, await self._database.rows(query)), folder
            )
            self._folder = folder

    @property
    def _current_folder(self) -> Path:
        if not self._folder:
            raise CacheAway("its folder")
        return self._folder

    async def _on_disk_thread(self, call: Callable[[], T], folder: Path | None = None) -> T:
        folder = folder or self._current_folder
        try:
            return await SharedTask(asyncio.wrap_future(self._threads.submit(call))).result()
        except OSError as error:
            if not await in_thread(folder.is_dir) or error.errno in (errno.EIO, errno.ENODEV, errno.ENXIO):
                raise CacheAway(str(folder.parent)) from error
            if isinstance(error, FileNotFoundError):
                raise Damaged from error
            message = f"The cache in {shown(str(folder))} cannot be used: {error.strerror}."
            raise MustPause(message, "Free some space on that disk, or choose another disk. Then resume.") from error

    # Room

    def _all_packs(self) -> list[Pack]:
        return [pack for job_packs in self._packs.values() for pack in job_packs.values()]

    def used_by(self, job: int) -> int:
        return sum(pack.size for pack in self._packs.get(job, {}).values())

    @property
    def used(self) -> int:
        return sum(pack.size for pack in self._all_packs())

    @property
    def holders(self) -> list[int]:
        return [job for job, job_packs in self._packs.items() if job_packs]

    async def limit(self, asked: int | None) -> int:
        folder = self._current_folder
        used = self.used
        return await self._on_disk_thread(lambda: cache_folder.limit_for(folder, self._settings.load(), used, asked))

    def _free(self, limit: int) -> int:
        headers = len(packs.HEADER) * (8 + limit // _PACK_BYTES)  # for packs that will be created
        return limit - self.used - self._reserved - headers

    def has_room(self, limit: int) -> bool:
        return self._free(limit) >= GRAIN

    async def reserve(self, wanted: int, limit: int) -> int:
        """Reserves space, and returns the number of bytes granted. That is all of `wanted` if it fits.

        If it does not fit, this waits for other reservations, since they may use less than they reserved. When there
        are none left, it grants the remaining space, rounded down to a multiple of `GRAIN`.
        """
        while (free := self._free(limit)) < wanted and self._reserved:
            self._released.clear()
            await self._released.wait()
        granted = wanted if free >= wanted else max(0, free - free % GRAIN)
        self._reserved += granted
        return granted

    def release(self, size: int) -> None:
        self._reserved -= size
        self._released.set()

    # Chunks

    async def store(self, job: int, path: bytes, start: int, data: bytes) -> Chunk:
        """Encrypts the data and writes it to a pack.

        The caller must hold a reservation for the data. The chunk counts as cached only after a call to `note`.
        """
        work = functools.partial(packs.seal, self._cipher, data, _label(start, path))
        stored, seal = work() if len(data) <= _INLINE else await self._on_disk_thread(work)
        pack = await self._pack_to_fill(job)
        offset = pack.size
        pack.size += len(stored)
        await self._on_disk_thread(lambda: pack.write(offset, stored))
        return Chunk(start, len(data), pack.path.name, offset, len(stored), seal)

    async def store_small_files(self, job: int, files: Sequence[tuple[bytes, bytes]]) -> None:
        """Stores and notes whole files, given as path and data, with one write. The caller must hold a reservation."""
        sealed = [packs.seal(self._cipher, data, _label(0, path)) for path, data in files]
        together = b"".join(stored for stored, _ in sealed)
        pack = await self._pack_to_fill(job)
        offset, pack_name = pack.size, pack.path.name
        pack.size += len(together)
        await self._on_disk_thread(functools.partial(pack.write, offset, together))
        for (path, data), (stored, seal) in zip(files, sealed, strict=True):
            self.note(job, path, Chunk(0, len(data), pack_name, offset, len(stored), seal), b"")
            offset += len(stored)

    async def _pack_to_fill(self, job: int) -> Pack:
        async with self._opening:
            job_packs = self._packs.setdefault(job, {})
            if not (pack := next(reversed(job_packs.values()), None)) or pack.size >= _PACK_BYTES:
                pack = Pack(self._current_folder / f"{secrets.token_hex(12)}.pack", len(packs.HEADER))
                await self._on_disk_thread(pack.create)
                job_packs[pack.path.name] = pack
            return pack

    def note(self, job: int, path: bytes, chunk: Chunk, sha256: bytes) -> None:
        self._database.later(
            "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            job,
            path,
            chunk.start,
            chunk.size,
            chunk.pack,
            chunk.offset,
            chunk.length,
            chunk.seal,
            sha256,
        )

    async def chunks_of(self, job: int, path: bytes) -> list[Chunk]:
        query = (
            "SELECT start, size, pack, offset, length, seal, sha256 FROM chunks WHERE job=? AND path=? ORDER BY start"
        )
        return [Chunk(*row) for row in await self._database.peek(query, job, path)]

    async def chunks_of_small_files(
        self, job: int, folder: bytes, first: bytes, last: bytes
    ) -> dict[bytes, list[Chunk]]:
        """Returns the chunks of the small files in a folder, from the path `first` to the path `last`."""
        query = f"""SELECT survey.path, start, chunks.size, pack, offset, length, seal
            FROM survey INDEXED BY survey_by_folder CROSS JOIN chunks USING (job, path)
            WHERE job = ? AND folder = ? AND survey.path BETWEEN ? AND ? AND survey.size <= {BLOCK} ORDER BY start"""
        found: dict[bytes, list[Chunk]] = {}
        for path, *row in await self._database.peek(query, job, folder, first, last):
            found.setdefault(path, []).append(Chunk(*row))
        return found

    async def last_path(self, job: int) -> bytes | None:
        """Returns the last path, in the order of bytes, that has data in the cache."""
        path: bytes | None = (await self._database.rows("SELECT max(path) FROM chunks WHERE job = ?", job))[0][0]
        return path

    async def fetch(self, job: int, path: bytes, chunk: Chunk) -> bytes:
        """Returns the decrypted data of a chunk. Raises `Damaged` if the chunk is missing or has changed."""
        pack, cipher, label = self._pack_of(job, chunk), self._cipher, _label(chunk.start, path)
        if chunk.size > _INLINE:
            return await self._on_disk_thread(lambda: packs.unseal(cipher, pack.read([chunk])[0], chunk, label))
        # Small reads from the same turn of the event loop share one call on a disk thread.
        if not self._small_reads:
            wanted: list[tuple[Pack, Chunk]] = []
            self._small_reads = wanted, SharedTask(self._read_together(wanted))
        wanted, reading = self._small_reads
        index = len(wanted)
        wanted.append((pack, chunk))
        return packs.unseal(cipher, (await reading.result())[index], chunk, label)

    async def fetch_many(self, job: int, chunks: Sequence[tuple[bytes, Chunk]]) -> list[bytes]:
        """Like `fetch`, for many small chunks. Each is given with the path of its file."""
        wanted = [(self._pack_of(job, chunk), chunk) for _, chunk in chunks]
        stored = await self._on_disk_thread(lambda: _read_all(wanted))
        pairs = zip(chunks, stored, strict=True)
        return [packs.unseal(self._cipher, data, chunk, _label(chunk.start, path)) for (path, chunk), data in pairs]

    def _pack_of(self, job: int, chunk: Chunk) -> Pack:
        if not (pack := self._packs.get(job, {}).get(chunk.pack)):
            raise Damaged
        return pack

    async def _read_together(self, wanted: list[tuple[Pack, Chunk]]) -> list[bytes]:
        self._small_reads = None
        return await self._on_disk_thread(lambda: _read_all(wanted))

    def forget_file(self, job: int, path: bytes) -> None:
        self._database.later("DELETE FROM chunks WHERE job = ? AND path = ?", job, path)

    async def flush_load(self, job: int) -> None:
        """Flushes a job's load to the disk, since the user may unplug the disk next."""
        for pack in list(self._packs.get(job, {}).values()):
            await self._on_disk_thread(pack.flush)

    async def drop(self, job: int) -> None:
        """Removes a job's load from the cache. If its packs cannot be reached now, the next `open` removes them."""
        self._database.later("DELETE FROM chunks WHERE job = ?", job)
        await self._database.flush()
        for pack in list(self._packs.get(job, {}).values()):
            try:
                await self._on_disk_thread(functools.partial(_remove, pack))
            except (MustPause, Damaged):
                self._folder = None
                break
        self._packs.pop(job, None)
        self._released.set()


def _label(start: int, path: bytes) -> bytes:
    return b"%d:%s" % (start, path)


def _read_all(wanted: Sequence[tuple[Pack, Chunk]]) -> list[bytes]:
    runs = itertools.groupby(wanted, key=lambda pair: pair[0])
    return [stored for pack, run in runs for stored in pack.read(chunk for _, chunk in run)]


def _remove(pack: Pack) -> None:
    pack.path.unlink(missing_ok=pack.path.parent.is_dir())


def _take_stock(folder: Path, recorded: list[tuple[int, str, int]]) -> dict[int, dict[str, Pack]]:
    known = {name: (job, end) for job, name, end in recorded}
    stock: dict[int, dict[str, Pack]] = {}
    for path in folder.glob("*.pack"):
        if path.name not in known:
            path.unlink()
            continue
        job, end = known[path.name]
        with path.open("r+b") as file:
            if file.seek(0, 2) > end:
                file.truncate(end)
        stock.setdefault(job, {})[path.name] = Pack(path, end)
    return stock
