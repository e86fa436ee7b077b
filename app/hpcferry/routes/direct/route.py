"""One direct transfer from start to end: find a way, hand the files to a center, follow it, and verify."""

import dataclasses

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.copy.one_pass import PassSteps
from hpcferry.copy.scope import SyncSelection
from hpcferry.copy.source.live import LiveSource
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import Declined, MustPause, OutOfSpace, Refused
from hpcferry.model.events import Emit
from hpcferry.model.files import paths
from hpcferry.model.jobs.direct import DirectStatus, Tool
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Request, Route
from hpcferry.model.questions import Asker, ConfirmDirect
from hpcferry.routes.direct.delivery import DirectDelivery, MissingFiles
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog
from hpcferry.routes.direct.feasibility import offer_for
from hpcferry.routes.direct.launch import Launch
from hpcferry.routes.direct.logins import Credentials
from hpcferry.routes.direct.mover_round import remove_side_folder, remove_side_folders, tell_limit
from hpcferry.routes.direct.pair import Center, Pair
from hpcferry.routes.direct.setup import StarterSetup, examine_starter, open_work_folder
from hpcferry.routes.direct.watch import Watch, halt
from hpcferry.routes.live_pass import LivePass
from hpcferry.routes.rounds.record import Ending, Round
from hpcferry.routes.rounds.route import RouteWithRounds
from hpcferry.routes.rounds.starter import Unsuitable, needing_shell, work_folder
from hpcferry.routes.sides import Sides
from hpcferry.routes.waiting import Waiting
from hpcferry.system.tasks import both


