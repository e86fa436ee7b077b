"""The two centers of a direct transfer, one of them as the starter."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from hpcferry.copy.items import Run
from hpcferry.endpoints.base import Source
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.model.errors import LinkLost
from hpcferry.routes.direct.direct_log import Round
from hpcferry.ssh.direct.starter import ShellGone, WorkFolder


class Unsuitable(Exception):
    """The direct route cannot work this way round. With `final`, a login has been spent on finding that out."""

    def __init__(self, reason: str, *, final: bool = False) -> None:
        self.reason, self.final = reason, final


@dataclass(frozen=True)
class Pair:
    starter: SftpEndpoint
    other: SftpEndpoint
    pushes: bool

    @staticmethod
    def of(run: Run, *, pushes: bool) -> "Pair":
        source, destination = run.source, run.destination
        if not (isinstance(source, SftpEndpoint) and isinstance(destination, SftpEndpoint)):
            raise Unsuitable("One side is this computer, and the direct route is between two centers.")
        return Pair(source, destination, pushes) if pushes else Pair(destination, source, pushes)


async def work_folder(starter: Source, record: Round) -> WorkFolder:
    assert isinstance(starter, SftpEndpoint)
    if not (shell := await starter.session.shell()):
        raise ShellGone
    return WorkFolder(shell, record.folder.encode("latin-1"), record.socket.encode("latin-1"))


@contextlib.contextmanager
def needing_shell(starter: Source) -> Iterator[None]:
    """Only a new login brings a new shell."""
    try:
        yield
    except ShellGone:
        assert isinstance(starter, SftpEndpoint)
        starter.session.close()
        raise LinkLost(starter.label) from None


def work_folder_name(tag: str) -> bytes:
    return b".hpcferry-%s.direct" % tag.encode()
