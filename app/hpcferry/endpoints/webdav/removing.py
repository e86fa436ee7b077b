"""Removes one file or one empty folder, although DELETE removes a folder with all that is in it."""

import dataclasses

from hpcferry.endpoints.temporary import is_disposable_name
from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import Api, Call, Reply
from hpcferry.endpoints.webdav.plain_requests import delete_ours, file_deletion, is_done
from hpcferry.endpoints.webdav.refusals import refusal
from hpcferry.endpoints.webdav.renaming import Renamer
from hpcferry.endpoints.webdav.trials import Trials
from hpcferry.model.errors import Denied, FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind


class Remover:
    def __init__(self, api: Api, trials: Trials, renamer: Renamer) -> None:
        self._api = api
        self._trials = trials
        self._renamer = renamer

    async def remove_file(self, path: bytes, version: bytes) -> None:
        api = self._api
        resource = await listing.look_at(api, path)
        # dCache tells no size for a draft whose upload has broken off, so a draft need not be readable.
        if is_disposable_name(paths.basename(path)) and resource.entry(b"").kind is not Kind.FOLDER:
            await delete_ours(api, path)
            return
        seen = listing.readable_entry(resource, path)
        if seen.kind is not Kind.FILE:
            raise FileError(path, "It is a folder, so it was not deleted as a file.")
        if version not in (b"", seen.version):
            raise _changed(path)
        etag = resource.exact_etag
        if await self._trials.guards_folders(paths.parent(path), has_etag=bool(etag)):
            reply = await self._delete_if_unchanged(file_deletion(path, etag), seen)
            if not reply or is_done(reply) or (reply.status == 404 and reply.was_repeated):
                return
            await self._require_unchanged(path, seen)
            if reply.status != 412:  # otherwise the server's listing shows another ETag than it compares with
                raise refusal(api.label, "DELETE", path, reply)
        await api.start_unstoppable(self._remove_under_private_name(path, seen)).result()

    async def _delete_if_unchanged(self, call: Call, seen: Entry) -> Reply | None:
        """Returns None if an earlier try, whose reply was lost, has deleted the file."""
        checked = dataclasses.replace(call, before_repeat=lambda: self._require_unchanged(call.path, seen))
        try:
            return await self._api.send(checked)
        except NotFound:
            return None

    async def _require_unchanged(self, path: bytes, seen: Entry) -> None:
        if not (await listing.stat(self._api, path)).unchanged_since(seen):
            raise _changed(path)

    async def remove_folder(self, path: bytes) -> None:
        if not paths.basename(path):
            raise FileError(path, "The top folder of a site cannot be deleted.")
        await self._require_empty(path)
        await self._api.start_unstoppable(self._remove_under_private_name(path, None)).result()

    async def _require_empty(self, path: bytes) -> None:
        if await listing.list_folder(self._api, path, most=1):
            raise FileError(path, "The folder is not empty.")

    async def _remove_under_private_name(self, path: bytes, file: Entry | None) -> None:
        """Renames the file or folder, so that nobody can change it any more, and then looks at it once more."""
        is_folder = file is None
        aside = await self._renamer.put_aside(path, is_folder=is_folder)
        try:
            if not file:
                await self._require_empty(aside)
            elif not (await listing.stat(self._api, aside)).matches(file):
                raise _changed(path)
            await delete_ours(self._api, aside, is_folder=is_folder)
        except FileError as error:
            await self._renamer.put_back(aside, path)
            if isinstance(error, Denied):
                raise Denied(path, error.advice) from error
            raise FileError(path, error.reason, error.advice) from error


def _changed(path: bytes) -> FileError:
    return FileError(path, "It has changed meanwhile, so it was not deleted.")
