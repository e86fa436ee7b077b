"""Looking into a job, whichever program runs it: its counts, its time, and each of its files."""

import dataclasses
from collections.abc import AsyncGenerator, AsyncIterator, Container

from hpcferry.jobs.scheduler import Scheduler
from hpcferry.journal.activity_log import ActivityLog
from hpcferry.journal.jobs import Journal
from hpcferry.journal.open_files import OpenFiles
from hpcferry.journal.outcome_log import OutcomeLog
from hpcferry.model.jobs.details import JobDetails, Snapshot
from hpcferry.model.jobs.job_files import NOT_BEGUN, FileQuery, FileState, JobFile, PathSearch, Step
from hpcferry.model.jobs.outcomes import Outcome
from hpcferry.model.jobs.status import JobState, JobStatus

_PAGE_SIZE = 2500
_MOST_UNDER_WAY = 100_000


class JobInspector:
    def __init__(self, journal: Journal, scheduler: Scheduler) -> None:
        self._journal = journal
        self._database = journal.database
        self._scheduler = scheduler

    async def details(self, job: int) -> JobDetails:
        status, under_way, _ = await self._look(job)
        progress = status.progress
        # The progress of a direct transfer counts a file as done once its center has sent it.
        counted_as_done = sum(file.step is Step.UNCHECKED for file in under_way)
        waiting = progress.files_total - progress.files_done - len(under_way) + counted_as_done
        is_sending = _has_open_files(status) and not status.stage and status.files_checked is None
        return JobDetails(
            status,
            await OutcomeLog(self._database, job).count(),
            len(under_way),
            max(0, waiting) if is_sending else 0,
            await ActivityLog(self._database, job).time_spent(),
        )

    async def pages(self, job: int, query: FileQuery) -> AsyncGenerator[list[JobFile], None]:
        """Yields the files under way, then those that wait, then those with an outcome. No page is empty.

        A running job moves its files along in the same order. So a file is not missed, and it is listed only once.
        """
        status, under_way, resting = await self._look(job)
        search = PathSearch(query.search, status.request)
        listed: set[bytes] = set()
        if FileState.UNDER_WAY in query.states and (page := [file for file in under_way if search.matches(file.path)]):
            listed.update(file.path for file in page)
            yield page
        if query.states & NOT_BEGUN and _has_open_files(status):
            async for page in self._not_begun(status, search, {file.path for file in under_way}, resting):
                if page := [file for file in page if file.path not in listed]:
                    listed.update(file.path for file in page)
                    yield page
        wanted = [outcome for outcome in Outcome if FileState(outcome.value) in query.states]
        log, after = OutcomeLog(self._database, job), b""
        while wanted and (outcomes := await log.matching(wanted, search.needle, after, _PAGE_SIZE)):
            after = outcomes[-1].path
            if found := [file for file in outcomes if file.path not in listed and search.matches(file.path)]:
                yield list(map(JobFile.with_outcome, found))

    async def _look(self, job: int) -> tuple[JobStatus, list[JobFile], list[JobFile]]:
        """Returns the job's status, its files under way, and those files of a direct transfer that are not."""
        if running := self._scheduler.running(job):
            status, snapshot = running.status, running.snapshot(_MOST_UNDER_WAY)
        else:
            status, snapshot = (await self._journal.record(job)).status(), Snapshot()
            if status.elsewhere:
                snapshot = await ActivityLog(self._database, job).snapshot()
                status = _with_snapshot(status, snapshot)
        under_way = {file.path: file for file in snapshot.under_way}
        resting = []
        if _has_open_files(status):
            is_at_center = status.state.unfinished and await self._journal.runs_at_a_center(job)
            for file in await OpenFiles(self._database, job).handed_to_a_center():
                if is_at_center or (status.state is JobState.RUNNING and file.step is Step.UNCHECKED):
                    under_way.setdefault(file.path, file)
                else:
                    resting.append(file)
        return status, list(under_way.values()), resting

    async def _not_begun(
        self, status: JobStatus, search: PathSearch, under_way: Container[bytes], resting: list[JobFile]
    ) -> AsyncIterator[list[JobFile]]:
        files = OpenFiles(self._database, status.id)
        state = FileState.WAITING if status.state.unfinished else FileState.NOT_SENT
        begun = await files.begun()
        for file in resting:
            if file.bytes_done:
                begun[file.path] = Step.UNCHECKED if file.step is Step.UNCHECKED else Step.PARTLY_SENT, file.bytes_done

        def described(file: JobFile) -> JobFile:
            if state is FileState.NOT_SENT:  # its temporary data has been removed
                return dataclasses.replace(file, state=state)
            if progress := begun.get(file.path):
                return dataclasses.replace(file, step=progress[0], bytes_done=progress[1])
            return file

        # A sync notes the folders that it sends from when it has compared them. Any other folder needs nothing.
        needless = status.request.sources if status.request.action.compares else ()
        async for page in files.pages(lambda path: path not in under_way and search.matches(path)):
            yield [described(file) for file in page if not (file.step is Step.UNLISTED and file.path in needless)]


def _has_open_files(status: JobStatus) -> bool:
    return status.request.action.writes and status.state not in (JobState.DONE, JobState.INCOMPLETE)


def _with_snapshot(status: JobStatus, snapshot: Snapshot) -> JobStatus:
    return dataclasses.replace(
        status,
        rate=snapshot.rate,
        seconds_left=snapshot.seconds_left,
        scanning=snapshot.scanning,
        stage=snapshot.stage,
        hop=snapshot.hop,
        bottleneck=snapshot.bottleneck,
    )
