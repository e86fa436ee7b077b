"""The engine's commands that import the sites of other tools."""

from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from hpcferry.config.site_book import SiteBook
from hpcferry.config.vault import Vault
from hpcferry.engine.loop import Loop
from hpcferry.model.sites.remotes import FoundRemotes, Remote, Tool
from hpcferry.ssh.config_file import host_names, user_config

if TYPE_CHECKING:
    from hpcferry.config.other_tools.importer import Importer


class ImportCommands:
    def __init__(self, loop: Loop, book: SiteBook, vault: Vault, ssh_config: Path | None) -> None:
        self._loop = loop
        self._book = book
        self._vault = vault
        self._ssh_config = ssh_config

    def find(self, tools: Sequence[Tool] = tuple(Tool), file: Path | None = None) -> Future[FoundRemotes]:
        return self._loop.blocking(
            lambda: self._importer().find(tools, file, host_names(user_config(self._ssh_config)))
        )

    def save(self, remotes: Sequence[Remote]) -> Future[list[Remote]]:
        return self._loop.blocking(lambda: self._importer().save(remotes))

    def _importer(self) -> "Importer":
        from hpcferry.config.other_tools.importer import Importer  # Imported late, since few runs need it.

        return Importer(self._book, self._vault)
