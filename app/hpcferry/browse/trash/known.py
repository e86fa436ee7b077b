"""Remembers where trash folders were made, so that all trash of a site can be shown without a search."""

import contextlib
import hashlib
from pathlib import Path


class KnownTrashFolders:
    """Keeps one small file for each trash folder, so that two programs need no lock. All methods block.

    Errors are ignored, because a trash is also found from any folder below it.
    """

    def __init__(self, home: Path, address: str) -> None:
        self._folder = home / "trash-folders" / _file_name(address.encode(errors="replace"))

    def add(self, trash: bytes) -> None:
        file = self._folder / _file_name(trash)
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            file.write_bytes(trash)

    def remove(self, trash: bytes) -> None:
        with contextlib.suppress(OSError):
            (self._folder / _file_name(trash)).unlink()

    def all(self) -> set[bytes]:
        found = set()
        for file in self._folder.glob("*"):
            with contextlib.suppress(OSError):
                if _file_name(trash := file.read_bytes()) == file.name:  # otherwise the file is damaged
                    found.add(trash)
        return found


def _file_name(value: bytes) -> str:
    return hashlib.sha256(value).hexdigest()[:24]
