"""The files through which programs find the shared logins.

They lie in HPC Ferry's own folder, so a program needs nothing from the desktop's environment to find them.
"""

import contextlib
import dataclasses
import json
import os
import secrets
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from hpcferry.model.sites.logins import HeldBy
from hpcferry.ssh.sharing import sockets
from hpcferry.system.busy_files import when_free


@dataclass(frozen=True)
class Record:
    id: str
    version: int
    key: str
    site: str
    is_shell_host: bool
    address: str
    in_background: bool
    process: int
    listens_at: str
    # Each side proves with its word that it can read this record, and so belongs to the same user.
    guest_word: str = field(repr=False)
    holder_word: str = field(repr=False)

    @property
    def held_by(self) -> HeldBy:
        return HeldBy.BACKGROUND if self.in_background else HeldBy.WINDOW


def new_id() -> str:
    """Returns an id for a record. Later ids sort after earlier ids."""
    return f"{int(time.time()):x}{secrets.token_hex(3)}"


class Records:
    """The folder of the records. Every method blocks. A holder keeps its record's lock for as long as it runs."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "logins"

    def path(self, id: str, suffix: str) -> Path:
        return self._folder / f"{id}.{suffix}"

    def _lock(self, id: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path(id, "lock"), mode=0o600, thread_local=False, timeout=0)

    def _is_private(self) -> bool:
        if sys.platform == "win32":
            return True  # the folder inherits the permissions of the user's profile
        status = self._folder.stat()
        return status.st_uid == os.geteuid() and not status.st_mode & 0o077

    def reserve(self, id: str, opened: contextlib.ExitStack) -> None:
        """Prepares for a record, which is removed when `opened` is closed. Raises `OSError`."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._is_private():
            self._folder.chmod(0o700)
        if not self._is_private():
            raise PermissionError(f"Other users have access to {self._folder}")
        opened.callback(self._unlink, id, "lock")
        opened.enter_context(self._lock(id))
        opened.callback(self._unlink, id, "json")

    def write(self, record: Record) -> None:
        unfinished = self.path(record.id, "new")
        unfinished.touch(0o600)
        unfinished.write_text(json.dumps(dataclasses.asdict(record)), "ascii")
        when_free(lambda: unfinished.replace(self.path(record.id, "json")))

    def is_gone(self, record: Record) -> bool:
        try:
            self.path(record.id, "json").stat()
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def all(self) -> list[Record]:
        """Returns the records, oldest first. There are none in a folder that other users have access to."""
        try:
            files = sorted(self._folder.glob("*.json")) if self._is_private() else []
        except OSError:
            return []
        return [record for record in map(_read, files) if record]

    def remove_if_abandoned(self, record: Record) -> None:
        """Removes what a holder has left behind. A holder on another computer with the same home keeps its lock."""
        with contextlib.suppress(OSError):
            with self._lock(record.id):
                self._unlink(record.id, "json")
                sockets.remove(record.listens_at)
            self._unlink(record.id, "lock")

    def _unlink(self, id: str, suffix: str) -> None:
        with contextlib.suppress(OSError):
            when_free(self.path(id, suffix).unlink)


def _read(file: Path) -> Record | None:
    try:
        stored = json.loads(file.read_bytes()) | {"id": file.stem}
        values = {known.name: stored[known.name] for known in dataclasses.fields(Record)}
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        return None
    is_sound = all(type(values[known.name]) is known.type for known in dataclasses.fields(Record))
    return Record(**values) if is_sound else None
