"""One transfer between a center and a store from start to end. Begin reading at `PresignedRoute._send_by_center`."""

import contextlib
import functools
import time

from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.copy.scope import SyncSelection
from hpcferry.model.errors import Declined, FerryError, FileError, MustPause, OutOfSpace, Refused
from hpcferry.model.files import paths
from hpcferry.model.jobs.direct import DirectStatus, RunsOn, StoreOffer, Tool, Way
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Route
from hpcferry.model.questions import ConfirmDirectWithStore
from hpcferry.model.sites.ssh import SshSite
from hpcferry.routes.presigned import launch
from hpcferry.routes.presigned.delivery import PassRules, PresignedDelivery
from hpcferry.routes.presigned.launch import Launch
from hpcferry.routes.presigned.leftovers import halt
from hpcferry.routes.presigned.pair import CenterAndStore, slurm_obstacle
from hpcferry.routes.presigned.parts_log import PartsLog
from hpcferry.routes.presigned.watch import PartsWatch
from hpcferry.routes.presigned.workplace import Workplace
from hpcferry.routes.rounds.record import Ending, Round
from hpcferry.routes.rounds.route import RouteWithRounds
from hpcferry.routes.rounds.starter import Unsuitable, needing_shell, slurm_options, work_folder
from hpcferry.routes.stream import StreamDelivery
from hpcferry.ssh.direct.starter import ShellGone
from hpcferry.ssh.presigned.reports import Problem, part_given_up_on

_TRIES = 3  # how often one run of the job has the center try a file
_MOST_IDLE_ROUNDS = 2
RENEW_AFTER = 0.4  # of the time for which a URL works


