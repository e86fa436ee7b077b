"""Edits the named filters, and tries a filter on a folder."""

from PySide6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QSizePolicy,
    QVBoxLayout,
)

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.settings.section import Section
from hpcferry.gui.tools.search import Results
from hpcferry.gui.widgets import place_label, row, text_button
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.filters import LIMITS, Rules, patterns_in
from hpcferry.model.settings import Settings
from hpcferry.model.text import counted, shown, size_text

_LABELS = (
    ("&larger than", "10 GB"),
    ("s&maller than", "1 kB"),
    ("&older than", "1 year"),
    ("ne&wer than", "10 min"),
)


class FilterSection(Section):
    title = "Filters"
    icon = "filter-outline"
    manual_page = "sync.md#filters"

    def __init__(self, bridge: Bridge, settings: Settings, folder: Location | None) -> None:
        super().__init__(
            bridge,
            "A filter says which files a transfer leaves out. To use it, choose it in the list above the transfers.",
        )
        self._known = dict(settings.filters)
        self._folder = folder
        self.name = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.patterns = QPlainTextEdit(
            placeholderText="One pattern per line, as in .gitignore:\n*.tmp\ncore.*\n__pycache__/", tabChangesFocus=True
        )
        self.limits = [QLineEdit(placeholderText=f"such as {example}") for _, example in _LABELS]
        self.results = Results(bridge, "The files that the filter would leave out appear here. Nothing is changed.")
        self.remove_button = text_button("&Remove", self._remove)
        if field := self.name.lineEdit():
            field.setPlaceholderText("such as No caches")
        self._lay_out()
        self.name.currentTextChanged.connect(self._name_changed)
        self.name.addItems(list(self._known))
        self._name_changed(self.name.currentText())

    def _lay_out(self) -> None:
        name = QFormLayout()
        name.addRow("&Name", self.name)
        label = QLabel("Leave out files with these n&ames")
        label.setBuddy(self.patterns)
        names = QVBoxLayout()
        names.addWidget(label)
        names.addWidget(self.patterns, 1)
        limits = QFormLayout()
        limits.addRow(QLabel("Also leave out files that are"))
        for (text, _), field in zip(_LABELS, self.limits, strict=True):
            limits.addRow(text, field)
        sides = QHBoxLayout()
        for part in (names, limits):
            part.setSpacing(6)
            sides.addLayout(part, 1)
        sides.setSpacing(24)
        where = place_label(f"on {self._folder}" if self._folder else "To try it, first open a folder in a pane.")
        try_button = text_button("&Try the filter", self._try)
        try_button.setEnabled(bool(self._folder))
        self.patterns.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)  # as high as the limits
        self.results.setFixedHeight(190)
        self.body.addLayout(name)
        self.body.addLayout(sides)
        self.body.addLayout(row(try_button, where, grow=where))
        self.body.addWidget(self.results)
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
