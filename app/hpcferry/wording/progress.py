"""The line of text that says what a job is doing, or how it has ended."""

from hpcferry.model.events import ChangesSent
from hpcferry.model.files import paths
from hpcferry.model.files.locations import site_label
from hpcferry.model.jobs.hop import HopStage, HopStatus, Phase, Side
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.jobs.status import JobStatus, Progress
from hpcferry.model.text import counted, duration_text, size_text

LOAD_MEANING = "A load is a part of the data that fits into this computer's cache."
LOADS_HINT = (
    "If no network of yours reaches both sites, the files can be carried in loads. "
    "This computer then fetches a part of the data, and delivers it after you have switched the network."
)


def result_text(status: JobStatus) -> str:
    """Sums up a job that ran to its end, and says how it has recognized the files that were already there."""
    request, outcomes = status.request, status.outcomes
    if request.only_shows:
        return f"Only compared: {status.outcome}"
    if not outcomes or not request.action.writes:
        return status.outcome
    if not outcomes.total and not status.progress.files_deleted:
        return f"Nothing to {request.action.value}: no files were found"
    if not outcomes.already_there:
        return status.outcome
    evidence = "checksum" if request.is_move or request.by_checksum else "size and time"
    if outcomes.already_there == outcomes.total and not (request.is_move or status.progress.files_deleted):
        files = "the file" if outcomes.total == 1 else f"all {outcomes.total:,} files"
        return f"Nothing to copy: the destination already has {files}, judged by {evidence}"
    return f"{status.outcome}. “Already there” is judged by {evidence}."


def is_copy_to_open(request: Request) -> bool:
    """Whether the job downloads a file into HPC Ferry's own folder, only so that another program can open it."""
    is_single_download = bool(request.target_name) and request.action is Action.COPY and not request.destination.site
    return is_single_download and paths.basename(paths.parent(request.destination.path)) == b"opened"


def amounts_text(status: JobStatus) -> str:
    """A plus sign shows that the totals are still growing."""
    progress = status.progress
    more = "+" if status.scanning else ""
    files = "file" if progress.files_total == 1 else "files"
    return f"{_bytes_text(progress)}{more} · {progress.files_done:,} of {progress.files_total:,}{more} {files}"


def changes_text(changes: ChangesSent) -> str:
    parts = [f"{counted(changes.files_copied, 'file')} copied", f"{size_text(changes.bytes_sent)} sent"]
    if changes.files_not_quiet:
        parts.append(f"{changes.files_not_quiet:,} still being written")
    if changes.files_failed:
        parts.append(f"{changes.files_failed:,} failed")
    return ", ".join(parts)


def activity_text(status: JobStatus) -> str:
    files = counted(status.progress.files_total, "file")
    if status.stands_back:
        return f"Waits while another job goes first · {amounts_text(status)}"
    if status.stage and status.scanning and not status.progress.files_total:
        return f"{status.stage}…"
    if status.stage:
        return f"{status.stage}… {files}" if status.scanning else _stage_text(status.stage, status.progress)
    if status.hop and status.hop.stage is HopStage.LOOKING and status.hop.working_at:
        looking = f"Looking at what there is on {site_label(status.request.site_of(status.hop.working_at))}…"
        return f"{looking} {files}" if status.hop.working_at is Side.SOURCE else looking
    if status.scanning and not status.progress.files_total:
        return "Getting ready…"
    if status.files_checked is not None:
        doing = "Verifying" if status.request.checksums else "Checking"
        return f"{doing} · {status.files_checked:,} of {files}"
    if status.direct and status.direct.queued:
        return f"Queued {status.direct.where}"
    return " · ".join(_hop_parts(status, status.hop) if status.hop else _sending_parts(status))


def _bytes_text(progress: Progress) -> str:
    return f"{size_text(progress.bytes_done)} of {size_text(progress.bytes_total)}"


def _stage_text(stage: str, progress: Progress) -> str:
    return f"{stage} · {_bytes_text(progress)}" if progress.bytes_done < progress.bytes_total else stage


def _hop_parts(status: JobStatus, hop: HopStatus) -> list[str]:
    arrived = f"{_bytes_text(status.progress)} arrived"
    if hop.stage is HopStage.DELETING or (hop.phase is Phase.CLEAR and hop.working_at):
        return ["Deleting the originals", arrived]
    if hop.stage is HopStage.PREPARING:
        return ["Getting ready…", arrived] if status.progress.files_total else ["Getting ready…"]
    if hop.stage is HopStage.DELIVERING and hop.load_done >= hop.load_size:
        return ["Checking the copies", arrived]
    doing = "Fetching" if hop.stage is HopStage.FETCHING else "Delivering"
    parts = [f"{doing} {hop.load_text}", f"{size_text(hop.load_done)} of {size_text(hop.load_size)}"]
    if status.rate:
        parts.append(f"{size_text(status.rate)}/s")
    if hop.needed_in is not None:
        delivers_last_load = hop.working_at is Side.DESTINATION and hop.load == hop.loads
        event = "done" if delivers_last_load and status.request.action is not Action.MOVE else "next switch"
        parts.append(f"{event} in {duration_text(hop.needed_in)}")
    return [*parts, f"in all, {arrived}"] if hop.loads > 1 else parts


def _sending_parts(status: JobStatus) -> list[str]:
    parts = [amounts_text(status)]
    if status.verifying and not status.direct:
        parts.append("verifying" if status.request.checksums else "finishing")
    elif status.rate:
        parts.append(f"{size_text(status.rate)}/s")
    if status.seconds_left is not None:
        parts.append(f"{duration_text(status.seconds_left)} left")
    if status.direct:
        parts.append(f"runs {status.direct.where}")
    return parts