class PresignedRoute(RouteWithRounds):
    @functools.cached_property
    def _log(self) -> PartsLog:
        return PartsLog(self._job.database, self._job.id)

    @functools.cached_property
    def _failures(self) -> dict[bytes, FileError]:
        """The files that this run of the job does not try again, by their targets."""
        return {}

    async def _halt(self) -> list[str]:
        return await halt(self._sides, self._log, log_in=False)

    async def send(self, selection: SyncSelection | None) -> None:
        source, destination = await self._sides.connect_both()
        self._waiting.end()
        try:
            if not all(map(self._sides.name, Side)):
                raise Unsuitable("One side is this computer, and a direct transfer needs a center.")
            pair = CenterAndStore.of(source, destination)
            with needing_shell(pair.center):
                if await self._send_by_center(pair, selection):
                    return
        except Unsuitable as problem:
            await self._halt()
            try:
                await self._offer_streaming([problem.reason])
            except Refused as error:
                if any(file.sent for file in await self._log.files()):  # a failure would remove what has been sent
                    raise MustPause(error.message, error.advice) from error
                raise
        await self._stream_the_rest(selection)

    async def _send_by_center(self, pair: CenterAndStore, selection: SyncSelection | None) -> bool:
        """Lets passes and rounds take turns until every file has an outcome. Returns False if the job is to stream."""
        record = await self._log.round() or Round(pair.uploads, "", "", Tool.CURL, ending=Ending.WHOLE)
        if record.ending or self._streams:
            if await self._halt():  # this also removes a work folder that an interrupted run has left
                raise ShellGone
            record = await self._log.round() or record
        if self._streams:
            return False
        place = await Workplace.at(pair, self._log, self._job.tag)
        try:
            if not record.ending:
                await self._follow(place, record, is_new=False)
                if record.ending is Ending.BROKEN:
                    self._tally.warn(
                        f"The transfer had stopped at {pair.center.label} before the end. "
                        "It continues where it stopped."
                    )
            if not (record.runs_on or await self._confirm(place, record)):
                return False
            hash_at_center = functools.partial(place.digests_of, record)
            for tries_left in range(_TRIES, -1, -1):
                delivery = await self._run_pass(selection, PassRules(hash_at_center, tries_left > 0, self._failures))
                if not delivery.has_planned:
                    break
                await self._run_rounds(place, record)
        except Exception:
            if record.ending:
                with contextlib.suppress(FerryError, ShellGone):
                    await place.close(record)
            raise
        await place.close(record)
        await self._conclude(delivery)
        return True

    async def _stream_the_rest(self, selection: SyncSelection | None) -> None:
        if await self._log.has_files():  # the files that the center has moved whole need not be sent again
            await self._conclude(await self._run_pass(selection, PassRules(None, False, self._failures)))
            return
        await self._halt()
        await self._log.clear()
        await self._live_pass.run(*await self._sides.connect_both(), selection, StreamDelivery)

    async def _run_pass(self, selection: SyncSelection | None, rules: PassRules) -> PresignedDelivery:
        source, destination = await self._sides.connect_both()
        only_verifies = rules.hash_at_center and await self._log.has_files()
        self._tally.frozen_progress = self._tally.progress if only_verifies else None
        self._log.begin_pass()
        try:
            make_delivery = functools.partial(PresignedDelivery, log=self._log, rules=rules)
            return await self._live_pass.run(source, destination, selection, make_delivery)
        finally:
            self._tally.frozen_progress = None

    async def _conclude(self, last_pass: PresignedDelivery) -> None:
        await last_pass.account_for_the_rest()
        if not await self._log.has_files():
            await self._log.clear()

    # Before the first round

    async def _center_site(self, pair: CenterAndStore) -> SshSite:
        site = await self._sides.site(Side.SOURCE if pair.uploads else Side.DESTINATION)
        assert isinstance(site, SshSite)
        return site

    async def _obstacle_in_settings(self, pair: CenterAndStore) -> str:
        site = await self._sides.site(Side.DESTINATION if pair.uploads else Side.SOURCE)
        assert site
        return pair.obstacle_in(site)

    async def _require_possible(self, place: Workplace, record: Round, *, with_slurm: bool) -> None:
        pair, request = place.pair, self._job.request
        if obstacle := await self._obstacle_in_settings(pair):
            raise Unsuitable(obstacle)
        if with_slurm and (obstacle := slurm_obstacle(await self._center_site(pair), place.programs)):
            raise Unsuitable(obstacle)
        await place.open(record)
        path = request.destination.path if pair.uploads else request.sources[0]
        await place.require_contact(path if path.startswith(b"/") else await pair.store.resolve(b"~"))

    async def _confirm(self, place: Workplace, record: Round) -> bool:
        """Asks the user where the transfer is to run. Returns False if that is this computer."""
        job, pair = self._job, place.pair
        await self._require_possible(place, record, with_slurm=job.request.way is Way.SLURM)
        offers_slurm = not slurm_obstacle(await self._center_site(pair), place.programs)
        offer = StoreOffer(pair.center.label, pair.store.label, pair.uploads, pair.valid_seconds, offers_slurm)
        if not (choice := await self._asker.ask(ConfirmDirectWithStore(job.id, job.request, offer))):
            raise Declined
        if choice is RunsOn.THIS_COMPUTER:
            job.store_answer(route=Route.STREAM)
            return False
        record.runs_on = choice.value
        await self._log.save(record)
        return True

    # Rounds

    async def _run_rounds(self, place: Workplace, record: Round) -> None:
        """Has the center try each planned part. That takes several rounds if there are many, or if URLs expire."""
        with_slurm, idle_rounds = record.runs_on == RunsOn.SLURM.value, 0
        while files := await self._log.untried(launch.MOST_PARTS_IN_A_ROUND):
            if idle_rounds > _MOST_IDLE_ROUNDS:
                raise MustPause(
                    f"The temporary addresses keep expiring before {place.pair.center.label} uses them.",
                    "The clock of the center or of the store may be wrong. "
                    "Resume the transfer, or send it through this computer with --route stream.",
                )
            await self._require_possible(place, record, with_slurm=with_slurm)
            progress = self._tally.progress
            record.files_before, record.bytes_before = progress.files_done, progress.bytes_done
            options = slurm_options(await self._center_site(place.pair)) if with_slurm else []
            start = Launch(place, self._log, record, self._job.tag)
            has_started = await start.start(files, options, self._job.speed_limit)
            self._failures.update(start.failures)
            if has_started:
                idle_rounds = 0 if await self._follow(place, record, is_new=True) else idle_rounds + 1
                if record.ending is Ending.BROKEN:
                    await self._report_break(place.pair, record)

    async def _follow(self, place: Workplace, record: Round, *, is_new: bool) -> bool:
        """Waits until the round has ended. Returns whether the center has got on with any part."""
        pair = place.pair
        watch = PartsWatch(await work_folder(pair.center, record), self._log, record, await self._log.of_the_round())
        status = DirectStatus(pair.center.label, alone_seconds=pair.valid_seconds // 2)
        renew = functools.partial(self._renew_if_due, place, record, watch)
        await watch.follow(status, self._tally, self._tell, is_new=is_new, between_looks=renew)
        self._status = None
        return watch.has_advanced

    async def _renew_if_due(self, place: Workplace, record: Round, watch: PartsWatch) -> None:
        """Signs the URLs anew, so that they always have more than half of their time left."""
        pair = place.pair
        is_due = abs(time.time() - record.since) > pair.valid_seconds * RENEW_AFTER
        if is_due and not await self._obstacle_in_settings(pair):
            with contextlib.suppress(Unsuitable):  # the home folder may be full; the next round reports that
                await Launch(place, self._log, record, self._job.tag).sign(watch.open_batches(), may_exist=True)
                await self._log.save(record)

    async def _report_break(self, pair: CenterAndStore, record: Round) -> None:
        center, folder = pair.center.label, self._job.request.destination.path
        culprit = part_given_up_on(record.errors)
        for file in await self._log.of_the_round() if culprit else ():
            for problem in (Problem.parse(part.problem or "") for part in file.parts if part.id == culprit):
                if not problem.http_status:
                    who = f"The Slurm job at {center}" if record.runs_on == RunsOn.SLURM.value else center
                    raise Unsuitable(pair.why_unreachable(problem, who))
                if isinstance(pair.error_for(problem, file.target), OutOfSpace):
                    raise OutOfSpace(pair.store.label, paths.parent(file.target))
                raise MustPause(
                    f"{pair.store.label} is too busy: it keeps answering {center} with HTTP {problem.http_status}.",
                    "Resume the transfer later. It continues where it stopped.",
                )
        if not pair.uploads:
            await SpaceCheck(pair.center, self._job.tag).require_room(folder)
        raise MustPause(
            f"The transfer at {center} stopped before the end. {record.error_summary}".strip(),
            "Resume it to continue where it stopped.",
        )
