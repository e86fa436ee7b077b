"""Finds the name of the host that a host key belongs to, using known_hosts."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from hpcferry.agent.key_format import plain_key
from hpcferry.model.errors import FerryError
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown
from hpcferry.ssh import config_file
from hpcferry.ssh.config import resolve
from hpcferry.ssh.known_hosts import HostTrust, KnownKey, read_keys
from hpcferry.system.tasks import SharedTask, in_thread

_CACHE_SECONDS = 10
_MAX_SITES = 200

_Table = tuple[list[tuple[str, HostTrust]], dict[bytes, str]]


class KnownNames:
    """Looks up host names by host key.

    If the key belongs to a site, the site's name is used, which also works for hashed lines in known_hosts. Otherwise,
    the name in the file is used.
    """

    def __init__(self, config: Path | None, saved: Callable[[], list[Site]]) -> None:
        self._config = config
        self._saved = saved
        self._table: SharedTask[_Table] | None = None
        self._read_at = 0.0

    async def name_of(self, host_key: bytes) -> str | None:
        if not self._table or (self._table.task.done() and time.monotonic() - self._read_at > _CACHE_SECONDS):
            self._table = SharedTask(in_thread(self._read))
        sites, names_by_key = await self._table.result()
        return next((name for name, trust in sites if trust.accepts(host_key)), names_by_key.get(plain_key(host_key)))

    def _read(self) -> _Table:
        sites: dict[str, SshSite] = {}
        with contextlib.suppress(FerryError):
            sites = {site.name: site for site in self._saved() if isinstance(site, SshSite)}
        with contextlib.suppress(FerryError):
            for name in config_file.host_names(config_file.user_config(self._config)):
                sites.setdefault(name, SshSite(name))
        trusts = []
        files: set[Path] = set()
        # "localhost" is added so that the default known_hosts files are read too.
        for site in [*list(sites.values())[:_MAX_SITES], SshSite("localhost")]:
            with contextlib.suppress(FerryError):
                host = resolve(site, self._config)
                trusts.append((site.name, HostTrust(host)))
                files.update(host.known_hosts)
        lines: list[KnownKey] = []
        for file in sorted(files):
            with contextlib.suppress(FerryError):
                lines += read_keys(file)
        revoked = {line.blob for line in lines if line.marker == "@revoked"}
        named = [line for line in reversed(lines) if not (line.marker or line.hosts[0] in "|!" or line.blob in revoked)]
        self._read_at = time.monotonic()
        return trusts, {line.blob: shown(line.hosts.split(",")[0][:100]) for line in named}
