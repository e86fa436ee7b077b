"""The base class of the sections of the settings dialog."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from PySide6.QtWidgets import QPushButton, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.widgets import Heading, HintLabel, row, text_button
from hpcferry.model.errors import BadInput


class Section(QWidget):
    """A subclass fills `body`. For a Save button, it calls `add_save_button` and defines `values` and `save`."""

    title = ""
    icon = ""
    manual_page = "settings.md"

    def __init__(self, bridge: Bridge, purpose: str) -> None:
        super().__init__()
        self.bridge = bridge
        self.messages = MessageBar()
        self.save_button: QPushButton | None = None
        self.buttons = QWidget()  # the dialog shows them beside its own button
        self._saved_values: object = None
        self.body = QVBoxLayout()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(look.MARGIN)
        column.addWidget(Heading(self.title, 1.3))
        column.addWidget(HintLabel(purpose))
        column.addLayout(self.body)
        column.addWidget(self.messages)
        column.addStretch()

    def add_save_button(self, *other_buttons: QPushButton) -> None:
        self.save_button = text_button("&Save", self._save_if_valid)
        self.buttons.setLayout(row(*other_buttons, self.save_button))
        self.mark_saved()

    def values(self) -> object:
        """Returns what the fields hold now, to notice changes that are not saved."""
        return None

    def save(self) -> None:
        """May raise `BadInput`."""
        raise NotImplementedError

    @property
    def has_unsaved_changes(self) -> bool:
        return self.values() != self._saved_values

    def mark_saved(self) -> None:
        self._saved_values = self.values()

    def _save_if_valid(self) -> None:
        try:
            self.save()
        except BadInput as error:
            self.messages.show_error(error)

    def when_done(self, work: Future[Any], then: Callable[[Any], object] = lambda _: None) -> None:
        self.bridge.when(work, then, self.messages.show_error, owner=self)

    def report_saved(self, _: object = None, text: str = "Saved.") -> None:
        self.mark_saved()
        self.messages.show_success(text)
