"""Keeps the copies of remote files that were handed to other programs. A copy that was changed is never removed."""

import contextlib
import hashlib
import os
import re
import tempfile
import time
from pathlib import Path

from hpcferry.browse.pipes import ReconnectingEndpoint, read_to_stream
from hpcferry.model.errors import Refused
from hpcferry.model.files import paths, windows_names
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown
from hpcferry.model.units.durations import DAY
from hpcferry.system.tasks import in_thread


class LocalCopies:
    """Each copy has its own folder, whose name begins with the size and the time that the copy arrived with."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "opened"

    def holds(self, file: Path) -> bool:
        return file.parent.parent == self._folder

    def path_for(self, file: Location, entry: Entry, *, reuse: bool) -> Path:
        """Makes a folder for the copy of a file, and returns the copy's path. This call blocks.

        With `reuse`, that is the path of an earlier copy, if neither that copy nor the file has changed.
        """
        name = _local_name(paths.basename(file.path))
        start = f"{entry.size}_{entry.mtime}_"
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            folder = self._folder / (start + hashlib.sha256(repr((file, entry.version)).encode()).hexdigest()[:12])
            if not reuse or ((folder / name).exists() and not _is_unchanged(folder / name)):
                folder = Path(tempfile.mkdtemp(prefix=start, dir=self._folder))
            folder.mkdir(exist_ok=True)
            os.utime(folder)
        except OSError as error:
            raise self._cannot_keep(error) from error
        return folder / name

    async def fetch(self, file: Location, side: ReconnectingEndpoint) -> Path:
        """Downloads a small file outside of any job, and returns the path of its checked copy."""
        pieces: list[bytes] = []
        entry = await read_to_stream(side, file.path, pieces.append)

        def store() -> Path:
            copy = self.path_for(file, entry, reuse=False)
            try:
                copy.write_bytes(b"".join(pieces))
                os.utime(copy, (entry.mtime, entry.mtime))
                copy.chmod(entry.mode & 0o777 | 0o400)
            except OSError as error:
                raise self._cannot_keep(error) from error
            return copy

        return await in_thread(store)

    def _cannot_keep(self, error: OSError) -> Refused:
        return Refused(f"No copy can be kept in {shown(str(self._folder))}: {error.strerror}.")

    def remove_old(self) -> None:
        """Removes the unchanged copies that were not asked for in the last day. This call blocks."""
        for folder in self._folder.glob("*"):
            with contextlib.suppress(OSError):
                if folder.stat().st_mtime < time.time() - DAY:
                    for copy in filter(_is_unchanged, list(folder.iterdir())):
                        copy.chmod(0o600)  # Windows refuses to delete a read-only file
                        copy.unlink()
                    folder.rmdir()


def _is_unchanged(copy: Path) -> bool:
    status = copy.lstat()
    return copy.parent.name.startswith(f"{status.st_size}_{int(status.st_mtime)}_")


def _local_name(name: bytes) -> str:
    """Returns the name with every character replaced that some system cannot hold."""
    text = re.sub(r'[<>:"\\|?*\x00-\x1f\uf000-\uf0ff\ufffd]', "_", name.decode(errors="replace")).rstrip(". ") or "file"
    return "_" + text if windows_names.problem_with(text.encode()) else text
