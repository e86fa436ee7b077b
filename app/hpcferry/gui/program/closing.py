"""Decides what happens when the window is closed while it is needed. The program can continue in the system tray."""

from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication, QCheckBox, QMenu, QSystemTrayIcon, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.notify import Notifier
from hpcferry.gui.sites.logins import KnownLogins
from hpcferry.model.events import Asked, Event, JobChanged, NeedLogin, RunEnded
from hpcferry.model.jobs.status import JobStatus
from hpcferry.model.settings import OnClose
from hpcferry.model.text import counted
from hpcferry.system.shipped import resource


class CloseHandler(QObject):
    quit_wanted = Signal()

    def __init__(self, window: QWidget, bridge: Bridge, notifier: Notifier, logins: KnownLogins) -> None:
        super().__init__(window)
        self._window = window
        self._bridge = bridge
        self._notifier = notifier
        self._logins = logins
        self._running: dict[int, JobStatus] = {}  # the active jobs that would stop if this program quit
        self._asking = False
        self.tray: QSystemTrayIcon | None = None
        window.installEventFilter(self)
        bridge.happened.connect(self._happened)

    @property
    def _lent_sites(self) -> list[str]:
        """The sites whose logins other programs are using through this window."""
        return [login.title for login in self._logins.all if login.is_held_here and login.users]

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close:
            return False
        app = QApplication.instance()
        if not (self._running or self._lent_sites) or (isinstance(app, QApplication) and app.isSavingSession()):
            self.quit_wanted.emit()
            return False
        event.ignore()
        loading = self._bridge.engine.settings()
        self._bridge.when(
            loading, lambda settings: self._apply_choice(settings.on_close), lambda _: self._apply_choice(OnClose.ASK)
        )
        return True

    def quit(self) -> None:
        self._apply_choice(OnClose.ASK if self._running or self._lent_sites else OnClose.QUIT)

    def _apply_choice(self, choice: object) -> None:
        if choice is OnClose.QUIT:
            self.quit_wanted.emit()
        elif choice is OnClose.TRAY:
            self.minimize_to_tray()
        elif not self._asking:
            self._ask()

    def _ask(self) -> None:
        def decided(choice: object) -> None:
            self._asking = False
            if isinstance(choice, OnClose):
                changes = {"on_close": choice} if always.isChecked() else {}
                saving = self._bridge.engine.program.set_window(**changes)
                self._bridge.when(saving, lambda _: self._apply_choice(choice), lambda _: self._apply_choice(choice))

        self._asking = True
        count = len(self._running)
        self._restore_window()
        heading = f"{counted(count, 'transfer')} {'is' if count == 1 else 'are'} still running"
        lent = ", ".join(self._lent_sites)
        dialog = DecisionDialog(
            self._window,
            "HPC Ferry",
            heading if count else "The window's login is in use",
            "progress-clock",
            page="window.md#closing-the-window",
        )
        always = QCheckBox("&Remember my choice")
        if count:
            dialog.say(
                "If you quit, sending stops. Nothing is lost, and sending continues when you start HPC Ferry again."
            )
            dialog.say("In the background, sending continues for as long as this computer stays on.")
        if lent:
            dialog.say(
                f"A command or a scheduled job is using this window's login to {lent}. If you quit, it must log in by "
                "itself. If it cannot, its transfer pauses, and you can resume it later."
            )
        dialog.body.addWidget(always)
        dialog.add_choice("Continue in the &background", lambda: OnClose.TRAY, default=True)
        dialog.add_choice("&Quit", lambda: OnClose.QUIT)
        dialog.add_cancel("Keep the window open")
        dialog.decided.connect(decided)
        dialog.open()

    def minimize_to_tray(self) -> None:
        """Hides the window and shows an icon in the system tray.

        On a desktop with no tray, the window is only minimized, because the user could not get a hidden window back.
        """
        if not QSystemTrayIcon.isSystemTrayAvailable():
            self._window.showMinimized()
            return
        if not self.tray:
            self.tray = QSystemTrayIcon(QIcon(str(resource("icons/hpcferry.svg"))), self)
            menu = QMenu(self._window)
            menu.addAction("&Show HPC Ferry", self._restore_window)
            menu.addAction("&Quit", self.quit)
            self.tray.setContextMenu(menu)
            self.tray.activated.connect(self._clicked)
        self.tray.setToolTip("HPC Ferry")
        self.tray.show()
        self._window.hide()

    def _clicked(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason is not QSystemTrayIcon.ActivationReason.Context:
            self._restore_window()

    def _restore_window(self) -> None:
        if self._window.isHidden():
            self._window.show()
        if self.tray:
            self.tray.hide()

    def _happened(self, event: Event) -> None:
        is_in_tray = bool(self.tray and self.tray.isVisible())
        if isinstance(event, JobChanged):
            status = event.status
            if status.state.active and not (status.direct or status.elsewhere):
                self._running[status.id] = status
            else:
                self._running.pop(status.id, None)
            if self.tray and is_in_tray:
                percentages = [f"{int(100 * job.progress.fraction)}%" for job in self._running.values()]
                self.tray.setToolTip(f"HPC Ferry: {', '.join(percentages) or 'nothing is running'}")
        elif isinstance(event, Asked | NeedLogin) and is_in_tray:
            self._restore_window()
        elif isinstance(event, RunEnded) and event.is_worth_recording and (is_in_tray or self._window.isMinimized()):
            self._notifier.notify(event.status.request.title, event.result)
