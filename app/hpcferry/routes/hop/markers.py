"""Where a move on the hop route puts the markers that prove its two sides to be different folders.

It cannot look at both sides at once, and its last visit is to the source. So the markers lie at the source, one in each
folder, and the destination must not show them.
"""

import contextlib

from hpcferry.copy import overlap
from hpcferry.copy.gate.delete_sources import SourceGate
from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, remove_temporary
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.routes.hop.hop_log import HopLog, MoveState, SurveyedEntry
from hpcferry.system.tasks import for_each


def inside(tag: str) -> bytes:
    """Returns the name of the marker in each folder that is moved."""
    return b".hpcferry-%s-source.part" % tag.encode()


def beside(tag: str) -> bytes:
    """Returns the name of the marker in each folder that holds a named source."""
    return b".hpcferry-%s-parent.part" % tag.encode()


async def put(source: Endpoint, gate: SourceGate, folder: bytes, name: bytes) -> bool:
    """Returns whether the marker is there now."""
    path = paths.join(folder, name)
    with contextlib.suppress(FileError):
        await gate.in_folder(folder, lambda: source.write_small(path, b""))
        return True
    with contextlib.suppress(FileError):
        return await source.find(path) is not None
    return False


async def require_unseen(destination: Endpoint, job: StoredJob) -> None:
    """Raises `Refused` if the destination folder shows a marker, or lies in a folder that does."""
    request = job.request
    folder, source = request.destination.path, request.sources[0]
    if await overlap.find_marker(destination, paths.join(source, inside(job.tag)), not_in=paths.lineage(folder)):
        raise overlap.refusal(request, folder, overlap.inside(source))
    if await overlap.find_marker(destination, paths.join(paths.parent(source), beside(job.tag)), not_in=[folder]):
        raise overlap.refusal(request, folder, overlap.same_as(paths.parent(source)))


async def is_still_in(source: Endpoint, folder: bytes, tag: str) -> bool:
    """If the marker is gone, it proves nothing that the destination has not shown it."""
    return any([await source.find(paths.join(folder, name)) for name in (inside(tag), beside(tag))])


async def remove_all(source: Endpoint, gate: SourceGate, job: StoredJob, log: HopLog) -> None:
    """A folder that stays also gets back the time that it had before the marker came."""
    link_check = LinkCheck(source)

    async def remove(folder: SurveyedEntry) -> None:
        with contextlib.suppress(FileError):
            await link_check.require(folder.path)
            marker = paths.join(folder.path, inside(job.tag))
            await gate.in_folder(folder.path, lambda: remove_temporary(source, marker))
            if folder.fate is not MoveState.COPIED:
                await set_attributes(source, folder.path, mtime=folder.mtime)

    if log.record.marked:
        await for_each(log.folders(), remove, 64)
        for parent in {paths.parent(path) for path in job.request.sources}:
            await discard(source, paths.join(parent, beside(job.tag)))
