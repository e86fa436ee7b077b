"""The single requests that change files. Each allows for an earlier try whose reply was lost."""

import contextlib
from collections.abc import Mapping

from hpcferry.endpoints.temporary import is_disposable_name
from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import Api, Call, Reply
from hpcferry.endpoints.webdav.refusals import refusal
from hpcferry.model.errors import FileError, NameTaken, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.units.durations import DAY


def time_header(mtime: int | None) -> dict[str, str]:
    """Returns the header with which Nextcloud and rclone set a file's time. Nextcloud refuses the first day of 1970."""
    return {"X-OC-Mtime": str(mtime)} if mtime is not None and mtime > DAY else {}


async def make_folder(api: Api, path: bytes) -> None:
    reply = await api.send(Call("MKCOL", path, is_folder=True))
    if reply.is_ok:
        return
    if reply.status != 507 and (found := await listing.find(api, path)):  # servers differ in how they say so
        if reply.was_repeated and found.kind is Kind.FOLDER:
            return
        raise NameTaken(path)
    raise refusal(api.label, "MKCOL", path, reply)


async def move(api: Api, old: bytes, new: bytes, *, is_folder: bool = False) -> None:
    """Renames without replacing. Replacing is never allowed, since it would delete a whole folder of that name."""
    headers = {"Destination": api.root.address_of(new, is_folder=is_folder), "Overwrite": "F"}
    reply = await api.send(Call("MOVE", old, headers, is_folder=is_folder))
    if is_done(reply):
        return
    is_taken = reply.status != 507 and await listing.find(api, new) is not None
    if not await listing.find(api, old):
        if is_taken and reply.was_repeated:
            return
        raise NotFound(old)
    if is_taken:
        raise NameTaken(new)
    await listing.stat(api, paths.parent(new))
    raise refusal(api.label, "MOVE", new, reply)


def is_done(reply: Reply) -> bool:
    """The status 207 to DELETE or MOVE lists what has failed."""
    return reply.is_ok and reply.status != 207


def file_deletion(path: bytes, etag: str = "") -> Call:
    """Returns a DELETE with two guards against hitting a folder. Most servers obey one of them."""
    return Call("DELETE", path, {"Depth": "0"} | ({"If-Match": etag} if etag else {}))


async def delete_ours(api: Api, path: bytes, *, is_folder: bool = False) -> None:
    """Deletes something under a private name of ours, which therefore cannot have changed."""
    headers: Mapping[str, str] = {} if is_folder else {"Depth": "0"}
    if is_disposable_name(paths.basename(path)):
        headers = {**headers, "X-NC-Skip-Trashbin": "true"}
    reply = await api.send(Call("DELETE", path, headers, is_folder=is_folder))
    if not (is_done(reply) or (reply.status == 404 and reply.was_repeated)):
        raise refusal(api.label, "DELETE", path, reply)


async def discard(api: Api, path: bytes, *, is_folder: bool = False) -> None:
    """Like `delete_ours`, but ignores a failure."""
    with contextlib.suppress(FileError):
        await delete_ours(api, path, is_folder=is_folder)
