"""Shows the trash of a site, and lets the user restore from it and empty it."""

from collections.abc import Sequence
from concurrent.futures import Future

from PySide6.QtCore import Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.deleting import show_amount
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.dialogs.list_dialog import ListDialog
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.panes.file_icons import file_icon
from hpcferry.gui.tables import Column, Table
from hpcferry.gui.widgets import ElidedLabel, HintLabel, row, text_button
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.files.search import Totals
from hpcferry.model.files.trash import PURGE_NOTE, QUOTA_NOTE, Restored, TrashContents, TrashItem, amount_text
from hpcferry.model.text import counted, items_text, shown, size_text, time_text


def _icon(item: TrashItem) -> QIcon:
    return look.icon("folder", look.accent) if item.kind is Kind.FOLDER else file_icon(item.name)


def _came_from(item: TrashItem) -> str:
    folder = shown(paths.parent(item.origin.path))
    return folder if item.came_from else f"Not known. It will be restored to {folder}"


class TrashDialog(ListDialog):
    left_trash = Signal(object)  # the items that were restored or deleted

    def __init__(self, parent: QWidget, bridge: Bridge, near: Location) -> None:
        super().__init__(parent, "Trash", f"Trash at {near.site}", (880, 460), page="trash.md")
        self._bridge = bridge
        self._changes = bridge.engine.changes
        self._near = near
        self._amounts: dict[TrashItem, Totals] = {}
        self._counting = Future[list[Totals]]()
        self._is_busy = True
        self.messages = MessageBar()
        self.status = ElidedLabel(color=look.muted)
        self.table = Table[TrashItem](
            "Trash",
            [
                Column("Name", lambda item: shown(item.name), icon=_icon),
                Column("Deleted from", _came_from),
                Column("Files", self._files_text, "9,999,999", right=True),
                Column("Size", self._size_text, "999.9 MB+", right=True),
                Column("Deleted", lambda item: time_text(item.deleted), "2000-00-00 00:00"),
            ],
        )
        self.table.setSelectionMode(Table.SelectionMode.ExtendedSelection)
        self._restore_button = text_button("&Restore", self._restore)
        self._delete_button = text_button("&Delete permanently…", lambda: self._ask_to_remove(self._selected))
        self._empty_button = text_button("&Empty the trash…", lambda: self._ask_to_remove(list(self.table.rows)))
        self._restore_button.setDefault(True)
        buttons = row(self._restore_button, self._delete_button, self._empty_button, text_button("Close", self.reject))
        buttons.insertStretch(2)
        self.column.addWidget(HintLabel(f"{QUOTA_NOTE}\n{PURGE_NOTE}"))
        self.column.addWidget(self.messages)
        self.column.addWidget(self.table, 1)
        self.column.addWidget(self.status)
        self.column.addLayout(buttons)
        self.table.on_choice(self._enable_buttons)
        self.table.setFocus()
        self.finished.connect(lambda: self._counting.cancel())
        self._reload()

    @property
    def _selected(self) -> list[TrashItem]:
        return [self.table.rows[index.row()] for index in self.table.selectionModel().selectedRows()]

    def _files_text(self, item: TrashItem) -> str:
        return f"{totals.files:,}" if (totals := self._amounts.get(item)) else "…"

    def _size_text(self, item: TrashItem) -> str:
        totals = self._amounts.get(item)
        return size_text(totals.size) + ("+" if totals.unreadable else "") if totals else "…"

    def _enable_buttons(self) -> None:
        for button in (self._restore_button, self._delete_button):
            button.setEnabled(self.table.selectionModel().hasSelection() and not self._is_busy)
        self._empty_button.setEnabled(bool(self.table.rows) and not self._is_busy)

    def _show_activity(self, text: str) -> None:
        self._counting.cancel()
        self._is_busy = True
        self.status.setText(text)
        self._enable_buttons()

    def _reload(self) -> None:
        def failed(error: FerryError) -> None:
            self.table.set_rows([])
            self.status.setText("")
            self.messages.show_error(error, ("Try again", self._reload))

        self._show_activity("Looking…")
        self._bridge.when(self._changes.trash_contents(self._near), self._show_contents, failed, owner=self)

    def _show_contents(self, contents: TrashContents) -> None:
        def show_amounts(amounts: list[Totals]) -> None:
            self._amounts = dict(zip(contents.items, amounts, strict=True))
            self.status.setText(f"{counted(len(amounts), 'item')}: {amount_text(Totals.sum_of(amounts))}")
            self.table.viewport().update()

        self._is_busy = False
        self.table.placeholder = "The trash cannot be read" if contents.problems else "The trash is empty"
        self.table.set_rows(contents.items, lambda item: item.place)
        self.table.viewport().update()
        self._enable_buttons()
        self.status.setText("Counting the files…" if contents.items else "")
        if contents.problems and self.messages.isHidden():
            self.messages.show_warning("\n".join(contents.problems[:3]))
        if contents.items:
            self._counting = self._changes.count_in_trash(self._near.site, contents.items)
            self._bridge.when(self._counting, show_amounts, self.messages.show_error, owner=self)

    def _restore(self) -> None:
        def done(restored: Restored) -> None:
            self._end([item for item, _ in restored.places], restored.failure or restored.text)

        self._show_activity("Restoring…")
        work = self._changes.restore(self._near.site, self._selected)
        self._bridge.when(work, done, lambda error: self._end([], error), owner=self)

    def _ask_to_remove(self, items: Sequence[TrashItem]) -> None:
        what = items_text([item.name for item in items])

        def remove(_: object) -> None:
            self._show_activity("Deleting…")
            self.left_trash.emit(items)  # even if the deletion fails, a part of each item may be gone
            self._bridge.when(
                self._changes.remove_from_trash(self._near.site, items),
                lambda _: self._end([], f"Deleted {what} permanently."),
                lambda error: self._end([], error),
                owner=self,
            )

        dialog = DecisionDialog(
            self,
            "Delete",
            f"Delete {what} from the trash at {self._near.site} permanently?",
            "delete-alert-outline",
            look.bad,
        )
        show_amount(dialog, self._bridge, self._changes.count_all_in_trash(self._near.site, items))
        dialog.say("This cannot be undone.")
        dialog.add_choice("&Delete permanently", lambda: True)
        dialog.add_cancel(default=True)
        dialog.ask(remove)

    def _end(self, restored: Sequence[TrashItem], result: str | FerryError) -> None:
        if isinstance(result, FerryError):
            self.messages.show_error(result)
        else:
            self.messages.show_success(result)
        self.left_trash.emit(restored)
        self._reload()
