"""HPC Ferry as the model drives it: an engine in this process, which can be quit, killed and started again."""

import contextlib
import shutil
import sqlite3
import threading
from pathlib import Path

from hpcferry.engine import Engine
from hpcferry.model.errors import FerryError
from hpcferry.model.events import Asked, Compared, JobChanged, RunEnded
from hpcferry.model.jobs.comparison import SyncChoice
from hpcferry.model.jobs.direct import RunsOn
from hpcferry.model.questions import ConfirmDirect, ConfirmDirectWithStore, ConfirmHop, ReviewComparison
from tests.rig.direct import AHEAD

HUNG_SECONDS = 90
UNEXPECTED = "Something unexpected"


class Program:
    def __init__(self, home: Path, ssh_config, tripwires, on_compared):
        self._home = home
        self._home_at_death = home.with_name("home-at-death")
        self._ssh_config = ssh_config
        self._tripwires = tripwires
        self._on_compared = on_compared
        self._changed = threading.Condition()
        self._commands = []
        self.ended = {}  # the last RunEnded of each job, since `begin_step`
        self.running_job = None
        self.direct_choice = AHEAD
        self._start()

    def _start(self):
        self.engine = Engine(self._happened, ssh_config=self._ssh_config, home=self._home)

    def _happened(self, event):
        if self._tripwires.is_dead:
            return
        if isinstance(event, Asked):
            self.engine.answer(event.number, _answer_to(event.question, self.direct_choice))
        elif isinstance(event, Compared):
            self._on_compared(event.job)
        elif isinstance(event, JobChanged) and event.status.state.active:
            self.running_job = event.status.id
        elif isinstance(event, RunEnded):
            self.running_job = None
            self.ended[event.status.id] = event
            self._wake()

    def _wake(self, _future=None):
        with self._changed:
            self._changed.notify_all()

    def begin_step(self):
        self.ended = {}
        self.running_job = None

    def wait_until(self, condition):
        """Also returns when the program is killed."""
        with self._changed:
            in_time = self._changed.wait_for(lambda: self._tripwires.is_dead or condition(), HUNG_SECONDS)
        assert in_time, (
            f"The program hangs: {[(record.id, record.state, record.message) for record in self.statuses().values()]}"
        )

    def result_of(self, future):
        """Returns None if the program is killed first."""
        future.add_done_callback(self._wake)
        self.wait_until(future.done)
        return None if self._tripwires.is_dead else future.result()

    def in_background(self, future):
        """Takes a command that was given on the engine's thread, for `finish_commands` to wait for."""
        self._commands.append(future)

    def finish_commands(self):
        """Afterwards, whatever the engine's thread was doing at a tripwire is over."""
        self.statuses()
        while self._commands:
            with contextlib.suppress(FerryError):  # the job may have ended first
                self.result_of(self._commands.pop())

    def statuses(self):
        return {status.id: status for status in self.engine.jobs().result(HUNG_SECONDS)}

    def kill(self):
        """Call it on the engine's thread. The next start finds the journal and the cache as they are on disk now."""
        self._home_at_death.mkdir(mode=0o700)
        with (
            contextlib.closing(sqlite3.connect(self._home / "journal.sqlite")) as journal,
            contextlib.closing(sqlite3.connect(self._home_at_death / "journal.sqlite")) as copy,
        ):
            journal.backup(copy)
        with contextlib.suppress(shutil.Error):  # sockets cannot be copied, and other threads still remove files
            ignore = shutil.ignore_patterns("journal.sqlite*")
            shutil.copytree(self._home, self._home_at_death, ignore=ignore, dirs_exist_ok=True)
        self._tripwires.is_dead = True
        self._wake()

    def restart(self):
        self.engine.close()
        self._commands.clear()
        if self._tripwires.is_dead:
            self._home.rename(self._home_at_death / "discarded")
            self._home_at_death.rename(self._home)
            shutil.rmtree(self._home / "discarded", ignore_errors=True)
            self._tripwires.is_dead = False
        self._start()

    def resume(self, job, *, regardless):
        return self.engine.resume(job, regardless=regardless)

    def outcomes(self, job):
        """Returns a list of (path at the source, name of the outcome, reason)."""
        found = self.engine.outcomes(job).result(HUNG_SECONDS)
        return [(record.path, record.outcome.name, record.reason) for record in found]

    @staticmethod
    def counts(status):
        """Returns the counts of a job's summary, by the name of the outcome."""
        names = ("COPIED", "ALREADY_THERE", "LEFT_OUT", "FAILED")
        return {name: getattr(status.outcomes, name.lower()) for name in names}


def _answer_to(question, direct_choice):
    """The user agrees to each plan, and leaves questions about conflicts unanswered."""
    if isinstance(question, ConfirmHop):
        return True
    if isinstance(question, ConfirmDirect):
        return direct_choice
    if isinstance(question, ConfirmDirectWithStore):
        return RunsOn.LOGIN_NODE
    if isinstance(question, ReviewComparison):
        return SyncChoice(delete_extras=question.request.delete_extras)
    return None
