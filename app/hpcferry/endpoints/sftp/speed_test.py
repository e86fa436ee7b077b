"""Measures the upload and download speeds of an SSH site, over the channels that transfers use."""

import asyncio
import contextlib
import functools
import os
import secrets
import statistics
import time
from collections.abc import Awaitable, Callable

from hpcferry.endpoints.file_system.calls import FileSystem
from hpcferry.endpoints.sftp.session import Session
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.segments import BLOCK
from hpcferry.model.sites.speed import Measurement, SpeedResults
from hpcferry.system.tasks import all_of

SAMPLES = 5
SAMPLE_SECONDS = 0.5
_STEP = 128 << 10
_LARGEST_SAMPLE = 64 * BLOCK


class SftpSpeedTest:
    def __init__(self, files: FileSystem, session: Session) -> None:
        self._files = files
        self._session = session

    async def measure(self, folder: bytes, speeds: SpeedResults, changed: Callable[[], None], *, short: bool) -> None:
        files, session = self._files, self._session
        await files.capacity()
        channels = len(session.data)
        path = paths.join(await files.resolve(folder), temporary_name(secrets.token_hex(4)))
        round_trips = [await _timed(lambda: files.stat(paths.parent(path))) for _ in range(SAMPLES)]
        speeds.round_trips[files.label] = statistics.median(round_trips)
        sampler = _Sampler(files, path, speeds.round_trips[files.label])
        try:
            await files.write_small(path, b"")
            legs = [(path, True), (path, False)]
            if not short and await session.shell() and not session.shell_is_elsewhere:
                legs += [(b"/dev/null", True), (b"/dev/urandom", False)]  # these do not use the disk
            for target, upload in legs:
                for streams in [channels] if short else sorted({1, channels}, reverse=True):
                    rate = await sampler.median_rate(target, upload, streams)
                    speeds.measures.append(Measurement(files.label, upload, target == path, streams, rate))
                    changed()
        except FileError as error:
            speeds.notes.append(f"At {files.label}, the test ended early. {error.message}")
        finally:
            with contextlib.suppress(Exception):
                async with asyncio.timeout(30):
                    await files.settle()
                    await discard(files, path)


class _Sampler:
    def __init__(self, files: FileSystem, test_file: bytes, round_trip: float) -> None:
        self._files = files
        self._test_file = test_file
        self._test_file_size = 0
        self._round_trip = round_trip
        self._noise = os.urandom(_STEP)

    async def median_rate(self, target: bytes, upload: bool, streams: int) -> float:
        size = 2 * _STEP
        for _ in range(2):  # these tries find a size that takes about SAMPLE_SECONDS
            rate = await self._rate(target, upload, streams, size)
            size = max(size, min(_LARGEST_SAMPLE, int(rate * SAMPLE_SECONDS)))
        return statistics.median([await self._rate(target, upload, streams, size) for _ in range(SAMPLES)])

    async def _rate(self, target: bytes, upload: bool, streams: int, size: int) -> float:
        if target == self._test_file and not upload:
            size = min(size, self._test_file_size)
        offsets = range(0, size, _STEP)
        size_hint = (streams - 1) * BLOCK + 1  # a file is opened on one channel for each block of this size
        with contextlib.ExitStack() as opened:
            step: Callable[[int], Awaitable[object]]
            if upload:
                writer = await self._files.open_writer(target, size_hint, create=False)
                opened.callback(writer.release)
                step = functools.partial(writer.write, data=self._noise)
            else:
                reader = await self._files.open_reader(target, size_hint)
                opened.callback(reader.release)
                step = functools.partial(reader.read, size=_STEP)
            seconds = await _timed(lambda: all_of(map(step, offsets)))
        if target == self._test_file and upload:
            self._test_file_size = max(self._test_file_size, len(offsets) * _STEP)
        return len(offsets) * _STEP / max(seconds - self._round_trip, seconds / 2)


async def _timed(work: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await work()
    return time.perf_counter() - start
