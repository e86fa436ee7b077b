"""Decides where a trash folder is, and makes sure that it belongs to the user alone.

A trash always lies in a folder above the deleted entry. So whoever can swap the trash could also swap the entry.
"""

import contextlib
import re

from hpcferry.copy.gate.remove_at_destination import remove_if_empty
from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError, NameTaken, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind

PRIVATE = 0o700
NOT_PRIVATE = "It cannot be used as a trash, because it is not a private folder of yours."


def places_for_trash(folder: bytes, home: bytes, user: str) -> list[bytes]:
    """Returns the folders that may hold the trash for entries of `folder`, in the order in which to try them.

    These are the home folder and the folders that are named after the user, such as /scratch/USER. The last is `folder`
    itself, which is certain to be on the same file system.
    """
    named_after_user = re.compile(rb"(?<![A-Za-z0-9])%s(?![A-Za-z0-9])" % re.escape(user.encode(errors="replace")))
    above = paths.lineage(folder)[:-1]
    return [*(path for path in above if path == home or named_after_user.search(paths.basename(path))), folder]


def is_private(entry: Entry) -> bool:
    return entry.kind is Kind.FOLDER and not entry.mode & 0o077


async def make_private_folder(endpoint: Endpoint, path: bytes) -> None:
    if not endpoint.folders:
        raise Unsupported(path, f"{endpoint.label} cannot store folders.")
    await endpoint.folders.make_folder(path, PRIVATE)


async def prepare_trash(endpoint: Endpoint, trash: bytes) -> None:
    """Makes the trash if it is missing. Raises `FileError` if other users could read what is put into it."""
    is_new = False
    if not (entry := await endpoint.find(trash)):
        with contextlib.suppress(NameTaken):
            await make_private_folder(endpoint, trash)
            is_new = True
            await set_attributes(endpoint, trash, mode=PRIVATE)  # some servers ignore the mode of a new folder
        entry = await endpoint.stat(trash)
    if not is_private(entry):
        if is_new:
            await remove_if_empty(endpoint, trash)
        raise FileError(trash, NOT_PRIVATE)
    if not is_new:
        try:
            await set_attributes(endpoint, trash, mode=entry.mode)  # only the owner may do this
        except FileError as error:
            raise FileError(trash, NOT_PRIVATE) from error
