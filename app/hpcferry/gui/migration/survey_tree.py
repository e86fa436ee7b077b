"""The surveyed areas as a tree, with a tick for all that is to move."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTreeWidget, QTreeWidgetItem

from hpcferry.gui import look
from hpcferry.gui.migration.guide import Guide
from hpcferry.gui.migration.treemap import Key
from hpcferry.gui.widgets import tooltip
from hpcferry.model.files import paths
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.survey import Node, Survey
from hpcferry.model.sites.storage import AreaKind
from hpcferry.model.text import shown, size_text, time_text

_TICKS = Qt.CheckState
_NOTE = 4


class _Ticks(QStyledItemDelegate):
    def initStyleOption(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> None:
        super().initStyleOption(option, index)
        option.palette = look.for_ticks(option.palette)


class SurveyTree(QTreeWidget):
    def __init__(self, guide: Guide) -> None:
        super().__init__()
        self._guide = guide
        self.rows: dict[Key, QTreeWidgetItem] = {}
        self._shown: dict[str, Survey | None] = {}
        self.setAccessibleName("What you have")
        self.setUniformRowHeights(True)
        self.setHeaderLabels(["Name", "Size", "Files", "Changed", "\u2003Note"])
        header = self.header()
        header.setStretchLastSection(False)
        for column, widest in enumerate(["", "99.9 MB", "9,999,999", "2000-00-00", "\u2003a Python environment__"]):
            header.resizeSection(column, self.fontMetrics().horizontalAdvance(widest) + 16)
        for column in range(1, _NOTE):
            self.headerItem().setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setItemDelegateForColumn(0, _Ticks(self))
        self.itemChanged.connect(self._ticked)

    def key_of(self, item: QTreeWidgetItem | None) -> Key | None:
        return next((key for key, row in self.rows.items() if row is item), None)

    def refresh(self) -> None:
        parts, surveys = self._guide.plan.parts, self._guide.progress.surveys
        self.blockSignals(True)
        if list(self._shown) != [part.name for part in parts]:
            self.clear()
            self.rows = {(part.name, b""): QTreeWidgetItem(self, [part.name]) for part in parts}
            self._shown = dict.fromkeys(part.name for part in parts)
        for part in parts:
            if (survey := surveys.get(part.name)) and survey is not self._shown[part.name]:
                self._fill(part.name, survey, is_new=not self._shown[part.name])
                self._shown[part.name] = survey
            self._mark(part, survey)
        self.blockSignals(False)

    def _fill(self, name: str, survey: Survey, *, is_new: bool) -> None:
        top = self.rows[name, b""]
        expanded = {key for key, row in self.rows.items() if key[0] == name and row.isExpanded()}
        self.rows = {key: row for key, row in self.rows.items() if key[0] != name or row is top}
        top.takeChildren()
        _describe(top, survey.root)
        for path, node in survey.root.walk():
            row = self.rows[name, path] = QTreeWidgetItem(self.rows[name, paths.parent(path)], [shown(node.name)])
            row.setIcon(0, look.icon("folder", look.accent) if node.is_folder else look.icon("file-outline"))
            row.setExpanded((name, path) in expanded)
            _describe(row, node)
        unreadable = {path: survey.unreadable_reasons.get(path, "You may not read it.") for path in survey.unreadable}
        for title, reasons in (("Never copied", survey.never), ("Unreadable", unreadable)):
            if reasons:
                group = QTreeWidgetItem(top, [f"{title} ({len(reasons):,})"])
                group.setIcon(0, look.icon("cancel", look.caution))
                for path, reason in sorted(reasons.items())[:1000]:
                    _note(QTreeWidgetItem(group, [shown(path)]), reason)
                group.setExpanded(len(reasons) <= 5)
        top.setExpanded(is_new or (name, b"") in expanded)

    def _mark(self, part: Part, survey: Survey | None) -> None:
        top, partly = self.rows[part.name, b""], {one for path in part.leave_out for one in paths.lineage(path)}
        top.setIcon(0, look.icon("tape-drive" if part.kind is AreaKind.TAPE else "harddisk"))
        on_tape = "On tape, and read only if you tick it" * (part.kind is AreaKind.TAPE and part.skip)
        _note(top, (survey and survey.problem) or on_tape or str(part.source))
        for (name, path), row in self.rows.items():
            if name == part.name:
                out, some = part.skip or part.is_left_out(path), path in partly or (partly and not path)
                row.setCheckState(0, _TICKS.Unchecked if out else _TICKS.PartiallyChecked if some else _TICKS.Checked)
                row.setDisabled(bool(path) and (part.skip or part.is_left_out(paths.parent(path))))

    def _ticked(self, item: QTreeWidgetItem) -> None:
        if key := self.key_of(item):
            guide, wanted = self._guide, item.checkState(0) is _TICKS.Checked

            def look_through() -> None:
                if wanted and key[0] not in guide.progress.surveys:
                    guide.work(lambda: guide.engine.survey(find=False))

            guide.change_part(key[0], lambda part: part.ticked([key[1]], wanted=wanted), look_through)


def _describe(row: QTreeWidgetItem, node: Node) -> None:
    if node.link:
        row.setIcon(0, look.icon("link-variant"))
        row.setText(0, f"{shown(node.name)} → {shown(node.link)}")
        row.setToolTip(0, tooltip(row.text(0)))
        _note(row, "only the link moves")
        return
    changed = time_text(node.newest)[:10] if node.files else ""
    for column, text in enumerate([size_text(node.size), f"{node.files:,}", changed], 1):
        row.setText(column, text)
        row.setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    if node.hint:
        _note(row, node.hint.value)


def _note(row: QTreeWidgetItem, text: str) -> None:
    row.setText(_NOTE, f"\u2003{text}")
    row.setToolTip(_NOTE, tooltip(text))
