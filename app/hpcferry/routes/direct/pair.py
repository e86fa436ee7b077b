"""The two centers of a direct transfer, with one of them as the starter."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from hpcferry.endpoints.abilities import SshAccess
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import LinkLost
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite
from hpcferry.routes.direct.direct_log import Round
from hpcferry.ssh.direct.starter import ShellGone, WorkFolder


class Unsuitable(Exception):
    """The direct route cannot work with this starter.

    With `final`, a login has been used up to find that out, so the other center is not tried as the starter.
    """

    def __init__(self, reason: str, *, final: bool = False) -> None:
        self.reason = reason
        self.final = final


@dataclass(frozen=True)
class Center:
    site: SshSite
    files: Endpoint
    ssh: SshAccess

    @staticmethod
    def of(site: Site | None, endpoint: Endpoint) -> "Center":
        if not site:
            raise Unsuitable("One side is this computer, and the direct route is between two centers.")
        if not (isinstance(site, SshSite) and endpoint.ssh):
            raise Unsuitable(f"{site.name} is not reached over SSH.")
        return Center(site, endpoint, endpoint.ssh)

    @property
    def name(self) -> str:
        return self.files.label


@dataclass(frozen=True)
class Pair:
    source: Center
    destination: Center
    pushes: bool  # the source is the starter

    @property
    def starter(self) -> Center:
        return self.source if self.pushes else self.destination

    @property
    def other(self) -> Center:
        return self.destination if self.pushes else self.source


async def work_folder(starter: Endpoint, record: Round) -> WorkFolder:
    if not (starter.ssh and (shell := await starter.ssh.shell())):
        raise ShellGone
    return WorkFolder(shell, record.folder.encode("latin-1"), record.socket.encode("latin-1"))


@contextlib.contextmanager
def needing_shell(starter: Endpoint) -> Iterator[None]:
    """Turns the loss of the shell into the loss of the connection, because only a new login brings a new shell."""
    try:
        yield
    except ShellGone:
        if starter.ssh:
            starter.ssh.close()
        raise LinkLost(starter.label) from None


def work_folder_name(tag: str) -> bytes:
    return b".hpcferry-%s.direct" % tag.encode()
