"""The engine's commands for saved jobs, the history, filters, hooks and the editor."""

from concurrent.futures import Future
from pathlib import Path

from hpcferry.config.settings_file import SettingsFile
from hpcferry.engine.loop import Loop
from hpcferry.jobs.hooks import Hooks, run_hook
from hpcferry.jobs.saved_runs import SavedRuns
from hpcferry.journal.history import RunHistory
from hpcferry.model.jobs.filters import Rules
from hpcferry.model.jobs.saved import PastRun, SavedJob, SavedStatus
from hpcferry.model.settings import Hook


class Routine:
    def __init__(self, loop: Loop, runs: SavedRuns, history: RunHistory, settings: SettingsFile, hooks: Hooks) -> None:
        self._loop = loop
        self._runs = runs
        self._history = history
        self._settings = settings
        self._hooks = hooks
        self._schedule: Future[None] | None = None

    def saved_jobs(self) -> Future[list[SavedStatus]]:
        return self._loop.command(self._runs.statuses)

    def saved_job(self, name: str) -> Future[SavedJob]:
        return self._loop.blocking(lambda: self._runs.file.named(name))

    def save_job(self, job: SavedJob, *, replace: bool = False) -> Future[None]:
        return self._loop.command(lambda: self._runs.save(job, replace=replace))

    def remove_job(self, name: str) -> Future[None]:
        return self._loop.command(lambda: self._runs.remove(name))

    def saved_jobs_file(self) -> Future[Path]:
        return self._loop.blocking(self._runs.file.ensure)

    def run(self, name: str) -> Future[int]:
        return self._loop.command(lambda: self._runs.run(name))

    def keep_schedule(self) -> Future[None]:
        """Starts saved jobs when they are due, until the engine closes."""
        self._schedule = self._schedule or self._loop.command(self._runs.keep_schedule)
        return self._schedule

    def stop_schedule(self) -> None:
        if self._schedule:
            self._schedule.cancel()

    def history(self, most: int) -> Future[list[PastRun]]:
        return self._loop.command(lambda: self._history.runs(most))

    def save_filter(self, name: str, rules: Rules) -> Future[None]:
        return self._loop.blocking(lambda: self._settings.save_filter(name, rules))

    def remove_filter(self, name: str) -> Future[None]:
        return self._loop.blocking(lambda: self._settings.remove_filter(name))

    def set_editor(self, command: str) -> Future[None]:
        return self._loop.blocking(lambda: self._settings.set_values("editor", {"command": command}))

    def set_hooks(self, commands: dict[Hook, str]) -> Future[None]:
        values = {hook.value: command for hook, command in commands.items()}
        return self._loop.blocking(lambda: self._settings.set_values("hooks", values))

    def try_hook(self, hook: Hook, command: str) -> Future[None]:
        details: dict[str, object] = {"job": 0, "title": "a test", "message": "This is a test of the hook."}
        return self._loop.command(lambda: run_hook(hook, command, details))

    def hooks_finished(self) -> Future[None]:
        return self._loop.command(self._hooks.finish)
