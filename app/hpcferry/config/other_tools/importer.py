"""Finds the remotes of other tools, gives them free names, and saves them as sites."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from hpcferry.config.other_tools import aws, mc, rclone, s3cmd
from hpcferry.config.site_book import SiteBook
from hpcferry.config.vault import Vault
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.sites.kinds import is_site_name
from hpcferry.model.sites.remotes import FoundRemotes, Remote, RemoteState, Tool
from hpcferry.model.sites.site import Site

_READERS = {
    Tool.RCLONE: (rclone.usual_file, rclone.read),
    Tool.S3CMD: (s3cmd.usual_file, s3cmd.read),
    Tool.MC: (mc.usual_file, mc.read),
}


class Importer:
    """It never changes a saved site, and never replaces a secret in the keyring. Every method blocks."""

    def __init__(self, book: SiteBook, vault: Vault) -> None:
        self._book = book
        self._vault = vault

    def find(self, tools: Iterable[Tool], file: Path | None, ssh_hosts: Collection[str]) -> FoundRemotes:
        """`file` is read in place of the usual file. No site gets the name of an SSH host, which it would hide."""
        saved = self._book.all()
        taken = {*ssh_hosts, *(site.name for site in saved)}
        planned: list[Remote] = []
        for remote in (remote for tool in tools for remote in _read(tool, file)):
            if not remote.site:
                planned.append(remote)
            elif same := next((site for site in saved if _is_same(site, remote.site)), None):
                planned.append(self._as_saved(remote, same))
            elif earlier := next((other for other in planned if _is_same(other.site, remote.site)), None):
                remark = f"It is the same as a remote of {earlier.tool.title} in this list."
                planned.append(
                    dataclasses.replace(remote, state=RemoteState.KNOWN, site=earlier.site, remarks=(remark,))
                )
            else:
                planned.append(_with_free_name(remote, remote.site, taken))
        return FoundRemotes(tuple(planned), self._vault.has_keyring())

    def _as_saved(self, remote: Remote, site: Site) -> Remote:
        if remote.secret and self._vault.has_keyring() and not self._vault.recall(site.secret_name):
            state, remark = RemoteState.LACKS_SECRET, "It is saved already. Only its secret is added to the keyring."
        else:
            state, remark = RemoteState.KNOWN, "It is saved already."
        return dataclasses.replace(remote, state=state, site=site, remarks=(remark,))

    def save(self, remotes: Sequence[Remote]) -> list[Remote]:
        """Imports the remotes, and returns them with remarks on what became of their secrets."""
        imported = []
        for remote in remotes:
            assert remote.site and remote.can_be_imported
            if remote.state is RemoteState.NEW:
                self._book.save(remote.site, None)
            state, remarks = RemoteState.IMPORTED, remote.remarks if remote.state is RemoteState.NEW else ()
            if remote.secret:
                problem = self._keep_secret(remote.site, remote.secret)
                state = RemoteState.WITHOUT_SECRET if problem else state
                remarks = (problem or "Its secret is in the keyring.", *remarks)
            imported.append(dataclasses.replace(remote, state=state, secret="", remarks=remarks))
        return imported

    def _keep_secret(self, site: Site, secret: str) -> str:
        """Returns why the secret is not in the keyring now, or empty text if it is."""
        if not self._vault.has_keyring():
            return "There is no keyring, so you are asked for the secret when you log in."
        if self._vault.recall(site.secret_name) not in (None, secret):
            return (
                "The keyring already has another secret for this site, and keeps it. "
                "To replace it, forget the site's secrets and import again."
            )
        try:
            self._vault.keep(site.secret_name, secret, in_keyring=True)
        except Refused:
            self._vault.forget(site.secret_name)  # or the next import would take the copy in memory for a stored one
            return "The keyring did not accept its secret. Unlock the keyring, and import again."
        return ""


def _read(tool: Tool, file: Path | None) -> list[Remote]:
    try:
        if tool is Tool.AWS:
            return aws.read()
        usual_file, read = _READERS[tool]
        return read(file or usual_file())
    except BadInput as error:
        return [Remote(tool, "", RemoteState.UNREADABLE, remarks=(str(error),))]


def _is_same(site: Site | None, other: Site) -> bool:
    return site is not None and site.renamed(other.name) == other


def _with_free_name(remote: Remote, site: Site, taken: set[str]) -> Remote:
    """Returns the remote with a name for its site, and adds that name to `taken`."""
    tool = remote.tool.value
    wanted = re.sub(r"[^\w.-]+", "-", remote.name[:60]).strip("-.")
    if wanted == "default" or not is_site_name(wanted):
        wanted = tool
    stem = wanted if wanted == tool else f"{wanted}-{tool}"
    candidates = itertools.chain([wanted, stem], (f"{stem}-{number}" for number in itertools.count(2)))
    name = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(name)
    site = site.renamed(name)
    clash = f"The name {wanted} is taken." if name != wanted else ""
    return dataclasses.replace(remote, site=site, remarks=tuple(filter(None, (clash, *remote.remarks, site.warning))))
