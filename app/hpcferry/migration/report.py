"""The report of a migration, and its manifest."""

from dataclasses import dataclass, field
from pathlib import Path

from hpcferry.core.errors import Refused
from hpcferry.core.locations import Location
from hpcferry.core.migration import Part, Plan, Verdict
from hpcferry.core.shipped import resource
from hpcferry.core.text import counted, shown, size_text, time_text


@dataclass
class PartFindings:
    part: Part
    verified: list[tuple[bytes, bytes]] = field(default_factory=list)  # at the destination, with its SHA-256
    size: int = 0
    links: int = 0
    archives: list[tuple[bytes, bytes, int]] = field(default_factory=list)  # likewise, with the files in it
    edited: list[str] = field(default_factory=list)
    missing: list[tuple[str, str]] = field(default_factory=list)
    overlaps: list[tuple[str, str]] = field(default_factory=list)  # destinations that the source sees in itself
    changed: list[str] = field(default_factory=list)
    left_out: list[tuple[str, str, int | None]] = field(default_factory=list)
    uninspected: list[tuple[str, str]] = field(default_factory=list)
    dangling: list[tuple[str, str]] = field(default_factory=list)
    scripts: list[tuple[str, int, str]] = field(default_factory=list)


@dataclass
class Findings:
    plan: Plan
    when: float
    parts: list[PartFindings] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    uninspected: list[tuple[str, str]] = field(default_factory=list)
    manifest: Location | None = None

    @property
    def doubts(self) -> list[str]:
        counts = {
            "with no second copy, since both centers see the same folder": sum(len(one.overlaps) for one in self.parts),
            "missing or different at the destination": sum(len(part.missing) for part in self.parts),
            "new or changed at the source since the check began": sum(len(part.changed) for part in self.parts),
            "could not be inspected": len(self.uninspected) + sum(len(part.uninspected) for part in self.parts),
        }
        return [f"{counted(count, 'item')} {what}" for what, count in counts.items() if count]


def manifest(findings: Findings) -> bytes:
    """As sha256sum writes it."""
    lines = []
    archives = [(path, digest) for part in findings.parts for path, digest, _ in part.archives]
    for path, digest in sorted([*archives, *(one for part in findings.parts for one in part.verified)]):
        name = path.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
        lines.append(b"%s%s  %s\n" % (b"\\" * (name != path), digest.hex().encode(), name))
    return b"".join(lines)


def write(findings: Findings, checksums: bytes, plan: Path) -> Verdict:
    """Both go beside the plan. Blocks."""
    import jinja2  # slow to import

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(size=size_text, when=time_text, counted=counted, shown=shown)
    report, listing = plan.with_name(f"{plan.stem}-report.html"), plan.with_name(f"{plan.stem}-manifest.sha256")
    page = environment.from_string(resource("report.html").read_text("utf-8")).render(
        it=findings, listing=shown(listing.name)
    )
    try:
        for file, content in ((listing, checksums), (report, page.encode())):
            file.touch(0o600)
            file.write_bytes(content)
    except OSError as error:
        raise Refused(
            f"The report cannot be saved beside the plan: {error.strerror}.", "Make that folder writable."
        ) from error
    return Verdict(not findings.doubts, findings.when, findings.doubts, str(report), findings.manifest)
