"""The rotating log file. It records results and errors, but never questions or their answers."""

import contextlib
import logging
import logging.handlers
import os
import re
from pathlib import Path

from hpcferry.model.errors import FerryError
from hpcferry.model.events import (
    AgentUsed,
    Event,
    FilesChanged,
    NeedLogin,
    NeedNetwork,
    NeedRoom,
    Notice,
    RunEnded,
    SiteChanged,
)
from hpcferry.model.text import shown_lines

MOST_BYTES = 1_000_000
_BACKUP_COUNT = 3
_LONGEST_ENTRY = 8000
# The output of a hook, a VPN client or a renew command may contain a token, so it is removed from the log.
_OUTPUT = re.compile(r"(failed with status -?[0-9]+\.).*", re.DOTALL)


class _Handler(logging.handlers.RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignores the error, because a full disk must not stop a job or print a traceback."""


class LogFile:
    """Writes entries to the log file. It can be used from any thread."""

    def __init__(self, home: Path) -> None:
        self.path = home / "hpcferry.log"

    def write(self, text: str) -> None:
        text = shown_lines(_OUTPUT.sub(r"\1", text)[-_LONGEST_ENTRY:]).replace("\n", "\n    ")
        # The file is opened for each entry, because another program may have rotated it.
        with contextlib.suppress(OSError), contextlib.closing(self._handler()) as handler:
            handler.handle(logging.makeLogRecord({"msg": text}))

    def _handler(self) -> _Handler:
        self.path.touch(0o600)
        handler = _Handler(self.path, "a", MOST_BYTES, _BACKUP_COUNT, "utf-8")
        handler.setFormatter(logging.Formatter(f"%(asctime)s [{os.getpid()}] %(message)s", "%Y-%m-%d %H:%M:%S"))
        return handler

    def write_error(self, error: FerryError) -> None:
        self.write(f"{error}\n{error.detail}")

    def happened(self, event: Event) -> None:
        match event:
            case SiteChanged(site, state):
                self.write(f"{site}: {state.value}")
            case Notice(job, message) | NeedRoom(job, message):
                self.write(f"Job {job}: {message}" if job else message)
            case FilesChanged(text):
                self.write(text)
            case NeedLogin(job, error):
                self.write(f"Job {job}: {error}")
            case NeedNetwork(job, site):
                self.write(f"Job {job}: waiting for {site}")
            case AgentUsed(record) if record.count == 1:
                self.write(f"{record.text}: {record.answer}. {record.warning}")
            case RunEnded(status, error=error):
                self.write(
                    f"Job {status.id}, {status.request.description}: {event.result}\n{error.detail if error else ''}"
                )

    def tail(self, lines: int) -> str:
        with contextlib.suppress(OSError):
            return "\n".join(self.path.read_text("utf-8", "replace").splitlines()[-lines:])
        return ""
