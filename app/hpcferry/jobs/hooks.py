"""Runs the user's commands when something happens to a job. They get the details as environment variables and JSON."""

import asyncio
import json

from hpcferry.config.settings_file import SettingsFile
from hpcferry.model.errors import FerryError, OutOfSpace
from hpcferry.model.events import Emit, Event, JobChanged, NeedNetwork, NeedRoom, Notice, RunEnded
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.status import JobState, JobStatus
from hpcferry.model.settings import Hook
from hpcferry.system.programs import run_users_command
from hpcferry.system.tasks import in_thread

LONGEST_SECONDS = 300
_LONGEST_VARIABLE = 8000


class Hooks:
    def __init__(self, settings: SettingsFile, emit: Emit) -> None:
        self._settings = settings
        self._emit = emit
        self._statuses: dict[int, JobStatus] = {}
        self._waiting_for: dict[int, tuple[Hook, str]] = {}  # the hook runs only once for each wait
        self._running: set[asyncio.Task[None]] = set()

    def happened(self, event: Event) -> None:
        match event:
            case JobChanged(status):
                self._statuses[status.id] = status
                if status.state is not JobState.WAITING:
                    self._waiting_for.pop(status.id, None)
            case NeedNetwork(job, site, message, vpn):
                message = message or event.refusal or f"{site} does not answer."
                self._report_wait(job, Hook.NEED_NETWORK, {"site": site, "vpn": vpn, "message": message})
            case NeedRoom(job, message):
                self._report_wait(job, Hook.OUT_OF_SPACE, {"message": message})
            case RunEnded(status, copied, skipped, failed, sent, error):
                self._statuses.pop(status.id, None)
                counts = {"files_copied": copied, "files_skipped": skipped, "files_failed": failed, "bytes_sent": sent}
                if hook := _hook_for(status.state, error):
                    self._start(
                        hook,
                        status,
                        {**counts, "files_deleted": status.progress.files_deleted, "message": event.result},
                    )

    def _report_wait(self, job: int, hook: Hook, details: dict[str, object]) -> None:
        wait = hook, str(details.get("site"))
        if self._waiting_for.get(job) != wait and (status := self._statuses.get(job)):
            self._waiting_for[job] = wait
            self._start(hook, status, details | {"state": JobState.WAITING.value})

    def _start(self, hook: Hook, status: JobStatus, details: dict[str, object]) -> None:
        request = status.request
        if request.dry_run or request.only_shows:
            return
        common = {
            "job": status.id,
            "name": request.saved_as,
            "title": request.title,
            "action": request.action.value,
            "state": status.state.value,
            "sources": [str(Location(request.source_site, source)) for source in request.sources],
            "destination": str(request.destination),
        }
        task = asyncio.create_task(self._run_if_configured(hook, status.id, common | details))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _run_if_configured(self, hook: Hook, job: int, details: dict[str, object]) -> None:
        try:
            if command := (await in_thread(self._settings.load)).hooks.get(hook):
                await run_hook(hook, command, details)
        except FerryError as error:
            self._emit(Notice(job, str(error)))

    async def finish(self) -> None:
        if self._running:
            await asyncio.wait(self._running)


async def run_hook(hook: Hook, command: str, details: dict[str, object]) -> None:
    details = {"event": hook.value, **details}
    texts = {key: "\n".join(value) if isinstance(value, list) else str(value) for key, value in details.items()}
    variables = {f"HPCFERRY_{key.upper()}": text[:_LONGEST_VARIABLE] for key, text in texts.items()}
    if problem := await run_users_command(command, LONGEST_SECONDS, variables, json.dumps(details).encode() + b"\n"):
        raise FerryError(f"The “{hook.value}” hook {problem}")


def _hook_for(state: JobState, error: FerryError | None) -> Hook | None:
    if isinstance(error, OutOfSpace):
        return Hook.OUT_OF_SPACE
    if error or state is JobState.INCOMPLETE:
        return Hook.FAILED
    return Hook.FINISHED if state is JobState.DONE else None
