"""Deciding whether it is safe to leave, from a proof's findings, its last survey and the user's answers."""

from hpcferry.migration import summary
from hpcferry.migration.findings import Findings
from hpcferry.model.migration.advice import outside_data
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.progress import MigrationProgress, Verdict, changed_copies_text
from hpcferry.model.text import counted


def decide(findings: Findings, plan: MigrationPlan, progress: MigrationProgress, report: str) -> Verdict:
    copies = findings.changed_copies
    unconfirmed = [copy for copy in copies if not copy.confirmed]
    links = [str(data.place) for data in outside_data(plan, progress) if not data.is_dismissed]
    doubts = _doubts(findings, plan, progress, len(links))
    if unconfirmed:
        emptied = sum(copy.is_emptied for copy in unconfirmed)
        doubts.append(f"{changed_copies_text(len(unconfirmed), emptied)}, and not confirmed")
    return Verdict(
        not doubts,
        findings.when,
        doubts,
        report,
        findings.manifest,
        changed_copies=len(copies),
        emptied_copies=sum(copy.is_emptied for copy in copies),
        unconfirmed_copies=len(unconfirmed),
        gone=[str(progress.place_of(name, loss)) for name, loss in progress.losses(plan)],
        links=links,
        unchecked_listings=_unchecked_listings(findings, progress),
        notes=_notes(findings, progress),
        dismissed_links=plan.dismissed_links,
        total=summary.total_of(findings, progress),
        to_do=summary.to_do(findings, plan, progress),
        package_lists=list(progress.package_lists),
    )


def _doubts(findings: Findings, plan: MigrationPlan, progress: MigrationProgress, links: int) -> list[str]:
    parts = findings.parts
    losses = progress.losses(plan)
    if not plan.moving:
        return ["nothing was proven, because the plan copies no area"]
    counts = [
        (
            sum(len(result.overlaps) for result in parts),
            "item",
            "with no second copy, since both centers see the same folder",
        ),
        (sum(len(result.missing) for result in parts), "item", "missing or different at the destination"),
        (sum(len(result.changed) for result in parts), "item", "new or changed at the source since the check began"),
        (
            len(findings.uninspected) + sum(len(result.uninspected) for result in parts),
            "item",
            "could not be inspected",
        ),
        (
            sum(len(result.disagreements) for result in parts),
            "check",
            "whose stored outcomes do not agree with the proof",
        ),
        (sum(bool(loss.files) for _, loss in losses), "folder", "whose files are gone from the source"),
        (sum(not loss.files for _, loss in losses), "area", "with no files to copy"),
        (summary.blank_areas(findings, plan, progress), "area", "with nothing proven"),
        (links, "location", "behind links, for which you must decide whether to copy the data"),
    ]
    return [f"{counted(count, noun)} {what}" for count, noun, what in counts if count]


def _notes(findings: Findings, progress: MigrationProgress) -> list[str]:
    """Returns notes on things that the user should know, but that do not make it unsafe to leave."""
    surveys = [progress.surveys[result.part.name] for result in findings.parts]
    notes = []
    if confirmed := [copy for copy in findings.changed_copies if copy.confirmed]:
        emptied = sum(copy.is_emptied for copy in confirmed)
        notes.append(f"{changed_copies_text(len(confirmed), emptied)}, as you confirmed.")
    if unchecked := _unchecked_listings(findings, progress):
        notes.append(
            f"The folder listings of {', '.join(unchecked)} could not be checked, because that needs a shell at the "
            "old center. If part of its storage was not working, files may have been missed without any error."
        )
    if dangling := sum(survey.dangling_links for survey in surveys):
        notes.append(f"{_links_lead(dangling)} to nothing at the old center.")
    if software := sum(survey.software_links for survey in surveys):
        notes.append(f"{_links_lead(software)} to system files or installed software, which are not copied.")
    return notes


def _unchecked_listings(findings: Findings, progress: MigrationProgress) -> list[str]:
    surveys = {result.part.name: progress.surveys[result.part.name] for result in findings.parts}
    return [name for name, survey in surveys.items() if not (survey.listings_checked or survey.problem)]


def _links_lead(count: int) -> str:
    return "1 link leads" if count == 1 else f"{count:,} links lead"
