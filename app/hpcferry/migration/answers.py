"""The user's answers to what a survey or a proof cannot decide: deleted files, changed copies, data behind links."""

import dataclasses
from collections.abc import Collection

from hpcferry.migration.running import migration_lock
from hpcferry.migration.session import MigrationSession
from hpcferry.model.errors import Refused
from hpcferry.model.files import paths
from hpcferry.model.migration.advice import OutsideData
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.progress import ChangedCopy
from hpcferry.model.migration.survey import Loss


async def changed_copies(session: MigrationSession) -> list[ChangedCopy]:
    """Returns the changed copies of the last proof that are not confirmed yet."""
    findings = await session.load_findings()
    return [copy for copy in findings.changed_copies if not copy.confirmed] if findings else []


async def confirm_copies(session: MigrationSession, copies: Collection[ChangedCopy]) -> None:
    """Accepts these copies as the last proof found them, and updates its verdict."""
    with migration_lock(session):
        if not (findings := await session.load_findings()):
            raise Refused("The results of the last check cannot be read.", "Check again.")
        confirmed = set(copies)
        for part in findings.parts:
            part.changed_copies = [
                dataclasses.replace(copy, confirmed=True) if copy in confirmed else copy for copy in part.changed_copies
            ]
        await session.save_findings(findings)
        await session.update_verdict(findings)
        await session.save()


async def confirm_losses(session: MigrationSession, losses: Collection[tuple[str, Loss]] | None) -> None:
    """Accepts that the user deleted these files. None stands for all losses that the last survey found."""
    progress = session.progress
    with migration_lock(session):
        findings = await session.load_findings()
        found = {result.part.name: result for result in findings.parts} if findings else {}
        for name, loss in progress.losses(session.plan):
            if losses is None or (name, loss) in losses:
                survey = progress.surveys[name]
                others = [other for other in survey.losses if other != loss]
                progress.surveys[name] = dataclasses.replace(survey, losses=others)
                progress.histories[name].confirmed.append(loss)
                if name in found:
                    found[name].confirmed_losses.append(loss)
        if findings:
            await session.save_findings(findings)
        await session.update_verdict(findings)
        await session.save()


async def add_link_targets(session: MigrationSession, targets: Collection[OutsideData]) -> None:
    """Adds each target's folder to the plan as an area. If the plan skips that very folder, it is copied after all."""
    folders = {target.folder for target in targets}

    def stop_skipping(plan: MigrationPlan) -> MigrationPlan:
        parts = (dataclasses.replace(part, skip=False) if part.source in folders else part for part in plan.parts)
        return dataclasses.replace(plan, parts=tuple(parts))

    await session.change(stop_skipping)
    for folder in sorted(folders, key=str):
        above = (dataclasses.replace(folder, path=path) for path in paths.lineage(folder.path)[:-1])
        if folders.isdisjoint(above):
            await session.add_folder(folder)
