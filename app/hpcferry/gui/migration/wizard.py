"""The migration wizard. It replaces only the file panes, so that the banner and the transfers stay visible."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, QSize, Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QHBoxLayout, QListWidget, QStackedLayout, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.migration.accounts import AccountsPage
from hpcferry.gui.migration.page import Page
from hpcferry.gui.migration.places import PlacesPage
from hpcferry.gui.migration.proof import ProofPage
from hpcferry.gui.migration.route import RoutePage
from hpcferry.gui.migration.run import RunPage
from hpcferry.gui.migration.survey import SurveyPage
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.notify import Notifier
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.widgets import ElidedLabel, busy_bar, row, text_button
from hpcferry.model.errors import FerryError, NoRoom, Refused
from hpcferry.model.events import Event, MigrationStep
from hpcferry.model.text import shown

_USABLE = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable


class Wizard(QWidget):
    close_wanted = Signal()
    turned = Signal()

    def __init__(
        self, guide: WizardState, directory: KnownSites, notifier: Notifier, test_site: Callable[[str], object]
    ) -> None:
        super().__init__()
        self.guide = guide
        self._notifier = notifier
        accounts = AccountsPage(guide, directory, test_site)
        self.pages: list[Page] = [accounts]
        self.pages += [page_class(guide) for page_class in (SurveyPage, PlacesPage, RoutePage, RunPage)]
        self.pages.append(ProofPage(guide, directory))
        self.steps = QListWidget()
        self._stack = QStackedLayout()
        self.messages = MessageBar()
        self.status = ElidedLabel(color=look.muted)
        self._spinner = busy_bar()
        self.stop_button = text_button("Stop", guide.stop)
        self.back_button = text_button("&Back", lambda: self.steps.setCurrentRow(self.steps.currentRow() - 1))
        self.next_button = text_button("&Next", lambda: self.steps.setCurrentRow(self.steps.currentRow() + 1))
        self._new_button = text_button("New migration…", self._begin_another)
        self._file_button = text_button("Edit the plan as text", self._open_file)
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
        self.next_button.setObjectName("primary")
        self.steps.setObjectName("sections")
        self.steps.setIconSize(QSize(22, 22))
        self.steps.setAccessibleName("Steps")
        self.steps.setFixedWidth(self.fontMetrics().horizontalAdvance("2.  What you have") + 90)
        for number, page in enumerate(self.pages):
            self.steps.addItem(page.title)
            self.steps.item(number).setIcon(look.icon(f"numeric-{number + 1}-circle-outline", look.accent))
            self._stack.addWidget(page)
        side = QVBoxLayout()
        main = QVBoxLayout()
        side.addWidget(self.steps)
        for button in (self._file_button, self._new_button):
            button.setFixedWidth(self.steps.width())
            side.addWidget(button)
        close_button = text_button("Close", self.close_wanted.emit)
        close_button.setToolTip("Back to the panes. Your plan is kept, and what runs goes on.")
        main.addLayout(self._stack, 1)
        main.addWidget(self.messages)
        bottom = row(
            self._spinner,
            self.status,
            self.stop_button,
            self.back_button,
            self.next_button,
            close_button,
            grow=self.status,
            spacing=8,
        )
        main.addLayout(bottom)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(look.MARGIN, look.MARGIN, 2 * look.GAP, look.MARGIN)
        layout.setSpacing(18)
        layout.addLayout(side)
        layout.addLayout(main, 1)

    def load(self, *, afresh: bool = False) -> None:
        """Loads the migration and shows the page where the user left it. With `afresh`, starts a new migration."""

        def show() -> None:
            last_visited = max(0, self.guide.progress.page)
            number = max(index for index, page in enumerate(self.pages[: last_visited + 1]) if page.can_enter)
            with QSignalBlocker(self.steps):
                self.steps.item(number).setFlags(_USABLE)
                self.steps.setCurrentRow(number)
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
        self.turned.emit()

    def _refresh(self) -> None:
        busy = self.guide.busy
        number = self._stack.currentIndex()
        self.steps.blockSignals(True)
        for index, page in enumerate(self.pages):
            self.steps.item(index).setFlags(_USABLE if page.can_enter or index == number else Qt.ItemFlag.NoItemFlags)
        self.steps.blockSignals(False)
        focus = self.focusWidget()
        self.back_button.setEnabled(number > 0)
        self.next_button.setEnabled(any(page.can_enter for page in self.pages[number + 1 : number + 2]))
        if focus in (self.back_button, self.next_button) and focus and not focus.isEnabled():
            self.steps.setFocus()  # otherwise the next key press would go to the Close button
        self._new_button.setEnabled(not self.guide.is_sending)
        self._file_button.setEnabled(bool(self.guide.plan.old_sites))
        self._spinner.setVisible(busy)
        self.stop_button.setVisible(busy)
        if not busy:
            self._show_status("")
        # The pages that edit the plan are disabled during a run, because the run follows the plan it started with.
        self.page.setEnabled(self.page.shows_jobs or not self.guide.is_sending)
        self.page.refresh()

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
        remedy = "Run regardless", lambda: self.guide.run(regardless=True)
        self.messages.show_error(error, remedy if isinstance(error, NoRoom) else None)
        if not self.isEnabled():
            # The plan could not be read. The user needs the buttons to fix the plan file or to begin another plan.
            self.setEnabled(True)
            self._file_button.setEnabled(True)

    def _open_file(self) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(self.guide.file)):
            advice = f"Open {shown(str(self.guide.file))} in a text editor."
            self._failed(Refused("No program opens this kind of file.", advice))

    def _begin_another(self) -> None:
        def begin(_: object) -> None:
            self.guide.stop()
            self.load(afresh=True)

        dialog = DecisionDialog(self, "Migrate", "Begin a new migration?", "truck-outline")
        dialog.say(f"This plan stays, for “hpcferry migrate”, as {shown(str(self.guide.file))}")
        dialog.add_choice("&Begin", lambda: True)
        dialog.add_cancel(default=True)
        dialog.ask(begin)
