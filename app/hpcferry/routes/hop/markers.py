"""How a move on the hop route proves that its two sides differ.

It cannot look at both at once, and its last visit is to the source. So the markers lie at the source, one in each
folder, and the destination must not show them.
"""

import contextlib

from hpcferry.copy.gate.sources import SourceGate
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, remove_temporary, write_small
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.jobs import JobRecord
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.routes.hop.hop_log import HopLog, MoveState, SurveyedEntry
from hpcferry.system.tasks import for_each


def inside(tag: str) -> bytes:
    """In each folder that is moved."""
    return b".hpcferry-%s-source.part" % tag.encode()


def beside(tag: str) -> bytes:
    """In the folders that hold the named sources."""
    return b".hpcferry-%s-parent.part" % tag.encode()


async def put(source: Endpoint, gate: SourceGate, folder: bytes, name: bytes) -> bool:
    path = paths.join(folder, name)
    with contextlib.suppress(FileError):
        await gate.in_folder(folder, lambda: write_small(source, path, b""))
        return True
    with contextlib.suppress(FileError):
        return await source.find(path) is not None
    return False


async def still_in(source: Endpoint, folder: bytes, tag: str) -> bool:
    """If it is gone, the destination's not showing it has proved nothing."""
    return any([await source.find(paths.join(folder, name)) for name in (inside(tag), beside(tag))])


async def remove_all(source: Endpoint, gate: SourceGate, record: JobRecord, hop: HopLog) -> None:
    real = LinkCheck(source)

    async def remove(folder: SurveyedEntry) -> None:
        with contextlib.suppress(FileError):
            await real.require(folder.path)
            marker = paths.join(folder.path, inside(record.tag))
            await gate.in_folder(folder.path, lambda: remove_temporary(source, marker))
            if folder.fate is not MoveState.COPIED:
                await source.set_attributes(folder.path, mtime=folder.mtime)

    if hop.record.marked:
        await for_each(hop.folders(), remove, 64)
        for parent in {paths.parent(path) for path in record.request.sources}:
            await discard(source, paths.join(parent, beside(record.tag)))
