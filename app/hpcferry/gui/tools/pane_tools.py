"""The commands that view, edit, find and measure the files in a pane, copy their paths or change who may use them."""

import functools
from collections.abc import Callable
from concurrent.futures import Future

from PySide6.QtWidgets import QApplication

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.panes.dragged_files import DraggedFiles
from hpcferry.gui.panes.pane import Pane
from hpcferry.gui.tools.editing import edit
from hpcferry.gui.tools.group import GroupChoice, group_dialog
from hpcferry.gui.tools.opening import Opening
from hpcferry.gui.tools.permissions import ask_permissions
from hpcferry.gui.tools.preview import Preview
from hpcferry.gui.tools.search import FindDialog
from hpcferry.model.errors import FerryError
from hpcferry.model.files.entries import Entry, Group, Kind, Unreadable
from hpcferry.model.files.file_types import is_document
from hpcferry.model.files.locations import Location
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.files.search import Totals
from hpcferry.model.text import shown

_FOLDERS_AT_ONCE = 4
LARGEST_UNASKED_DOWNLOAD = 100_000_000


def chosen_file(pane: Pane) -> Location | None:
    selected = pane.table.selected if pane.location and not pane.navigator.offline else []
    if pane.location and len(selected) == 1 and selected[0].kind in (Kind.FILE, Kind.LINK):
        return pane.location.child(selected[0].name)
    return None


def can_have_permissions(entry: Entry) -> bool:
    return entry.kind is not Kind.LINK and not isinstance(entry, Unreadable)


class PaneTools:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._files = bridge.engine.files
        self.opening = Opening(bridge)

    def open_by_type(self, pane: Pane, file: Location, entry: Entry) -> None:
        """Handles a double click. The preview of a large document asks before it is downloaded."""
        if is_document(entry.name) and (not file.site or entry.size <= LARGEST_UNASKED_DOWNLOAD):
            self.opening.open_file(pane, file)
        else:
            self.view(pane, file)

    def open_with_system(self, pane: Pane) -> None:
        if file := chosen_file(pane):
            self.opening.open_file(pane, file)

    def view(self, pane: Pane, file: Location | None = None) -> None:
        if file := file or chosen_file(pane):
            Preview(pane.window(), self._bridge, file, functools.partial(self.opening.open_file, pane, file)).show()

    def edit(self, pane: Pane) -> None:
        if file := chosen_file(pane):
            edit(pane.window(), self._bridge, file)

    def find(self, pane: Pane, copy: Callable[[DraggedFiles], object]) -> None:
        if pane.location:
            FindDialog(pane.window(), self._bridge, pane.location, pane.reveal, copy).show()

    def copy_path(self, pane: Pane) -> None:
        """Copies the selected paths to the clipboard, without the site's name, as a shell at the center needs them."""
        if folder := pane.location:
            places = [folder.child(entry.name) for entry in pane.table.selected] or [folder]
            QApplication.clipboard().setText("\n".join(shown(place.path) for place in places))

    def permissions(self, pane: Pane) -> None:
        entries = list(filter(can_have_permissions, pane.table.selected))

        def apply(change: ModeChange, inside: bool) -> None:
            assert folder
            work = self._files.change_modes(folder, [entry.name for entry in entries], change, inside=inside)
            self._follow_change(pane, work, "Changing permissions…")

        if (folder := pane.location) and entries:
            ask_permissions(pane.window(), entries, apply, pane.saved_site.permissions_note if pane.saved_site else "")

    def group(self, pane: Pane) -> None:
        if not ((folder := pane.location) and (entries := list(filter(can_have_permissions, pane.table.selected)))):
            return

        def apply(choice: object) -> None:
            assert isinstance(choice, GroupChoice)
            names = [entry.name for entry in entries]
            work = self._files.change_group(
                folder, names, choice.name, inside=choice.inside, for_new_files=choice.for_new_files
            )
            self._follow_change(pane, work, "Changing the group…")

        def ask(groups: list[Group]) -> None:
            group_dialog(pane.window(), entries, groups).ask(apply)

        self._bridge.when(self._files.groups(folder), ask, pane.messages.show_error)

    def _follow_change(self, pane: Pane, work: Future[None], activity: str) -> None:
        def finish(error: FerryError | None) -> None:
            pane.show_activity("")
            if error:
                pane.messages.show_error(error)
            pane.navigator.auto_refresh()

        pane.messages.hide()
        pane.show_activity(activity)
        self._bridge.when(work, finish, finish)

    def measure(self, pane: Pane) -> None:
        """Measures the size of the selected subfolders, or else of all. It stops when the pane leaves the folder."""
        if not (folder := pane.location):
            return
        model = pane.table.folder
        selected = [entry.name for entry in pane.table.selected if entry.kind is Kind.FOLDER]
        waiting = (selected or [entry.name for entry in model.rows if entry.kind is Kind.FOLDER])[::-1]

        def measure_next() -> None:
            if waiting and pane.location == folder:
                name = waiting.pop()
                model.set_total(name, None)
                work = self._files.measure(folder.child(name))
                pane.folder_tasks.append(work)
                self._bridge.when(work, functools.partial(done, name), lambda _: done(name, Totals(unreadable=1)))

        def done(name: bytes, totals: Totals) -> None:
            if pane.location == folder:
                model.set_total(name, totals)
                measure_next()

        for _ in range(_FOLDERS_AT_ONCE):
            measure_next()