class DirectRoute(RouteWithRounds):
    """The direct route. A first pass plans a round, and a second pass verifies what the round has sent."""

    def __init__(
        self,
        *,
        job: StoredJob,
        sides: Sides,
        steps: PassSteps,
        live_pass: LivePass,
        credentials: Credentials,
        tally: Tally,
        waiting: Waiting,
        asker: Asker,
        emit: Emit,
    ) -> None:
        super().__init__(job, sides, live_pass, tally, waiting, asker, emit)
        self._steps = steps
        self._credentials = credentials
        self._log = DirectLog(job.database, job.id)
        self._has_launched = False  # only the user may ask for a second round
        self._planned: list[DirectFile] | None = None

    async def _halt(self) -> list[str]:
        not_reached = await halt(self._sides, self._log, log_in=False)
        await remove_side_folders(self._sides, self._log, await self._log.round(), log_in=False)
        return not_reached

    async def send(self, selection: SyncSelection | None) -> None:
        source, destination = await self._sides.connect_both()
        self._planned = None
        self._waiting.end()
        await self._credentials.issued.spend(self._job.id)
        last = await self._follow_to_its_end(source, destination)
        if not (self._streams or self._has_launched or (last and last.ending is Ending.WHOLE)):
            if await self._launch_after(last, source, destination, selection):
                last = await self._follow_to_its_end(source, destination)
            elif self._planned == [] and not last:  # the planning pass has done all that there was to do
                await self._log.clear()
                return
        if self._has_launched and not self._streams and last and last.ending is Ending.BROKEN:
            await self._report_break(last, destination)
        await self._verify(selection)

    async def _verify(self, selection: SyncSelection | None) -> None:
        last = await self._log.round()
        self._tally.frozen_progress = None if self._streams else self._tally.progress
        try:
            missing_files = MissingFiles.STREAM_ALL if self._streams else MissingFiles.STREAM_A_FEW
            has_unchecked_copies = await self._run_pass(last, missing_files, selection)
        finally:
            self._tally.frozen_progress = None
        if has_unchecked_copies and last:  # save the round, so that a retry checks these copies
            await self._log.save(dataclasses.replace(last, ending=Ending.BROKEN, errors=""))
        else:
            await self._log.clear()

    async def _run_pass(self, last: Round | None, missing_files: MissingFiles, selection: SyncSelection | None) -> bool:
        """Runs one pass. Returns whether copies are left that could not be verified."""

        def make_delivery(
            request: Request, source: LiveSource, destination: Destination, tally: Tally
        ) -> DirectDelivery:
            return DirectDelivery(request, source, destination, tally, self._log, last, missing_files)

        source, destination = await self._sides.connect_both()
        self._log.begin_pass()
        delivery = await self._live_pass.run(source, destination, selection, make_delivery)
        if missing_files is MissingFiles.PLAN_FOR_NEXT_ROUND:
            self._planned = sorted(delivery.planned, key=lambda file: paths.split(file.source))
        return await delivery.account_for_the_rest()

    # Following a round

    async def _follow_to_its_end(self, source: Endpoint, destination: Endpoint) -> Round | None:
        """Waits until the job's round has ended, and returns it. Returns None if the job has no round."""
        record = await self._log.round()
        if record and record.folder:
            starter = source if record.pushes else destination
            if record.via:
                _, starter = await self._sides.connect_third(record.via, record.via_address)
            with needing_shell(starter):
                watch = Watch(await work_folder(starter, record), self._log, record, destination, self._job.tag)
                if record.ending:
                    await watch.clear()
                else:
                    await self._follow(watch, record, starter.label, source)
        self._status = None
        if record and record.side_folders:
            await both(
                remove_side_folder(record, Side.SOURCE, source),
                remove_side_folder(record, Side.DESTINATION, destination),
            )
            await self._log.save(record)
        return record

    async def _follow(self, watch: Watch, record: Round, starter: str, source: Endpoint) -> None:
        told: float | None = None

        async def pass_on_the_limit() -> None:
            nonlocal told
            if record.tool is Tool.MOVER and (limit := self._steps.speed_limit) != told:
                await tell_limit(source, record, limit)
                told = limit

        status = DirectStatus(starter)
        await watch.follow(status, self._tally, self._tell, is_new=self._has_launched, between_looks=pass_on_the_limit)

    async def _report_break(self, last: Round, destination: Endpoint) -> None:
        try:
            await SpaceCheck(destination, self._job.tag).require_room(self._job.request.destination.path)
        except OutOfSpace:
            self._has_launched = False  # in the window, the job waits for free space and then asks for a new round
            raise
        starter = last.via or self._sides.name(Side.SOURCE if last.pushes else Side.DESTINATION)
        raise MustPause(
            f"The transfer at {starter} stopped before the end. {last.error_summary}".strip(),
            "Resume it to continue where it stopped. This needs one more login.",
        )

    # Launching a round

    async def _launch_after(
        self, last: Round | None, source: Endpoint, destination: Endpoint, selection: SyncSelection | None
    ) -> bool:
        """Launches the round that follows `last`.

        Returns False if there is nothing to send, or the job is to stream.
        """
        if last and last.errors:
            self._tally.warn(f"It had stopped before the end. {last.error_summary}")
        try:
            return await self._launch(last, source, destination, selection)
        except Refused as error:
            if last and last.since:  # pause, since a failure would clean up files that are not verified yet
                raise MustPause(error.message, error.advice) from error
            raise

    async def _launch(
        self, last: Round | None, source: Endpoint, destination: Endpoint, selection: SyncSelection | None
    ) -> bool:
        # Try pushing first. But pull first if the destination asked for a code, as it will probably refuse a key alone.
        directions = [False, True] if self._sides.asked_for_code(Side.DESTINATION) else [True, False]
        reasons: list[str] = []
        via = self._job.request.via
        if via and via in map(self._sides.name, Side):
            raise Refused(
                f"{via} is the source or the destination of this transfer, so it cannot be the third site.",
                "Leave --via out.",
            )
        for pushes in [True] if via else directions:
            try:
                from_center = Center.of(await self._sides.site(Side.SOURCE), source)
                to_center = Center.of(await self._sides.site(Side.DESTINATION), destination)
                third = Center.of(*await self._sides.connect_third(via)) if via else None
                pair = Pair(from_center, to_center, pushes, third)
                with needing_shell(pair.starter.files):
                    return await self._launch_from(pair, last, selection)
            except Unsuitable as problem:
                if problem.reason not in reasons:
                    reasons.append(problem.reason)
                if problem.final or self._has_launched:  # an approval is for one direction
                    break
        have_shells = all([side.ssh and await side.ssh.shell() for side in (source, destination)])
        await self._offer_streaming(reasons, third_site_may_help=have_shells)
        return not self._streams and await self._launch(last, source, destination, selection)

    async def _launch_from(self, pair: Pair, last: Round | None, selection: SyncSelection | None) -> bool:
        job = self._job
        setup = await examine_starter(pair, job.tag)
        try:
            await open_work_folder(setup, self._log, last)
            offer = await offer_for(setup, job, self._steps)
            if not (choice := await self._asker.ask(ConfirmDirect(job.id, job.request, offer))):
                raise Declined
            if choice.logins:  # a later round, and a job that is saved from this one, propose the same number
                job.store_answer(logins=choice.logins)
            if not choice.way:
                job.store_answer(route=Route.STREAM)
            elif choice.way not in offer.ways:
                raise Unsuitable(offer.obstacles[choice.way])
            elif files := await self._plan(last, selection):
                progress, limit = self._tally.progress, self._steps.speed_limit
                launch = Launch(job, self._log, setup, files, self._credentials, choice, progress, limit)
                try:
                    await launch.start()
                finally:
                    # A signed login counts even if the start fails. Otherwise a center could get one login after
                    # another by hanging up.
                    self._has_launched = launch.logins.has_signed
                self._has_launched = True
                return True
        except (Unsuitable, Declined, Refused, MustPause):  # after any other error, the round may be running
            await self._give_up(setup)
            raise
        await self._give_up(setup)
        return False

    async def _give_up(self, setup: StarterSetup) -> None:
        await Watch(setup.folder, self._log, setup.record).clear()
        await remove_side_folders(self._sides, self._log, setup.record, log_in=False)

    async def _plan(self, last: Round | None, selection: SyncSelection | None) -> list[DirectFile]:
        """Makes the folders and links, and settles the conflicts. Returns the files whose data the round must send."""
        if self._planned is None:
            await self._run_pass(last, MissingFiles.PLAN_FOR_NEXT_ROUND, selection)
        return self._planned or []
