"""Runs one job between two real servers, injects faults, and resumes the job until it is done."""

import contextlib
import signal
import sqlite3
import time
from dataclasses import dataclass

from tests.faults import mishaps
from tests.faults.program import CommandRun
from tests.faults.source_history import SourceHistory
from tests.rig.center import SFTP_ONLY_WITH_FAULTS, Center, Centers
from tests.rig.direct import Cluster
from tests.rig.networks import packs

HANG_SECONDS = 240  # a job normally takes a few seconds
_RUNS_WITHOUT_FAULT = 12
_LINK = (10, 100)


@dataclass(frozen=True)
class Setup:
    action: str
    route: str  # "via" is the direct route by way of a third site
    shells: str  # the names of the sites that offer a shell
    transport: str

    @property
    def is_direct(self):
        return self.route in ("direct", "via")

    def __str__(self):
        return f"{self.action}-{self.route}-shell_at_{self.shells or 'neither'}-{self.transport}"


class Trial:
    def __init__(self, top, setup, rng, faults):
        self.setup = setup
        self.rng = rng
        self.moving = setup.action == "move"
        self.home = top / "ferry"
        self.log = []
        self.injected = []
        self.surprises = []
        self._top = top
        self._faults = faults
        self._runs_left = _RUNS_WITHOUT_FAULT
        self._steps_seen = 0
        self._programs = []
        self.done = False

    def run(self):
        self._top.mkdir()
        with contextlib.closing(Centers(self._top)) as self._centers:
            self.a = self._center("a", False)
            self.b = self._center("b", mishaps.corrupt_write in self._faults)
            self.centers = [self.a, self.b, *([self._center("c", False)] if self.setup.route == "via" else [])]
            self.source_history = SourceHistory(self.a.root / "run", self.b.root / "run", self.rng)
            try:
                self._start(None)
                for fault in self._faults:
                    self._inject(fault)
                while self._keep_going():
                    self.wait_until(lambda: False)
                self.source_history.check_arrived(moving=self.moving)
                assert packs(self.home) == [], "the cache is not empty"
                left = [folder for center in self.centers for folder in center.home.glob(".hpcferry-*.direct*")]
                assert left == [], "work folders are left"
            except AssertionError as error:
                last = [*self.program.events[-4:], *self.program.said]
                error.add_note("\n".join(map(str, [f"{self.setup} in {self._top}", *self.log, *last])))
                raise
            finally:
                for program in self._programs:
                    program.close()

    def _center(self, name, filtered):
        no_shell = SFTP_ONLY_WITH_FAULTS if filtered else "ForceCommand internal-sftp"
        sshd = "" if name in f"{self.setup.shells}c" else no_shell
        kind = Cluster if self.setup.is_direct else Center
        return self._centers.start(name, kind=kind, link=_LINK, sshd=sshd, faults={} if filtered else None)

    def some_center(self):
        return self.rng.choice(self.centers)

    @property
    def program(self):
        return self._programs[-1]

    def wait_until(self, condition):
        """Waits until `condition` is true or the program ends."""
        deadline = time.monotonic() + HANG_SECONDS
        while self.program.running and not condition():
            assert time.monotonic() < deadline, "the job hangs"
            time.sleep(0.01)

    def _inject(self, fault):
        """Waits until the job makes progress again, and injects the fault a short random time later."""
        while self._keep_going():
            self.wait_until(lambda: self.program.steps > self._steps_seen)
            time.sleep(self.rng.uniform(0, self.rng.choice([0.1, 0.4, 1.2])))
            if self.program.running:
                if injected := fault(self):
                    self.injected.append(fault)
                self.log.append(fault.__name__ + ("" if injected else " (missed)"))
                self._runs_left = _RUNS_WITHOUT_FAULT
                self._steps_seen = self.program.steps
                self.source_history.check(moving=self.moving)
                return

    def _keep_going(self):
        """Starts the command again if it has stopped, as a user would. Returns False once the job is done."""
        if self.done or self.program.running:
            return not self.done
        state = self._judge_end()
        self.done = state == "done"
        if not self.done:
            self._runs_left -= 1
            assert self._runs_left, "resuming never brings the job to its end"
            self._start(state)
        return not self.done

    def _judge_end(self):
        program = self.program
        state = self._state()
        status = program.process.returncode
        if status != -signal.SIGKILL:
            program.close()
        self.log.append(f"exit {status}, {state}: {' '.join(program.said)[:300]}")
        self.source_history.check(moving=self.moving)
        assert status in (0, 1, 3, 4, -signal.SIGKILL)
        assert status or state == "done" or "fill_this_computer" in self.log, "status 0 for a job that is not done"
        if state in ("done", "incomplete"):
            self.source_history.check_no_temporary_files()
        self.surprises += [line for line in program.said if "Traceback" in line or "unexpected" in line]
        # A fault that strikes while a center logs in or gets its lists is reported as an obstacle to the route.
        is_start_hindered = self.injected and any("direct route cannot work here" in line for line in program.said)
        if status == 1 and state != "incomplete" and not is_start_hindered:
            self.surprises.append(self.log[-1])
        for failure in program.seen("file_failed"):
            self.log.append(f"failed: {failure['path']}: {failure['reason']}")
            if not self._explains(failure):
                self.surprises.append(self.log[-1])
        return state

    def _explains(self, failure):
        """Returns whether the injected faults explain the failure of a file.

        A file may fail after three faults that spoil data, or if its source changed after it was copied. No other
        failure is allowed.
        """
        data_faults = (mishaps.corrupt_write, mishaps.corrupt_between_runs, mishaps.fill_destination)
        return self.source_history.was_changed(failure["path"]) or sum(map(self.injected.count, data_faults)) >= 3

    def _state(self):
        """Returns the job's state from the journal. `hpcferry jobs` would say the same, but take a second longer."""
        with contextlib.closing(sqlite3.connect(f"file:{self.home}/journal.sqlite?mode=ro", uri=True)) as journal:
            return next(iter(journal.execute("SELECT state FROM jobs").fetchall()), [None])[0]

    def _start(self, state):
        setup = self.setup
        route = ["direct", "--via", "c"] if setup.route == "via" else [setup.route]
        line = [setup.action, "--route", *route, "--cache-limit", "5MiB", "--on-conflict", "overwrite"]
        if setup.is_direct:  # the limit makes the center's part last long enough to meet faults
            line += ["--logins", "2", "--limit", "3 MB/s"]
        line = ["resume", 1] if state else [*line, self.a.at("run"), self.b.at()]
        options = ["--transport", setup.transport, "-F", self._centers.ssh_config]
        self._programs.append(
            CommandRun([*options, *line, "--json", *(["--allow-login"] if setup.is_direct else [])], self.home)
        )
        self._steps_seen = 0
