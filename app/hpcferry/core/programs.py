"""Running programs on this computer."""

import asyncio
import contextlib
import subprocess
import sys
import tempfile

from hpcferry.core.tasks import in_thread
from hpcferry.core.text import shown_lines

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def run_briefly(command: list[str] | str) -> subprocess.CompletedProcess[bytes]:
    """A string is a line of the user's own, for their shell. Raises `subprocess.TimeoutExpired`."""
    # Files, since a pipe would stay open for as long as anything that the command left running.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        result = subprocess.run(
            command,
            shell=isinstance(command, str),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
            timeout=30,
            creationflags=NO_WINDOW,
        )
        out.seek(0), errors.seek(0)
        return subprocess.CompletedProcess(command, result.returncode, out.read(), errors.read())


async def run_users_command(command: str, seconds: int) -> str | None:
    """Returns what went wrong, as the end of a sentence. On a terminal, the command may ask its own questions there."""
    terminal = all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))
    with tempfile.TemporaryFile() as output:
        target = sys.stderr if terminal else output
        process = await in_thread(
            lambda: subprocess.Popen(
                command,
                shell=True,  # it is the user's own line
                stdin=None if terminal else subprocess.DEVNULL,
                stdout=target,
                stderr=target,
                creationflags=0 if terminal else NO_WINDOW,
            )
        )
        try:
            status = await asyncio.wait_for(in_thread(process.wait), seconds)
        except TimeoutError:
            return f"did not end within {seconds // 60} minutes."
        finally:
            with contextlib.suppress(OSError):
                process.kill()
        output.seek(max(0, output.seek(0, 2) - 500))
        return f"failed with status {status}. {shown_lines(output.read())}".strip() if status else None
