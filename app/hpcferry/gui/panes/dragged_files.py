"""The files in a drag-and-drop operation. They are all at one site, and come from a pane or from the desktop."""

import sys
import urllib.parse
from dataclasses import dataclass

from PySide6.QtCore import QMimeData, QUrl

from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.system.local_paths import for_other_programs


@dataclass(frozen=True)
class DraggedFiles:
    site: str | None
    paths: tuple[bytes, ...]

    @property
    def local_urls(self) -> list[QUrl]:
        """The URLs of files that are on this computer."""
        return list(map(_url, self.paths))

    def can_go_to(self, folder: Location) -> bool:
        """Returns False if a dragged item is already in `folder`, or if a folder would be dropped into itself."""
        if folder.site != self.site:
            return True
        above = set(paths.lineage(folder.path))
        return all(paths.parent(path) != folder.path and path not in above for path in self.paths)


class DraggedFilesMimeData(QMimeData):
    """Carries the files of a drag from a pane. Within one program, Qt passes this same object to the drop target."""

    def __init__(self, dragged: DraggedFiles) -> None:
        super().__init__()
        self.dragged_files = dragged
        self.setData("application/x-hpcferry-selection", b"1")
        if not dragged.site:
            self.setUrls(dragged.local_urls)


def dragged_files_of(data: QMimeData) -> DraggedFiles | None:
    if isinstance(data, DraggedFilesMimeData):
        return data.dragged_files
    urls = data.urls()
    return DraggedFiles(None, tuple(map(_path, urls))) if urls and all(url.isLocalFile() for url in urls) else None


def _url(path: bytes) -> QUrl:
    if sys.platform == "win32":
        return QUrl.fromLocalFile(for_other_programs(path))
    return QUrl.fromEncoded(b"file://" + urllib.parse.quote_from_bytes(path).encode())


def _path(url: QUrl) -> bytes:
    if sys.platform == "win32":
        return Location.local(url.toLocalFile()).path
    # toLocalFile would lose bytes that are not UTF-8.
    return urllib.parse.unquote_to_bytes(url.path(QUrl.ComponentFormattingOption.FullyEncoded))
