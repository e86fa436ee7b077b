"""Shows the engine's questions to the user as dialogs, one at a time."""

from typing import Any

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.compare import ComparisonDialog
from hpcferry.gui.dialogs.conflict import conflict_dialog, in_place_dialog, links_dialog, update_dialog
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.dialogs.destination_limits import names_dialog, no_links_dialog
from hpcferry.gui.dialogs.direct import direct_dialog, store_dialog, stream_dialog
from hpcferry.gui.dialogs.hop import plan_dialog, switch_dialog
from hpcferry.gui.dialogs.login import browser_dialog, confirm_dialog, host_key_dialog, renew_dialog, secrets_dialog
from hpcferry.gui.migration.speed import SpeedDialog
from hpcferry.gui.sites.check_dialog import CheckDialog
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.tools.editing import edited_meanwhile_dialog
from hpcferry.model.events import Asked, Event, Withdrawn
from hpcferry.model.questions import (
    AllowLogin,
    Confirm,
    ConfirmDirect,
    ConfirmDirectWithStore,
    ConfirmHop,
    EditedMeanwhile,
    FollowLinks,
    GiveSecrets,
    LinksNotPossible,
    LogInWithBrowser,
    Question,
    RenewCertificate,
    ResolveConflict,
    ReviewComparison,
    StreamInstead,
    SubstituteNames,
    SwitchAway,
    TrustHostKey,
    UpdateEarlierCopy,
    WriteInPlace,
)


class QuestionDialogs(QObject):
    def __init__(self, bridge: Bridge, window: QWidget, sites: KnownSites) -> None:
        super().__init__(window)
        self._engine = bridge.engine
        self._window = window
        self._sites = sites
        self._waiting: dict[int, Question[Any]] = {}  # by number; the first question is the one being shown
        self._dialog: DecisionDialog | None = None
        self._shown_number = 0
        bridge.happened.connect(self._happened)

    def _happened(self, event: Event) -> None:
        # The agent panel shows the AllowLogin questions.
        if isinstance(event, Asked) and not isinstance(event.question, AllowLogin):
            self._waiting[event.number] = event.question
            self._show_next()
        elif isinstance(event, Withdrawn):
            self._waiting.pop(event.number, None)
            if self._dialog and event.number == self._shown_number:
                self._dialog.reject()

    def _show_next(self) -> None:
        if self._waiting and not self._dialog:
            self._shown_number, question = next(iter(self._waiting.items()))
            self._dialog = _dialog_for(self._dialog_parent(), question, self._sites)
            self._dialog.decided.connect(self._decided)
            self._dialog.open()

    def _dialog_parent(self) -> QWidget:
        """Returns the dialog of a connection test or speed test if one is open, and otherwise the main window.

        When a test starts a login, the questions of that login must appear on top of the test's dialog.
        """
        test_dialogs = (*self._window.findChildren(CheckDialog), *self._window.findChildren(SpeedDialog))
        return next((dialog for dialog in test_dialogs if dialog.isVisible()), self._window)

    def _decided(self, answer: object) -> None:
        question = self._waiting.pop(self._shown_number, None)
        self._dialog = None
        if isinstance(question, ResolveConflict) and answer is None:
            self._engine.pause(question.job)
        elif isinstance(question, StreamInstead) and answer is None:
            self._engine.cancel(question.job)
        elif question:
            self._engine.answer(self._shown_number, answer)
        self._show_next()


def _dialog_for(window: QWidget, question: Question[Any], sites: KnownSites) -> DecisionDialog:
    match question:
        case TrustHostKey():
            return host_key_dialog(window, question)
        case GiveSecrets():
            return secrets_dialog(window, question)
        case LogInWithBrowser():
            return browser_dialog(window, question)
        case ConfirmHop():
            return plan_dialog(window, question)
        case SwitchAway():
            return switch_dialog(window, question)
        case ConfirmDirect():
            return direct_dialog(window, question)
        case ConfirmDirectWithStore():
            return store_dialog(window, question)
        case StreamInstead(request=request):
            return stream_dialog(window, question, sites.third_sites(request.source_site, request.destination.site))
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
        case SubstituteNames():
            return names_dialog(window, question)
        case LinksNotPossible():
            return no_links_dialog(window, question)
    raise TypeError(question)
