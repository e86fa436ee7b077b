"""The window: two panes above the transfers, and the commands that act on them."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, QTimer
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QSplitter, QTabWidget, QVBoxLayout, QWidget

from hpcferry.gui.agent.panel import AgentPanel
from hpcferry.gui.availability import available
from hpcferry.gui.banner import Banner
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.commands import Command
from hpcferry.gui.deleting import Deleting
from hpcferry.gui.dialogs.compare import ask_how_to_compare
from hpcferry.gui.dialogs.copy_options import CopyOptionsDialog
from hpcferry.gui.dialogs.questions import QuestionDialogs
from hpcferry.gui.file_actions import FileActions
from hpcferry.gui.log_view import LogView
from hpcferry.gui.menus import add_commands
from hpcferry.gui.migration.speed import SpeedDialog
from hpcferry.gui.migration.stage import WizardStage
from hpcferry.gui.notify import Notifier
from hpcferry.gui.panes.navigator import HOME
from hpcferry.gui.panes.pane import Pane
from hpcferry.gui.pretend_vpn import PretendNetworks, PretendVpn
from hpcferry.gui.program import help
from hpcferry.gui.program.closing import CloseHandler
from hpcferry.gui.program.settings import SettingsDialog
from hpcferry.gui.routine.filters import FilterChooser, FilterDialog
from hpcferry.gui.routine.hooks import ask_for_hooks
from hpcferry.gui.routine.lists import HistoryTab, SavedTab
from hpcferry.gui.sites.check_dialog import CheckDialog
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.sites.hop_settings import VpnAndCacheDialog
from hpcferry.gui.sites.logins import KnownLogins, LoginsDialog
from hpcferry.gui.sites.site_dialog import SiteDialog
from hpcferry.gui.tab_order import step_focus
from hpcferry.gui.tools.editing import choose_editor
from hpcferry.gui.tools.pane_tools import PaneTools
from hpcferry.gui.tools.trash_dialog import TrashDialog
from hpcferry.gui.transfers.job_list import JobList
from hpcferry.gui.transfers.pace import ask_for_limit
from hpcferry.gui.undo import UndoSteps
from hpcferry.gui.widgets import row, text_button, without_mnemonics
from hpcferry.model.events import ChangesSent, Detached, EditSaved, Event, RunEnded
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.settings import Settings
from hpcferry.model.sites.site import Site

_AGENT_HEIGHT = 300
_DETAILS_HEIGHT = 400
_LIVE_ENTRIES = 2000  # a larger folder is listed again only when its job ends


class Window(QMainWindow):
    def __init__(
        self,
        bridge: Bridge,
        saved: dict[str, Any],
        start: Sequence[Location] = (),
        *,
        demo: PretendNetworks | None = None,
    ) -> None:
        super().__init__()
        self.setWindowTitle("HPC Ferry (demo)" if demo else "HPC Ferry")
        self.bridge = bridge
        self.directory = KnownSites(bridge)
        self.logins = KnownLogins(bridge, self)
        self.panes = (
            Pane(bridge, self.directory, self.logins, "Left pane"),
            Pane(bridge, self.directory, self.logins, "Right pane"),
        )
        self.active = self.panes[0]
        self._notifier = notifier = Notifier(self)
        self._sides = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        self.stage = WizardStage(self._sides, bridge, self.directory, notifier, self._test_site)
        self.closing = CloseHandler(self, bridge, notifier, self.logins)
        self.banner = Banner(bridge, notifier)
        self.jobs = JobList(bridge)
        self.log = LogView(bridge)
        self.agent = AgentPanel(bridge, notifier, practice=[place.site for place in start if demo and place.site])
        self.clear_button = text_button("Clear finished", self.jobs.clear_finished)
        self.saved = SavedTab(bridge)
        self.history = HistoryTab(bridge)
        self.filter_chooser = FilterChooser(bridge)
        self._undo = UndoSteps(bridge, self.panes)
        self._files = FileActions(bridge, self.panes, self.filter_chooser, self._undo)
        self._deleting = Deleting(bridge, self.panes, self._undo)
        self._tools = PaneTools(bridge)
        self._site_dialog: SiteDialog | None = None
        self._levels_before_details: QByteArray | None = None
        QuestionDialogs(bridge, self, self.directory)
        self._lay_out()
        self.pretend_vpn = PretendVpn(demo) if demo else None
        self.commands, self._context_menu = add_commands(self, self._handlers(), self.pretend_vpn)
        self._wire_up()
        self._restore(saved, start)
        self._activate(self.active)
        self._count_jobs()
        self.active.take_focus()

    @property
    def other(self) -> Pane:
        return self.panes[1] if self.active is self.panes[0] else self.panes[0]

    def _lay_out(self) -> None:
        for pane in self.panes:
            self._sides.addWidget(pane)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.jobs, "Transfers")
        self.tabs.addTab(self.agent, "Agent")
        self.tabs.addTab(self.saved, "Saved jobs")
        self.tabs.addTab(self.history, "History")
        self.tabs.addTab(self.log, "Log")
        self.clear_button.setFlat(True)
        corner = QWidget()
        corner.setLayout(row(self.clear_button, self.filter_chooser))
        corner.setContentsMargins(0, 0, 0, 2)
        self.tabs.setCornerWidget(corner)
        self._below = below = QWidget()
        column = QVBoxLayout(below)
        column.setContentsMargins(4, 0, 4, 4)
        column.addWidget(self.banner)
        column.addWidget(self.tabs, 1)
        self._levels = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._levels.addWidget(self.stage)
        self._levels.addWidget(below)
        self._levels.setStretchFactor(0, 1)
        self._levels.setContentsMargins(4, 0, 4, 4)
        self.setCentralWidget(self._levels)
        self.resize(QSize(1200, 720).boundedTo(self.screen().availableSize() * 0.94))
        self._levels.setSizes([440, 210])
        self._sides.setSizes([self.width(), self.width()])

    def _handlers(self) -> dict[Command, Callable[[], object]]:
        return {
            Command.COPY: lambda: self._send(Action.COPY),
            Command.MOVE: lambda: self._send(Action.MOVE),
            Command.COPY_WITH_OPTIONS: self._send_with_options,
            Command.COPY_DIRECTLY: lambda: self._send(Action.COPY, Route.DIRECT),
            Command.MOVE_DIRECTLY: lambda: self._send(Action.MOVE, Route.DIRECT),
            Command.COPY_BY_THIRD_SITE: lambda: self._send_by_third_site(Action.COPY),
            Command.MOVE_BY_THIRD_SITE: lambda: self._send_by_third_site(Action.MOVE),
            Command.DOWNLOAD: self._download,
            Command.OPEN: lambda: self._tools.open_with_system(self.active),
            Command.FILE_MANAGER: lambda: self._tools.opening.show_in_file_manager(self.active),
            Command.TERMINAL: lambda: self._tools.opening.open_terminal(self.active),
            Command.VIEW: lambda: self._tools.view(self.active),
            Command.EDIT: lambda: self._tools.edit(self.active),
            Command.PERMISSIONS: lambda: self._tools.permissions(self.active),
            Command.GROUP: lambda: self._tools.group(self.active),
            Command.COPY_PATH: lambda: self._tools.copy_path(self.active),
            Command.NEW_FOLDER: lambda: self._files.new_folder(self.active),
            Command.RENAME: lambda: self._files.rename(self.active),
            Command.DELETE: lambda: self._deleting.delete(self.active),
            Command.DELETE_PERMANENTLY: lambda: self._deleting.delete(self.active, permanently=True),
            Command.TRASH: self._show_trash,
            Command.UNDO: lambda: self._undo.undo(self.active),
            Command.CUT: lambda: self._files.put_on_clipboard(self.active, Action.MOVE),
            Command.COPY_TO_CLIPBOARD: lambda: self._files.put_on_clipboard(self.active, Action.COPY),
            Command.PASTE: lambda: self._files.paste(self.active),
            Command.SETTINGS: self._with_settings(
                lambda now: SettingsDialog(self, self.bridge, now, self.commands, is_demo=bool(self.pretend_vpn)).show()
            ),
            Command.QUIT: self.closing.quit,
            Command.KEYS: lambda: help.show_keys(self),
            Command.DEMO: lambda: help.open_demo(self.bridge),
            Command.DIAGNOSTICS: self._copy_diagnostics,
            Command.ABOUT: lambda: help.show_about(self, self.bridge),
            Command.PRESET: lambda: self._edit_sites(None).offer_presets(),
            Command.IMPORT: lambda: self._edit_sites(None).offer_import(),
            Command.REFRESH: lambda: self.active.navigator.refresh(),
            Command.FILTER: lambda: self.active.filter.setFocus(),
            Command.HIDDEN: lambda: self.active.hidden_button.click(),
            Command.OWNERS: lambda: self.active.table.show_owners(not self.active.table.shows_owners),
            Command.TRANSFERS: lambda: self._focus_tab(self.jobs, self.jobs.take_focus),
            Command.AGENT: lambda: self._focus_tab(self.agent, self.agent.take_focus),
            Command.NEW_TAB: lambda: self.active.open_tab(),
            Command.CLOSE_TAB: lambda: self.active.tabs.close_tab(self.active.tabs.currentIndex()),
            Command.NEXT_TAB: lambda: self.active.tabs.step(1),
            Command.PREVIOUS_TAB: lambda: self.active.tabs.step(-1),
            Command.BACK: lambda: self.active.navigator.back(),
            Command.FORWARD: lambda: self.active.navigator.forward(),
            Command.UP: lambda: self.active.navigator.up(),
            Command.HOME: lambda: self.active.open_path(HOME),
            Command.PATH: lambda: self.active.path_bar.edit(),
            Command.BOOKMARKS: lambda: self.active.bookmark_button.click(),
            Command.COMPARE: self._compare,
            Command.MIGRATE: self.stage.toggle,
            Command.SPEED_TEST: lambda: SpeedDialog(
                self, self.bridge, self.directory.names, [pane.location for pane in self.panes]
            ).show(),
            Command.WATCH: self._keep_up_to_date,
            Command.FIND: lambda: self._tools.find(self.active),
            Command.SIZES: lambda: self._tools.measure(self.active),
            Command.FILTERS: self._with_settings(self._edit_filters),
            Command.BANDWIDTH: self._with_settings(self._edit_bandwidth),
            Command.HOOKS: self._with_settings(lambda settings: ask_for_hooks(self, self.bridge, settings)),
            Command.EDITOR: self._with_settings(lambda settings: choose_editor(self, self.bridge, settings)),
            Command.SITE: lambda: self.active.chooser.box.showPopup(),
            Command.SITES: lambda: self._edit_sites(self.active.site or next(iter(self.directory.names), None)),
            Command.NEW_SITE: lambda: self._edit_sites(None),
            Command.TEST: lambda: self._test_site(self.active.site),
            Command.LOGINS: lambda: LoginsDialog(self, self.bridge, self.logins).show(),
            Command.HOP_SETTINGS: self._with_settings(self._edit_hop_settings),
        }

    def _wire_up(self) -> None:
        for pane in self.panes:
            pane.changed.connect(self._enable_commands)
            pane.navigator.arrived.connect(self._note_sites)
            pane.navigator.failed.connect(self.log.add_error)
            pane.connect_page.command_wanted.connect(lambda command: self.commands[command].trigger())
            pane.table.dropped.connect(self._files.transfer)
            pane.table.dropped_outside.connect(self._files.download)
            pane.table.addActions([action for command, action in self.commands.items() if command.value.only_in_pane])
            pane.file_opened.connect(lambda file, entry, pane=pane: self._tools.open_by_type(pane, file, entry))
            pane.table.left_by_tab.connect(lambda: self.other.take_focus())
            pane.table.menu_wanted.connect(self._context_menu.popup)
        self._undo.changed.connect(self._enable_commands)
        self.destroyed.connect(self._files.clipboard.release)
        self.jobs.changed.connect(self._count_jobs)
        self.jobs.details_shown.connect(self._make_room_for_details)
        self.jobs.route_offered.connect(self._show_route_offer)
        self.bridge.job_started.connect(lambda: None if self.agent.requests else self.tabs.setCurrentWidget(self.jobs))
        self.bridge.saved_jobs_changed.connect(lambda: self.tabs.setCurrentWidget(self.saved))
        self.banner.raised.connect(self._below.show)
        self.agent.wants_attention.connect(self._show_agent)
        self.tabs.currentChanged.connect(lambda: self.clear_button.setVisible(self.tabs.currentWidget() is self.jobs))
        self.bridge.happened.connect(self._happened)
        self.directory.changed.connect(self._enable_commands)
        self.stage.changed.connect(self._stage_changed)
        self.directory.reload()
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        app.focusChanged.connect(self._focus_moved)
        app.aboutToQuit.connect(self._files.clipboard.release)
        timer = QTimer(self)
        timer.timeout.connect(self._watch_arrivals)
        timer.start(1500)

    # Commands

    def _focus_moved(self, _: QWidget | None, widget: QWidget | None) -> None:
        for pane in self.panes:
            if widget and pane.isAncestorOf(widget):
                self._activate(pane)

    def _activate(self, active: Pane) -> None:
        self.active = active
        for pane in self.panes:
            pane.set_active(pane is active)
        self._enable_commands()

    def _enable_commands(self) -> None:
        pane = self.active
        step = self._undo.next_step
        title = self.fontMetrics().elidedText(step.title if step else "", Qt.TextElideMode.ElideMiddle, 320)
        self.commands[Command.UNDO].setText(f"&Undo {without_mnemonics(title)}".strip())
        enabled = available(pane, self.other.location, self.directory, can_undo=step is not None)
        for command, possible in enabled.items():
            self.commands[command].setEnabled(possible)
        self.commands[Command.HIDDEN].setChecked(pane.hidden_button.isChecked())
        self.commands[Command.OWNERS].setChecked(pane.table.shows_owners)

    def _send(self, action: Action, route: Route = Route.AUTO) -> None:
        if (files := self.active.table.dragged_files) and (folder := self.other.location):
            self._files.transfer(action, files, folder, route)

    def _send_with_options(self) -> None:
        if (files := self.active.table.dragged_files) and (folder := self.other.location):
            request = Request(Action.COPY, files.site, files.paths, folder, filter_sets=self.filter_chooser.names)
            CopyOptionsDialog(self, self.bridge, request).open()

    def _keep_up_to_date(self) -> None:
        if (files := self.active.table.dragged_files) and (folder := self.other.location):
            self._files.keep_up_to_date(files, folder)

    def _send_by_third_site(self, action: Action) -> None:
        if (files := self.active.table.dragged_files) and (folder := self.other.location):
            self._files.transfer_by_third_site(
                action, files, folder, self.directory.third_sites(files.site, folder.site)
            )

    def _download(self) -> None:
        if files := self.active.table.dragged_files:
            self._files.download(files)

    def _show_trash(self) -> None:
        if folder := self.active.location:
            dialog = TrashDialog(self, self.bridge, folder)
            dialog.left_trash.connect(lambda items: self._undo.forget([item.place for item in items]))
            dialog.left_trash.connect(lambda _: self._refresh_panes())
            dialog.open()

    def _refresh_panes(self) -> None:
        for pane in self.panes:
            pane.navigator.auto_refresh()

    def _with_settings(self, use: Callable[[Settings], object]) -> Callable[[], object]:
        return lambda: self.bridge.when(self.bridge.engine.settings(), use)

    def _compare(self) -> None:
        if (here := self.active.location) and (there := self.other.location):
            ask_how_to_compare(self, here, there, self._files.submit)

    def _edit_bandwidth(self, settings: Settings) -> None:
        ask_for_limit(self, settings.bandwidth, lambda new: self.bridge.when(self.bridge.engine.set_bandwidth(new)))

    def _edit_filters(self, settings: Settings) -> None:
        folder = self.active.location
        selected = self.active.table.selected
        if folder and [entry.kind for entry in selected] == [Kind.FOLDER]:
            folder = folder.child(selected[0].name)
        dialog = FilterDialog(self, self.bridge, settings, folder)
        dialog.finished.connect(self.filter_chooser.reload)
        dialog.open()

    def _focus_tab(self, page: QWidget, focus: Callable[[], None]) -> None:
        self._below.show()
        self.tabs.setCurrentWidget(page)
        focus()

    def _show_agent(self, waiting: int, is_new: bool) -> None:
        """Shows the number of waiting requests on the Agent tab, and opens the tab if a request is new.

        The keyboard focus does not move, so that nothing the user is typing goes to the panel.
        """
        self.tabs.setTabText(self.tabs.indexOf(self.agent), f"Agent ({waiting})" if waiting else "Agent")
        if is_new:
            self._below.show()
            self.tabs.setCurrentWidget(self.agent)
            above, below = self._levels.sizes()
            more = max(0, min(_AGENT_HEIGHT, (above + below) // 2) - below)
            self._levels.setSizes([above - more, below + more])

    def _make_room_for_details(self, are_shown: bool) -> None:
        """Makes the lower part of the window taller while the details of a job are open."""
        if are_shown:
            self._levels_before_details = self._levels.saveState()
            above, below = self._levels.sizes()
            more = max(0, min(_DETAILS_HEIGHT, (above + below) * 3 // 5) - below)
            self._levels.setSizes([above - more, below + more])
        elif self._levels_before_details:
            self._levels.restoreState(self._levels_before_details)
            self._levels_before_details = None

    def _show_route_offer(self, title: str, text: str) -> None:
        """Brings the offer into view, unless the agent panel waits for an answer. The keyboard focus does not move."""
        if not self.agent.requests:
            self.tabs.setCurrentWidget(self.jobs)
        if not self.isActiveWindow():
            self._notifier.notify(f"There is a faster route for {title}", text)

    def _stage_changed(self) -> None:
        self._below.setVisible(self.stage.shows_transfers)
        self.commands[Command.MIGRATE].setChecked(self.stage.in_wizard)
        self._enable_commands()
        if not self.stage.in_wizard:
            self.active.take_focus()

    def _copy_diagnostics(self) -> None:
        message = "The diagnostics are on the clipboard. They name your sites and paths, but no secret."
        help.copy_diagnostics(self.bridge, lambda: self.banner.show_success(message))

    # Following the progress of jobs

    def _count_jobs(self) -> None:
        unfinished = sum(status.state.unfinished for status in self.jobs.statuses)
        self.tabs.setTabText(0, f"Transfers ({unfinished})" if unfinished else "Transfers")
        self.clear_button.setEnabled(unfinished < len(self.jobs.rows))

    def _happened(self, event: Event) -> None:
        if isinstance(event, RunEnded | ChangesSent | EditSaved):
            self._refresh_panes()
        elif isinstance(event, Detached) and self.tabs.currentWidget() is self.agent and not self.agent.waiting:
            self.tabs.setCurrentWidget(self.jobs)

    def _watch_arrivals(self) -> None:
        """Lets a pane show files as they arrive in its folder."""
        running = [status.request.destination for status in self.jobs.statuses if status.state is JobState.RUNNING]
        for pane in self.panes:
            here = pane.location
            navigator = pane.navigator
            if here and not navigator.pending_location and len(pane.table.folder.entries) < _LIVE_ENTRIES:
                watched = any(Location(here.site, folder) in running for folder in paths.lineage(here.path))
                if watched and not QApplication.mouseButtons():
                    navigator.auto_refresh()

    # Sites, and saving the layout for the next start

    def _note_sites(self) -> None:
        for pane in self.panes:
            if pane.navigator.here and pane.navigator.here.site:
                self.directory.note_use(pane.navigator.here.site)

    def _edit_sites(self, name: str | None, *, to_make_key: bool = False) -> SiteDialog:
        if not self._site_dialog:
            self._site_dialog = SiteDialog(self, self.bridge, self.directory)
            self._site_dialog.connect_wanted.connect(lambda site: self.active.navigator.open_site(site))
        self._site_dialog.open_on(name, to_make_key=to_make_key)
        return self._site_dialog

    def _test_site(self, name: str | None) -> None:
        def test(site: Site) -> None:
            CheckDialog(self, self.bridge, site, lambda: self._edit_sites(name, to_make_key=True)).show()

        if name:
            self.bridge.when(self.bridge.engine.site(name), test)

    def _edit_hop_settings(self, settings: Settings) -> None:
        named = [site.vpn for site in self.directory.saved.values() if site.vpn]
        VpnAndCacheDialog(self, self.bridge, settings, named).open()

    def focusNextPrevChild(self, forward: bool) -> bool:
        return step_focus(self, forward=forward) or super().focusNextPrevChild(forward)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and not self.stage.in_wizard:
            self.active.take_focus()
        else:
            super().keyPressEvent(event)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.directory.reload()
            self.filter_chooser.reload()
        super().changeEvent(event)

    def saved_layout(self) -> dict[str, Any]:
        return {
            "geometry": _text(self.saveGeometry()),
            "sides": _text(self._sides.saveState()),
            "levels": _text(self._levels_before_details or self._levels.saveState()),
            "left": self.panes[0].saved(),
            "right": self.panes[1].saved(),
            "sites": self.directory.typed,
        }

    def _restore(self, saved: dict[str, Any], start: Sequence[Location]) -> None:
        self.restoreGeometry(_data(saved.get("geometry")))
        self._sides.restoreState(_data(saved.get("sides")))
        self._levels.restoreState(_data(saved.get("levels")))
        if isinstance(sites := saved.get("sites"), list):
            self.directory.typed = [site for site in sites if isinstance(site, str)]
            self.directory.changed.emit()
        left, right = start or (Location(None, HOME), None)
        self.panes[0].restore(saved.get("left"), left)
        self.panes[1].restore(saved.get("right"), right)


def _text(data: QByteArray) -> str:
    return bytes(data.toBase64().data()).decode()


def _data(text: object) -> QByteArray:
    return QByteArray.fromBase64(str(text).encode("ascii", "ignore"))
