"""The window: the sidebar, two panes above the transfers, and the commands that act on them."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, QTimer
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QDialog, QMainWindow, QSplitter, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.availability import available
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.commands import Command
from hpcferry.gui.deleting import Deleting, may_have_trash
from hpcferry.gui.dialogs.compare import ask_how_to_compare
from hpcferry.gui.dialogs.copy_options import CopyOptionsDialog
from hpcferry.gui.dialogs.questions import QuestionDialogs
from hpcferry.gui.file_actions import FileActions
from hpcferry.gui.levels import Levels
from hpcferry.gui.lower_panel import LowerPanel
from hpcferry.gui.menus import Toolbar, add_commands, show_context_menu
from hpcferry.gui.migration.speed import SpeedDialog
from hpcferry.gui.migration.stage import WizardStage
from hpcferry.gui.notify import Notifier
from hpcferry.gui.panes.navigator import HOME
from hpcferry.gui.panes.pane import Pane
from hpcferry.gui.pretend_vpn import PretendNetworks, PretendVpn
from hpcferry.gui.program import help
from hpcferry.gui.program.closing import CloseHandler
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.settings.dialog import SettingsDialog
from hpcferry.gui.settings.editor import EditorSection
from hpcferry.gui.settings.filters import FilterSection
from hpcferry.gui.settings.general import GeneralSection
from hpcferry.gui.settings.hooks import HookSection
from hpcferry.gui.settings.section import Section
from hpcferry.gui.settings.speed_limit import SpeedLimitSection
from hpcferry.gui.settings.vpns_and_cache import VpnAndCacheSection
from hpcferry.gui.sidebar.rows import Row, RowKind
from hpcferry.gui.sidebar.sidebar import Sidebar
from hpcferry.gui.sites.check_dialog import CheckDialog
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.sites.logins import KnownLogins, LoginsDialog
from hpcferry.gui.sites.site_dialog import SiteDialog
from hpcferry.gui.tab_order import step_focus
from hpcferry.gui.tools.pane_tools import PaneTools
from hpcferry.gui.tools.trash_dialog import TrashDialog
from hpcferry.gui.undo import UndoSteps
from hpcferry.gui.widgets import row, without_mnemonics
from hpcferry.model.events import ChangesSent, EditSaved, Event, RunEnded
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location, site_label
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.settings import Settings
from hpcferry.model.sites.site import Site

_NARROWEST = 720
_NARROWEST_WITH_SIDEBAR = 1000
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
        notifier = Notifier(self)
        self._sides = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False, handleWidth=1)
        self.stage = WizardStage(self._sides, bridge, self.directory, notifier, self._test_site)
        self.closing = CloseHandler(self, bridge, notifier, self.logins)
        practice_sites = [place.site for place in start if demo and place.site]
        self.lower_panel = lower = LowerPanel(bridge, notifier, self.directory, practice_sites)
        self.levels = Levels(self.stage, lower, lower.wanted_height)
        self._undo = UndoSteps(bridge, self.panes)
        self._files = FileActions(bridge, self.panes, lower.filter_chooser, self._undo)
        self._deleting = Deleting(bridge, self.panes, self._undo)
        self._tools = PaneTools(bridge)
        self._site_dialog: SiteDialog | None = None
        self._wants_sidebar = True
        QuestionDialogs(bridge, self, self.directory)
        self.pretend_vpn = PretendVpn(demo) if demo else None
        self.commands = add_commands(self, self._handlers())
        self.toolbar = Toolbar(self.commands)
        self.sidebar = Sidebar(bridge, self.directory, self.commands, self.pretend_vpn)
        self._lay_out()
        self._wire_up()
        self._restore(saved, start)
        self._activate(self.active)
        self.active.take_focus()

    @property
    def other(self) -> Pane:
        return self.panes[1] if self.active is self.panes[0] else self.panes[0]

    def _lay_out(self) -> None:
        for pane in self.panes:
            self._sides.addWidget(pane)
        beside = QVBoxLayout()
        beside.setSpacing(0)
        beside.addWidget(self.toolbar)
        beside.addWidget(self.levels, 1)
        both = row(self.sidebar, spacing=0)
        both.addLayout(beside, 1)
        whole = QWidget()
        whole.setLayout(both)
        self.setCentralWidget(whole)
        self.setMinimumWidth(_NARROWEST)
        self.resize(QSize(1280, 760).boundedTo(self.screen().availableSize() * 0.94))
        self._sides.setSizes([self.width(), self.width()])
        explain_with(self._sides, "window.md#panes")
        explain_with(self.sidebar, "window.md#the-sidebar")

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
            Command.SETTINGS: lambda: self._show_settings(GeneralSection),
            Command.QUIT: self.closing.quit,
            Command.MANUAL: lambda: help.show_manual(self),
            Command.SIDEBAR: lambda: self._show_sidebar(self.sidebar.isHidden()),
            Command.PLACES: self._focus_sidebar,
            Command.KEYS: lambda: help.show_keys(self),
            Command.DEMO: lambda: help.open_demo(self.bridge),
            Command.DIAGNOSTICS: self._copy_diagnostics,
            Command.ABOUT: lambda: help.show_about(self, self.bridge),
            Command.PRESET: lambda: self._edit_sites(None).offer_presets(),
            Command.IMPORT: lambda: self._edit_sites(None).offer_import(),
            Command.REFRESH: lambda: self.active.navigator.refresh(),
            Command.FILTER: lambda: self.active.open_filter(),
            Command.HIDDEN: lambda: self.active.hidden_button.click(),
            Command.OWNERS: lambda: self.active.table.show_owners(not self.active.table.shows_owners),
            Command.TRANSFERS: self.lower_panel.focus_transfers,
            Command.AGENT: self.lower_panel.focus_agent,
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
            Command.FIND: self._find,
            Command.SIZES: lambda: self._tools.measure(self.active),
            Command.FILTERS: lambda: self._show_settings(FilterSection),
            Command.BANDWIDTH: lambda: self._show_settings(SpeedLimitSection),
            Command.HOOKS: lambda: self._show_settings(HookSection),
            Command.EDITOR: lambda: self._show_settings(EditorSection),
            Command.SITE: lambda: self.active.chooser.showPopup(),
            Command.SITES: lambda: self._edit_sites(self.active.site or next(iter(self.directory.names), None)),
            Command.NEW_SITE: lambda: self._edit_sites(None),
            Command.TEST: lambda: self._test_site(self.active.site),
            Command.LOGINS: lambda: LoginsDialog(self, self.bridge, self.logins).show(),
            Command.HOP_SETTINGS: lambda: self._show_settings(VpnAndCacheSection),
        }

    def _wire_up(self) -> None:
        for pane in self.panes:
            pane.changed.connect(self._enable_commands)
            pane.navigator.arrived.connect(self._note_sites)
            pane.navigator.failed.connect(self.lower_panel.log.add_error)
            pane.connect_page.command_wanted.connect(lambda command: self.commands[command].trigger())
            pane.table.dropped.connect(self._files.transfer)
            pane.table.dropped_outside.connect(self._files.download)
            pane.table.addActions([action for command, action in self.commands.items() if command.value.only_in_pane])
            pane.file_opened.connect(lambda file, entry, pane=pane: self._tools.open_by_type(pane, file, entry))
            pane.table.left_by_tab.connect(lambda: self.other.take_focus())
            pane.table.menu_wanted.connect(lambda point: show_context_menu(self, self.commands, point))
        self._undo.changed.connect(self._enable_commands)
        self.destroyed.connect(self._files.clipboard.release)
        self.lower_panel.height_changed.connect(self.levels.fit_soon)
        self.sidebar.open_wanted.connect(self._open_place)
        self.sidebar.edit_wanted.connect(self._edit_sites)
        self.sidebar.test_wanted.connect(self._test_site)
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
        if widget and isinstance(dialog := widget.window(), QDialog) and dialog.parent():
            dialog.addAction(self.commands[Command.MANUAL])  # a modal dialog blocks the keys of the window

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
        self.commands[Command.DELETE].setText(Command.DELETE.value.text if may_have_trash(pane) else "&Delete…")
        there = self.other.location
        destination = site_label(there.site) if there else ""
        self.toolbar.show_destination(destination, is_on_the_right=pane is self.panes[0])
        self.sidebar.mark_open([each.location for each in self.panes if each.location])

    def _send(self, action: Action, route: Route = Route.AUTO) -> None:
        if (files := self.active.table.dragged_files) and (folder := self.other.location):
            self._files.transfer(action, files, folder, route)

    def _send_with_options(self) -> None:
        if (files := self.active.table.dragged_files) and (folder := self.other.location):
            request = Request(
                Action.COPY, files.site, files.paths, folder, filter_sets=self.lower_panel.filter_chooser.names
            )
            CopyOptionsDialog(self, self.bridge, request).open()

    def _keep_up_to_date(self) -> None:
        if (files := self.active.table.dragged_files) and (folder := self.other.location):
            self._files.keep_up_to_date(files, folder)

    def _send_by_third_site(self, action: Action) -> None:
        if (files := self.active.table.dragged_files) and (folder := self.other.location):
            self._files.transfer_by_third_site(
                action, files, folder, self.directory.third_sites(files.site, folder.site)
            )

    def _find(self) -> None:
        other = self.other  # the active pane can change while the dialog is open
        self._tools.find(self.active, lambda files: self._files.copy_to_pane(other, files))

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

    def _compare(self) -> None:
        if (here := self.active.location) and (there := self.other.location):
            ask_how_to_compare(self, here, there, self._files.submit)

    def _show_settings(self, section: type[Section]) -> None:
        folder = self.active.location
        selected = self.active.table.selected
        if folder and [entry.kind for entry in selected] == [Kind.FOLDER]:
            folder = folder.child(selected[0].name)

        def show(settings: Settings) -> None:
            vpns = [site.vpn for site in self.directory.saved.values() if site.vpn]
            is_demo = bool(self.pretend_vpn)
            dialog = SettingsDialog(self, self.bridge, settings, vpn_names=vpns, folder=folder, is_demo=is_demo)
            dialog.finished.connect(self.lower_panel.filter_chooser.reload)
            dialog.open_at(section)

        self.bridge.when(self.bridge.engine.settings(), show)

    def _open_place(self, place: Row, number: int | None) -> None:
        is_other_empty = self.active.location and not (self.other.location or self.other.navigator.pending_location)
        pane = self.panes[number] if number is not None else self.other if is_other_empty else self.active
        if place.kind is RowKind.SITE and not (pane.location and pane.location.site == place.place.site):
            pane.navigator.open_site(place.place.site)
        else:
            pane.navigator.open(place.place, retry_site=True)
        pane.take_focus()

    def _show_sidebar(self, wanted: bool) -> None:
        self._wants_sidebar = wanted
        self.sidebar.setVisible(wanted)
        self.commands[Command.SIDEBAR].setChecked(wanted)

    def _place_sidebar(self) -> None:
        """The sidebar gives way to the wizard, and to the panes of a narrow window."""
        has_room = self.width() >= _NARROWEST_WITH_SIDEBAR and not self.stage.in_wizard
        self.sidebar.setVisible(self._wants_sidebar and has_room)
        self.commands[Command.SIDEBAR].setChecked(not self.sidebar.isHidden())

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (event.oldSize().width() < _NARROWEST_WITH_SIDEBAR) != (self.width() < _NARROWEST_WITH_SIDEBAR):
            self._place_sidebar()
        super().resizeEvent(event)

    def _focus_sidebar(self) -> None:
        self._show_sidebar(True)
        self.sidebar.take_focus()

    def _stage_changed(self) -> None:
        self.lower_panel.show_tabs(self.stage.shows_transfers)
        self.toolbar.setHidden(self.stage.in_wizard)
        self._place_sidebar()
        self.commands[Command.MIGRATE].setChecked(self.stage.in_wizard)
        self._enable_commands()
        if not self.stage.in_wizard:
            self.active.take_focus()

    def _copy_diagnostics(self) -> None:
        message = "The diagnostics are on the clipboard. They name your sites and paths, but no secret."
        help.copy_diagnostics(self.bridge, lambda: self.lower_panel.banner.show_success(message))

    # Following the progress of jobs

    def _happened(self, event: Event) -> None:
        if isinstance(event, RunEnded | ChangesSent | EditSaved):
            self._refresh_panes()

    def _watch_arrivals(self) -> None:
        """Lets a pane show files as they arrive in its folder."""
        running = [
            status.request.destination for status in self.lower_panel.jobs.statuses if status.state is JobState.RUNNING
        ]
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
            self.lower_panel.filter_chooser.reload()
        super().changeEvent(event)

    def saved_layout(self) -> dict[str, Any]:
        return {
            "geometry": _text(self.saveGeometry()),
            "sides": _text(self._sides.saveState()),
            "lower_height": self.levels.chosen_height,
            "sidebar": self._wants_sidebar,
            "colors": {site: hue.name for site, hue in self.directory.hues.items() if site in self.directory.names},
            "left": self.panes[0].saved(),
            "right": self.panes[1].saved(),
            "sites": self.directory.typed,
        }

    def _restore(self, saved: dict[str, Any], start: Sequence[Location]) -> None:
        self.restoreGeometry(_data(saved.get("geometry")))
        self._sides.restoreState(_data(saved.get("sides")))
        self._sides.setHandleWidth(1)  # a stored layout has its own
        if isinstance(height := saved.get("lower_height"), int) and 0 < height < self.screen().size().height():
            self.levels.chosen_height = height
        self.levels.restore_height(_data(saved.get("levels")))
        self._wants_sidebar = saved.get("sidebar") is not False
        self._place_sidebar()
        if isinstance(colors := saved.get("colors"), dict):
            self.directory.hues = {site: hue for site, name in colors.items() for hue in look.Hue if hue.name == name}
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
