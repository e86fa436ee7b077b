"""Hands files and folders to other programs: the system's program for a file, the file manager and a terminal."""

import os
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QStandardPaths
from PySide6.QtWidgets import QFileDialog, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.panes.dragged_files import DraggedFiles
from hpcferry.gui.panes.pane import Pane
from hpcferry.model.errors import FerryError
from hpcferry.model.events import Event, RunEnded
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.status import JobState
from hpcferry.model.text import items_text, shown
from hpcferry.system.local_paths import for_other_programs

_USUAL_FOLDERS = {
    "&Desktop": QStandardPaths.StandardLocation.DesktopLocation,
    "Down&loads": QStandardPaths.StandardLocation.DownloadLocation,
}


class Opening:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._desktop = bridge.engine.desktop
        self._to_open: dict[bytes, tuple[Pane, Path]] = {}  # the copies that are on their way, by their folder's name
        self._running: set[bytes] = set()  # those of them whose job has not stopped
        bridge.happened.connect(self._happened)
        bridge.when(self._desktop.remove_old_copies())

    def open_file(self, pane: Pane, file: Location) -> None:
        """Opens a file in the system's program. A remote file is first copied by a job, which shows the progress."""

        def prepared(result: tuple[Path, Request | None]) -> None:
            path, download = result
            if not download:
                self._bridge.when(self._desktop.open_file(path), failed=pane.messages.show_error)
                return
            pane.show_briefly(f"“{shown(path.name)}” opens when its download has finished.")
            self._bridge.job_started.emit()
            if (key := _key_of(download)) not in self._running:
                self._running.add(key)
                self._to_open[key] = pane, path
                self._bridge.when(self._bridge.engine.submit(download), failed=lambda error: not_started(key, error))

        def not_started(key: bytes, error: FerryError) -> None:
            self._running.discard(key)
            pane.messages.show_error(error)

        pane.messages.hide()
        self._bridge.when(self._desktop.prepare_to_open(file), prepared, pane.messages.show_error)

    def _happened(self, event: Event) -> None:
        if not isinstance(event, RunEnded) or (key := _key_of(event.status.request)) not in self._to_open:
            return
        self._running.discard(key)
        if event.status.state is JobState.DONE:
            pane, copy = self._to_open.pop(key)
            remedy = "Show in file manager", lambda: self._show(pane, copy)
            text = f"A read-only copy of “{shown(copy.name)}” was opened. To change the file itself, use Edit."
            self._bridge.when(
                self._desktop.open_file(copy),
                lambda _: pane.messages.show_success(text, remedy),
                lambda error: pane.messages.show_error(error, remedy),
            )

    def _show(self, pane: Pane, path: Path) -> None:
        self._bridge.when(self._desktop.show_in_file_manager(path), failed=pane.messages.show_error)

    def show_in_file_manager(self, pane: Pane) -> None:
        if (folder := pane.location) and not folder.site:
            selected = pane.table.selected
            self._show(pane, for_other_programs(folder.child(selected[0].name).path if selected else folder.path))

    def open_terminal(self, pane: Pane) -> None:
        if folder := pane.location:
            self._bridge.when(self._desktop.open_terminal(folder), failed=pane.messages.show_error)


def _key_of(download: Request) -> bytes:
    """A job can end before its number is known. So it is recognized by its folder, which no other copy has."""
    return paths.basename(download.destination.path)


def ask_where_to_download(parent: QWidget, files: DraggedFiles, then: Callable[[Location], object]) -> None:
    def chosen(folder: object) -> None:
        if folder:
            then(Location.local(str(folder)))
            return
        chooser = QFileDialog(parent, "Download to", str(Path.home()), fileMode=QFileDialog.FileMode.Directory)
        chooser.fileSelected.connect(lambda path: then(Location.local(path)))
        chooser.finished.connect(chooser.deleteLater)
        chooser.open()

    what = items_text([paths.basename(path) for path in files.paths])
    dialog = DecisionDialog(parent, "Download", f"Where on this computer should {what} go?", "download-outline")
    dialog.say(f"The originals stay at {files.site}. You can follow the download under Transfers.")
    for title, kind in _USUAL_FOLDERS.items():
        if os.path.isdir(folder := QStandardPaths.writableLocation(kind)):
            dialog.add_choice(title, _answer(folder))
    dialog.add_choice("&Choose a folder…", _answer(""), default=True)
    dialog.add_cancel()
    dialog.ask(chosen)


def _answer(folder: str) -> Callable[[], str]:
    return lambda: folder
