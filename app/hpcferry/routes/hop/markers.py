"""The markers that prove that the two sides of a move on the hop route are different folders.

A hop cannot look at both sides at once, and a move's last visit is to the source. So the markers are put at the source,
one in each folder, and they must not be visible at the destination.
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
    """Returns the name of the marker in each folder that contains a named source."""
    return b".hpcferry-%s-parent.part" % tag.encode()


def spellings(name: bytes) -> tuple[bytes, bytes]:
    """Returns a marker's usual name, and its name at a site such as Nextcloud, which refuses the ending ".part"."""
    return name, name.removesuffix(b".part") + b".probe"


def _name_at(source: Endpoint, name: bytes) -> bytes:
    return spellings(name)[1] if source.name_problem(name) else name


async def put(source: Endpoint, gate: SourceGate, folder: bytes, name: bytes) -> bool:
    """Creates a marker in a folder. Returns whether the marker exists now."""
    path = paths.join(folder, _name_at(source, name))
    with contextlib.suppress(FileError):
        await gate.in_folder(folder, lambda: source.write_small(path, b""))
        return True
    with contextlib.suppress(FileError):
        return await source.find(path) is not None
    return False


async def require_unseen(destination: Endpoint, job: StoredJob) -> None:
    """Raises `Refused` if a marker shows that the destination folder is a source's folder, or is inside a source."""
    request = job.request
    folder, source = request.destination.path, request.sources[0]
    for name in spellings(inside(job.tag)):
        if await overlap.find_marker(destination, paths.join(source, name), not_in=paths.lineage(folder)):
            raise overlap.refusal(request, folder, overlap.inside(source))
    for name in spellings(beside(job.tag)):
        if await overlap.find_marker(destination, paths.join(paths.parent(source), name), not_in=[folder]):
            raise overlap.refusal(request, folder, overlap.same_as(paths.parent(source)))


async def is_still_in(source: Endpoint, folder: bytes, tag: str) -> bool:
    """Returns whether the folder at the source still has its marker.

    If the marker was removed, its absence at the destination proves nothing.
    """
    return any([await source.find(paths.join(folder, _name_at(source, name))) for name in (inside(tag), beside(tag))])


async def remove_all(source: Endpoint, gate: SourceGate, job: StoredJob, log: HopLog) -> None:
    """Removes the job's markers. Each folder that the move will not remove gets its original time back."""
    link_check = LinkCheck(source)

    async def remove(folder: SurveyedEntry) -> None:
        with contextlib.suppress(FileError):
            await link_check.require(folder.path)
            marker = paths.join(folder.path, _name_at(source, inside(job.tag)))
            await gate.in_folder(folder.path, lambda: remove_temporary(source, marker))
            if folder.fate is not MoveState.COPIED:
                await set_attributes(source, folder.path, mtime=folder.mtime)

    if log.record.marked:
        await for_each(log.folders(), remove, 64)
        for parent in {paths.parent(path) for path in job.request.sources}:
            await discard(source, paths.join(parent, _name_at(source, beside(job.tag))))
