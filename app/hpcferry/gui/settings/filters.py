"""Edits the named filters, and tries a filter on a folder."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPlainTextEdit,
    QVBoxLayout,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.settings.section import Section
from hpcferry.gui.tools.search import Results
from hpcferry.gui.widgets import ElidedLabel, row, text_button
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.filters import LIMITS, Rules, patterns_in
from hpcferry.model.settings import Settings
from hpcferry.model.text import counted, shown, size_text

_LABELS = (
    ("Or if &larger than", "10 GB"),
    ("Or if s&maller than", "1 kB"),
    ("Or if &older than", "1 year"),
    ("Or if ne&wer than", "10 min"),
)


class FilterSection(Section):
    title = "Filters"
    icon = "filter-outline"
    manual_page = "sync.md#filters"

    def __init__(self, bridge: Bridge, settings: Settings, folder: Location | None) -> None:
        super().__init__(bridge, "A filter names the files that a transfer leaves out. Choose it above the transfers.")
        self._known = dict(settings.filters)
        self._folder = folder
        self.name = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.patterns = QPlainTextEdit(
            placeholderText="As in a .gitignore file:\n*.tmp\ncore.*\n__pycache__/", tabChangesFocus=True
        )
        self.limits = [QLineEdit(placeholderText=f"such as {example}") for _, example in _LABELS]
        self.results = Results(bridge, "Try the filter to see what it leaves out.")
        self.remove_button = text_button("&Remove", self._remove)
        if field := self.name.lineEdit():
            field.setPlaceholderText("its name")
        self._lay_out()
        self.name.currentTextChanged.connect(self._name_changed)
        self.name.addItems(list(self._known))
        self._name_changed(self.name.currentText())

    def _lay_out(self) -> None:
        form = QFormLayout()
        form.addRow("&Name", self.name)
        form.addRow("Leave out if n&amed", self.patterns)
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
        sides.addLayout(form, 1)
        sides.addLayout(right, 1)
        self.body.addLayout(sides)
        self.add_save_button(self.remove_button)
        self.setFocusProxy(self.name)

    def _name_changed(self, name: str) -> None:
        if rules := self._known.get(name):
            # Without the backslash, a pattern that starts with "#" would be read back as a comment.
            lines = ["\\" + pattern if pattern.startswith("#") else pattern for pattern in rules.exclude]
            self.patterns.setPlainText("\n".join(lines))
            for key, field in zip(LIMITS, self.limits, strict=True):
                field.setText(getattr(rules, key))
            self.mark_saved()
        self.remove_button.setEnabled(name in self._known)

    def _rules(self) -> Rules:
        return Rules(patterns_in(self.patterns.toPlainText()), *(field.text().strip() for field in self.limits))

    def _try(self) -> None:
        if folder := self._folder:
            self.results.search(
                lambda report: self.bridge.engine.files.left_out(folder, self._rules(), report),
                lambda totals: f"It would leave out {counted(totals.files, 'file')}, {size_text(totals.size)}.",
            )

    def values(self) -> tuple[str, ...]:
        return self.patterns.toPlainText(), *(field.text() for field in self.limits)

    def save(self) -> None:
        if not (name := self.name.currentText().strip()):
            raise BadInput("The filter has no name.", "Type a name in the first field.")
        rules = self._rules()

        def saved(_: None) -> None:
            self._known[name] = rules
            if self.name.findText(name) < 0:
                self.name.addItem(name)
            self._name_changed(name)
            self.report_saved(text="Saved. To use it, choose it above the transfers.")

        self.when_done(self.bridge.engine.routine.save_filter(name, rules), saved)

    def _remove(self) -> None:
        name = self.name.currentText()

        def removed(_: None) -> None:
            del self._known[name]
            self.name.removeItem(self.name.findText(name))
            self._name_changed(self.name.currentText())
            self.messages.show_success(f"Removed {shown(name)}.")

        self.when_done(self.bridge.engine.routine.remove_filter(name), removed)
