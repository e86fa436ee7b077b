"""Programs that stand in for those of a desktop, and note how they were called."""

import os

from tests.rig.systems import require_linux
from tests.rig.trees import write


def desktop_program(name, folder, monkeypatch, status=0):
    """Puts a program on the PATH. Returns a function that lists its calls, each as its folder and its arguments."""
    require_linux("stand-ins for the programs of a desktop")
    calls = write(folder / f"{name}.calls", b"")
    script = f"#!/bin/sh\n{{ printf '%s\\0' \"$PWD\" \"$@\"; printf '\\1'; }} >>'{calls}'\nexit {status}\n"
    write(folder / "bin" / name, script.encode(), mode=0o755)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
    return lambda: [call.split("\0")[:-1] for call in os.fsdecode(calls.read_bytes()).split("\1")[:-1]]
