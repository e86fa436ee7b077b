"""What a drag carries: files of one site, from a pane or from the desktop."""

import sys
import urllib.parse
from dataclasses import dataclass

from PySide6.QtCore import QMimeData, QUrl

from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location


@dataclass(frozen=True)
class DraggedFiles:
    site: str | None
    paths: tuple[bytes, ...]

    def can_go_to(self, folder: Location) -> bool:
        """Not to where it already is, and not into itself."""
        if folder.site != self.site:
            return True
        above = set(paths.lineage(folder.path))
        return all(paths.parent(path) != folder.path and path not in above for path in self.paths)


class CargoData(QMimeData):
    """Within one program, Qt hands this very object to the drop target."""

    def __init__(self, cargo: DraggedFiles) -> None:
        super().__init__()
        self.cargo = cargo
        self.setData("application/x-hpcferry-selection", b"1")


def cargo_of(data: QMimeData) -> DraggedFiles | None:
    if isinstance(data, CargoData):
        return data.cargo
    urls = data.urls()
    return DraggedFiles(None, tuple(map(_path, urls))) if urls and all(url.isLocalFile() for url in urls) else None


def _path(url: QUrl) -> bytes:
    if sys.platform == "win32":
        return Location.local(url.toLocalFile()).path
    # toLocalFile would lose bytes that are not UTF-8.
    return urllib.parse.unquote_to_bytes(url.path(QUrl.ComponentFormattingOption.FullyEncoded))
