"""The tab “Login requests”. It shows the waiting and past requests to use a key, and the user's keys."""

import functools
from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.agent.cards import AlarmCard, RequestCard
from hpcferry.gui.agent.history import MOST_SHOWN, AgentHistoryView
from hpcferry.gui.agent.keys import KeyList
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.notify import Notifier
from hpcferry.gui.widgets import Heading, HintLabel, Symbol, text_button
from hpcferry.model.agent import AgentRecord
from hpcferry.model.events import AgentUsed, Asked, Event, Withdrawn
from hpcferry.model.questions import AllowLogin

_REFRESH_MILLISECONDS = 5000


def _explanation() -> QWidget:
    hint = HintLabel(
        "In a direct transfer, one center logs in to the other center as you. You allow or deny that login here. "
        "Your key stays on this computer."
    )
    page = QWidget()
    column = QVBoxLayout(page)
    column.setContentsMargins(80, 0, 80, 0)
    column.addStretch()
    column.addWidget(Symbol(36, look.icon("shield-key-outline", look.muted)), 0, Qt.AlignmentFlag.AlignHCenter)
    for label in (Heading("No center has asked to use your key", 1), hint):
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        column.addWidget(label)
    column.addStretch()
    return page


class AgentPanel(QWidget):
    """In the demo, `practice` holds the names of the two practice centers. Otherwise it is empty."""

    wants_attention = Signal(int, bool)  # the number of cards, and whether a card was just added

    def __init__(self, bridge: Bridge, notifier: Notifier, practice: Sequence[str]) -> None:
        super().__init__()
        self._bridge = bridge
        self._engine = bridge.engine
        self._notifier = notifier
        self.requests: dict[int, RequestCard] = {}
        self.alarms: dict[str, tuple[str, AlarmCard]] = {}  # by site: the ID of the shown record, and its card
        self.history = AgentHistoryView()
        self.keys = KeyList(bridge)
        self._empty = _explanation()
        self._lay_out()
        if len(practice) == 2:
            rehearse = functools.partial(self._engine.rehearse_login, practice[0], practice[1], "run42")
            self.keys.buttons.insertWidget(0, text_button("Show examples", lambda: bridge.when(rehearse())))
        bridge.happened.connect(self._happened)
        # A failure is ignored here. The user sees the reason when they press “Protect terminal logins”.
        bridge.when(self._engine.serve_guard(), failed=lambda _: None)
        timer = QTimer(self)
        timer.timeout.connect(self._refresh)  # no event reports an expired key, or a change by another program
        timer.start(_REFRESH_MILLISECONDS)

    def _lay_out(self) -> None:
        self._cards = QVBoxLayout()
        self._cards.setContentsMargins(0, 6, 0, 0)
        content = QWidget()
        column = QVBoxLayout(content)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(self._cards)
        column.addWidget(self._empty, 1)
        column.addWidget(self.history, 1)
        self.history.hide()
        self._area = QScrollArea(widgetResizable=True)
        self._area.setWidget(content)
        self._area.setFrameShape(QFrame.Shape.NoFrame)
        self._area.setBackgroundRole(QPalette.ColorRole.Base)
        self._area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.keys.setFixedWidth(360)
        sides = QHBoxLayout(self)
        sides.setContentsMargins(0, 0, 0, 0)
        sides.setSpacing(0)
        sides.addWidget(self._area, 1)
        sides.addWidget(self.keys)

    @property
    def waiting(self) -> int:
        return len(self.requests) + len(self.alarms)

    def take_focus(self) -> None:
        fallback = self.history if self.history.isVisible() else self.keys.terminal_button
        next(iter(self.requests.values()), fallback).setFocus()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if self.isVisible():
            self.keys.refresh()
            self._bridge.when(self._engine.agent_history(MOST_SHOWN), self._add_to_history, lambda _: None)

    def _add_to_history(self, records: list[AgentRecord]) -> None:
        self.history.add(records)
        if records:
            self._empty.hide()
            self.history.show()

    def _happened(self, event: Event) -> None:
        match event:
            case Asked(number, AllowLogin() as question):
                if not self.requests:
                    self._notifier.notify("A center asks for your key", question.text)
                self.requests[number] = RequestCard(question, functools.partial(self._answer, number))
                self._add_card(self.requests[number], len(self.requests) - 1)
            case Withdrawn(number):
                self._remove_card(self.requests.pop(number, None))
            case AgentUsed(record):
                self._add_to_history([record])
                if record.warning:
                    self._warn(record)

    def _warn(self, record: AgentRecord) -> None:
        shown_id, card = self.alarms.get(record.site, ("", None))
        if card and shown_id == record.id:
            card.show_record(record)
        elif record.count == 1:
            if not card:
                self._notifier.notify("HPC Ferry refused a request for your key", f"{record.text}. {record.warning}")
            self._remove_card(card)
            card = AlarmCard(record, lambda: self._cut(record.site), lambda: self._dismiss(record.site))
            self.alarms[record.site] = record.id, card
            self._add_card(card, len(self.requests))

    def _answer(self, number: int, allowed: bool) -> None:
        self._engine.answer(number, allowed)
        self._remove_card(self.requests.pop(number, None))

    def _cut(self, site: str) -> None:
        self._bridge.when(self._engine.disconnect_site(site), lambda _: self._dismiss(site))

    def _dismiss(self, site: str) -> None:
        _, card = self.alarms.pop(site, ("", None))
        self._remove_card(card)

    def _add_card(self, card: QWidget, index: int) -> None:
        self._cards.insertWidget(index, card)
        self._empty.hide()
        self.history.show()
        self.wants_attention.emit(self.waiting, True)

    def _remove_card(self, card: QWidget | None) -> None:
        if card:
            if (focus := self.window().focusWidget()) and card.isAncestorOf(focus):
                # The focus must not go to the next card, because a repeated key press would answer that request too.
                self.history.setFocus()
            self._cards.removeWidget(card)
            card.hide()
            card.deleteLater()
            self.wants_attention.emit(self.waiting, False)
