"""The shared logins as the window knows them, and the dialog that lists and ends them."""

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.list_dialog import ListDialog
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.tables import Column, Table
from hpcferry.gui.widgets import HintLabel, row, text_button
from hpcferry.model.events import Event, SiteChanged, SiteState
from hpcferry.model.sites.logins import HeldBy, SharedLogin
from hpcferry.wording.logins import state_text

_RELOAD_MILLISECONDS = 3000
_HINT = (
    "Commands and scheduled jobs use these logins, so they ask for no password or code.\n"
    "To stay logged in after you quit HPC Ferry, run “hpcferry login SITE” in a terminal."
)


class KnownLogins(QObject):
    """Asks the holders again and again, because other programs log in and out without telling the window."""

    changed = Signal()

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.all: list[SharedLogin] = []
        self._bridge = bridge
        self._reloads = 0
        self._timer = QTimer(self, singleShot=True, interval=_RELOAD_MILLISECONDS)
        self._timer.timeout.connect(self.reload)
        bridge.happened.connect(self._happened)
        self.reload()

    def until(self, site: str) -> float | None:
        """Returns when the login ends that the window uses for a site. The window's own logins have no such time."""
        used = (login for login in self.all if site in login.used_here_for and not login.is_shell_host)
        return next((login.until for login in used), None)

    def _happened(self, event: Event) -> None:
        if isinstance(event, SiteChanged) and event.state is not SiteState.CONNECTING:
            self.reload()

    def reload(self) -> None:
        def take(logins: list[SharedLogin]) -> None:
            if number == self._reloads:
                self._timer.start()
                if logins != self.all:
                    self.all = logins
                    self.changed.emit()

        if not self._bridge.closed:
            self._reloads += 1
            number = self._reloads
            self._bridge.when(self._bridge.engine.logins.all(), take, lambda _: self._timer.start(), owner=self)


def _holder_text(login: SharedLogin) -> str:
    if login.held_by is HeldBy.BACKGROUND:
        return "hpcferry login"
    return "this window" if login.is_held_here else "another window"


class LoginsDialog(ListDialog):
    def __init__(self, parent: QWidget, bridge: Bridge, logins: KnownLogins) -> None:
        super().__init__(parent, "Logins", "Where you are logged in", (920, 340), page="logins.md")
        self._bridge = bridge
        self._logins = logins
        columns = [
            Column[SharedLogin]("Site", lambda login: login.title, "dresden's shell host"),
            Column[SharedLogin]("Account", lambda login: login.address, "researcher@data.hpc.example.org"),
            Column[SharedLogin]("Kept by", _holder_text, "another window"),
            Column[SharedLogin]("State", state_text),
        ]
        self.table = Table("Logins", columns, "You are not logged in to any SSH site.")
        self._messages = MessageBar()
        self._log_out_button = text_button("&Log out", self._log_out)
        self._log_out_button.setToolTip("Ends the login for all programs, and pauses this window's transfers there")
        close = text_button("Close", self.reject)
        buttons = row(self._log_out_button, close)
        buttons.insertStretch(1)
        self.column.addWidget(self.table, 1)
        self.column.addWidget(HintLabel(_HINT))
        self.column.addWidget(self._messages)
        self.column.addLayout(buttons)
        close.setDefault(True)
        self.table.on_choice(lambda: self._log_out_button.setEnabled(self.table.chosen is not None))
        logins.changed.connect(self._show_logins)
        self._show_logins()
        logins.reload()

    def _show_logins(self) -> None:
        self.table.set_rows(self._logins.all, key=lambda login: login.id)

    def _log_out(self) -> None:
        if login := self.table.chosen:
            self._messages.hide()
            ending = self._bridge.engine.end_login(login)
            self._bridge.when(ending, lambda _: self._logins.reload(), self._messages.show_error, owner=self)
