"""The lower part of the window: the banner, and tabs for transfers, login requests, saved jobs, history and log."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, Signal
from PySide6.QtWidgets import QTabWidget, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.agent.panel import AgentPanel
from hpcferry.gui.banner import Banner
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.log_view import LogView
from hpcferry.gui.notify import Notifier
from hpcferry.gui.program.manual import explain_with, page_for
from hpcferry.gui.routine.filters import FilterChooser
from hpcferry.gui.routine.lists import HistoryTab, SavedTab
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.transfers.job_list import JobList
from hpcferry.gui.transfers.tab import TransfersTab
from hpcferry.gui.widgets import ElidedLabel, ignore_height_of_hidden_pages, row, text_button
from hpcferry.model.events import Detached, Event

_PAGE_HEIGHT = 250  # for the tabs other than the transfers
_DETAILS_HEIGHT = 290
_REQUESTS = "Login requests"


class LowerPanel(QWidget):
    height_changed = Signal()

    def __init__(self, bridge: Bridge, notifier: Notifier, directory: KnownSites, practice: Sequence[str]) -> None:
        """`practice` names the sites of the demo."""
        super().__init__()
        self._notifier = notifier
        self.banner = Banner(bridge, notifier)
        self.jobs = JobList(bridge, directory.color_of)
        self.transfers = TransfersTab(bridge, self.jobs)
        self.log = LogView(bridge)
        self.agent = AgentPanel(bridge, notifier, practice=list(practice))
        self.clear_button = text_button("Clear finished", self.jobs.clear_finished)
        self.saved = SavedTab(bridge)
        self.history = HistoryTab(bridge)
        self.filter_chooser = FilterChooser(bridge)
        self.tabs = QTabWidget()
        self._lay_out()
        self.jobs.states_changed.connect(self._count_jobs)
        self.jobs.height_changed.connect(self.height_changed)
        self.jobs.selection_changed.connect(self.height_changed)
        self.jobs.route_offered.connect(self._show_route_offer)
        bridge.job_started.connect(self._show_new_job)
        bridge.saved_jobs_changed.connect(lambda: self.tabs.setCurrentWidget(self.saved))
        bridge.happened.connect(self._happened)
        self.banner.raised.connect(self.show)
        self.agent.wants_attention.connect(self._show_agent)
        self.tabs.currentChanged.connect(self._tab_changed)
        self._count_jobs()

    def _lay_out(self) -> None:
        for page, title, manual_page in (
            (self.transfers, "Transfers", "transfers.md"),
            (self.agent, _REQUESTS, "agent.md"),
            (self.saved, "Saved jobs", "routine.md#saved-jobs"),
            (self.history, "History", "routine.md#history"),
            (self.log, "Log", "troubleshooting.md"),
        ):
            self.tabs.addTab(page, title)
            explain_with(page, manual_page)
        self.tabs.setAccessibleName("Lower panel")
        self.tabs.tabBar().setAccessibleName("Lower panel")
        ignore_height_of_hidden_pages(self.tabs)
        self.clear_button.setFlat(True)
        self.clear_button.setToolTip("Remove the jobs that have ended from this list. No file is touched.")
        corner = QWidget()
        corner.setLayout(row(self.clear_button, ElidedLabel("New transfers use", look.muted), self.filter_chooser))
        self.tabs.setCornerWidget(corner)
        column = QVBoxLayout(self)
        column.setContentsMargins(look.MARGIN, look.GAP, look.MARGIN, look.GAP)
        column.addWidget(self.banner)
        column.addWidget(self.tabs, 1)
        column.addStretch()

    def show_tabs(self, wanted: bool = True) -> None:
        """Without its tabs, the panel appears only while the banner has something to say."""
        self.tabs.setVisible(wanted)
        self.setVisible(wanted or not self.banner.isHidden())
        self.height_changed.emit()

    def wanted_height(self) -> tuple[int, bool]:
        """Returns the height that shows all of the open tab, and whether the user must be able to see much of it."""
        if self.tabs.isHidden():
            return self.banner.height() + 2 * look.GAP, False
        around = self.tabs.tabBar().sizeHint().height() + 2 * look.GAP + 2
        if not self.banner.isHidden():
            around += self.banner.height() + look.GAP
        page = self.tabs.currentWidget()
        if page is not self.transfers:
            return around + _PAGE_HEIGHT, page is self.agent and bool(self.agent.requests)
        if self.transfers.details:
            return around + _DETAILS_HEIGHT, True
        return around + self.jobs.content_height(), False

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:  # such as when the banner comes or goes
            if self.tabs.isHidden() and self.banner.isHidden():
                self.hide()
            self.height_changed.emit()
        return super().event(event)

    def focus_transfers(self) -> None:
        self.show_tabs()
        self.tabs.setCurrentWidget(self.transfers)
        if self.jobs.isHidden():
            self.jobs.select(None)
        self.jobs.take_focus()

    def focus_agent(self) -> None:
        self.show_tabs()
        self.tabs.setCurrentWidget(self.agent)
        self.agent.take_focus()

    def _tab_changed(self) -> None:
        self.clear_button.setVisible(self.tabs.currentWidget() is self.transfers)
        explain_with(self.tabs, page_for(self.tabs.currentWidget()))
        self.height_changed.emit()

    def _show_new_job(self) -> None:
        if not self.agent.requests:
            self.tabs.setCurrentWidget(self.transfers)

    def _show_agent(self, waiting: int, is_new: bool) -> None:
        """Shows the number of waiting requests on their tab, and opens the tab if a request is new.

        The keyboard focus does not move, so that nothing the user is typing goes to the panel.
        """
        self.tabs.setTabText(self.tabs.indexOf(self.agent), f"{_REQUESTS} ({waiting})" if waiting else _REQUESTS)
        if is_new:
            self.show_tabs()
            self.tabs.setCurrentWidget(self.agent)
            self.height_changed.emit()

    def _show_route_offer(self, title: str, text: str) -> None:
        """Brings the offer into view, unless the agent panel waits for an answer. The keyboard focus does not move."""
        self._show_new_job()
        self.jobs.select(None)  # the offer needs the whole width
        if not self.isActiveWindow():
            self._notifier.notify(f"There is a faster route for {title}", text)

    def _count_jobs(self) -> None:
        unfinished = sum(status.state.unfinished for status in self.jobs.statuses)
        if (title := f"Transfers ({unfinished})" if unfinished else "Transfers") != self.tabs.tabText(0):
            self.tabs.setTabText(0, title)
        self.clear_button.setEnabled(unfinished < len(self.jobs.rows))

    def _happened(self, event: Event) -> None:
        if isinstance(event, Detached) and self.tabs.currentWidget() is self.agent and not self.agent.waiting:
            self.tabs.setCurrentWidget(self.transfers)
