"""Starts a round: begins the uploads, signs the URLs, writes the batches, and leaves the center working."""

import contextlib
import math
import time
from collections.abc import Sequence

from hpcferry.endpoints.presigned import PresignedUpload
from hpcferry.endpoints.upload import Metadata, UploadRules
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.manners import Manners
from hpcferry.model.jobs.direct import FILE_WEIGHT, MOST_LANES
from hpcferry.routes.presigned.pair import CenterAndStore
from hpcferry.routes.presigned.parts_log import Part, PartsLog, PlannedFile
from hpcferry.routes.presigned.workplace import Workplace, for_curl
from hpcferry.routes.rounds.record import Round
from hpcferry.routes.rounds.starter import Unsuitable
from hpcferry.ssh.direct import logs
from hpcferry.ssh.direct.scripts import SLURM_TASK
from hpcferry.ssh.presigned import scripts
from hpcferry.ssh.presigned.scripts import PartOrder
from hpcferry.system.tasks import in_batches

MOST_PARTS_IN_A_ROUND = 50_000  # their URLs take about 30 MB of the user's home folder
_WORKERS_IN_A_LANE = 4
_USUAL_BATCHES = 1000
_LIGHTEST_BATCH = 64 * FILE_WEIGHT
_MOST_PARTS_IN_A_BATCH = 200
_PARTS_SIGNED_AT_ONCE = 2000  # signing blocks the engine's loop

Batch = list[tuple[PlannedFile, Part]]


def metadata_of(entry: Entry) -> Metadata:
    return Metadata(entry.size, entry.mode & 0o777, entry.mtime)


def upload_of(pair: CenterAndStore, file: PlannedFile, tag: str) -> PresignedUpload:
    return pair.presigning.upload(file.target, file.draft, UploadRules(tag, Manners()), file.token)


