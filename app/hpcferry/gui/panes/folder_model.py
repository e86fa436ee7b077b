"""One folder's entries as a table: sorted, filtered, folders first."""

import time
from collections.abc import Callable, Generator
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, QTimer, Signal
from PySide6.QtGui import QIcon

from hpcferry.gui import look
from hpcferry.gui.panes.arranging import ROWS_IN_A_STEP, Arrangement, arranged
from hpcferry.gui.panes.file_icons import file_icon
from hpcferry.gui.widgets import tooltip
from hpcferry.model.files.entries import Entry, Kind, LinkTarget, Unreadable
from hpcferry.model.files.search import Totals
from hpcferry.model.text import counted, mode_text, modified_text, shown, size_text

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole

COLUMNS = ("Name", "Size", "Modified", "Permissions", "Owner", "Group")
NAME, SIZE, MODIFIED, PERMISSIONS, OWNER, GROUP = range(len(COLUMNS))
INDENT = "\u2003"  # separates a column from the right-aligned column before it
_HEADERS = ("{}", "{}\u2009", *[INDENT + "{}"] * 4)  # the thin space pads "Size" on the right
_ROOT = QModelIndex()
# Looking up an enum member takes longer than all the other work on a row, so it is looked up only once.
_FILE = Kind.FILE
_MOST_SORTED_LINKS = 50  # finding out where a link leads costs a few requests
_ARRANGING_SECONDS = 0.02  # the longest time between two turns of the event loop
_TEXTS: tuple[Callable[[Entry], str], ...] = (
    lambda entry: shown(entry.name),
    lambda entry: size_text(entry.size) if entry.kind is Kind.FILE else "",
    modified_text,
    mode_text,
    lambda entry: entry.owners.user if entry.owners else "",
    lambda entry: entry.owners.group.name if entry.owners else "",
)
_SORT_KEYS: dict[int, Callable[[Entry], Any]] = {
    MODIFIED: lambda entry: entry.mtime,
    PERMISSIONS: lambda entry: entry.mode,
    OWNER: _TEXTS[OWNER],
    GROUP: _TEXTS[GROUP],
}
_ICONS = {
    Kind.FOLDER: ("folder", look.accent),
    Kind.LINK: ("link-variant", look.muted),
    Kind.SPECIAL: ("file-question-outline", look.muted),
}


