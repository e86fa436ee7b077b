"""Giving copies the times and permissions of their sources, where nothing else about them differs."""

import stat
from collections.abc import Mapping

from hpcferry.copy.tally import Tally
from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import UNKNOWN_TIME, Entry, Kind
from hpcferry.model.jobs.hop import Side
from hpcferry.sync.roots import SyncRoots
from hpcferry.system.tasks import in_batches


def folder_needs_aligning(source: Entry, copy: Entry, *, may_open: bool) -> bool:
    return source.mtime not in (UNKNOWN_TIME, copy.mtime) or _folder_mode(source, copy.mode, may_open) != copy.mode


def _folder_mode(source: Entry, mode_there: int, may_open: bool) -> int:
    """Returns the mode for a folder's copy. Only with `may_open` can group and others gain permissions."""
    allowed = 0o1777 if may_open else 0o1700 | mode_there & 0o077
    return source.mode & allowed | mode_there & stat.S_ISGID


async def align(
    destination: Endpoint,
    roots: SyncRoots,
    pairs: Mapping[bytes, tuple[Entry, Entry]],
    tally: Tally,
    *,
    with_modes: bool,
    may_open: bool,
) -> None:
    """Gives each copy the time and permissions of its source, except a file that has changed since the comparison.

    `pairs` contains each source and its copy, as they were compared.
    """
    link_check = LinkCheck(destination)

    async def align_one(relative: bytes) -> None:
        source, copy = pairs[relative]
        path = roots.path(Side.DESTINATION, relative)
        try:
            await link_check.require(paths.parent(path))
            now = await destination.stat(path)
            if now.kind is copy.kind is Kind.FOLDER:
                mode = _folder_mode(source, now.mode, may_open)
                mtime = now.mtime if source.mtime == UNKNOWN_TIME else source.mtime
            elif now.matches(copy):
                mode, mtime = source.mode & 0o777, source.mtime
            else:
                return
            await set_attributes(destination, path, mode if with_modes and mode != now.mode else None, mtime)
        except FileError:
            tally.warn(f"Some times or permissions could not be kept on {destination.label}.")

    if destination.attributes:
        await in_batches(align_one, list(pairs))
