"""Reads the logs of the center's workers while a round runs."""

from hpcferry.routes.presigned.launch import Batch
from hpcferry.routes.presigned.parts_log import PartsLog, PlannedFile
from hpcferry.routes.rounds.record import Round
from hpcferry.routes.rounds.watch import RoundWatch
from hpcferry.ssh.direct.starter import WorkFolder
from hpcferry.ssh.presigned.reports import SentPart, reports_in


class PartsWatch(RoundWatch):
    """`files` has the parts of the round. A log cannot report on any other part."""

    _log: PartsLog

    def __init__(self, folder: WorkFolder, log: PartsLog, record: Round, files: list[PlannedFile]) -> None:
        super().__init__(folder, log, record)
        self._files = files
        self._open = {part.id: (file, part) for file in files for part in file.parts if not part.sha256}
        self.has_advanced = any(part.sha256 or part.problem for file in files for part in file.parts)

    def _record_sent_files(self, piece: bytes) -> None:
        for report in reports_in(piece):
            if not (found := self._open.pop(report.id, None)):
                continue
            file, part = found
            self.has_advanced = True
            if isinstance(report, SentPart):
                self._log.note_sent(part.id, report.sha256, report.version)
                self.traffic += part.segment.size
                self.size += part.segment.size
                self.files += part.segment.end == file.entry.size
            else:
                self._log.note_problem(part.id, report.problem)

    async def _sent_totals(self) -> tuple[int, int]:
        sent = [(file, part.segment) for file in self._files for part in file.sent]
        return sum(segment.end == file.entry.size for file, segment in sent), sum(segment.size for _, segment in sent)

    def open_batches(self) -> dict[int, Batch]:
        """Returns the parts that the center has not reported on, by the numbers of their batches."""
        batches: dict[int, Batch] = {}
        for file, part in self._open.values():
            batches.setdefault(part.batch or 0, []).append((file, part))
        return batches
