"""Shows the surveyed areas as a tree with check boxes. Everything that is ticked will be copied."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from hpcferry.gui import look
from hpcferry.gui.migration.treemap import Key
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.panes.file_icons import file_icon
from hpcferry.gui.widgets import tooltip
from hpcferry.model.files import paths
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.survey import Node, Survey
from hpcferry.model.sites.storage import AreaKind
from hpcferry.model.text import shown, size_text, time_text

_NOTE_COLUMN = 4


class SurveyTree(QTreeWidget):
    def __init__(self, guide: WizardState) -> None:
        super().__init__()
        self._guide = guide
        self.rows: dict[Key, QTreeWidgetItem] = {}
        self._shown: dict[str, Survey | None] = {}
        self.setAccessibleName("What you have")
        self.setUniformRowHeights(True)
        self.setIconSize(QSize(look.ICON, look.ICON + 6))  # the extra height spaces the rows
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHeaderLabels(["Name", "Size", "Files", "Changed", "\u2003Note"])
        header = self.header()
        header.setStretchLastSection(False)
        for column, widest in enumerate(["", "99.9 MB", "9,999,999", "2000-00-00", "\u2003a Python environment__"]):
            header.resizeSection(column, self.fontMetrics().horizontalAdvance(widest) + 16)
        for column in range(1, _NOTE_COLUMN):
            self.headerItem().setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.itemChanged.connect(self._ticked)

    def key_of(self, item: QTreeWidgetItem | None) -> Key | None:
        return next((key for key, row in self.rows.items() if row is item), None)

    def refresh(self) -> None:
        parts = self._guide.plan.parts
        surveys = self._guide.progress.surveys
        self.blockSignals(True)
        if list(self._shown) != [part.name for part in parts]:
            self.clear()
            self.rows = {(part.name, b""): QTreeWidgetItem(self, [part.name]) for part in parts}
            self._shown = dict.fromkeys(part.name for part in parts)
        for part in parts:
            if (survey := surveys.get(part.name)) and survey is not self._shown[part.name]:
                self._fill(part.name, survey, is_new=not self._shown[part.name])
                self._shown[part.name] = survey
            self._show_choices(part, survey)
        self.blockSignals(False)

    def _fill(self, name: str, survey: Survey, *, is_new: bool) -> None:
        top = self.rows[name, b""]
        expanded = {key for key, row in self.rows.items() if key[0] == name and row.isExpanded()}
        self.rows = {key: row for key, row in self.rows.items() if key[0] != name or row is top}
        top.takeChildren()
        top.setToolTip(0, tooltip(name))
        _describe(top, survey.root)
        for path, node in survey.root.walk():
            row = QTreeWidgetItem(self.rows[name, paths.parent(path)], [shown(node.name)])
            self.rows[name, path] = row
            row.setToolTip(0, tooltip(row.text(0)))
            row.setIcon(0, look.icon("folder", look.accent) if node.is_folder else file_icon(node.name))
            row.setExpanded((name, path) in expanded)
            _describe(row, node)
        unreadable = {
            path: survey.unreadable_reasons.get(path, "You have no permission to read it.")
            for path in survey.unreadable
        }
        for title, reasons in (("Never copied", survey.never), ("Unreadable", unreadable)):
            if reasons:
                group = QTreeWidgetItem(top, [f"{title} ({len(reasons):,})"])
                group.setIcon(0, look.icon("cancel", look.caution))
                for path, reason in sorted(reasons.items())[:1000]:
                    _set_note(QTreeWidgetItem(group, [shown(path)]), reason)
                group.setExpanded(len(reasons) <= 5)
        top.setExpanded(is_new or (name, b"") in expanded)

    def _show_choices(self, part: Part, survey: Survey | None) -> None:
        top = self.rows[part.name, b""]
        partly_left_out = {ancestor for path in part.leave_out for ancestor in paths.lineage(path)}
        color = self._guide.sites.color_of(part.source.site)
        top.setIcon(0, look.icon("tape-drive" if part.kind is AreaKind.TAPE else "harddisk", color))
        on_tape = "On tape, and read only if you tick it" if part.kind is AreaKind.TAPE and part.skip else ""
        _set_note(top, (survey and survey.problem) or on_tape or str(part.source))
        for (name, path), row in self.rows.items():
            if name == part.name:
                if part.skip or part.is_left_out(path):
                    row.setCheckState(0, Qt.CheckState.Unchecked)
                elif path in partly_left_out or (partly_left_out and not path):
                    row.setCheckState(0, Qt.CheckState.PartiallyChecked)
                else:
                    row.setCheckState(0, Qt.CheckState.Checked)
                row.setDisabled(bool(path) and (part.skip or part.is_left_out(paths.parent(path))))

    def _ticked(self, item: QTreeWidgetItem) -> None:
        if key := self.key_of(item):
            part_name, path = key
            guide = self._guide
            wanted = item.checkState(0) is Qt.CheckState.Checked

            def survey_if_needed() -> None:
                if wanted and part_name not in guide.progress.surveys:
                    guide.work(lambda: guide.engine.survey(find=False))

            guide.change_part(part_name, lambda part: part.with_selection([path], wanted=wanted), survey_if_needed)


def _describe(row: QTreeWidgetItem, node: Node) -> None:
    if node.link:
        row.setIcon(0, look.icon("link-variant"))
        row.setText(0, f"{shown(node.name)} → {shown(node.link)}")
        row.setToolTip(0, tooltip(row.text(0)))
        _set_note(row, "only the link is copied")
        return
    changed = time_text(node.newest)[:10] if node.files else ""
    for column, text in enumerate([size_text(node.size), f"{node.files:,}", changed], 1):
        row.setText(column, text)
        row.setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    if node.hint:
        _set_note(row, node.hint.value)


def _set_note(row: QTreeWidgetItem, text: str) -> None:
    row.setText(_NOTE_COLUMN, f"\u2003{text}")
    row.setToolTip(_NOTE_COLUMN, tooltip(text))
