"""One direct transfer from start to end: find a way, hand the files to a center, follow it, and verify."""

import dataclasses
from collections.abc import Awaitable, Callable

from hpcferry.copy.items import Declined, Run
from hpcferry.copy.one_pass import run_pass
from hpcferry.model.errors import MustPause, OutOfSpace, Refused
from hpcferry.model.events import Detached
from hpcferry.model.jobs.direct import DirectChoice, DirectStatus
from hpcferry.model.jobs.request import Route
from hpcferry.model.questions import ConfirmDirect, StreamInstead
from hpcferry.routes.direct.delivery import DirectCarrier, Rest
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog, Ending, Round
from hpcferry.routes.direct.feasibility import examine_starter, offer_for, open_work_folder
from hpcferry.routes.direct.launch import Credentials, Launch
from hpcferry.routes.direct.pair import Pair, Unsuitable, needing_shell, work_folder
from hpcferry.routes.direct.watch import Watch
from hpcferry.ssh.direct import logs


class Direct:
    """`run` may be called again after any interruption."""

    def __init__(
        self,
        connect: Callable[[], Awaitable[Run]],
        log: DirectLog,
        credentials: Credentials,
        waiting: Callable[[str | None], None],
    ) -> None:
        self._connect, self._log, self._credentials, self._waiting = connect, log, credentials, waiting
        self.status: DirectStatus | None = None  # while it runs at a center
        self._launched = False  # a second round is for the user to ask for
        self._cargo: list[DirectFile] | None = None

    async def run(self) -> None:
        run, self._cargo = await self._connect(), None
        self._waiting(None)
        await self._credentials.issued.spend(run.record.id)
        last = await self._see_out(run)
        if run.request.route is Route.DIRECT and not (self._launched or (last and last.ending is Ending.WHOLE)):
            if last and last.errors:
                run.tally.warn(f"It had stopped midway. {logs.last_words(last.errors.encode('latin-1'))}")
            try:
                launched = await self._launch(run, last)
            except Refused as error:
                if last and last.since:  # a job that fails is cleared away, and this one has files to verify
                    raise MustPause(error.message, error.advice) from error
                raise
            if launched:
                last = await self._see_out(run)
            elif self._cargo == [] and not last:
                return await self._log.clear()
        streams = run.request.route is not Route.DIRECT
        if self._launched and not streams and last and last.ending is Ending.BROKEN:
            await self._report_break(run, last)
        run.tally.held = None if streams else run.tally.progress
        try:
            unchecked = await self._pass(last := await self._log.round(), Rest.STREAM if streams else Rest.STRAGGLERS)
        finally:
            run.tally.held = None
        if unchecked and last:  # for a retry to look at again
            return await self._log.save(dataclasses.replace(last, ending=Ending.BROKEN, errors=""))
        return await self._log.clear()

    async def _pass(self, last: Round | None, rest: Rest) -> bool:
        """Whether copies are left that could not be verified."""
        run = await self._connect()
        run.carrier = carrier = DirectCarrier(run, self._log, last, rest)
        await run_pass(run, self._waiting)
        return await carrier.finish()

    async def _see_out(self, run: Run) -> Round | None:
        """Follows the job's round, if it has one, to its end."""
        if (record := await self._log.round()) and record.folder:
            starter = run.source if record.pushes else run.destination
            with needing_shell(starter):
                watch = Watch(await work_folder(starter, record), self._log, record)
                if record.ending:
                    await watch.clear()
                else:
                    await watch.follow(
                        run, starter.label, lambda status: self._tell(run, status), is_new=self._launched
                    )
        self.status = None
        return record

    def _tell(self, run: Run, status: DirectStatus) -> None:
        first, self.status = self.status is None, status
        if first:
            run.services.emit(Detached(run.record.id, status))

    async def _report_break(self, run: Run, last: Round) -> None:
        try:
            await run.space.after_failure(run.request.destination.path)
        except OutOfSpace:
            self._launched = False  # a window waits for room, and then asks anew
            raise
        starter = run.source.label if last.pushes else run.destination.label
        raise MustPause(
            f"The transfer at {starter} stopped midway. {logs.last_words(last.errors.encode('latin-1'))}".strip(),
            "Resume it to go on from there, with one more login.",
        )

    async def _launch(self, run: Run, last: Round | None) -> bool:
        """False if there is nothing to send, or if the job is to stream."""
        reasons: list[str] = []
        for pushes in _directions(run):
            try:
                pair = Pair.of(run, pushes=pushes)
                with needing_shell(pair.starter):
                    return await self._launch_from(run, pair, last)
            except Unsuitable as problem:
                reasons.append(problem.reason)
                if problem.final:
                    break
        reasons = list(dict.fromkeys(reasons))
        if not await run.services.asker.ask(StreamInstead(run.record.id, run.request, tuple(reasons))):
            raise Refused(
                f"The direct route cannot work here. {' '.join(reasons)}",
                "Copy it the usual way, through this computer (in a script: --route stream).",
            )
        _stream_from_now_on(run)
        return False

    async def _launch_from(self, run: Run, pair: Pair, last: Round | None) -> bool:
        found = await examine_starter(run, pair)
        try:
            await open_work_folder(found, self._log, last)
            offer = await offer_for(run, found)
            choice: DirectChoice | None = await run.services.asker.ask(ConfirmDirect(run.record.id, run.request, offer))
            if not choice:
                raise Declined
            if not choice.way:
                _stream_from_now_on(run)
            elif choice.way not in offer.ways:
                raise Unsuitable(offer.obstacles[choice.way])
            elif cargo := await self._plan(last):
                launch = Launch(run, self._log, found, cargo, self._credentials)
                try:
                    await launch.start(choice)
                finally:
                    self._launched = launch.signed  # or a center could get one login after another by hanging up
                self._launched = True
                return True
        except (Unsuitable, Declined, Refused, MustPause):  # after anything else it may be running
            await Watch(found.folder, self._log, found.record).clear()
            raise
        await Watch(found.folder, self._log, found.record).clear()
        return False

    async def _plan(self, last: Round | None) -> list[DirectFile]:
        if self._cargo is None:
            await self._pass(last, Rest.NEXT_ROUND)
            self._cargo = await self._log.planned()
        return self._cargo


def _directions(run: Run) -> list[bool]:
    """Pushing comes first, unless the destination asked for a code: it will hardly let a key in by itself."""
    return [False, True] if run.services.sites.asked_for_code(run.destination.label) else [True, False]


def _stream_from_now_on(run: Run) -> None:
    run.record.request = dataclasses.replace(run.request, route=Route.STREAM)
    run.journal.save_request(run.record)
