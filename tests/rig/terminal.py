"""A command on a terminal of its own."""

import contextlib
import os
import select
import subprocess

from tests.rig.center import eventually
from tests.rig.systems import require_unix


class Terminal(contextlib.AbstractContextManager):
    def __init__(self, line):
        require_unix("pseudo-terminals")
        self._ours, theirs = os.openpty()
        self._output = b""
        self._read_up_to = 0
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
        self._process = subprocess.Popen(list(map(str, line)), env=environment, preexec_fn=lambda: os.login_tty(theirs))
        os.close(theirs)

    @property
    def text(self):
        with contextlib.suppress(OSError):  # the command has ended
            while select.select([self._ours], [], [], 0)[0]:
                self._output += os.read(self._ours, 65536)
        return self._output.decode(errors="replace")

    def wait_for(self, words):
        try:
            eventually(lambda: words in self.text[self._read_up_to :])
        except AssertionError:
            raise AssertionError(f"{words!r} is not in {self.text!r}") from None
        self._read_up_to = self.text.index(words, self._read_up_to) + len(words)

    def answer(self, question, reply):
        self.wait_for(question)
        os.write(self._ours, reply.encode() + b"\n")

    def status(self):
        eventually(lambda: self.text and self._process.poll() is not None)
        return self._process.returncode

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._ours)
