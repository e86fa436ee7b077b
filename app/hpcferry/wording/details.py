"""The texts about one job's size and time, about what limits its speed, and about each of its files."""

import time

from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.bottleneck import Cause
from hpcferry.model.jobs.details import JobDetails
from hpcferry.model.jobs.job_files import FileState, JobFile, Step
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobStatus
from hpcferry.model.text import counted, duration_text, size_text, time_text

_NOTABLE_PAUSE_SECONDS = 60
_CAUSES = {
    Cause.LINE: "this computer's connection",
    Cause.CACHE: "the disk of the cache",
    Cause.PROCESSOR: "this computer's processor",
    Cause.SPEED_LIMIT: "a speed limit that you have set",
    Cause.OTHER_JOB: "another job",
    Cause.VERIFYING: "verifying",
    Cause.MANY_FILES: "the number of files",
    Cause.LISTING: "reading the folders",
    Cause.SLURM_QUEUE: "the wait in Slurm's queue",
}
# These sentences follow where only one cause is left.
_EXPLANATIONS = {
    Cause.SOURCE: "It gives the data slowly.",
    Cause.DESTINATION: "It takes the data slowly.",
    Cause.MANY_FILES: "Each file takes some time, however small it is.",
}
_STEPS = {
    Step.PREPARING: "Starting",
    Step.COMPARING: "Comparing with the file at the destination",
    Step.FETCHING: "Fetching into the cache",
    Step.SENDING: "Sending",
    Step.COPYING_AT_SITE: "Being copied by the site itself",
    Step.VERIFYING: "Verifying",
    Step.FINISHING: "Finishing",
    Step.DELETING: "Checking the copy before the original is deleted",
    Step.AT_CENTER: "Handed to the center, which sends it",
    Step.UNCHECKED: "Sent, but not checked yet",
    Step.IN_CACHE: "In the cache",
    Step.PARTLY_SENT: "Partly sent",
    Step.UNLISTED: "This folder has not been read yet",
}
_CHECKS = {"checksum": " and verified", "size": " and size-checked"}


def size_and_time_text(details: JobDetails) -> str:
    status, spent = details.status, details.time
    progress, more = status.progress, "+" if status.scanning else ""
    parts = [f"Started {time_text(status.created)}"]
    if progress.files_total and not status.request.watch:  # a watch has totals only for its latest changes
        files = f"{progress.files_total:,}+ files" if more else counted(progress.files_total, "file")
        parts.insert(0, f"{size_text(progress.bytes_total)}{more} in {files}")
    if duration := _duration_text(details):
        parts.append(duration)
    if spent and spent.bytes_carried and spent.seconds >= 1 and not status.hop:  # a hop carries each byte twice
        parts.append(f"{size_text(spent.bytes_carried / spent.seconds)}/s on average")
    return " · ".join(parts)


def _duration_text(details: JobDetails) -> str:
    status, spent = details.status, details.time
    if not spent:
        return ""
    is_direct = status.request.route is Route.DIRECT  # it also runs while no program counts its time
    if status.state.unfinished:
        if is_direct:
            return f"{duration_text(time.time() - status.created)} since the start"
        return f"Has run for {duration_text(spent.seconds)}"
    if not spent.stopped:
        return ""
    whole = spent.stopped - status.created
    if is_direct or whole - spent.seconds < _NOTABLE_PAUSE_SECONDS:
        return f"Took {duration_text(whole)}"
    return f"Took {duration_text(whole)}, or {duration_text(spent.seconds)} without pauses and waiting"


def bottleneck_text(status: JobStatus) -> str:
    """Returns what limits a running job now, or empty text if that is not known."""
    if not (causes := status.bottleneck):
        return ""
    *others, last = (_cause_text(cause, status) for cause in causes)
    if others:
        return f"Limited by {', '.join(others)} or {last}."
    return f"Limited by {last}. {_EXPLANATIONS.get(causes[0], '')}".strip()


def _cause_text(cause: Cause, status: JobStatus) -> str:
    if cause is Cause.NETWORK:
        return "the network beyond it" if Cause.LINE in status.bottleneck else "the network between the sites"
    if cause in (Cause.SOURCE, Cause.DESTINATION):
        site = status.request.source_site if cause is Cause.SOURCE else status.request.destination.site
        place = site or "a disk of this computer"
        return f"the {cause.value} ({place})"
    return _CAUSES[cause]


def file_size_text(file: JobFile) -> str:
    return "" if file.size is None or file.kind is Kind.FOLDER else size_text(file.size)


def step_text(file: JobFile) -> str:
    if not file.step:
        return ""
    if file.size and 0 < file.bytes_done < file.size:
        return f"{_STEPS[file.step]} · {size_text(file.bytes_done)} ({100 * file.bytes_done // file.size}%)"
    return _STEPS[file.step]


def file_state_text(file: JobFile) -> str:
    if file.state is FileState.FAILED:
        return file.reason
    if file.state is FileState.LEFT_OUT:
        return f"Left out {file.reason}"
    if file.state is FileState.COPIED:
        return ("Moved" if file.source_deleted else "Copied") + _CHECKS.get(file.checked or "", "")
    if file.state is FileState.ALREADY_THERE and file.source_deleted:
        return "Already there, and the original is deleted"
    return step_text(file) or file.state.value.capitalize()
