"""Stored listings of the folders that panes have shown. They are used when a site is unreachable."""

import json
import time
import zlib

from hpcferry.journal.database import Database
from hpcferry.model.events import Listing
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.system.tasks import in_thread

MOST_LISTINGS = 2000
MOST_ENTRIES = 200_000  # in a single listing


async def remember(database: Database, config: bytes, asked: bytes, listing: Listing) -> None:
    """Stores a listing under its real path, and under the path that was `asked` for, which may be `~` or a link."""
    if len(listing.entries) > MOST_ENTRIES:
        return

    def pack() -> bytes:
        rows = [
            (entry.name.decode("latin-1"), entry.kind.value, entry.size, entry.mtime, entry.mode)
            for entry in listing.entries
        ]
        return zlib.compress(json.dumps(rows).encode(), 1)

    place = listing.location
    packed = await in_thread(pack)
    now = time.time()
    for path in {asked, place.path}:
        values = (config, place.site, path, place.path, now, listing.free_space, packed if path == place.path else None)
        database.later("INSERT OR REPLACE INTO listings VALUES (?, ?, ?, ?, ?, ?, ?)", *values)
    database.later(
        "DELETE FROM listings WHERE seen < (SELECT seen FROM listings ORDER BY seen DESC LIMIT 1 OFFSET ?)",
        MOST_LISTINGS,
    )


async def recall(database: Database, config: bytes, place: Location) -> Listing | None:
    query = """SELECT real.path, real.seen, real.free_space, real.entries FROM listings AS asked JOIN listings AS real
        ON (real.config, real.site, real.path) = (asked.config, asked.site, asked.leads_to)
        WHERE asked.config = ? AND asked.site = ? AND asked.path = ? AND real.entries IS NOT NULL"""
    for path, seen, free_space, packed in await database.rows(query, config, place.site, place.path):
        return Listing(Location(place.site, path), await in_thread(lambda: _unpack(packed)), free_space, True, seen)  # noqa: B023
    return None


def _unpack(packed: bytes) -> list[Entry]:
    rows = json.loads(zlib.decompress(packed))
    return [Entry(name.encode("latin-1"), Kind(kind), size, mtime, mode) for name, kind, size, mtime, mode in rows]
