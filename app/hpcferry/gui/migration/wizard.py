"""The migration wizard. It replaces only the file panes, so that the banner and the transfers stay visible."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QStackedLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.migration.accounts import AccountsPage
from hpcferry.gui.migration.page import Page, set_primary, stacked
from hpcferry.gui.migration.places import PlacesPage
from hpcferry.gui.migration.proof import ProofPage
from hpcferry.gui.migration.route import RoutePage
from hpcferry.gui.migration.run import RunPage
from hpcferry.gui.migration.steps import StepsPanel
from hpcferry.gui.migration.survey import SurveyPage
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.notify import Notifier
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.widgets import ElidedLabel, busy_bar, row, text_button
from hpcferry.model.errors import FerryError, NoRoom, Refused
from hpcferry.model.events import Event, MigrationStep
from hpcferry.model.text import shown


class Wizard(QWidget):
    close_wanted = Signal()
    layout_changed = Signal()  # another page is shown, or the page needs the list of transfers now or no longer

    def __init__(self, guide: WizardState, notifier: Notifier, test_site: Callable[[str], object]) -> None:
        super().__init__()
        self.guide = guide
        self._notifier = notifier
        accounts = AccountsPage(guide, test_site)
        self.pages: list[Page] = [accounts]
        self.pages += [page_class(guide) for page_class in (SurveyPage, PlacesPage, RoutePage, RunPage, ProofPage)]
        self._stack = QStackedLayout()
        self.messages = MessageBar()
        self.status = ElidedLabel(color=look.muted, cut=Qt.TextElideMode.ElideMiddle)
        self._spinner = busy_bar()
        self.stop_button = text_button("Stop", guide.stop)
        self.back_button = text_button("&Back", lambda: self.steps.setCurrentRow(self.steps.currentRow() - 1))
        self.next_button = text_button("&Next", lambda: self.steps.setCurrentRow(self.steps.currentRow() + 1))
        self._new_button = text_button("New migration…", self._begin_another)
        self._file_button = text_button("Edit the plan as text", self._open_file)
        self._side = StepsPanel(guide, self.pages, [self._file_button, self._new_button])
        self.steps = self._side.list
        self._shows_jobs = False
        self._asks_for_network = False
        self._lay_out()
        self.steps.currentRowChanged.connect(self._show_page)
        accounts.closes.chosen.connect(self.messages.hide)  # The message may be about the date before.
        accounts.warned.connect(self.messages.show_warning)
        guide.changed.connect(self._refresh)
        guide.failed.connect(self._failed)
        guide.started.connect(self._started)
        self._bridge.happened.connect(self._happened)
        self.setFocusProxy(self.steps)

    @property
    def _bridge(self) -> Bridge:
        return self.guide.bridge

    @property
    def page(self) -> Page:
        return self.pages[self._stack.currentIndex()]

    def _lay_out(self) -> None:
        explain_with(self, "migrating.md")
        self._file_button.setIcon(look.icon("file-edit-outline", look.muted))
        self._new_button.setIcon(look.icon("plus", look.muted))
        for page in self.pages:
            self._stack.addWidget(page)
        close_button = text_button("Close the wizard", self.close_wanted.emit)
        close_button.setToolTip("Shows your files again. The plan is saved, and copying continues.")
        buttons = self.stop_button, close_button, self.back_button, self.next_button
        main = stacked(
            self.messages, row(self._spinner, self.status, *buttons, grow=self.status, spacing=8), spacing=look.MARGIN
        )
        main.insertLayout(0, self._stack, 1)
        main.setContentsMargins(2 * look.MARGIN, look.MARGIN + 4, 2 * look.MARGIN, look.MARGIN)
        layout = row(self._side, spacing=0)
        layout.addLayout(main, 1)
        self.setLayout(layout)

    def load(self, *, afresh: bool = False) -> None:
        """Loads the migration and shows the page where the user left it. With `afresh`, starts a new migration."""

        def show() -> None:
            last_visited = max(0, self.guide.progress.page)
            number = max(index for index, page in enumerate(self.pages[: last_visited + 1]) if page.can_enter)
            self.setEnabled(True)
            self._show_page(number)
            self.setFocus()

        self.setEnabled(False)
        self._refresh()
        self.guide.open(show, afresh=afresh)

    def _show_page(self, number: int) -> None:
        if number < 0:
            return
        if (focus := self.focusWidget()) and self.page.isAncestorOf(focus):
            self.steps.setFocus()
        self._stack.setCurrentIndex(number)
        if not self.guide.is_sending:
            self.messages.hide()
        self._bridge.when(self.guide.engine.note_page(number), failed=self._failed)
        self.page.enter()
        self._refresh()
        self.layout_changed.emit()

    def _refresh(self) -> None:
        busy = self.guide.busy
        number = self._stack.currentIndex()
        self._side.refresh(number)
        focus = self.focusWidget()
        has_focus = focus is self.window().focusWidget()
        self.back_button.setEnabled(number > 0)
        self.next_button.setEnabled(any(page.can_enter for page in self.pages[number + 1 : number + 2]))
        self.next_button.setVisible(self.page is not self.pages[-1])
        set_primary(self.next_button, primary=self.page.is_finished)
        self._new_button.setEnabled(not self.guide.is_sending)
        self._file_button.setEnabled(bool(self.guide.plan.old_sites))
        self._spinner.setVisible(busy)
        self.stop_button.setVisible(busy)
        if not busy:
            self._show_status("")
        # The pages that edit the plan are disabled during a run, because the run follows the plan it started with.
        self.page.setEnabled(not (self.page.edits_plan and self.guide.is_sending))
        self.page.refresh()
        if focus and not (focus.isEnabled() and focus.isVisibleTo(self)) and has_focus:
            self.steps.setFocus()  # Qt has moved the focus on, so the next key could press Stop or close the wizard.
        if self._shows_jobs != self.page.shows_jobs:
            self._shows_jobs = self.page.shows_jobs
            self.layout_changed.emit()

    def _show_status(self, text: str) -> None:
        self.status.setText(text)
        if self._asks_for_network:
            self._asks_for_network = False
            self.messages.hide()

    def _started(self) -> None:
        self._show_status("")
        self.messages.hide()

    def _happened(self, event: Event) -> None:
        if isinstance(event, MigrationStep) and self.guide.busy:
            self._show_status(f"Waiting for {event.needs}…" if event.needs else event.message)
            if event.needs:
                self._asks_for_network = True
                self.messages.show_warning(event.message)
                self._notifier.notify(f"HPC Ferry needs {event.needs}", event.message)

    def _failed(self, error: FerryError) -> None:
        remedy = "Copy anyway", lambda: self.guide.run(regardless=True)
        self.messages.show_error(error, remedy if isinstance(error, NoRoom) else None)
        if not self.isEnabled():
            # The plan could not be read. The user needs the buttons to fix the plan file or to begin another plan.
            self.setEnabled(True)
            self._file_button.setEnabled(True)

    def _open_file(self) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(self.guide.file)):
            advice = f"Open {shown(str(self.guide.file))} in a text editor."
            self._failed(Refused("This computer has no program that opens the plan file.", advice))

    def _begin_another(self) -> None:
        def begin(_: object) -> None:
            self.guide.stop()
            self.load(afresh=True)

        dialog = DecisionDialog(self, "Migrate", "Begin a new migration?", "truck-outline")
        dialog.say("The wizard then starts with an empty plan. Files that you have already copied stay where they are.")
        dialog.say("The wizard cannot return to the current plan. You can still run it with “hpcferry migrate”:")
        dialog.say(shown(str(self.guide.file)))
        dialog.add_choice("&Begin a new migration", lambda: True)
        dialog.add_cancel(default=True)
        dialog.ask(begin)
