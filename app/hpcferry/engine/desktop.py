"""The engine's commands that hand files and folders to other programs on this computer."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from hpcferry.browse import explore
from hpcferry.browse.local_copies import LocalCopies
from hpcferry.browse.pipes import ReconnectingEndpoint
from hpcferry.endpoints.sites import Sites
from hpcferry.engine.loop import Loop
from hpcferry.model.errors import FileError, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.file_types import is_program
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.sites.ssh import require_ssh
from hpcferry.model.text import shown
from hpcferry.ssh.config import resolve
from hpcferry.ssh.terminal import shell_in_folder
from hpcferry.system import desktop
from hpcferry.system.local_paths import for_other_programs
from hpcferry.system.tasks import all_of, in_thread

_FIRST_BYTES = 16  # enough to recognize a program


class Desktop:
    def __init__(
        self,
        loop: Loop,
        sites: Sites,
        config: Path | None,
        home: Path,
        reconnecting: Callable[[str | None], ReconnectingEndpoint],
    ) -> None:
        self._loop = loop
        self._sites = sites
        self._config = config
        self._copies = LocalCopies(home)
        self._reconnecting = reconnecting

    def prepare_to_open(self, file: Location) -> Future[tuple[Path, Request | None]]:
        """Returns the path to open on this computer, and for a remote file the job that must first copy it there."""

        async def work() -> tuple[Path, Request | None]:
            endpoint = await self._sites.for_browsing(file.site, self._config)
            real, entry = await explore.plain_file(endpoint, file.path)
            _refuse_program(paths.basename(real), (await explore.excerpt(endpoint, real, 0, _FIRST_BYTES)).data)
            if not file.site:
                return for_other_programs(real), None
            await in_thread(self._copies.remove_old)
            copy = await in_thread(lambda: self._copies.path_for(Location(file.site, real), entry, reuse=True))
            folder = Location.local(copy.parent)
            name = os.fsencode(copy.name)
            return copy, Request(
                Action.COPY, file.site, (real,), folder, on_conflict=OnConflict.OVERWRITE, target_name=name
            )

        return self._loop.command(work)

    def open_file(self, file: Path) -> Future[None]:
        """Opens what `prepare_to_open` has named. A copy becomes read-only, because changes are not sent back."""

        def work() -> None:
            try:
                with file.open("rb") as opened:
                    _refuse_program(os.fsencode(file.name), opened.read(_FIRST_BYTES))
                if self._copies.holds(file):
                    file.chmod(0o400)
            except OSError as error:
                raise FileError(os.fsencode(file), f"It cannot be opened: {error.strerror}.") from error
            desktop.open_with_system(file)

        return self._loop.blocking(work)

    def fetch_copies(self, site: str, files: Sequence[bytes]) -> Future[list[Path]]:
        """Downloads a few small files for a drop in another program, and returns the paths of the copies."""

        async def work() -> list[Path]:
            side = self._reconnecting(site)
            return await all_of(self._copies.fetch(Location(site, path), side) for path in files)

        return self._loop.command(work)

    def remove_old_copies(self) -> Future[None]:
        return self._loop.blocking(self._copies.remove_old)

    def show_in_file_manager(self, path: Path) -> Future[None]:
        def work() -> None:
            if not os.path.lexists(path):
                raise FileError(os.fsencode(path), "No such file or folder.", "Check the path.")
            desktop.show_in_file_manager(path.absolute())

        return self._loop.blocking(work)

    def shell_command(self, folder: Location) -> Future[list[str]]:
        """Returns the `ssh` command line for a shell in a remote folder, whose path must be absolute."""
        return self._loop.command(lambda: self._shell_command(folder))

    async def _shell_command(self, folder: Location) -> list[str]:
        site = require_ssh(await self._sites.named(folder.site or ""), "A terminal")
        host = await in_thread(lambda: resolve(site.shell_site if site.shell_host else site, self._config))
        return shell_in_folder(host, folder.path, has_own_jumps=bool(site.jump))

    def open_terminal(self, folder: Location) -> Future[None]:
        async def work() -> None:
            if folder.site:
                command = await self._shell_command(folder)
                await in_thread(lambda: desktop.open_terminal(Path.home(), command))
                return
            endpoint = await self._sites.for_browsing(None, self._config)
            if (await endpoint.stat(folder.path)).kind is not Kind.FOLDER:
                raise FileError(folder.path, "This is not a folder.")
            await in_thread(lambda: desktop.open_terminal(for_other_programs(folder.path)))

        return self._loop.command(work)


def _refuse_program(name: bytes, start: bytes) -> None:
    if is_program(name, start):
        raise Refused(
            f"“{shown(name)}” is a program or a script, so it is not opened: your system might run it.",
            "View it or edit it instead.",
        )
