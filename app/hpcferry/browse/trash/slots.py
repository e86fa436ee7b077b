"""The layout of a trash. Each deletion gets a folder, its slot, and a record SLOT.json that says where it came from."""

import contextlib
import json
import secrets
import time

from hpcferry.browse.explore import excerpt
from hpcferry.browse.trash.folders import make_private_folder
from hpcferry.copy.gate.remove_at_destination import remove_if_empty
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths

_VERSION = 1
_LARGEST_RECORD = 32 << 10


def _record_of(slot: bytes) -> bytes:
    return slot + b".json"


async def make_slot(endpoint: Endpoint, trash: bytes, folder: bytes, now: int) -> bytes:
    """Makes a slot for entries of `folder`, and returns its path.

    The record names the folder relative to the folder that holds the trash, so it stays true if that is renamed.
    """
    name = f"{time.strftime('%Y-%m-%d-%H%M%S', time.localtime(now))}-{secrets.token_hex(4)}"
    slot = paths.join(trash, name.encode())
    relative = folder[len(paths.parent(trash)) :].lstrip(b"/")
    record = {"version": _VERSION, "folder": relative.decode("utf-8", "surrogateescape"), "deleted": now}
    try:
        await make_private_folder(endpoint, slot)
        await endpoint.write_small(_record_of(slot), json.dumps(record).encode() + b"\n")
    except FileError:
        await remove_slot_if_empty(endpoint, slot)
        raise
    return slot


async def read_record(endpoint: Endpoint, slot: bytes) -> tuple[bytes, int] | None:
    """Returns the folder that a slot's entries came from, and when. Returns None if the record cannot be used.

    The folder is never outside of the folder that holds the trash, whatever the record says.
    """
    with contextlib.suppress(FileError, ValueError, RecursionError):
        match json.loads((await excerpt(endpoint, _record_of(slot), 0, _LARGEST_RECORD)).data):
            case {"version": 1, "folder": str(text), "deleted": int(deleted)} if 0 <= deleted < 1 << 40:
                top = paths.parent(paths.parent(slot))
                relative = text.encode("utf-8", "surrogateescape")
                if not relative:
                    return top, deleted
                if all(map(paths.is_plain_name, relative.split(b"/"))):
                    return paths.join(top, relative), deleted
    return None


async def remove_slot_if_empty(endpoint: Endpoint, slot: bytes) -> None:
    """Removes an empty slot and its record, and then the trash if that is empty too. Ignores errors."""
    await remove_if_empty(endpoint, slot)
    with contextlib.suppress(FileError):
        if not await endpoint.find(slot):
            await discard(endpoint, _record_of(slot))
            await remove_if_empty(endpoint, paths.parent(slot))
