"""Reaching the work folder at the center that runs a round."""

import contextlib
from collections.abc import Iterator

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import LinkLost
from hpcferry.model.sites.ssh import SshSite
from hpcferry.routes.rounds.record import Round
from hpcferry.ssh.direct.starter import ShellGone, WorkFolder


class Unsuitable(Exception):
    """The direct route cannot work with this starter.

    With `final`, a login has been used up to find that out, so the other center is not tried as the starter.
    """

    def __init__(self, reason: str, *, final: bool = False) -> None:
        self.reason = reason
        self.final = final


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


def slurm_options(site: SshSite) -> list[str]:
    return [f"--partition={site.slurm_partition}", *site.slurm_options.split()]
