"""Finds out whether a write failed because a disk or quota is full. SFTP's error codes do not show that."""

import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import FileError, OutOfSpace, WriteFailed
from hpcferry.model.files import paths
from hpcferry.model.files.segments import BLOCK
from hpcferry.system.tasks import SharedTask

T = TypeVar("T")


class SpaceCheck:
    def __init__(self, endpoint: Endpoint, tag: str) -> None:
        self._endpoint = endpoint
        self._tag = tag
        self._trials: dict[bytes, SharedTask[bool]] = {}  # by folder

    async def require_room(self, folder: bytes) -> None:
        """Raises `OutOfSpace` if a test write fails. Files that have failed together share one test."""
        if folder not in self._trials or self._trials[folder].task.done():
            self._trials[folder] = SharedTask(self._has_room(folder))
        if not await self._trials[folder].result():
            raise OutOfSpace(self._endpoint.label, folder)

    async def guard(self, folder: bytes, create: Callable[[], Awaitable[T]]) -> T:
        """Creates something in a folder. If that fails although there is room, it tries once more."""
        try:
            return await create()
        except WriteFailed:
            await self.require_room(folder)
        return await create()

    async def finish_trials(self) -> None:
        """Waits until the running tests have removed their files."""
        for trial in list(self._trials.values()):
            await trial.result()

    async def _has_room(self, folder: bytes) -> bool:
        path = paths.join(folder, temporary_name(self._tag))
        has_room = True
        try:
            # The data is larger than any single write of ours. It is random, since a file system may compress.
            await self._endpoint.write_small(path, os.urandom(2 * BLOCK))
        except FileError as error:
            has_room = not isinstance(error, WriteFailed)
        await discard(self._endpoint, path)
        return has_room
