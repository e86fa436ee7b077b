"""What a report opens with: the total of a proof, and the list of what is left to do."""

from hpcferry.migration.findings import Findings
from hpcferry.model.files import paths
from hpcferry.model.migration.advice import outside_data
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.progress import MigrationProgress, Total
from hpcferry.model.text import counted


def total_of(findings: Findings, progress: MigrationProgress) -> Total:
    parts = findings.parts
    # A destination that is the source under another name has the same checksums, but nothing has arrived there.
    arrived = [result for result in parts if not result.overlaps]
    archives = [archive for result in arrived for archive in result.archives]
    left_out = [
        node
        for result in parts
        for path in set(result.part.leave_out)
        if not result.part.is_left_out(paths.parent(path))
        and (node := progress.surveys[result.part.name].root.find(path))
    ]
    return Total(
        files=sum(result.verified for result in arrived) + sum(archive.files for archive in archives),
        size=sum(result.size for result in arrived) + sum(archive.size for archive in archives),
        links=sum(result.links for result in arrived),
        missing=sum(len(result.missing) for result in parts),
        left_out_files=sum(node.files for node in left_out),
        left_out_size=sum(node.size for node in left_out),
        skipped_areas=len(findings.skipped),
    )


def to_do(findings: Findings, plan: MigrationPlan, progress: MigrationProgress) -> list[str]:
    """Returns the user's next steps. The steps that make it safe to leave come first."""
    if not plan.moving:
        return ["Choose at least one area to copy."]
    steps = [*_steps_for_safety(findings, plan, progress), *_further_steps(findings, progress)]
    return [text.replace("{}", counted(count, noun)) for count, noun, text in steps if count]


def blank_areas(findings: Findings, plan: MigrationPlan, progress: MigrationProgress) -> int:
    """Counts the areas about which the proof has shown nothing, and which are not known to be empty."""
    known_empty = {name for name, _ in progress.losses(plan)}
    known_empty |= {name for name, history in progress.histories.items() if history.may_be_empty}
    known_empty |= {result.part.name for result in findings.parts if result.confirmed_losses}
    return sum(result.is_blank and result.part.name not in known_empty for result in findings.parts)


def _steps_for_safety(
    findings: Findings, plan: MigrationPlan, progress: MigrationProgress
) -> list[tuple[int, str, str]]:
    parts = findings.parts
    return [
        (
            sum(len(result.overlaps) for result in parts),
            "folder",
            "Choose another destination for {}. There, the destination is the original under another name.",
        ),
        (
            sum(len(result.missing) for result in parts),
            "missing or different item",
            "Copy the changes to send {}, and check again. "
            "If a different copy stays, rename or delete that copy first.",
        ),
        (
            sum(len(result.changed) for result in parts),
            "new or changed item",
            "Stop your work at the old center, copy the changes to send {}, and check again.",
        ),
        (
            len(findings.uninspected) + sum(len(result.uninspected) for result in parts),
            "item",
            "Look at {} that could not be inspected. The report names the cause. Fix it, and check again.",
        ),
        (
            sum(len(result.disagreements) for result in parts),
            "check",
            "Check again, because the counts of {} do not agree.",
        ),
        (
            len(progress.losses(plan)),
            "folder",
            "Review {} with few or no files left at the old center. A disk may not be mounted.",
        ),
        (blank_areas(findings, plan, progress), "area", "Copy the changes and check again: nothing was proven for {}."),
        (
            sum(not data.is_dismissed for data in outside_data(plan, progress)),
            "location",
            "Decide about {} that links lead to: add that data to the plan, or choose not to copy it.",
        ),
        (
            sum(not copy.confirmed for copy in findings.changed_copies),
            "file",
            "Review {} that changed at the new center.",
        ),
    ]


def _further_steps(findings: Findings, progress: MigrationProgress) -> list[tuple[int, str, str]]:
    parts = findings.parts
    lists = progress.package_lists
    return [
        (
            sum(not saved.file for saved in lists),
            "environment",
            "Save the package list of {} yourself before the old account closes. HPC Ferry could not save it.",
        ),
        (
            len(findings.skipped) + sum(len(result.left_out) for result in parts),
            "item",
            "Read in the report what stays at the old center ({}). Make sure that you do not need it.",
        ),
        (
            sum(bool(saved.file) for saved in lists),
            "environment",
            "Rebuild {} at the new center. The report has each package list and command.",
        ),
        (
            len({script for result in parts for script, _, _ in result.scripts}),
            "script",
            "Correct the old paths in {} at the new center.",
        ),
        (sum(len(result.dangling) for result in parts), "broken link", "Repair or delete {} at the new center."),
    ]
