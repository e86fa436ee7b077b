"""Gathering what the advice on routes rests on: the speed of the line, and a trial of the direct route."""

import time
from collections.abc import Collection

from hpcferry.jobs.direct_rates import known_rate
from hpcferry.migration.direct_trial import try_direct
from hpcferry.migration.session import MigrationSession
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.faster_route import Basis
from hpcferry.model.jobs.hop import Side
from hpcferry.model.migration.routes import Advice, DirectTrial, TrialResult, advise
from hpcferry.model.sites.kinds import settings_of

_TRIAL_LASTS_SECONDS = 10 * 60


class RouteAdviser:
    """Remembers the last trial for a short time, so that turning the wizard's pages does not repeat the trial."""

    def __init__(self) -> None:
        self._trial: DirectTrial | None = None
        self._tried_with: object = None

    async def advice(
        self, session: MigrationSession, cache: int, automatic_vpns: Collection[str], *, measure: bool, trial: bool
    ) -> Advice:
        """With `measure`, the line is measured first. With `trial`, the direct route is tried anew."""
        old, new = await session.sites()
        centers = session.centers
        if measure:
            session.say("Measuring…")
            homes = Location(old[0].name, b"~"), Location(new.name, b"~")
            await centers.speed_test(homes, lambda _: None, short=True)
        known = {
            Side.SOURCE: await centers.rate_of(old[0].name, Side.SOURCE),
            Side.DESTINATION: await centers.rate_of(new.name, Side.DESTINATION),
        }
        direct_rate = await known_rate(old[0], new, session.database, centers.presets)
        plan = session.plan

        def advice_with(result: DirectTrial | None) -> Advice:
            return advise(
                plan,
                session.progress,
                (old, new),
                {side: rate for side, rate in known.items() if rate},
                cache=cache,
                together=all(centers.sites.is_connected(site.name) for site in (*old, new)),
                reference=None if direct_rate.basis is Basis.ASSUMPTION else direct_rate.bytes_per_second,
                trial=result,
                automatic_vpns=automatic_vpns,
            )

        places = {(part.source, part.destination, part.dotfiles) for part in plan.moving}
        conditions = places, [(site.name, settings_of(site)) for site in (*old, new)]
        if not (trial and advice_with(None).awaits_trial):
            return advice_with(self._recent_trial(conditions))
        session.say("Trying the direct route…")
        self._trial = None  # A trial that is stopped must not leave the earlier result standing.
        self._trial = await try_direct(centers, plan, session.progress)
        self._tried_with = conditions
        return advice_with(self._trial)

    def _recent_trial(self, conditions: object) -> DirectTrial | None:
        trial = self._trial
        if not trial or trial.result is TrialResult.UNKNOWN or conditions != self._tried_with:
            return None
        return trial if 0 <= time.time() - trial.when < _TRIAL_LASTS_SECONDS else None
