"""Driving HPC Ferry: through the engine in this process, or as a command."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from hpcferry.engine import Engine
from hpcferry.model.events import Asked, RunEnded
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.questions import ConfirmHop, Secrets
from hpcferry.model.sites.ssh import Transport
from tests.rig.center import eventually
from tests.rig.trees import MIB

NOBODY_THERE = object()
BOTH_ROUTES = pytest.mark.parametrize("route", [Route.STREAM, Route.HOP], ids=lambda member: member.value)
BOTH_TRANSPORTS = pytest.mark.parametrize(
    "transport", [Transport.BUILTIN, Transport.OPENSSH], ids=lambda member: member.value
)


def request(action, *places, **options):
    *sources, folder = (Location.parse(str(place)) for place in places)
    return Request(action, sources[0].site, tuple(source.path for source in sources), folder, **options)


def _number_in_journal(home, query):
    try:
        with closing(sqlite3.connect(f"file:{home}/journal.sqlite?mode=ro", uri=True)) as journal:
            return journal.execute(query).fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def checkpointed(home):
    """Returns how many bytes the partial files hold, according to the journal on disk."""
    return _number_in_journal(home, "SELECT coalesce(sum(size), 0) FROM segments")


def knows_a_source_inode(home):
    """Without its inode, a source folder that has become empty looks like an unmounted disk."""
    return _number_in_journal(home, "SELECT count(inode) FROM source_folders") > 0


class Ferry:
    """An engine whose events are recorded.

    Its questions get the `answers` in order, and are declined when no answer is left. An answer that is a string is
    sent as a secret.
    """

    def __init__(self, ssh_config, home, route=Route.AUTO, **options):
        self._route = {"route": route, "cache_limit": 3 * MIB} if route is Route.HOP else {}
        self.plans = []
        self.events = []
        self.answers = []
        self.home = home
        self.engine = Engine(self._happened, ssh_config=ssh_config, home=home, **options)
        self.ends_seen = 0
        self.needs_seen = 0

    def _happened(self, event):
        if isinstance(event, Asked) and isinstance(event.question, ConfirmHop):
            self.plans.append(event.question.plan)
            self.engine.answer(event.number, True)
            return
        self.events.append(event)
        if isinstance(event, Asked):
            answer = self.answers.pop(0) if self.answers else None
            answer = answer(event.question) if callable(answer) else answer
            if answer is not NOBODY_THERE:
                self.engine.answer(event.number, Secrets((answer,)) if isinstance(answer, str) else answer)

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def questions(self):
        return [asked.question for asked in self.seen(Asked)]

    def list(self, place):
        return self.engine.list_folder(Location.parse(str(place))).result(60)

    def start(self, *places, action=Action.COPY, **options):
        return self.engine.submit(request(action, *places, **self._route | options)).result()

    def end(self):
        """Waits for the next run to end, and returns its RunEnded event."""
        self.ends_seen += 1
        return eventually(lambda: self.seen(RunEnded)[self.ends_seen - 1 :], 90)[0]

    def copy(self, *places, **options):
        self.start(*places, **options)
        return self.end()

    def move(self, *places, **options):
        return self.copy(*places, action=Action.MOVE, **options)

    def pause(self, job):
        self.engine.pause(job).result()
        return self.end()

    def resume(self, job, **options):
        self.engine.resume(job, **options).result()
        return self.end()

    def outcomes(self, ended):
        """Returns a dict that maps the name of each entry to its outcome in words."""
        listed = self.engine.outcomes(ended.status.id).result()
        return {os.fsdecode(entry.path.rpartition(b"/")[2]): entry.outcome.value for entry in listed}

    def reasons(self, ended):
        failures = self.engine.failures(ended.status.id).result()
        return {failure.path.rpartition(b"/")[2]: failure.reason for failure in failures}


class Command:
    def __init__(self, ssh_config, transport):
        self.start_of_line = [sys.executable, "-m", "hpcferry", "--transport", transport.value, "-F", str(ssh_config)]

    def start(self, *arguments, **options):
        pipe = subprocess.PIPE
        options = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, "encoding": "utf-8"} | options
        if sys.platform != "win32":  # a shell's background job would ignore SIGINT
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen([*self.start_of_line, *map(str, arguments)], **options)

    def finish(self, process):
        out, err = process.communicate(timeout=150)
        assert "Traceback" not in err
        result = subprocess.CompletedProcess(process.args, process.returncode, out, err)
        result.events = [json.loads(line) for line in out.splitlines()] if "--json" in process.args else []
        return result

    def __call__(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))
