"""Setting times and permissions as far as an endpoint allows it."""

import contextlib
import stat
from collections.abc import AsyncIterator, Iterable

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import LinkCheck
from hpcferry.model.errors import FileError, Unsupported
from hpcferry.system.tasks import in_batches


async def set_attributes(endpoint: Endpoint, path: bytes, mode: int | None = None, mtime: int | None = None) -> None:
    """Sets the mode or the time of a path. Raises `FileError` if that fails, or if the endpoint cannot do it."""
    if not endpoint.attributes:
        raise Unsupported(path, f"{endpoint.label} cannot change times or permissions.")
    await endpoint.attributes.set_attributes(path, mode, mtime)


async def set_what_is_possible(
    endpoint: Endpoint, path: bytes, mode: int | None = None, mtime: int | None = None
) -> list[str]:
    """Sets the mode and the time, and returns which of "permissions" and "times" were refused.

    A server may refuse the whole request because of one value, so each value is then tried separately.
    """
    try:
        await set_attributes(endpoint, path, mode, mtime)
    except FileError:
        if mode is None:
            return ["times"]
        if mtime is None:
            return ["permissions"]
        refused = await set_what_is_possible(endpoint, path, mode=mode)
        return refused + await set_what_is_possible(endpoint, path, mtime=mtime)
    return []


@contextlib.asynccontextmanager
async def made_writable(endpoint: Endpoint, folders: Iterable[bytes]) -> AsyncIterator[None]:
    """Makes read-only folders writable for their owner, and restores their modes afterwards.

    This is needed because the copy of a read-only folder is read-only too.
    """
    modes_before: dict[bytes, int] = {}
    link_check = LinkCheck(endpoint)

    async def open_up(folder: bytes) -> None:
        with contextlib.suppress(FileError):
            mode = (await endpoint.stat(folder)).mode
            if mode & stat.S_IRWXU != stat.S_IRWXU:
                await link_check.require(folder)
                await set_attributes(endpoint, folder, mode=mode | stat.S_IRWXU)
                modes_before[folder] = mode

    await in_batches(open_up, list(folders))
    yield
    for folder, mode in modes_before.items():
        await set_what_is_possible(endpoint, folder, mode=mode)
