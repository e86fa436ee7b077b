"""The cards of the agent panel. A card shows a request that waits for an answer, or a warning about misuse."""

import math
import time
from collections.abc import Callable

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.widgets import ElidedLabel, Paragraph, Symbol, bold, breakable, row, text_button, without_mnemonics
from hpcferry.model.agent import AgentRecord
from hpcferry.model.questions import AllowLogin

ARMING_SECONDS = 1.0


class _AgentCard(QWidget):
    def __init__(self, icon: str, color: look.Color, text: str, note: str) -> None:
        super().__init__()
        self._color = color
        self.text = Paragraph(breakable(text))
        self.note = Paragraph(note)
        self.text.setFont(bold(self.font()))
        self.setAccessibleName(f"{text} {note}")
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(look.MARGIN, 10, look.MARGIN, 10)
        self._grid.setHorizontalSpacing(10)
        self._grid.setVerticalSpacing(4)
        self._grid.addWidget(Symbol(26, look.icon(icon, color)), 0, 0, 3, 1, Qt.AlignmentFlag.AlignTop)
        self._grid.addWidget(self.text, 0, 1)
        self._grid.addWidget(self.note, 1, 1)
        self.note.setHidden(not note)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(self._color())
            painter.setBrush(look.faded(self._color(), 0.12))
            painter.drawRoundedRect(self.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 5, 5)


class RequestCard(_AgentCard):
    """Asks whether a login may use the user's key.

    To allow the login, the user must tick a box and then press a separate button. Both are disabled for a moment
    after the card appears or moves, so that a click meant for something else cannot allow a login.
    """

    def __init__(self, question: AllowLogin, answer: Callable[[bool], None]) -> None:
        color = look.caution if question.doubt else look.accent
        super().__init__("shield-key-outline", color, f"{question.text}.", question.doubt)
        self._deadline = time.monotonic() + question.seconds
        self._last_moved = time.monotonic()
        self.mine = QCheckBox("I expect this request")
        self._countdown = ElidedLabel(color=look.muted)
        allow_text = "Allow once" if question.covers == 1 else f"Allow {question.covers} logins"
        self.allow_button = text_button(allow_text, lambda: answer(True))
        self.deny_button = text_button("Deny", lambda: answer(False))
        self.deny_button.setDefault(True)
        self.setFocusProxy(self.deny_button)
        buttons = row(self.mine, self.allow_button, self._countdown, self.deny_button, spacing=10)
        buttons.insertStretch(2)
        self._grid.addLayout(buttons, 2, 1)
        self.mine.toggled.connect(self._update_controls)
        timer = QTimer(self)
        timer.timeout.connect(self._update_controls)
        timer.start(200)
        self._update_controls()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Move, QEvent.Type.Show):
            self._last_moved = time.monotonic()
            self._update_controls()
        return super().event(event)

    def _update_controls(self) -> None:
        now = time.monotonic()
        armed = now - self._last_moved >= ARMING_SECONDS
        self.mine.setEnabled(armed)
        self.allow_button.setEnabled(armed and self.mine.isChecked())
        self._countdown.setText(f"Denied automatically in {max(0, math.ceil(self._deadline - now))} s")


class AlarmCard(_AgentCard):
    def __init__(self, record: AgentRecord, cut: Callable[[], None], dismiss: Callable[[], None]) -> None:
        super().__init__("shield-alert", look.bad, "", record.warning)
        buttons = row(text_button("Hide this warning", dismiss))
        if record.site:
            buttons.insertWidget(0, text_button(without_mnemonics(f"Disconnect from {record.site}"), cut))
        buttons.insertStretch(0)
        self._grid.addLayout(buttons, 2, 1)
        self.show_record(record)

    def show_record(self, record: AgentRecord) -> None:
        self.text.setText(breakable(f"{record.answer.capitalize()}: {record.text}."))
        self.setAccessibleName(f"{self.text.text()} {self.note.text()}")
