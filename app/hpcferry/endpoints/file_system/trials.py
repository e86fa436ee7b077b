"""Finds out how a destination behaves, by trials with a few empty files. The trials run in parallel."""

import contextlib
import dataclasses
from collections.abc import Awaitable

from hpcferry.endpoints.attributes import set_what_is_possible
from hpcferry.endpoints.base import TrialResult
from hpcferry.endpoints.file_system.calls import FileSystem
from hpcferry.endpoints.temporary import discard, remove_temporary, temporary_name
from hpcferry.model.errors import Denied, FileError, NameTaken, NotFound, Unsupported
from hpcferry.model.files import paths
from hpcferry.model.files.manners import Clock, Manners
from hpcferry.system.tasks import all_of, both

_TRIAL_TIME = 1_700_000_003  # not a multiple of any of the time steps
_TIME_STEPS = (2, 10, 60)
_TRIAL_MODE = 0o640
_CLOCK_TRIES = 3


async def forbidden_in(endpoint: FileSystem, folder: bytes, tag: str) -> list[str]:
    """Returns which of "renaming" and "deleting" the site forbids. The test uses names that do not exist."""
    old, new = (paths.join(folder, temporary_name(tag, b"probe")) for _ in range(2))

    async def is_forbidden(request: Awaitable[object]) -> bool:
        try:
            await request
        except FileError as error:
            return isinstance(error, Denied | Unsupported)
        return False

    renaming, deleting, looking = await all_of(
        map(is_forbidden, (endpoint.rename(old, new), remove_temporary(endpoint, old), endpoint.stat(old)))
    )
    if looking:  # the user has no access to the folder at all, which is a different problem
        return []
    return [word for word, forbidden in (("renaming", renaming), ("deleting", deleting)) if forbidden]


class Trials:
    def __init__(self, endpoint: FileSystem, folder: bytes, tag: str) -> None:
        self._endpoint = endpoint
        self._folder = folder
        self._tag = tag
        self._forbidden: set[str] = set()  # some sites report a ban only for a file that exists

    async def run(self) -> TrialResult | None:
        """Runs all trials and returns the result, or None if no file can be created in the folder."""
        found, (rename_refuses, writes_anywhere) = await both(
            self._times_and_names(), both(self._rename_refuses(), self._writes_anywhere())
        )
        if found is None:
            return None
        manners = dataclasses.replace(found, rename_refuses=rename_refuses, writes_anywhere=writes_anywhere)
        return TrialResult(manners, tuple(sorted(self._forbidden, reverse=True)))

    def _new_path(self) -> bytes:
        return paths.join(self._folder, temporary_name(self._tag, b"probe"))

    async def _times_and_names(self) -> Manners | None:
        endpoint = self._endpoint
        path = self._new_path()
        try:
            await endpoint.write_small(path, b"")
            upper_case_path = paths.join(self._folder, paths.basename(path).upper())
            new, twin = await both(endpoint.stat(path), endpoint.find(upper_case_path))
            clock = Clock.showing(new.mtime)
            await set_what_is_possible(endpoint, path, _TRIAL_MODE, _TRIAL_TIME)
            stamped = await endpoint.stat(path)
        except FileError:
            await discard(endpoint, path)
            return None
        try:
            await remove_temporary(endpoint, path)
        except FileError as error:
            if isinstance(error, Denied | Unsupported):
                self._forbidden.add("deleting")
        steps = (step for step in (1, *_TIME_STEPS) if Manners(time_step=step).keeps_time(_TRIAL_TIME, stamped.mtime))
        return Manners(
            ignores_case=twin is not None,
            time_step=next(steps, 0),
            keeps_modes=stamped.mode & 0o777 == _TRIAL_MODE,
            clock=clock,
        )

    async def _rename_refuses(self) -> bool:
        endpoint = self._endpoint
        pair = (self._new_path(), self._new_path())
        made = await all_of(_succeeds(endpoint.write_small(path, b"")) for path in pair)
        refuses = False
        try:
            if all(made):
                await endpoint.rename(*pair)
        except NameTaken:
            refuses = True
        except (Denied, Unsupported):
            # Some sites also answer in this way when the new name exists.
            await self._try_plain_rename(pair[0])
        except FileError:
            pass
        await all_of(discard(endpoint, path) for path in pair)
        return refuses

    async def _try_plain_rename(self, path: bytes) -> None:
        free = self._new_path()
        try:
            await self._endpoint.rename(path, free)
        except FileError as error:
            if isinstance(error, Denied | Unsupported):
                self._forbidden.add("renaming")
        else:
            await discard(self._endpoint, free)

    async def _writes_anywhere(self) -> bool:
        """Tests whether a file can begin with a hole, and keeps its contents when it is opened a second time."""
        endpoint = self._endpoint
        path = self._new_path()
        plain = self._new_path()
        with contextlib.ExitStack() as opened:
            try:
                writer = await endpoint.open_writer(path, 0, create=True)
                opened.callback(writer.release)
                await writer.write(1, b"x")
                second_writer = await endpoint.open_writer(path, 0, create=False)
                opened.callback(second_writer.release)
                worked = (await endpoint.stat(path)).size == 2
            except FileError:
                worked = False
        await discard(endpoint, path)
        if worked:
            return True
        # If a plain write fails too, the disk is full. The trial then proves nothing, and the result is True.
        takes_any_write = await _succeeds(endpoint.write_small(plain, b"xx"))
        await discard(endpoint, plain)
        return not takes_any_write


async def _succeeds(request: Awaitable[object]) -> bool:
    try:
        await request
    except FileError:
        return False
    return True


async def clock_in(endpoint: FileSystem, folder: bytes) -> Clock:
    """Reads a site's clock from the modification time of a new file.

    The file always has the same name. If a crash leaves the file behind, the next call removes it.
    """
    path = paths.join(folder, b".hpcferry-clock.probe")
    for _ in range(_CLOCK_TRIES):
        try:
            # Deleting comes first, so no file is created on a site that forbids deleting.
            with contextlib.suppress(NotFound):
                await remove_temporary(endpoint, path)
            await endpoint.write_small(path, b"")
            clock = Clock.showing((await endpoint.stat(path)).mtime)
        except (NameTaken, NotFound):
            continue  # another job is reading the clock too
        except FileError:
            break
        await discard(endpoint, path)
        return clock
    return Clock()
