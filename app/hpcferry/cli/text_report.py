"""Progress and results for a person to read."""

import os
import sys
import time
from typing import TYPE_CHECKING, Any

from hpcferry.cli.prompts import say
from hpcferry.model.agent import AgentRecord
from hpcferry.model.errors import FerryError, FolderGone
from hpcferry.model.events import (
    AgentUsed,
    ChangesSent,
    Compared,
    Detached,
    EditSaved,
    Event,
    FileFailed,
    JobChanged,
    MigrationStep,
    NeedNetwork,
    Notice,
    RunEnded,
    SiteChanged,
    SiteState,
    WouldCopy,
    WouldLeaveOut,
)
from hpcferry.model.files.entries import Entry, Kind, LinkTarget, Unreadable
from hpcferry.model.jobs.comparison import Change, Difference
from hpcferry.model.jobs.details import JobDetails
from hpcferry.model.jobs.job_files import WITH_OUTCOME, JobFile
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.questions import ConfirmHop, Question
from hpcferry.model.text import mode_text, modified_text, shown, size_text, time_text
from hpcferry.wording.details import bottleneck_text, file_size_text, size_and_time_text, step_text
from hpcferry.wording.progress import LOADS_HINT, activity_text, changes_text

if TYPE_CHECKING:
    from rich.live import Live


def print_error(error: FerryError) -> None:
    say(f"Error: {error}")
    if error.detail and os.environ.get("HPCFERRY_DEBUG"):
        say(error.detail)


def print_entry(entry: Entry, target: LinkTarget | None, *, has_permissions: bool, is_long: bool) -> None:
    slash = "/" if entry.kind is Kind.FOLDER else ""
    mode = mode_text(entry, has_permissions=has_permissions)
    size = "?" if isinstance(entry, Unreadable) else entry.size
    user, group = (entry.owners.user, entry.owners.group.name) if entry.owners else ("-", "-")
    owners = f" {user:<10} {group:<10}" if is_long else ""
    link = f" -> {shown(target.text)}{'' if target.kind else ' (not found)'}" if target else ""
    print(f"{mode}{owners} {size:>14} {modified_text(entry) or '-':<16} {shown(entry.name)}{slash}{link}")
    if isinstance(entry, Unreadable):
        say(f"Warning: {entry.reason}")


def print_job(status: JobStatus) -> None:
    request = status.request
    done = "100%" if status.state is JobState.DONE else f"{int(100 * status.progress.fraction)}%"
    source = f"{request.source_site}:" if request.source_site else ""
    print(
        f"{status.id:>4}  {status.state.value:<11} {done:>4}  {time_text(status.created)}  "
        f"{request.action.value} {source}{request.title} to {request.destination}"
    )
    if status.message:
        print(f"      {status.message}")


def print_details(details: JobDetails) -> None:
    status, outcomes = details.status, details.outcomes
    print_job(status)
    lines = [size_and_time_text(details)]
    if status.state is JobState.RUNNING:
        lines += [activity_text(status), bottleneck_text(status)]
    if status.state.unfinished:
        lines.append(
            f"{details.under_way:,} under way, {details.waiting:,}{'+' if status.scanning else ''} waiting, "
            f"{outcomes.copied + outcomes.already_there:,} done, {outcomes.left_out:,} left out, "
            f"{outcomes.failed:,} failed."
        )
    elif status.outcomes:
        lines.append(f"{status.outcome}, {details.waiting:,} not sent." if details.waiting else f"{status.outcome}.")
    for line in filter(None, lines):
        print(f"      {line}")


def print_file(file: JobFile) -> None:
    slash = "/" if file.kind is Kind.FOLDER else ""
    notes = [file.reason] if file.state in WITH_OUTCOME else [file_size_text(file), step_text(file)]
    note = " · ".join(filter(None, notes))
    print(f"{file.state.value:<14}{shown(file.path)}{slash}{f'  ({note})' if note else ''}")


def agent_text(record: AgentRecord, *, colored: bool = False) -> str:
    text = f"{record.answer.capitalize()}: {record.text}. {record.warning}".strip()
    return f"\a\x1b[31m{text}\x1b[0m" if colored and record.warning else text


def _print_difference(difference: Difference, request: Request) -> None:
    label = "delete" if difference.is_deletable and request.delete_extras else difference.change.value
    sized = difference.change in (Change.NEW, Change.CHANGED, Change.EXTRA) and not difference.is_in_the_way
    size = size_text(difference.size) if sized else ""
    notes = ", ".join(filter(None, (difference.remark, size)))
    slash = "/" if difference.is_folder else ""
    line = f"{label:<11}{shown(difference.path)}{slash}"
    print(f"{line} ({notes})" if notes else line)


