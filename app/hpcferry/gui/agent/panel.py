"""The Agent tab: what centers ask of the guard now, what they have asked, and the keys."""

import functools
from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from hpcferry.gui.agent.cards import AlarmCard, RequestCard
from hpcferry.gui.agent.history import MOST_SHOWN, AgentHistoryView
from hpcferry.gui.agent.keys import KeyList
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.notify import Notifier
from hpcferry.gui.widgets import HintLabel, text_button
from hpcferry.model.agent import AgentRecord
from hpcferry.model.events import AgentUsed, Asked, Event, Withdrawn
from hpcferry.model.questions import AllowLogin

_REFRESH_MILLISECONDS = 5000


class AgentPanel(QWidget):
    """`practice` names the demo's two centers."""

    wants_attention = Signal(int, bool)  # how many cards there are, and whether one is new

    def __init__(self, bridge: Bridge, notifier: Notifier, practice: Sequence[str]) -> None:
        super().__init__()
        self._bridge, self._engine, self._notifier = bridge, bridge.engine, notifier
        self.requests: dict[int, RequestCard] = {}
        self.alarms: dict[str, tuple[str, AlarmCard]] = {}  # one for each site, with the record that it shows
        self.history, self.keys = AgentHistoryView(), KeyList(bridge)
        self._empty = HintLabel("When a center wants to use your key, as for a direct transfer, you are asked here.")
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._lay_out()
        if len(practice) == 2:
            rehearse = functools.partial(self._engine.rehearse_login, practice[0], practice[1], "run42")
            self.keys.buttons.insertWidget(0, text_button("Pretend requests", lambda: bridge.when(rehearse())))
        bridge.happened.connect(self._happened)
        bridge.when(self._engine.serve_guard(), failed=lambda _: None)  # “Terminal logins” tells why not
        timer = QTimer(self)
        timer.timeout.connect(self._refresh)  # keys run out, and other programs send no events
        timer.start(_REFRESH_MILLISECONDS)

    def _lay_out(self) -> None:
        self._cards = QVBoxLayout()
        self._cards.setContentsMargins(8, 8, 8, 0)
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
        self.keys.setFixedWidth(330)
        sides = QHBoxLayout(self)
        sides.setContentsMargins(0, 0, 0, 0)
        sides.setSpacing(0)
        sides.addWidget(self._area, 1)
        sides.addWidget(self.keys)

    @property
    def waiting(self) -> int:
        return len(self.requests) + len(self.alarms)

    def take_focus(self) -> None:
        next(iter(self.requests.values()), self.history if self.history.isVisible() else self.keys.list).setFocus()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if self.isVisible():
            self.keys.refresh()
            self._bridge.when(self._engine.agent_history(MOST_SHOWN), self._remember, lambda _: None)

    def _remember(self, records: list[AgentRecord]) -> None:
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
                self._put_up(self.requests[number], len(self.requests) - 1)
            case Withdrawn(number):
                self._take_down(self.requests.pop(number, None))
            case AgentUsed(record):
                self._remember([record])
                if record.warning:
                    self._warn(record)

    def _warn(self, record: AgentRecord) -> None:
        shown, card = self.alarms.get(record.site, ("", None))
        if card and shown == record.id:
            card.show_record(record)
        elif record.count == 1:
            if not card:
                self._notifier.notify("HPC Ferry refused a request for your key", f"{record.text}. {record.warning}")
            self._take_down(card)
            card = AlarmCard(record, lambda: self._cut(record.site), lambda: self._dismiss(record.site))
            self.alarms[record.site] = record.id, card
            self._put_up(card, len(self.requests))

    def _answer(self, number: int, allowed: bool) -> None:
        self._engine.answer(number, allowed)
        self._take_down(self.requests.pop(number, None))

    def _cut(self, site: str) -> None:
        self._bridge.when(self._engine.cut(site), lambda _: self._dismiss(site))

    def _dismiss(self, site: str) -> None:
        self._take_down(self.alarms.pop(site, ("", None))[1])

    def _put_up(self, card: QWidget, place: int) -> None:
        self._cards.insertWidget(place, card)
        self._empty.hide()
        self.history.show()
        self.wants_attention.emit(self.waiting, True)

    def _take_down(self, card: QWidget | None) -> None:
        if card:
            if (focus := self.window().focusWidget()) and card.isAncestorOf(focus):
                self.history.setFocus()  # never the next card, where a repeated key would answer it
            self._cards.removeWidget(card)
            card.hide()
            card.deleteLater()
            self.wants_attention.emit(self.waiting, False)
