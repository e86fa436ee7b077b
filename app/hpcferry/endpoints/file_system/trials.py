"""Finding out how a destination behaves, with a few empty files. The trials run side by side."""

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

_TRIAL_TIME = 1_700_000_003  # no multiple of any step
_TIME_STEPS = (2, 10, 60)
_TRIAL_MODE = 0o640
_CLOCK_TRIES = 3


async def forbidden_in(endpoint: FileSystem, folder: bytes, tag: str) -> list[str]:
    """Which of "renaming" and "deleting" the site does not allow. It asks about names that do not exist."""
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
    if looking:  # the whole folder is closed to the user, which is another matter
        return []
    return [word for word, forbidden in (("renaming", renaming), ("deleting", deleting)) if forbidden]


class Trials:
    def __init__(self, endpoint: FileSystem, folder: bytes, tag: str) -> None:
        self._endpoint, self._folder, self._tag = endpoint, folder, tag
        self._forbidden: set[str] = set()  # some sites tell that only about a file that exists

    async def run(self) -> TrialResult | None:
        """Returns None if no file can be made in the folder."""
        found, (rename_refuses, writes_anywhere) = await both(
            self._times_and_names(), both(self._rename_refuses(), self._writes_anywhere())
        )
        if found is None:
            return None
        manners = dataclasses.replace(found, rename_refuses=rename_refuses, writes_anywhere=writes_anywhere)
        return TrialResult(manners, tuple(sorted(self._forbidden, reverse=True)))
        if found is None:
            return None
        return Manners(
            rename_refuses, found.ignores_case, found.time_step, found.keeps_modes, writes_anywhere, found.clock
        )

    def _new_path(self) -> bytes:
        return paths.join(self._folder, temporary_name(self._tag, b"probe"))

    async def _times_and_names(self) -> Manners | None:
        endpoint, path = self._endpoint, self._new_path()
        try:
            await endpoint.write_small(path, b"")
            shouted = paths.join(self._folder, paths.basename(path).upper())
            new, twin = await both(endpoint.stat(path), endpoint.find(shouted))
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
        endpoint, pair = self._endpoint, (self._new_path(), self._new_path())
        made = await all_of(_succeeds(endpoint.write_small(path, b"")) for path in pair)
        refuses = False
        try:
            if all(made):
                await endpoint.rename(*pair)
        except NameTaken:
            refuses = True
        except (Denied, Unsupported):  # that may also be its way to refuse a name that is taken
            await self._try_plain_rename(pair[0])
        except FileError:
            pass
        await all_of(discard(endpoint, path) for path in pair)
        return refuses

    async def _try_plain_rename(self, path: bytes) -> None:
        try:
            await self._endpoint.rename(path, free := self._new_path())
        except FileError as error:
            if isinstance(error, Denied | Unsupported):
                self._forbidden.add("renaming")
        else:
            await discard(self._endpoint, free)

    async def _writes_anywhere(self) -> bool:
        """Whether a file can begin with a hole, and keeps its contents when it is opened a second time."""
        endpoint, path, plain = self._endpoint, self._new_path(), self._new_path()
        with contextlib.ExitStack() as opened:
            try:
                opened.callback((writer := await endpoint.open_writer(path, 0, create=True)).release)
                await writer.write(1, b"x")
                opened.callback((await endpoint.open_writer(path, 0, create=False)).release)
                worked = (await endpoint.stat(path)).size == 2
            except FileError:
                worked = False
        await discard(endpoint, path)
        if worked:
            return True
        takes_any_write = await _succeeds(endpoint.write_small(plain, b"xx"))  # else the disk is full
        await discard(endpoint, plain)
        return not takes_any_write


async def _succeeds(request: Awaitable[object]) -> bool:
    try:
        await request
    except FileError:
        return False
    return True


async def clock_in(endpoint: FileSystem, folder: bytes) -> Clock:
    """Reads a site's clock from the time of a new file. Its name is fixed, so one that a crash has left goes next."""
    path = paths.join(folder, b".hpcferry-clock.probe")
    for _ in range(_CLOCK_TRIES):
        try:
            with contextlib.suppress(NotFound):  # where deleting is not allowed, no file is made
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