class Launch:
    def __init__(self, place: Workplace, log: PartsLog, record: Round, tag: str) -> None:
        self._place = place
        self._pair = place.pair
        self._log = log
        self._record = record
        self._tag = tag
        self.failures: dict[bytes, FileError] = {}  # the files whose upload could not begin, by their targets

    async def start(self, files: list[PlannedFile], slurm_options: Sequence[str], bytes_per_second: int) -> bool:
        """Starts a round, as a Slurm job if there are options for that. Returns False if no file was left for it.

        Raises `Unsuitable` if the center cannot do it.
        """
        place, record = self._place, self._record
        if self._pair.uploads:
            await self._begin_uploads(files)
        batches = _batches([file for file in files if file.target not in self.failures])
        if not batches:
            return False
        self._log.assign([part for _, part in batch] for batch in batches)
        workers = min(_WORKERS_IN_A_LANE, len(batches))
        lanes = range(min(MOST_LANES, math.ceil(len(batches) / workers)))
        contents = {b"worker": scripts.WORKER, b"runner": scripts.RUNNER, b"task": SLURM_TASK}
        for lane in lanes:
            contents[b"lane-%d" % lane] = scripts.lane_file(lane, workers, len(batches), uploads=self._pair.uploads)
        await place.write(contents)
        if bytes_per_second:
            share = math.ceil(bytes_per_second / min(len(batches), workers * len(lanes)))
            await place.write({b"options": place.options(share)}, may_exist=True)
        await self.sign(dict(enumerate(batches)), may_exist=False)
        record.read, record.ending, record.errors = [0] * len(lanes), None, ""
        await self._log.save(record)
        attempt = await (place.folder.submit(lanes, slurm_options) if slurm_options else place.folder.start(lanes))
        if not attempt.worked:
            who = f"Slurm at {self._pair.center.label}" if slurm_options else self._pair.center.label
            raise Unsuitable(f"{who} did not start the transfer. {logs.error_summary(attempt.output)}")
        return True

    async def _begin_uploads(self, files: list[PlannedFile]) -> None:
        """Begins the uploads that are new. Each round finds out again whether the store checks digests."""
        is_checked: dict[bool, bool] = {}  # by whether an upload has several parts

        async def try_out(file: PlannedFile) -> None:
            if (in_parts := _has_several_parts(file)) not in is_checked:
                is_checked[in_parts] = await self._place.checks_digests(paths.parent(file.target), in_parts=in_parts)

        async def begin(file: PlannedFile) -> None:
            in_parts, upload = _has_several_parts(file), upload_of(self._pair, file, self._tag)
            if file.token and upload.is_checked and not is_checked[in_parts]:
                await upload.abort()
                self._log.drop(file)
                raise FileError(
                    file.target, "The store no longer checks the data that it receives.", "Retry to send it again."
                )
            if not file.token:
                await upload.begin(metadata_of(file.entry), in_parts=in_parts, is_checked=is_checked[in_parts])
                file.token = upload.token
                self._log.save_decisions(file)
                if in_parts:  # after a crash, only the journal knows of this upload
                    await self._log.flush()

        async def noting_failure(file: PlannedFile) -> None:
            try:
                await try_out(file)
                await begin(file)
            except FileError as error:
                self.failures[file.target] = FileError(file.target, error.reason, error.advice)
                for part in file.parts:
                    self._log.note_problem(part.id, "unbegun")

        rest = []
        for file in files:
            if _has_several_parts(file) in is_checked:
                rest.append(file)
            else:
                await noting_failure(file)
        await in_batches(noting_failure, rest, 64)

    async def sign(self, batches: dict[int, Batch], *, may_exist: bool) -> None:
        """Writes batches with fresh URLs. A batch that a worker has taken already is not affected."""
        place, seconds, signed_at = self._place, self._pair.valid_seconds, int(time.time())
        # The workers stop a little early, so that no request is refused for its age.
        expires = (await place.folder.time() or signed_at) + seconds - seconds // 20
        contents: dict[bytes, bytes] = {}
        unwritten_parts = 0
        for number, batch in batches.items():
            real = await self._real_sources(batch)
            orders = [self._order(file, part, real.get(file.source, file.source)) for file, part in batch]
            contents[b"new-%d" % number] = scripts.batch_file(orders, expires)
            unwritten_parts += len(batch)
            if unwritten_parts >= _PARTS_SIGNED_AT_ONCE:
                await place.write(contents, may_exist=may_exist)
                contents, unwritten_parts = {}, 0
        await place.write(contents, may_exist=may_exist)
        await place.folder.publish_batches()
        self._record.since = signed_at

    async def _real_sources(self, batch: Batch) -> dict[bytes, bytes]:
        """Returns the real path of each source, if the job follows links. The workers read through no link."""
        center, real = self._pair.center, {}

        async def resolve(path: bytes) -> None:
            with contextlib.suppress(FileError):  # the worker then reports that it cannot read the file
                real[path] = await center.resolve(path)

        if center.traits.shows_link_targets:
            await in_batches(resolve, list({file.source for file, _ in batch}))
        return real

    def _order(self, file: PlannedFile, part: Part, source: bytes) -> PartOrder:
        pair, entry = self._pair, file.entry
        if pair.uploads:
            request = upload_of(pair, file, self._tag).request(part.number, pair.valid_seconds)
        else:
            request = pair.presigning.download(file.source, entry.version, pair.valid_seconds)
        path = source if pair.uploads else file.draft
        return PartOrder(part.id, part.segment, entry.size, path, for_curl(request), request.md5)


def _has_several_parts(file: PlannedFile) -> bool:
    return file.parts[0].segment.size < file.entry.size


def _batches(files: list[PlannedFile]) -> list[Batch]:
    """Groups the parts into batches of about equal work. Small files stay together, so that they share one curl."""
    pieces = [(file, part) for file in sorted(files, key=_has_several_parts, reverse=True) for part in file.parts]
    full = max(_LIGHTEST_BATCH, sum(part.segment.size + FILE_WEIGHT for _, part in pieces) // _USUAL_BATCHES)
    batches: list[Batch] = []
    weight = full
    for file, part in pieces:
        if weight >= full or len(batches[-1]) == _MOST_PARTS_IN_A_BATCH:
            batches.append([])
            weight = 0
        batches[-1].append((file, part))
        weight += part.segment.size + FILE_WEIGHT
    return batches
