"""Running a program on this computer for a quick answer."""

import subprocess

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def run_briefly(command: list[str] | str) -> subprocess.CompletedProcess[bytes]:
    """A string is a line of the user's own, for their shell. Raises `subprocess.TimeoutExpired`."""
    return subprocess.run(
        command,
        shell=isinstance(command, str),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=30,
        creationflags=NO_WINDOW,
    )
