"""The report of a migration, and its manifest. Both are saved next to the plan file."""

from collections.abc import Iterable
from pathlib import Path

from hpcferry.migration.findings import Findings
from hpcferry.migration.verdict import decide
from hpcferry.model.errors import Refused
from hpcferry.model.migration.advice import outside_data
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.progress import MigrationProgress, Verdict
from hpcferry.model.text import counted, shown, size_text, time_text
from hpcferry.system.shipped import resource


def manifest(checksums: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Formats paths and their SHA-256 as sha256sum writes them."""
    lines = []
    for path, digest in sorted(checksums):
        name = path.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
        escape_mark = b"\\" if name != path else b""
        lines.append(b"%s%s  %s\n" % (escape_mark, digest.hex().encode(), name))
    return b"".join(lines)


def write_manifest(content: bytes, plan_file: Path) -> None:
    """Saves the manifest next to the plan file. This call blocks."""
    _save(_manifest_file(plan_file), content)


def write(findings: Findings, plan: MigrationPlan, progress: MigrationProgress, plan_file: Path) -> Verdict:
    """Writes the report, and returns the verdict that it states. This call blocks."""
    import jinja2  # slow to import

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(size=size_text, when=time_text, counted=counted, shown=shown)
    report = plan_file.with_name(f"{plan_file.stem}-report.html")
    verdict = decide(findings, plan, progress, str(report))
    losses = [(str(progress.place_of(name, loss)), loss.text) for name, loss in progress.losses(plan)]
    losses += [
        (str(progress.place_of(result.part.name, loss)), f"{loss.text} You confirmed this.")
        for result in findings.parts
        for loss in result.confirmed_losses
    ]
    page = environment.from_string(resource("report.html").read_text("utf-8")).render(
        it=findings,
        plan=plan,
        verdict=verdict,
        losses=losses,
        links=[(str(data.place), data.links_text, data.state) for data in outside_data(plan, progress)],
        copies=[(str(copy.place), copy.text, "Yes" if copy.confirmed else "No") for copy in findings.changed_copies],
        listing=shown(_manifest_file(plan_file).name),
    )
    _save(report, page.encode())
    return verdict


def _manifest_file(plan_file: Path) -> Path:
    return plan_file.with_name(f"{plan_file.stem}-manifest.sha256")


def _save(file: Path, content: bytes) -> None:
    try:
        file.touch(0o600)
        file.write_bytes(content)
    except OSError as error:
        raise Refused(
            f"The report cannot be saved beside the plan: {error.strerror}.", "Make that folder writable."
        ) from error
