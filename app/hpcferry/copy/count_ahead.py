"""Counts the source beside a pass, so that the totals do not wait behind large files.

The pass itself takes several requests to both sites for each folder, and they queue behind its data. This count only
lists the source, and its requests overtake the data. Nothing but the display depends on it.
"""

import asyncio
import contextlib
import time
from collections.abc import Mapping

from hpcferry.copy.scope import Scope
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FerryError, FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import BLOCK

LOOK_SECONDS = 1.0
_LONG_SCAN_SECONDS = 60
_ENTRIES_BETWEEN_BREAKS = 1000


async def count_ahead(source: Endpoint, named: Mapping[bytes, Entry], scope: Scope, tally: Tally) -> None:
    """Counts the named folders if the pass is slow to do so. Never returns, so cancel it when the pass ends."""
    if await _is_needed(tally):
        with contextlib.suppress(FerryError):  # the pass meets the same trouble, and reports it
            await _count(source.overtaking(), named, scope, tally)
    await asyncio.Event().wait()


async def _is_needed(tally: Tally) -> bool:
    """Waits until that is known. Listing twice has a cost, so a pass that sends only small files gets a long time."""
    began = time.monotonic()
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        if not tally.scanning or tally.frozen_progress:
            return False
        sends_large_file = any((file.size or 0) > BLOCK for file in tally.activity.largest_files(1))
        if sends_large_file or time.monotonic() - began > _LONG_SCAN_SECONDS:
            return True


async def _count(source: Endpoint, named: Mapping[bytes, Entry], scope: Scope, tally: Tally) -> None:
    async def count_folder(folder: bytes, relative: bytes) -> list[Place]:
        if not tally.scanning:
            return []
        try:
            entries = await source.list_roughly(folder)
        except FileError:
            return []
        files = size = 0
        folders: list[Place] = []
        for number, entry in enumerate(entries, 1):
            if number % _ENTRIES_BETWEEN_BREAKS == 0:
                await asyncio.sleep(0)
            below_named = paths.join(relative, entry.name)
            if not scope.concerns(folder, entry) or scope.rule_against(below_named, entry):
                continue
            if entry.kind is Kind.FOLDER:
                folders.append((paths.join(folder, entry.name), below_named))
            else:
                files += 1
                size += entry.data_size
        tally.ahead.add(folder, files, size)
        return folders

    await descend([(path, b"") for path, entry in named.items() if entry.kind is Kind.FOLDER], count_folder)
    tally.ahead.is_complete = True
