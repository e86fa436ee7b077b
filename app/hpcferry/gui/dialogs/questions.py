"""Puts the engine's questions to the user, one at a time."""

from typing import Any

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.compare import ComparisonDialog
from hpcferry.gui.dialogs.conflict import conflict_dialog, in_place_dialog, links_dialog, update_dialog
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.dialogs.direct import direct_dialog, stream_dialog
from hpcferry.gui.dialogs.hop import plan_dialog, switch_dialog
from hpcferry.gui.dialogs.login import confirm_dialog, host_key_dialog, renew_dialog, secrets_dialog
from hpcferry.gui.migration.speed import SpeedDialog
from hpcferry.gui.sites.check_dialog import CheckDialog
from hpcferry.gui.tools.editing import edited_meanwhile_dialog
from hpcferry.model.events import Asked, Event, Withdrawn
from hpcferry.model.questions import (
    AllowLogin,
    Confirm,
    ConfirmDirect,
    ConfirmHop,
    EditedMeanwhile,
    FollowLinks,
    GiveSecrets,
    Question,
    RenewCertificate,
    ResolveConflict,
    ReviewComparison,
    StreamInstead,
    SwitchAway,
    TrustHostKey,
    UpdateEarlierCopy,
    WriteInPlace,
)


class QuestionDialogs(QObject):
    def __init__(self, bridge: Bridge, window: QWidget) -> None:
        super().__init__(window)
        self._engine, self._window = bridge.engine, window
        self._waiting: dict[int, Question[Any]] = {}  # the first is on the screen
        self._dialog: DecisionDialog | None = None
        self._on_screen = 0
        bridge.happened.connect(self._happened)

    def _happened(self, event: Event) -> None:
        if isinstance(event, Asked) and not isinstance(event.question, AllowLogin):  # those go to the agent panel
            self._waiting[event.number] = event.question
            self._show_next()
        elif isinstance(event, Withdrawn):
            self._waiting.pop(event.number, None)
            if self._dialog and event.number == self._on_screen:
                self._dialog.reject()

    def _show_next(self) -> None:
        if self._waiting and not self._dialog:
            self._on_screen, question = next(iter(self._waiting.items()))
            self._dialog = _dialog_for(self._front(), question)
            self._dialog.decided.connect(self._decided)
            self._dialog.open()

    def _front(self) -> QWidget:
        """A login that a test began belongs on top of that test."""
        tests = (*self._window.findChildren(CheckDialog), *self._window.findChildren(SpeedDialog))
        return next((one for one in tests if one.isVisible()), self._window)

    def _decided(self, answer: object) -> None:
        question, self._dialog = self._waiting.pop(self._on_screen, None), None
        if isinstance(question, ResolveConflict) and answer is None:
            self._engine.pause(question.job)
        elif isinstance(question, StreamInstead) and answer is None:
            self._engine.cancel(question.job)
        elif question:
            self._engine.answer(self._on_screen, answer)
        self._show_next()


def _dialog_for(window: QWidget, question: Question[Any]) -> DecisionDialog:
    match question:
        case TrustHostKey():
            return host_key_dialog(window, question)
        case GiveSecrets():
            return secrets_dialog(window, question)
        case ConfirmHop():
            return plan_dialog(window, question)
        case SwitchAway():
            return switch_dialog(window, question)
        case ConfirmDirect():
            return direct_dialog(window, question)
        case StreamInstead():
            return stream_dialog(window, question)
        case ReviewComparison():
            return ComparisonDialog(window, question)
        case EditedMeanwhile():
            return edited_meanwhile_dialog(window, question)
        case Confirm():
            return confirm_dialog(window, question)
        case RenewCertificate():
            return renew_dialog(window, question)
        case ResolveConflict():
            return conflict_dialog(window, question)
        case UpdateEarlierCopy():
            return update_dialog(window, question)
        case FollowLinks():
            return links_dialog(window, question)
        case WriteInPlace():
            return in_place_dialog(window, question)
    raise TypeError(question)