class TextReport:
    def __init__(self) -> None:
        self.lists_same = False
        self._live: Live | None = None
        self._hinted: set[int] = set()  # the jobs for which the hop route has been suggested
        self._active: dict[int, JobStatus] = {}
        # No progress bar is drawn while a site logs in, because its renew command may use the terminal.
        self._logging_in: set[str] = set()

    def pause(self) -> None:
        """Removes the progress bar from the screen. The next progress event draws it again."""
        if self._live:
            self._live.stop()
            self._live = None

    def before_question(self, question: Question[Any]) -> None:
        self.pause()
        if isinstance(question, ConfirmHop):
            say(f"{question.request.title} travels in loads through this computer.")
            for name, text in question.plan.rows:
                say(f"  {name:<13} {text}")

    def _say(self, text: str) -> None:
        self.pause()
        say(text)

    def show(self, event: Event) -> None:
        match event:
            case JobChanged(status) if status.state.active:
                before = self._active.get(status.id)
                self._active[status.id] = status
                # A request to switch networks is printed once for all jobs, by the case for `NeedNetwork`.
                asks_for_switch = status.hop and status.hop.asks_for_switch
                is_repeated = before and before.message == status.message
                if status.message and not (asks_for_switch or is_repeated or status.is_watching):
                    self._say(status.message)
                if status.may_need_loads and status.id not in self._hinted:
                    self._hinted.add(status.id)
                    self._say(f"{LOADS_HINT} Press Ctrl+C, and then: hpcferry resume {status.id} --route hop")
                if sys.stderr.isatty() and not status.request.dry_run and not self._logging_in:
                    self._draw()
            case NeedNetwork(message=message) if message:
                self._say(_with_bell(message))
            case SiteChanged(site, state):
                if state is SiteState.CONNECTING:
                    self._logging_in.add(site)
                else:
                    self._logging_in.discard(site)
            case FileFailed(_, failure):
                self._say(f"Failed: {shown(failure.path)}: {failure.reason}")
            case Notice(_, message):
                self._say(f"Warning: {message}")
            case AgentUsed(record) if record.count == 1:
                self._say(agent_text(record, colored=sys.stderr.isatty()))
            case Detached(job, direct):
                self._say(
                    f"It runs {direct.where}, even if you turn this computer off. "
                    f"Afterwards, run: hpcferry resume {job}"
                )
                if direct.caveat:
                    self._say(direct.caveat)
                if direct.can_be_waited_for:
                    self._say(f"To have a job wait for it: sbatch --dependency=afterok:{direct.slurm_job}")
            case WouldCopy(source, target, size, replaces):
                print(f"{'replace' if replaces else 'new':<9}{shown(source)} -> {shown(target)} ({size_text(size)})")
            case WouldLeaveOut(source):
                print(f"{'left out':<9}{shown(source)}")
            case Compared(_, request, comparison) if request.action is not Action.VERIFY:
                self.pause()
                for difference in sorted(comparison.differences, key=lambda difference: difference.path):
                    if self.lists_same or difference.change is not Change.SAME:
                        _print_difference(difference, request)
                if request.action is Action.SYNC and not (request.dry_run or request.watch):
                    print(f"{comparison.summary}.", flush=True)
            case ChangesSent():
                self.pause()
                print(f"{time_text(time.time(), seconds=True)}  {changes_text(event)}. Watching…", flush=True)
            case MigrationStep(message, needs):
                self._say(_with_bell(message) if needs else message)
            case EditSaved(place):
                self._say(f"Saved to {place}.")
            case RunEnded(status):
                self._active.pop(status.id, None)
                self.pause()
                _print_result(event)

    def _draw(self) -> None:
        # rich is slow to import, and a script never needs it.
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        parts: list[Table | Text] = []
        for status in self._active.values():
            line = Table.grid(padding=(0, 1), expand=True)
            line.add_column(max_width=30, no_wrap=True)
            line.add_column(ratio=1)
            line.add_column(justify="right", width=4)
            fraction = status.progress.fraction
            bar = ProgressBar(total=1, completed=fraction, complete_style="cyan", finished_style="cyan")
            line.add_row(Text(status.request.title, "bold"), bar, f"{int(100 * fraction)}%")
            parts.append(line)
            parts.append(Text(status.message or activity_text(status), "dim", no_wrap=True))
            if limit := bottleneck_text(status):
                parts.append(Text(limit, "dim", no_wrap=True))
        if not self._live:
            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        self._live.update(Group(*parts), refresh=True)


def _with_bell(message: str) -> str:
    return f"\a{message}" if sys.stderr.isatty() else message


def _print_result(ended: RunEnded) -> None:
    status = ended.status
    request = status.request
    ran_through = status.state in (JobState.DONE, JobState.INCOMPLETE)
    if ran_through and status.message:
        print(f"{status.message}.")
    elif ran_through:
        result = status.outcome
        print(f"{result}." if request.dry_run else f"{result}; {size_text(ended.bytes_sent)} sent.")
    if status.request.dry_run:
        return
    if ran_through and request.action.writes and status.outcomes and status.outcomes.left_out:
        say(f"To see what was left out: hpcferry jobs {status.id} --files --outcome left-out")
    if status.may_need_loads:
        say(f"{LOADS_HINT} For that: hpcferry resume {status.id} --route hop")
    if isinstance(ended.error, FolderGone):
        say(f"Job {status.id} is paused. When the folder is back: hpcferry resume {status.id}")
        say(f"If you changed it yourself: hpcferry resume {status.id} --regardless")
    elif status.state is JobState.INCOMPLETE and request.action.writes:
        say(f"To retry the failed files: hpcferry resume {status.id}")
    elif status.state is JobState.INTERRUPTED and status.message:
        say(f"Job {status.id}: {status.message} To stop it: hpcferry cancel {status.id}")
    elif status.state.stopped_midway:
        say(f"Job {status.id} is paused. To continue: hpcferry resume {status.id}")
