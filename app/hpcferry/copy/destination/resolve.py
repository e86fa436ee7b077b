"""Finding the absolute path of a destination folder, which may not exist yet."""

import contextlib

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError, NotFound, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.text import shown
from hpcferry.system.tasks import both


async def resolve_destination(endpoint: Endpoint, path: bytes) -> tuple[bytes, list[bytes]]:
    """Returns the folder's path, and the folders that are missing on the way to it."""
    path = await endpoint.expand(path)

    async def is_existing_folder() -> bool:
        """Returns whether the path is a folder. Runs while the path is resolved, to save a round trip."""
        with contextlib.suppress(FileError):
            return path.startswith(b"/") and (await endpoint.stat(path)).kind is Kind.FOLDER
        return False

    (folder, missing), is_folder = await both(resolve_as_far_as_it_exists(endpoint, path), is_existing_folder())
    nearest = paths.parent(missing[0]) if missing else folder
    if not is_folder and (await endpoint.stat(nearest)).kind is not Kind.FOLDER:
        raise Refused(f"{shown(nearest)} on {endpoint.label} is not a folder.", "Name the folder to put things into.")
    for new_folder in missing:
        if problem := endpoint.name_problem(paths.basename(new_folder)):
            raise FileError(new_folder, problem)
    return folder, missing


async def resolve_as_far_as_it_exists(endpoint: Endpoint, path: bytes) -> tuple[bytes, list[bytes]]:
    """Returns the absolute path, and the folders on that path that do not exist."""
    try:
        return await endpoint.resolve(path), []
    except NotFound:
        parent, name = paths.split(path)
        if name in (b"", b".."):
            raise
    folder, missing = await resolve_as_far_as_it_exists(endpoint, parent)
    if name == b".":
        return folder, missing
    return paths.join(folder, name), [*missing, paths.join(folder, name)]
