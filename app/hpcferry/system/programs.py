"""Running programs on this computer."""

import asyncio
import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown, shown_lines
from hpcferry.system.tasks import in_thread

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def run_briefly(command: list[str] | str, seconds: float = 30) -> subprocess.CompletedProcess[bytes]:
    """Runs a short command, and captures its output.

    A string is the user's own command line, and runs in a shell. Raises `subprocess.TimeoutExpired`.
    """
    # Use files, because a pipe would stay open as long as any background process that the command started.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        result = subprocess.run(
            command,
            shell=isinstance(command, str),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
            timeout=seconds,
            creationflags=NO_WINDOW,
        )
        out.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(command, result.returncode, out.read(), errors.read())


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


async def run_users_command(
    command: str, seconds: int | None, variables: Mapping[str, str] | None = None, feed: bytes | None = None
) -> str | None:
    """Runs a command line that the user has configured.

    Returns None on success, or else what went wrong, as the end of a sentence. If there is a terminal and no `feed`,
    the command may ask questions on the terminal. If `seconds` is None, the command is never ended, not even by a
    cancellation, and it may outlive this program.
    """
    terminal = has_terminal() and feed is None
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as given:
        given.write(feed or b"")
        given.seek(0)
        target = sys.stderr if terminal else output
        process = await in_thread(
            lambda: subprocess.Popen(
                command,
                shell=True,  # the user wrote this command line
                env=os.environ | dict(variables or {}),
                stdin=None if terminal else given,
                stdout=target,
                stderr=target,
                creationflags=0 if terminal else NO_WINDOW,
                start_new_session=seconds is None and not terminal,
            )
        )
        try:
            status = await asyncio.wait_for(in_thread(process.wait), seconds)
        except TimeoutError:
            return f"did not end within {(seconds or 0) // 60} minutes."
        finally:
            if seconds is not None:
                with contextlib.suppress(OSError):
                    process.kill()
        output.seek(max(0, output.seek(0, 2) - 500))
        return f"failed with status {status}. {shown_lines(output.read())}".strip() if status else None


def editor_line(command: str, file: os.PathLike[str]) -> list[str]:
    """Returns the command that opens a file in the user's editor.

    The file name is one argument, and does not pass through a shell.
    """
    try:
        words = (
            [word.strip('"') for word in shlex.split(command, posix=False)] if os.name == "nt" else shlex.split(command)
        )
    except ValueError:
        words = []
    # The whole command may be an unquoted path with spaces.
    if program := shutil.which(os.path.expanduser(command.strip())):
        return [program, os.fspath(file)]
    if not (words and (program := shutil.which(os.path.expanduser(words[0])))):
        raise BadInput(f"The editor “{shown(command[:100])}” was not found.", "Give its command, or its whole path.")
    return [program, *words[1:], os.fspath(file)]


def own_command() -> list[str]:
    """Returns the command that starts this program. On Windows, the command opens no console."""
    if getattr(sys, "frozen", False):
        windowed = os.path.join(os.path.dirname(sys.executable), "hpcferry-window.exe")
        return [windowed if os.path.exists(windowed) else sys.executable]
    windowed = os.path.join(os.path.dirname(sys.executable), "pythonw.exe")
    return [windowed if os.path.exists(windowed) else sys.executable, "-m", "hpcferry"]


def version_of(package: str) -> str:
    from importlib import metadata  # slow to import

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # a frozen build holds little metadata
        return str(getattr(sys.modules.get(package), "__version__", "of unknown version"))
