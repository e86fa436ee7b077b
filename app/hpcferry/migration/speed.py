"""Measuring each leg between this computer and a site, over the channels that transfers use."""

import asyncio
import contextlib
import functools
import os
import secrets
import statistics
import time
from collections.abc import Awaitable, Callable

from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.temporary import discard, temporary_name, write_small
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.segments import BLOCK
from hpcferry.model.sites.speed import Measure, Speeds
from hpcferry.system.tasks import all_of

SAMPLES = 5
SAMPLE_SECONDS = 0.5
_STEP = 128 << 10
_LARGEST = 64 * BLOCK


async def measure_site(
    endpoint: SftpEndpoint, folder: bytes, speeds: Speeds, changed: Callable[[], None], *, short: bool = False
) -> None:
    """The `short` one measures only what a transfer does: several streams, to and from the disk."""
    await endpoint.capacity()
    site, channels, noise = endpoint.label, len(endpoint.session.data), os.urandom(_STEP)
    path = paths.join(await endpoint.resolve(folder), temporary_name(secrets.token_hex(4)))
    trips = [await _timed(lambda: endpoint.stat(paths.parent(path))) for _ in range(SAMPLES)]
    speeds.round_trips[site] = trip = statistics.median(trips)
    held = 0

    async def sample(target: bytes, upload: bool, streams: int, size: int) -> float:
        nonlocal held
        size = min(size, held) if target == path and not upload else size
        offsets, hint = range(0, size, _STEP), (streams - 1) * BLOCK + 1
        with contextlib.ExitStack() as opened:
            step: Callable[[int], Awaitable[object]]
            if upload:
                opened.callback((writer := await endpoint.open_writer(target, hint, create=False)).release)
                step = functools.partial(writer.write, data=noise)
            else:
                opened.callback((reader := await endpoint.open_reader(target, hint)).release)
                step = functools.partial(reader.read, size=_STEP)
            seconds = await _timed(lambda: all_of(map(step, offsets)))
        held = max(held, len(offsets) * _STEP * (target == path and upload))
        return len(offsets) * _STEP / max(seconds - trip, seconds / 2)

    try:
        await write_small(endpoint, path, b"")
        places = [(path, True), (path, False)]
        if not short and await endpoint.session.shell() and not endpoint.session.shell_is_elsewhere:
            places += [(b"/dev/null", True), (b"/dev/urandom", False)]
        for target, upload in places:
            for streams in [channels] if short else sorted({1, channels}, reverse=True):
                size = 2 * _STEP
                for _ in range(2):  # to find a size that takes about the time of a sample
                    size = max(size, min(_LARGEST, int(await sample(target, upload, streams, size) * SAMPLE_SECONDS)))
                rates = [await sample(target, upload, streams, size) for _ in range(SAMPLES)]
                speeds.measures.append(Measure(site, upload, target == path, streams, statistics.median(rates)))
                changed()
    except FileError as error:
        speeds.notes.append(f"At {site}, the test stopped short. {error.message}")
    finally:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(30):
                await endpoint.settle()
                await discard(endpoint, path)


async def _timed(work: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await work()
    return time.perf_counter() - start
