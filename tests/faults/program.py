"""One run of the real command, watched from outside."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path


class CommandRun:
    def __init__(self, arguments, home):
        self.events = []
        self.said = []
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("impatient.py"), *map(str, arguments)],
            env=os.environ | {"HPCFERRY_HOME": str(home)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                try:
                    self.events.append(json.loads(line))
                except ValueError:
                    self.said.append(line.decode(errors="replace").rstrip())

    @property
    def running(self):
        return self.process.poll() is None

    def seen(self, kind):
        return [event for event in self.events if event["event"] == kind]

    @property
    def steps(self):
        """The number of progress events so far, which grows while data moves."""
        return sum(bool(event["bytes_total"]) for event in self.seen("progress"))

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        if self.running:
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        yield
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """Kills only the program. Any `ssh` that it started has to notice this by itself."""
        self.process.kill()
        self.process.wait()

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._reader.join()
