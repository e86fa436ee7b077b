"""Renames and replaces files.

MOVE could replace a file in one request. But it would also delete a folder that has just taken the name, and some
servers lose the old file if the request fails. So the old file is renamed first, and is looked at before it goes.
"""

import contextlib
import re

from hpcferry.endpoints.temporary import temporary_name
from hpcferry.endpoints.upload import UploadRules
from hpcferry.endpoints.webdav import listing
from hpcferry.endpoints.webdav.api import Api
from hpcferry.endpoints.webdav.plain_requests import delete_ours, move
from hpcferry.endpoints.webdav.trials import Trials
from hpcferry.model.errors import ChangedMeanwhile, FileError, NameTaken, NotFound, OutOfSpace, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.text import shown

_RISKY_IN_A_NAME = re.compile(rb"[?#;\\\x00-\x1f]|%(?=[0-9A-Fa-f]{2})")
_MOST_BYTES_OF_THE_OLD_NAME = 150


def aside_of(path: bytes, private_name: bytes) -> bytes:
    """Returns a path for putting something aside. It begins with the old name, so that a person can recognize it."""
    folder, name = paths.split(path)
    start = _RISKY_IN_A_NAME.sub(b"_", name)[:_MOST_BYTES_OF_THE_OLD_NAME].decode(errors="ignore").encode()
    return paths.join(folder, start + private_name.rpartition(b".")[0] + b".old")


class Renamer:
    replaces_atomically = False

    def __init__(self, api: Api, trials: Trials) -> None:
        self._api = api
        self._trials = trials

    async def problem_with(self, new: bytes, tag: str) -> FileError | None:
        """Returns an error if MOVE would give a file another name than `new`."""
        for text in sorted(set(_RISKY_IN_A_NAME.findall(new))):
            folder = next(step for step in paths.lineage(new)[::-1] if not _RISKY_IN_A_NAME.search(step))
            if not await self._trials.renames_with(b"%41" if text == b"%" else text, folder, tag):
                reason = f"This server cannot safely give a file a path that contains “{shown(text)}”."
                return FileError(new, reason, "Rename it, or send it to another system.")
        return None

    async def require_usable(self, new: bytes, tag: str) -> None:
        if problem := await self.problem_with(new, tag):
            raise problem

    async def rename_to_free_name(self, old: bytes, new: bytes) -> None:
        if not listing.is_utf8(paths.basename(new)):
            raise FileError(new, "A name on a WebDAV server must be valid UTF-8.", "Use another name.")
        entry = await listing.stat(self._api, old)
        await self.require_usable(new, "any")
        await self._move(old, new, is_folder=entry.kind is Kind.FOLDER)

    async def _move(self, old: bytes, new: bytes, *, is_folder: bool = False, rename_refuses: bool = False) -> None:
        if not rename_refuses and await listing.find(self._api, new):
            raise NameTaken(new)
        await move(self._api, old, new, is_folder=is_folder)

    async def replace(self, old: bytes, new: bytes) -> None:
        raise Unsupported(new, f"{self._api.label} cannot replace a file in one step.")

    async def put_in_place(self, draft: bytes, target: bytes, replacing: Entry | None, rules: UploadRules) -> None:
        await self.require_usable(target, rules.tag)
        await self._api.start_unstoppable(self._put_in_place(draft, target, replacing, rules)).result()

    async def _put_in_place(self, draft: bytes, target: bytes, replacing: Entry | None, rules: UploadRules) -> None:
        api, rename_refuses = self._api, rules.manners.rename_refuses
        if not replacing:
            await self._move(draft, target, rename_refuses=rename_refuses)
            return
        aside = aside_of(target, paths.basename(draft))  # a second try finds it again, also without a journal
        present = await listing.find(api, target)
        if present and (present.kind is not Kind.FILE or not present.unchanged_since(replacing)):
            raise ChangedMeanwhile(target)
        if rules.asides:
            await rules.asides.note_aside(target, aside)
        try:
            if present:
                await move(api, target, aside)
                if not (await listing.stat(api, aside)).matches(present):
                    raise ChangedMeanwhile(target)
            await self._move(draft, target, rename_refuses=rename_refuses)
        except (FileError, OutOfSpace):
            try:
                await self.put_back(aside, target)
            finally:
                # If the name is taken by now, a later recovery would delete the old file.
                if rules.asides and await listing.find(api, target):
                    rules.asides.clear_aside(target)
            raise
        try:
            with contextlib.suppress(NotFound):
                await delete_ours(api, aside)
        except FileError as error:
            raise FileError(
                aside, "The old file is kept under this name.", "Retry, so that HPC Ferry can clean this up."
            ) from error
        if rules.asides:
            rules.asides.clear_aside(target)

    async def put_back(self, aside: bytes, path: bytes) -> None:
        try:
            if found := await listing.find(self._api, aside):
                await self.require_usable(path, "any")
                await self._move(aside, path, is_folder=found.kind is Kind.FOLDER)
        except FileError as error:
            reason = f"It could not get its name “{shown(paths.basename(path))}” back, and is kept under this name."
            raise FileError(aside, reason, "Rename it, or delete it.") from error

    async def recover_aside(self, path: bytes, aside: bytes) -> None:
        found = await listing.find(self._api, aside)
        if found and not await listing.find(self._api, path):
            await self.put_back(aside, path)
        elif found and found.kind is Kind.FILE:
            await delete_ours(self._api, aside)

    async def put_aside(self, path: bytes, *, is_folder: bool) -> bytes:
        """Gives something a private name, under which no other program changes it. Returns the new path."""
        aside = aside_of(path, temporary_name("any"))
        await self.require_usable(aside, "any")
        await move(self._api, path, aside, is_folder=is_folder)
        return aside
