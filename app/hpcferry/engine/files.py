"""The engine's commands for searching, previewing, editing and piping files."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from hpcferry.browse import access, explore, pipes
from hpcferry.browse.edits import Edits
from hpcferry.browse.explore import OnFound
from hpcferry.browse.listings import has_permissions
from hpcferry.copy.budget import Budget
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sites import Sites
from hpcferry.engine.loop import Loop
from hpcferry.model.errors import FileError, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Group, Kind, LinkTarget
from hpcferry.model.files.locations import Location
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.files.search import Excerpt, Totals
from hpcferry.model.jobs.filters import Rules
from hpcferry.system.local_paths import for_other_programs

T = TypeVar("T")
_MOST_LINKS_FOLLOWED = 50  # when a path is completed; further links are offered wherever they lead


class Files:
    """Commands on files. The `tell` callbacks are called on the engine's thread. Cancelling a future stops its work."""

    def __init__(self, loop: Loop, sites: Sites, budget: Budget, config: Path | None, edits: Edits) -> None:
        self._loop = loop
        self._sites = sites
        self._budget = budget
        self._config = config
        self._edits = edits

    def _run_at(self, place: Location, work: Callable[[Endpoint, bytes], Awaitable[T]]) -> Future[T]:
        async def run() -> T:
            endpoint = await self._sites.for_browsing(place.site, self._config)
            return await work(endpoint, await endpoint.resolve(place.path))

        return self._loop.command(run)

    def find(self, folder: Location, pattern: str, tell: OnFound) -> Future[Totals]:
        return self._run_at(folder, lambda endpoint, top: explore.find(endpoint, top, pattern, tell))

    def measure(self, folder: Location) -> Future[Totals]:
        return self._run_at(folder, explore.measure)

    def left_out(self, folder: Location, rules: Rules, tell: OnFound) -> Future[Totals]:
        return self._run_at(folder, lambda endpoint, top: explore.left_out(endpoint, top, rules, tell))

    def excerpt(self, file: Location, offset: int, size: int) -> Future[Excerpt]:
        return self._run_at(file, lambda endpoint, path: explore.excerpt(endpoint, path, offset, size))

    def change_modes(
        self, folder: Location, names: Sequence[bytes], change: ModeChange, *, inside: bool
    ) -> Future[None]:
        """Changes the permissions of `names` in `folder`. With no names, it changes `folder`, which may be a file."""

        def work(endpoint: Endpoint, path: bytes) -> Awaitable[None]:
            if not has_permissions(folder, endpoint):
                raise Refused(f"{endpoint.label} has no permissions that can be changed from here.")
            return access.change_modes(endpoint, _targets(path, names), change, inside=inside)

        return self._run_at(folder, work)

    def groups(self, place: Location) -> Future[list[Group]]:
        """Returns the groups that the user can probably give files to, at the site of `place`."""

        async def work(endpoint: Endpoint, _: bytes) -> list[Group]:
            return await endpoint.groups.known_groups() if endpoint.groups else []

        return self._run_at(place, work)

    def change_group(
        self, folder: Location, names: Sequence[bytes], group: str, *, inside: bool, for_new_files: bool
    ) -> Future[None]:
        """Like `change_modes`, for the group."""

        async def work(endpoint: Endpoint, path: bytes) -> None:
            with contextlib.suppress(FileError):  # a site without a shell tells the names of groups only in listings
                await endpoint.first_entries(paths.parent(_targets(path, names)[0]))
            await access.change_group(
                endpoint, _targets(path, names), group, inside=inside, for_new_files=for_new_files
            )

        return self._run_at(folder, work)

    def link_targets(self, folder: Location, names: Sequence[bytes]) -> Future[dict[bytes, LinkTarget]]:
        return self._run_at(folder, lambda endpoint, path: explore.link_targets(endpoint, path, names))

    def subfolders(self, folder: Location) -> Future[list[bytes]]:
        """Returns the names of the folders in a folder, and of the links to folders. It never logs in."""

        async def work() -> list[bytes]:
            if not self._sites.is_connected(folder.site):
                return []
            endpoint = await self._sites.for_browsing(folder.site, self._config)
            path = await endpoint.resolve(folder.path)
            entries = await endpoint.list_roughly(path)
            links = [entry.name for entry in entries if entry.kind is Kind.LINK]
            targets = await explore.link_targets(endpoint, path, links[:_MOST_LINKS_FOLLOWED])
            dead_ends = {name for name, target in targets.items() if target.kind is not Kind.FOLDER}
            return [
                entry.name
                for entry in entries
                if entry.kind in (Kind.FOLDER, Kind.LINK) and entry.name not in dead_ends
            ]

        return self._loop.command(work)

    def reconnecting(self, site: str | None) -> pipes.ReconnectingEndpoint:
        address = None

        async def connect(again: bool) -> Endpoint:
            nonlocal address
            endpoint, address = await self._sites.for_job(site, self._config, address, unattended=again)
            return endpoint

        return pipes.ReconnectingEndpoint(connect, self._budget)

    def read_to_stream(self, file: Location, write: Callable[[bytes], object], tail: int | None) -> Future[Entry]:
        return self._loop.command(lambda: pipes.read_to_stream(self.reconnecting(file.site), file.path, write, tail))

    def put(
        self, file: Location, read: Callable[[int], bytes], change: ModeChange | None, *, overwrite: bool
    ) -> Future[Entry]:
        return self._loop.command(
            lambda: pipes.put(self.reconnecting(file.site), file.path, read, change, overwrite=overwrite)
        )

    def begin_edit(self, file: Location, *, watch: bool) -> Future[Path]:
        """Begins editing a file, and returns the local path to open.

        With `watch`, the file is sent back each time it is saved. Without `watch`, the caller sends it with
        `send_edit`.
        """

        async def local_path(endpoint: Endpoint, path: bytes) -> Path:
            return for_other_programs((await explore.plain_file(endpoint, path))[0])

        if not file.site:
            return self._run_at(file, local_path)
        return self._loop.command(lambda: self._edits.begin(file, self.reconnecting(file.site), watch=watch))

    def keep_edit(self, copy: Path) -> Future[None]:
        """Keeps the local copy of an edited file, so that it still exists after the program quits."""
        return self._loop.command(lambda: self._edits.keep(copy))

    def send_edit(self, copy: Path) -> Future[bool]:
        """Sends the local copy back if it has changed, and returns whether it had changed."""
        return self._loop.command(lambda: self._edits.send(copy))

    def unsent_edits(self) -> Future[list[Path]]:
        """Returns the edited copies that earlier runs of the program left unsent."""
        return self._loop.blocking(self._edits.left_over)


def _targets(folder: bytes, names: Sequence[bytes]) -> list[bytes]:
    return [paths.join(folder, name) for name in names] or [folder]