class FolderModel(QAbstractTableModel):
    arranging_changed = Signal()
    link_targets_wanted = Signal(object)  # the names of links that have come into view

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Entry] = []
        self.entries: list[Entry] = []  # all entries, including those that are not shown, sorted by name
        self.totals: dict[bytes, Totals | None] = {}  # by subfolder name; None while the subfolder is being measured
        self.link_targets: dict[bytes, LinkTarget] = {}  # by the name of the link
        self._links_in_view: set[bytes] = set()  # their targets have been asked for since the last listing
        self._links_to_ask_for: list[bytes] = []
        self._sorted_links: list[Entry] = []  # the links that are sorted by what they lead to
        self.has_permissions = True
        self.shows_hidden = False
        self.filter = ""
        self._column = NAME
        self._descending = False
        self._arranging: Generator[None, None, list[Entry]] | None = None
        self._when_shown: Callable[[], None] = lambda: None
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._go_on_arranging)

    def set_entries(
        self, entries: list[Entry], *, is_other_folder: bool = False, when_shown: Callable[[], None] = lambda: None
    ) -> None:
        """Replaces the entries, which must already be in natural order ("run9" before "run10")."""
        self.entries = entries
        self._when_shown = when_shown
        self._links_in_view.clear()
        if is_other_folder:
            self.link_targets.clear()
        if is_other_folder and len(entries) > ROWS_IN_A_STEP:
            self._show([])  # a command must never act on the rows of another folder
        links = [entry for entry in entries if entry.kind is Kind.LINK] if len(entries) <= ROWS_IN_A_STEP else []
        self._sorted_links = links if len(links) <= _MOST_SORTED_LINKS else []
        for link in self._sorted_links:
            self.target_of(link)
        self._arrange()

    def set_total(self, name: bytes, totals: Totals | None) -> None:
        self.totals[name] = totals
        if self._column == SIZE:
            self._arrange()
        if self.rows:
            self.dataChanged.emit(self.index(0, SIZE), self.index(len(self.rows) - 1, SIZE))

    def set_link_targets(self, targets: dict[bytes, LinkTarget]) -> None:
        self.link_targets |= targets
        if self._sorted_links:
            self._arrange()
        if self.rows:
            self.dataChanged.emit(self.index(0, NAME), self.index(len(self.rows) - 1, NAME))

    def target_of(self, entry: Entry) -> LinkTarget | None:
        """Returns where a link leads, once that is known. The first call for a link asks the site."""
        if entry.kind is not Kind.LINK:
            return None
        if entry.name not in self._links_in_view:
            self._links_in_view.add(entry.name)
            if not self._links_to_ask_for:
                QTimer.singleShot(0, self, self._ask_for_link_targets)
            self._links_to_ask_for.append(entry.name)
        return self.link_targets.get(entry.name)

    def _ask_for_link_targets(self) -> None:
        names, self._links_to_ask_for = self._links_to_ask_for, []
        self.link_targets_wanted.emit(names)

    def size_of(self, entry: Entry) -> int | None:
        if entry.kind is not Kind.FOLDER:
            return entry.data_size
        return totals.size if (totals := self.totals.get(entry.name)) else None

    def set_shows_hidden(self, shows: bool) -> None:
        self.shows_hidden = shows
        self._arrange()

    def set_filter(self, text: str) -> None:
        self.filter = text.strip().casefold()
        self._arrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._column = column
        self._descending = order == Qt.SortOrder.DescendingOrder
        self._arrange()

    @property
    def is_arranging(self) -> bool:
        """True while the rows of a huge folder are being sorted or filtered. Until then, the old rows stay."""
        return self._arranging is not None

    def _size_for_sorting(self, entry: Entry) -> int:
        return entry.size if entry.kind is _FILE else self.size_of(entry) or 0

    def _arrange(self) -> None:
        key = self._size_for_sorting if self._column == SIZE else _SORT_KEYS.get(self._column)
        targets = ((link.name, self.link_targets.get(link.name)) for link in self._sorted_links)
        links_to_folders = frozenset(name for name, target in targets if target and target.kind is Kind.FOLDER)
        how = Arrangement(self.shows_hidden, self.filter, key, self._descending, links_to_folders)
        self._arranging = arranged(self.entries, how, self.rows)
        self._go_on_arranging()
        self.arranging_changed.emit()

    def _go_on_arranging(self) -> None:
        if not self._arranging:
            return
        deadline = time.monotonic() + _ARRANGING_SECONDS
        try:
            next(self._arranging)
            while time.monotonic() < deadline or len(self.entries) <= ROWS_IN_A_STEP:
                next(self._arranging)
        except StopIteration as finished:
            self._arranging = None
            self._show(finished.value)
            when_shown, self._when_shown = self._when_shown, lambda: None
            when_shown()
            self.arranging_changed.emit()
        else:
            self._timer.start()

    def _show(self, rows: list[Entry]) -> None:
        if rows is not self.rows:
            self.beginResetModel()
            self.rows = rows
            self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(COLUMNS)

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsDragEnabled if index.isValid() else flags

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or not 0 <= section < len(COLUMNS):
            return None
        if role == Role.TextAlignmentRole:
            return _alignment(section)
        return _HEADERS[section].format(COLUMNS[section]) if role == Role.DisplayRole else None

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if not index.isValid():
            return None
        entry = self.rows[index.row()]
        column = index.column()
        if column == SIZE and entry.name in self.totals and role in (Role.DisplayRole, Role.ToolTipRole):
            cell_text, tooltip_text = _total_texts(self.totals[entry.name])
            return tooltip_text if role == Role.ToolTipRole else cell_text
        if isinstance(entry, Unreadable) and role == Role.ToolTipRole:
            return tooltip(entry.reason)
        if isinstance(entry, Unreadable) and role == Role.DecorationRole and column == NAME:
            return look.icon("alert-outline", look.caution)
        if column == PERMISSIONS and (isinstance(entry, Unreadable) or not self.has_permissions):
            return None
        if role == Role.DisplayRole:
            return _TEXTS[column](entry)
        if role == Role.TextAlignmentRole:
            return _alignment(column)
        if role == Role.ForegroundRole and column != NAME:
            return look.muted()
        if column == NAME and role in (Role.DecorationRole, Role.ToolTipRole) and (target := self.target_of(entry)):
            return _link_icon(target) if role == Role.DecorationRole else tooltip(link_text(entry, target))
        if role == Role.DecorationRole and column == NAME:
            return file_icon(entry.name) if entry.kind is Kind.FILE else look.icon(*_ICONS[entry.kind])
        if role == Role.ToolTipRole and column in (NAME, OWNER, GROUP):
            return tooltip(_TEXTS[column](entry))
        if role == Role.ToolTipRole and column == SIZE and entry.kind is Kind.FILE:
            return f"{entry.size:,} bytes"
        return None


def link_text(link: Entry, target: LinkTarget) -> str:
    return f"{shown(link.name)} → {shown(target.text)}{'' if target.kind else ' (not found)'}"


def _link_icon(target: LinkTarget) -> QIcon:
    if not target.kind:
        return look.icon("link-variant-off", look.caution)
    return (
        look.icon("folder-arrow-right-outline", look.accent)
        if target.kind is Kind.FOLDER
        else look.icon("link-variant")
    )


def _total_texts(totals: Totals | None) -> tuple[str, str]:
    if not totals:
        return "…", "It is being measured"
    if totals.unreadable:
        return f"{size_text(totals.size)}+", f"{counted(totals.unreadable, 'item')} could not be read"
    return size_text(totals.size), counted(totals.files, "file")


def _alignment(column: int) -> int:
    side = Qt.AlignmentFlag.AlignRight if column == SIZE else Qt.AlignmentFlag.AlignLeft
    return (side | Qt.AlignmentFlag.AlignVCenter).value
