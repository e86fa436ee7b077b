"""Takes over the settings of the user's shell, for a program that macOS has started without any shell.

The Finder's PATH lacks Homebrew, whose `ssh` supports security keys. Many agents also set SSH_AUTH_SOCK in the shell.
"""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

_WANTED = ("PATH", "SSH_AUTH_SOCK", "SHLVL")  # every shell sets SHLVL, so our own child programs do not ask again
_SECONDS = 5


def adopt_shell_variables() -> None:
    if "SHLVL" in os.environ or not (shell := os.environ.get("SHELL")):
        return
    # The answer goes to a file, because the user's start-up files may print anything.
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError, subprocess.TimeoutExpired):
        answer = Path(folder, "variables")
        subprocess.run(
            [f"-{Path(shell).name}", "-i", "-c", '/usr/bin/env >"$HPCFERRY_ANSWER"'],  # the dash asks for a login shell
            executable=shell,
            env=os.environ | {"HPCFERRY_ANSWER": str(answer)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_SECONDS,
            start_new_session=True,
        )
        settings = (line.partition("=") for line in os.fsdecode(answer.read_bytes()).split("\n"))
        os.environ.update({name: value for name, _, value in settings if name in _WANTED and value})
