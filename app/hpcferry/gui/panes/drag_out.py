"""Offers the remote files of a drag to other programs, which can only take files that are on this computer.

A few small files are downloaded when the other program asks for them. The system cannot wait for more than that, and
does not tell where a drop has landed. So for all else the user is asked for the folder afterwards.
"""

import concurrent.futures
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from PySide6.QtCore import QMetaType, QUrl

from hpcferry.gui.panes.dragged_files import DraggedFiles, DraggedFilesMimeData
from hpcferry.model.errors import FerryError
from hpcferry.model.files.entries import Entry, Kind

MOST_BYTES = 16_000_000
MOST_FILES = 50
WAIT_SECONDS = 4.0  # other programs give up after about five seconds
_URLS = "text/uri-list"


def can_fetch_during_drag(entries: Sequence[Entry]) -> bool:
    """macOS asks for the files when a drag begins, so there every drag between the panes would download them."""
    is_small = len(entries) <= MOST_FILES and sum(entry.size for entry in entries) <= MOST_BYTES
    return sys.platform != "darwin" and is_small and all(entry.kind is Kind.FILE for entry in entries)


class FetchingMimeData(DraggedFilesMimeData):
    """Gives another program either complete copies of all files, or nothing."""

    def __init__(self, dragged: DraggedFiles, fetch: Callable[[], Future[list[Path]]]) -> None:
        super().__init__(dragged)
        self._fetch = fetch
        self._work: Future[list[Path]] | None = None
        self._deadline = 0.0
        self._has_missed = False  # the last request got no files
        self._on_miss: Callable[[], object] | None = None

    def formats(self) -> list[str]:
        return [*super().formats(), _URLS]

    def retrieveData(self, mimetype: str, preferredType: QMetaType | QMetaType.Type) -> Any:
        if mimetype != _URLS:
            return super().retrieveData(mimetype, preferredType)
        if not self._work:
            self._work = self._fetch()
            self._deadline = time.monotonic() + WAIT_SECONDS
        try:
            copies = self._work.result(max(0, self._deadline - time.monotonic()))
        except (TimeoutError, concurrent.futures.CancelledError, FerryError):
            copies = []
        self._has_missed = not copies
        self._report_miss()
        return [QUrl.fromLocalFile(copy) for copy in copies]

    def dropped(self, on_miss: Callable[[], object]) -> None:
        """Calls `on_miss` if the other program has got no files. On X11, it asks for them only after the drop."""
        self._on_miss = on_miss
        self._report_miss()

    def _report_miss(self) -> None:
        if self._has_missed and self._work and (on_miss := self._on_miss):
            self._on_miss = None
            self._work.cancel()
            on_miss()
