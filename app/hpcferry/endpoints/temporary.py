"""The names of our own temporary files at a site, and removing such files."""

import contextlib
import random
from collections.abc import Collection, Iterable

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.system.tasks import all_of

_PREFIX = b".hpcferry-"
# A third ending, ".old", is not disposable: it marks a user's file that is being replaced.
_DISPOSABLE_ENDINGS = (b".part", b".probe")


def temporary_name(tag: str, ending: bytes = b"part") -> bytes:
    """Returns a new name. `tag` belongs to one job, so that the job can find what it has left behind.

    The name does not contain the file's own name, which may already be as long as a name can be.
    """
    return b"%s%s-%012x.%s" % (_PREFIX, tag.encode(), random.getrandbits(48), ending)


def is_temporary_name(name: bytes) -> bool:
    """Whether the name is that of a temporary file or folder of any job, finished or not."""
    return name.startswith(_PREFIX) or (_PREFIX in name and name.endswith(b".old"))


def is_disposable_name(name: bytes) -> bool:
    """Whether the name is that of a draft, a marker or a trial file of some job."""
    return name.startswith(_PREFIX) and name.endswith(_DISPOSABLE_ENDINGS)


def is_temporary_of_job(name: bytes, tag: str) -> bool:
    """Whether the name is that of a draft, a marker or a trial file of the job with this tag."""
    return name.startswith(b"%s%s-" % (_PREFIX, tag.encode())) and name.endswith(_DISPOSABLE_ENDINGS)


def is_marker(entry: Entry) -> bool:
    """Whether the entry is a temporary file of some job, and contains none of the user's data."""
    return is_disposable_name(entry.name) and (not entry.size or entry.name.endswith(b".probe"))


async def remove_temporary(endpoint: Endpoint, path: bytes) -> None:
    """Removes a temporary file of ours. All other files are the user's, and only the gate removes those."""
    if b"/" + _PREFIX not in path:
        raise ValueError(f"{path!r} is no temporary file")
    await endpoint.remove(path)


async def discard(endpoint: Endpoint, path: bytes) -> None:
    """Like `remove_temporary`, but ignores a failure, because the error that led here matters more."""
    with contextlib.suppress(FileError):
        await remove_temporary(endpoint, path)


async def remove_leftovers(
    endpoint: Endpoint, folder: bytes, names: Iterable[bytes], tag: str, keep: Collection[bytes] = ()
) -> None:
    """Removes the job's temporary files among the `names` in a folder."""
    leftovers = [name for name in names if is_temporary_of_job(name, tag) and name not in keep]
    await all_of(discard(endpoint, paths.join(folder, name)) for name in leftovers)
