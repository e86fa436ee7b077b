"""The output for `--json`, which has one JSON object on each line."""

import base64
import json
from typing import Any

from hpcferry.model.agent import AgentRecord
from hpcferry.model.events import (
    AgentUsed,
    ChangesSent,
    Compared,
    Deleted,
    Detached,
    Event,
    FileFailed,
    JobChanged,
    MigrationStep,
    NeedNetwork,
    NeedRoom,
    Notice,
    RunEnded,
    WouldCopy,
    WouldLeaveOut,
)
from hpcferry.model.files.entries import Entry, LinkTarget, Unreadable
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.comparison import Change
from hpcferry.model.jobs.details import JobDetails
from hpcferry.model.jobs.job_files import JobFile
from hpcferry.model.jobs.outcomes import Outcomes
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.status import JobStatus
from hpcferry.model.questions import ConfirmHop, Question


def emit(event: str, **fields: Any) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


def path_fields(key: str, path: bytes) -> dict[str, str]:
    """Returns the JSON fields for a path. JSON is Unicode, so a path that is not UTF-8 also gets a base64 field."""
    text = path.decode("utf-8", "backslashreplace")
    return {key: text} if text.encode() == path else {key: text, f"{key}_base64": base64.b64encode(path).decode()}


def entry_fields(entry: Entry) -> dict[str, Any]:
    problem = {"problem": entry.reason} if isinstance(entry, Unreadable) else {}
    return {"kind": entry.kind.value, "size": entry.size, "mtime": entry.mtime if entry.has_time else None, **problem}


def emit_entry(entry: Entry, target: LinkTarget | None, *, has_permissions: bool) -> None:
    fields = entry_fields(entry) | {"mode": entry.mode if has_permissions else None}
    if owners := entry.owners:
        fields |= {"owner": owners.user, "group": owners.group.name}
    if target:
        fields |= {**path_fields("target", target.text), "target_kind": target.kind and target.kind.value}
    emit("entry", **path_fields("name", entry.name), **fields)


def request_fields(request: Request) -> dict[str, Any]:
    sources = [str(Location(request.source_site, source)) for source in request.sources]
    return {"action": request.action.value, "sources": sources, "destination": str(request.destination)}


def emit_job(status: JobStatus, details: JobDetails | None = None) -> None:
    emit(
        "job",
        job=status.id,
        state=status.state.value,
        **request_fields(status.request),
        created=int(status.created),
        message=status.message,
        **vars(status.pace),
        **vars(status.progress),
        outcomes=_outcome_counts(status.outcomes),
        **(_detail_fields(details) if details else {}),
    )


def _detail_fields(details: JobDetails) -> dict[str, Any]:
    status, time = details.status, details.time
    open_files = {"under_way": details.under_way, "waiting": details.waiting}
    return {
        "files": open_files | (_outcome_counts(details.outcomes) or {}),
        "counting": status.scanning,
        "seconds": time and round(time.seconds, 1),
        "stopped": time and time.stopped and int(time.stopped),
        "rate": round(status.rate),
        "seconds_left": None if status.seconds_left is None else round(status.seconds_left),
        "bottleneck": [cause.value for cause in status.bottleneck],
    }


def _outcome_counts(outcomes: Outcomes | None) -> dict[str, int] | None:
    keys = ("copied", "already_there", "left_out", "failed")
    return {key: getattr(outcomes, key) for key in keys} if outcomes else None


def emit_file(job: int, file: JobFile) -> None:
    emit(
        "file",
        job=job,
        **path_fields("path", file.path),
        outcome=file.state.name.lower(),
        reason=file.reason,
        kind=file.kind and file.kind.value,
        size=file.size,
        checked=file.checked,
        checked_at=file.checked_at,
        source_deleted=file.source_deleted,
        **({"step": file.step.value, "bytes_done": file.bytes_done} if file.step else {}),
    )


def emit_agent_record(record: AgentRecord) -> None:
    emit(
        "agent_request",
        id=record.id,
        time=int(record.time),
        text=record.text,
        answer=record.ruling.value,
        count=record.count,
        warning=record.warning,
    )


class JsonReport:
    def __init__(self) -> None:
        self.lists_same = False
        self._last: dict[int, dict[str, Any]] = {}

    def pause(self) -> None:
        """Does nothing, because JSON output has no progress bar to remove before a question."""

    def before_question(self, question: Question[Any]) -> None:
        if isinstance(question, ConfirmHop):
            emit("hop_plan", job=question.job, **vars(question.plan))

    def show(self, event: Event) -> None:
        match event:
            case JobChanged(status):
                keys = ("bytes_done", "bytes_total", "files_done", "files_total")
                counts = {key: getattr(status.progress, key) for key in keys}
                if hop := status.hop:
                    counts |= {"load": hop.load, "loads": hop.loads, "bytes_cached": hop.cached}
                if status.bottleneck:
                    counts["bottleneck"] = [cause.value for cause in status.bottleneck]
                if counts != self._last.get(status.id):
                    self._last[status.id] = counts
                    emit("progress", job=None if status.request.dry_run else status.id, **counts)
            case ChangesSent():
                emit("changes_sent", **vars(event))
            case NeedNetwork(job, site, message, vpn, hop):
                emit("need_network", site=site, job=job, **({"vpn": vpn, "message": message} if hop else {}))
            case FileFailed(_, failure):
                emit("file_failed", **path_fields("path", failure.path), reason=failure.reason)
            case Notice(_, message) | NeedRoom(_, message):
                emit("warning", message=message)
            case AgentUsed(record):
                emit_agent_record(record)
            case Detached(job, direct):
                more = {"urls_valid_seconds": direct.alone_seconds} if direct.alone_seconds else {}
                emit("detached", job=job, site=direct.starter, slurm_job=direct.slurm_job or None, **more)
            case WouldCopy(source, target, size, replaces):
                fields = path_fields("path", source) | path_fields("target", target)
                emit("would_copy", **fields, size=size, replaces=replaces)
            case WouldLeaveOut(source):
                emit("would_leave_out", **path_fields("path", source))
            case MigrationStep(message, site, vpn) if site:
                emit("need_network", site=site, job=None, vpn=vpn, message=message)
            case MigrationStep(message):
                emit("step", message=message)
            case Deleted(_, path):
                emit("deleted", **path_fields("path", path))
            case Compared(_, _, comparison):
                for difference in comparison.differences:
                    if self.lists_same or difference.change is not Change.SAME:
                        facts = {
                            "folder": difference.is_folder,
                            "files": difference.files,
                            "size": difference.size,
                            "remark": difference.remark,
                        }
                        emit(
                            "difference",
                            **path_fields("path", difference.path),
                            change=difference.change.name.lower(),
                            **facts,
                        )
                counts = {change.name.lower(): comparison.files[change] for change in Change}
                emit("compared", **counts, in_the_way=comparison.in_the_way)
            case RunEnded(status, copied, skipped, failed, sent, _):
                emit(
                    "finished",
                    job=None if status.request.dry_run else status.id,
                    state=status.state.value,
                    files_copied=copied,
                    files_skipped=skipped,
                    files_failed=failed,
                    files_deleted=status.progress.files_deleted,
                    bytes_sent=sent,
                    outcomes=_outcome_counts(status.outcomes),
                    message=status.message,
                )
