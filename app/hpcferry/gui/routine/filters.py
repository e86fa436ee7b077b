"""Lets the user choose a named filter for new transfers, edit the filters, and try a filter on a folder."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPlainTextEdit,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.tools.search import Results
from hpcferry.gui.widgets import ElidedLabel, row, text_button
from hpcferry.model.errors import FerryError
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.filters import LIMITS, Rules, patterns_in
from hpcferry.model.settings import Settings
from hpcferry.model.text import counted, shown, size_text

_LABELS = (
    ("Files &larger than", "10 GB"),
    ("Files s&maller than", "1 kB"),
    ("Files &older than", "1 year"),
    ("Files ne&wer than", "10 min"),
)


class FilterChooser(QComboBox):
    """The drop-down list that selects the filter for new transfers.

    No filter is selected when the program starts, so that an old, forgotten choice cannot leave files out.
    """

    def __init__(self, bridge: Bridge, chosen: tuple[str, ...] = ()) -> None:
        super().__init__(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._bridge = bridge
        self.setAccessibleName("Filter for new transfers")
        self.setToolTip("What new transfers and comparisons leave out. To make a filter: Tools > Filters")
        self.setMaximumWidth(260)
        self.addItem(look.icon("filter-off-outline", look.muted), "Leave out nothing", "")
        for name in chosen:
            self._add(name)
        self.setCurrentIndex(len(chosen))
        self.reload()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.currentData(),) if self.currentData() else ()

    def _add(self, name: str) -> None:
        self.addItem(look.icon("filter", look.caution), f"Leave out: {shown(name)}", name)

    def reload(self) -> None:
        def show(settings: Settings) -> None:
            chosen = self.currentData()
            if list(settings.filters) != [self.itemData(index) for index in range(1, self.count())]:
                while self.count() > 1:
                    self.removeItem(1)
                for name in settings.filters:
                    self._add(name)
                self.setCurrentIndex(max(0, self.findData(chosen)))

        self._bridge.when(self._bridge.engine.settings(), show, lambda _: None, owner=self)


class FilterDialog(QDialog):
    def __init__(self, parent: QWidget, bridge: Bridge, settings: Settings, folder: Location | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Filters")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(940, 500)
        self._bridge = bridge
        self._known = dict(settings.filters)
        self._folder = folder
        self.name = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.messages = MessageBar()
        self.patterns = QPlainTextEdit(
            placeholderText="As in a .gitignore file:\n*.tmp\ncore.*\n__pycache__/", tabChangesFocus=True
        )
        self.limits = [QLineEdit(placeholderText=f"such as {example}") for _, example in _LABELS]
        self.results = Results(bridge, "Try it to see what it would leave out.")
        self.remove_button = text_button("&Remove", self._remove)
        self.save_button = text_button("&Save", self._save)
        if field := self.name.lineEdit():
            field.setPlaceholderText("needed to save it")
        self._lay_out()
        self.name.currentTextChanged.connect(self._name_changed)
        self.name.addItems(list(self._known))
        self._name_changed(self.name.currentText())

    def _lay_out(self) -> None:
        form = QFormLayout()
        form.addRow("&Name", self.name)
        form.addRow("Leave out n&ames", self.patterns)
        for (label, _), field in zip(_LABELS, self.limits, strict=True):
            form.addRow(label, field)
        where = ElidedLabel(
            f"In {self._folder}" if self._folder else "Open a folder to try it on.",
            look.muted,
            Qt.TextElideMode.ElideMiddle,
        )
        try_button = text_button("&Try it", self._try)
        try_button.setEnabled(bool(self._folder))
        right = QVBoxLayout()
        right.addLayout(row(where, try_button, grow=where))
        right.addWidget(self.results, 1)
        sides = QHBoxLayout()
        sides.setSpacing(16)
        sides.addLayout(form, 2)
        sides.addLayout(right, 3)
        buttons = row(self.remove_button, self.save_button, text_button("Close", self.reject))
        buttons.insertStretch(1)
        column = QVBoxLayout(self)
        column.setSpacing(12)
        column.addLayout(sides, 1)
        column.addWidget(self.messages)
        column.addLayout(buttons)
        self.save_button.setDefault(True)

    def _name_changed(self, name: str) -> None:
        if rules := self._known.get(name):
            # Without the backslash, a pattern that starts with "#" would be read back as a comment.
            lines = ["\\" + pattern if pattern.startswith("#") else pattern for pattern in rules.exclude]
            self.patterns.setPlainText("\n".join(lines))
            for key, field in zip(LIMITS, self.limits, strict=True):
                field.setText(getattr(rules, key))
        self.remove_button.setEnabled(name in self._known)
        self.save_button.setEnabled(bool(name.strip()))

    def _rules(self) -> Rules:
        return Rules(patterns_in(self.patterns.toPlainText()), *(field.text().strip() for field in self.limits))

    def _try(self) -> None:
        if folder := self._folder:
            self.results.search(
                lambda report: self._bridge.engine.files.left_out(folder, self._rules(), report),
                lambda totals: f"It would leave out {counted(totals.files, 'file')}, {size_text(totals.size)}.",
            )

    def _failed(self, error: FerryError) -> None:
        self.messages.show_error(error)

    def _save(self) -> None:
        name = self.name.currentText().strip()
        rules = self._rules()

        def saved(_: None) -> None:
            self._known[name] = rules
            if self.name.findText(name) < 0:
                self.name.addItem(name)
            self._name_changed(name)
            self.messages.show_success("Saved. To use it, choose it above the transfers.")

        self._bridge.when(self._bridge.engine.routine.save_filter(name, rules), saved, self._failed, owner=self)

    def _remove(self) -> None:
        name = self.name.currentText()

        def removed(_: None) -> None:
            del self._known[name]
            self.name.removeItem(self.name.findText(name))
            self._name_changed(self.name.currentText())
            self.messages.show_success(f"Removed {shown(name)}.")

        self._bridge.when(self._bridge.engine.routine.remove_filter(name), removed, self._failed, owner=self)
