"""Reads the logs of the mover, rsync or sftp while a round runs between two centers."""

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.files import paths
from hpcferry.model.jobs.direct import Tool
from hpcferry.routes.direct.direct_log import DirectLog
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.rounds.record import Round
from hpcferry.routes.rounds.watch import RoundWatch, halt_round
from hpcferry.routes.sides import Sides
from hpcferry.ssh.direct import logs
from hpcferry.ssh.direct.starter import TransferState, WorkFolder


class Watch(RoundWatch):
    """`destination` and the job's `tag` are needed only to show the progress inside a file that sftp sends."""

    _log: DirectLog

    def __init__(
        self, folder: WorkFolder, log: DirectLog, record: Round, destination: Endpoint | None = None, tag: str = ""
    ) -> None:
        super().__init__(folder, log, record)
        self._destination = destination
        self._tag = tag

    def _record_sent_files(self, piece: bytes) -> None:
        for sent in logs.sent_files(piece):
            for top in self._record.targets[sent.batch : sent.batch + 1]:
                target = top.encode("latin-1")
                target = paths.join(target, sent.name.lstrip(b"/")) if target.endswith(b"/") else target
                self._log.note_sent(target, sent.size, sent.mtime)
                self.traffic += sent.traffic
                self.files += 1
                if self._record.tool is not Tool.MOVER:
                    self.size += sent.size
                elif sent.batch:  # a further name of a file, whose data counts as progress only once
                    self._record.bytes_moved += sent.size
        traffic, progress = logs.progress_of_movers(piece)
        self.traffic += traffic
        self._record.bytes_moved += progress

    async def _sent_totals(self) -> tuple[int, int]:
        files, size = await self._log.sent_totals()
        return files, 0 if self._record.tool is Tool.MOVER else size

    async def _unlogged_bytes(self, seen: TransferState) -> int:
        if self._record.tool is Tool.MOVER:
            return self._record.bytes_moved
        return seen.under_way + (await self._size_of_drafts(self._destination) if self._destination else 0)

    async def _size_of_drafts(self, destination: Endpoint) -> int:
        """Returns the total size of the files that sftp is writing. sftp reports no progress within a file."""
        size = 0
        names = Leftovers(destination, self._tag)
        for lane in self._lanes if self._record.tool is Tool.SFTP else ():
            for file in await self._log.next_in(lane):
                draft = await destination.find(names.draft_of(file.target))
                size += draft.size if draft else 0
        return size


async def halt(sides: Sides, log: DirectLog, *, log_in: bool) -> list[str]:
    return await halt_round(sides, log, lambda folder, record: Watch(folder, log, record), log_in=log_in)
