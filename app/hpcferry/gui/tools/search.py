"""A list of results that fills while the engine searches a folder tree, and the Find dialog, which uses that list."""

from collections.abc import Callable
from concurrent.futures import Future

from PySide6.QtCore import Qt
from PySide6.QtGui import QDrag, QHideEvent, QIcon
from PySide6.QtWidgets import QLineEdit, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.list_dialog import ListDialog
from hpcferry.gui.panes.dragged_files import DraggedFiles, DraggedFilesMimeData
from hpcferry.gui.panes.file_icons import file_icon
from hpcferry.gui.tables import Column, Table
from hpcferry.gui.widgets import ElidedLabel, HintLabel, row, text_button
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind, Unreadable
from hpcferry.model.files.locations import Location
from hpcferry.model.files.search import Found, Totals
from hpcferry.model.text import counted, modified_text, shown, size_text

MAX_ROWS = 50_000


def _name(found: Found) -> str:
    return f"{shown(found.path)}: {found.entry.reason}" if isinstance(found.entry, Unreadable) else shown(found.path)


def _icon(found: Found) -> QIcon:
    if found.entry.kind is Kind.SPECIAL:
        return look.icon("alert-outline", look.caution)
    if found.entry.kind is Kind.LINK:
        return look.icon("link-variant")
    return look.icon("folder", look.accent) if found.entry.kind is Kind.FOLDER else file_icon(found.path)


class _FoundTable(Table[Found]):
    """A table whose rows can be selected together and dragged, once it knows the folder that they lie in."""

    _folder: Location | None = None

    def allow_dragging(self, folder: Location) -> None:
        self._folder = folder
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setDragDropMode(self.DragDropMode.DragOnly)

    @property
    def dragged_files(self) -> DraggedFiles | None:
        """The selected results. What lies inside a selected folder goes with that folder."""
        selection = self.selectionModel().selection()  # its ranges are far quicker than selectedRows()
        ranges = map(selection.at, range(selection.count()))
        selected = {self.rows[row].path for some in ranges for row in range(some.top(), some.bottom() + 1)}
        if not (self._folder and selected):
            return None
        outermost = (path for path in sorted(selected) if selected.isdisjoint(paths.lineage(path)[:-1]))
        return DraggedFiles(self._folder.site, tuple(paths.join(self._folder.path, path) for path in outermost))

    def startDrag(self, supportedActions: Qt.DropAction) -> None:
        if dragged := self.dragged_files:
            drag = QDrag(self)
            drag.setMimeData(DraggedFilesMimeData(dragged))
            drag.exec(Qt.DropAction.CopyAction | Qt.DropAction.MoveAction, Qt.DropAction.CopyAction)


class Results(QWidget):
    """Shows search results as they arrive. Hiding this widget stops the search."""

    def __init__(self, bridge: Bridge, placeholder: str) -> None:
        super().__init__()
        self._bridge = bridge
        self._work = Future[Totals]()
        self.table = _FoundTable(
            "Results",
            [
                Column("Name", _name, icon=_icon),
                Column(
                    "Size",
                    lambda found: size_text(found.size) if found.size or found.entry.kind is Kind.FILE else "",
                    "99.9 MB",
                    right=True,
                ),
                Column("Modified", lambda found: modified_text(found.entry), "2000-00-00 00:00"),
            ],
            placeholder,
        )
        self.status = ElidedLabel(color=look.muted)
        self.stop_button = text_button("Sto&p", self.stop)
        self.stop_button.setAutoDefault(False)
        self.stop_button.hide()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.table, 1)
        column.addLayout(row(self.status, self.stop_button, grow=self.status))

    def search(
        self, start: Callable[[Callable[[list[Found]], None]], Future[Totals]], describe: Callable[[Totals], str]
    ) -> None:
        def add_found(found: list[Found]) -> None:
            if work is self._work:
                self.table.add_rows(found[: MAX_ROWS - len(self.table.rows)])

        def done(totals: Totals) -> None:
            notes = []
            if totals.unreadable:
                notes.append(f"{counted(totals.unreadable, 'item')} could not be read.")
            if len(self.table.rows) == MAX_ROWS:
                notes.append(f"The first {MAX_ROWS:,} are listed.")
            ended(" ".join([describe(totals), *notes]))

        def ended(result: str | FerryError) -> None:
            if work is self._work:
                self._show(str(result), look.bad if isinstance(result, FerryError) else look.muted)

        self.clear("Looking…", look.muted)
        self.stop_button.show()
        work = self._work = self._bridge.when(start(self._bridge.relayed(add_found)), done, ended)

    def clear(self, text: str, color: look.Color) -> None:
        """Ends the search, removes its results, and shows `text` below the table."""
        self._work.cancel()
        self._work = Future()
        self.table.placeholder = ""
        self.table.set_rows([])
        self._show(text, color)

    def _show(self, text: str, color: look.Color) -> None:
        self.status.color = color
        self.status.setText(text)
        self.stop_button.hide()

    def stop(self) -> None:
        if not self.stop_button.isHidden():
            self._work.cancel()
            self._work = Future()
            self._show("Stopped.", look.muted)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self.stop()


class FindDialog(ListDialog):
    def __init__(
        self,
        parent: QWidget,
        bridge: Bridge,
        folder: Location,
        go_to: Callable[[Location, bytes], None],
        copy: Callable[[DraggedFiles], object],
    ) -> None:
        super().__init__(parent, "Find", "Find files by name", (780, 500), page="window.md#panes", place=f"in {folder}")
        self._files = bridge.engine.files
        self._folder = folder
        self._go_to = go_to
        self._copy = copy
        self.field = QLineEdit(placeholderText="A part of a name, or a pattern such as *.nc")
        self.field.setAccessibleName("Name")
        self.results = Results(bridge, "This folder and all its subfolders will be searched.")
        self.results.table.allow_dragging(folder)
        find = text_button("&Find", self._find)
        self.show_button = text_button("&Show in the pane", self._show)
        self.copy_button = text_button("&Copy to the other pane", self._copy_selected)
        find.setDefault(True)
        self.results.table.activated.connect(self._show)
        self.results.table.on_choice(self._enable_buttons)
        hint = HintLabel("You can also drag results to a pane.")
        buttons = row(hint, self.copy_button, self.show_button, text_button("Close", self.reject), grow=hint)
        self.column.addLayout(row(self.field, find, grow=self.field))
        self.column.addWidget(self.results, 1)
        self.column.addLayout(buttons)
        self.field.setFocus()

    def _enable_buttons(self) -> None:
        for button in (self.copy_button, self.show_button):
            button.setEnabled(self.results.table.selectionModel().hasSelection())

    def _copy_selected(self) -> None:
        if files := self.results.table.dragged_files:
            self._copy(files)

    def _find(self) -> None:
        if (pattern := self.field.text().strip()) and not self.results.table.hasFocus():
            self.results.search(
                lambda on_found: self._files.find(self._folder, pattern, on_found),
                lambda totals: f"{totals.files:,} found, {size_text(totals.size)}.",
            )

    def _show(self) -> None:
        if found := self.results.table.chosen:
            folder, name = paths.split(self._folder.child(found.path).path)
            self._go_to(Location(self._folder.site, folder), name)
