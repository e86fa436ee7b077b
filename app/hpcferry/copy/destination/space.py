"""Telling a full disk or quota from other failures, which SFTP reports alike."""

import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import discard, temporary_name, write_small
from hpcferry.model.errors import FileError, OutOfSpace, WriteFailed
from hpcferry.model.files import paths
from hpcferry.model.files.segments import BLOCK
from hpcferry.system.tasks import SharedTask

T = TypeVar("T")


class SpaceCheck:
    def __init__(self, endpoint: Endpoint, tag: str) -> None:
        self._endpoint, self._tag = endpoint, tag
        self._trials: dict[bytes, SharedTask[bool]] = {}

    async def after_failure(self, folder: bytes) -> None:
        """Raises `OutOfSpace` if a test write fails too. Files that fail together share one test."""
        if folder not in self._trials or self._trials[folder].task.done():
            self._trials[folder] = SharedTask(self._has_room(folder))
        if not await self._trials[folder].result():
            raise OutOfSpace(self._endpoint.label, folder)

    async def guard(self, folder: bytes, create: Callable[[], Awaitable[T]]) -> T:
        """Make something in `folder`, with a second try if there turns out to be room."""
        try:
            return await create()
        except WriteFailed:
            await self.after_failure(folder)
        return await create()

    async def finish(self) -> None:
        """Let running tests remove their files."""
        for trial in list(self._trials.values()):
            await trial.result()

    async def _has_room(self, folder: bytes) -> bool:
        path, room = paths.join(folder, temporary_name(self._tag)), True
        try:
            # More than any one write of ours, and random, since a file system may compress.
            await write_small(self._endpoint, path, os.urandom(2 * BLOCK))
        except FileError as error:
            room = not isinstance(error, WriteFailed)
        await discard(self._endpoint, path)
        return room
