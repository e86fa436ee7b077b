"""The two pages that a pane shows instead of files: a form to connect to a site, and a waiting page."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon, QResizeEvent
from PySide6.QtWidgets import (
    QGridLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.commands import Command
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Symbol, bold, busy_bar, row, text_button

_LOWEST_WITH_EMBLEM = 420
_MOST_SITES_IN_VIEW = 6
_BUTTONS = {
    Command.PRESET: ("Add from a preset…", "server-plus"),
    Command.NEW_SITE: ("Add a site…", "plus"),
    Command.MIGRATE: ("Migrate an account…", "truck-outline"),
    Command.DEMO: ("Try the demo", "play-circle-outline"),
    Command.IMPORT: ("Import from rclone, AWS, s3cmd or mc…", "import"),
}


class _CenteredPage(QWidget):
    """A page with one centered column, which is shown instead of the file table."""

    def __init__(self) -> None:
        super().__init__()
        content = QWidget()
        content.setMaximumWidth(420)
        self.column = QVBoxLayout(content)
        self.column.setSpacing(8)
        layout = row()
        layout.setSizeConstraint(layout.SizeConstraint.SetNoConstraint)  # a hidden page must not keep its pane large
        layout.addStretch(1)
        layout.addWidget(content, 20)
        layout.addStretch(1)
        self.setLayout(layout)


class ConnectPage(_CenteredPage):
    chosen = Signal(str)
    command_wanted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        title = ElidedLabel("Connect to a center")
        title.setFont(bold(title.font(), 1.5))
        self._hint = HintLabel("")
        self.hosts = QListWidget()
        self.hosts.setAccessibleName("Known sites")
        self.hosts.setIconSize(QSize(look.ICON, look.ICON))
        self.hosts.setMinimumHeight(40)
        self.hosts.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.hosts.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.field = QLineEdit()
        self.field.setPlaceholderText("user@host or user@host:port")
        self.field.setAccessibleName("Site to connect to")
        self.button = text_button("Connect", self._submit)
        self.button.setObjectName("primary")
        self.button.setEnabled(False)
        self.field.textChanged.connect(lambda text: self.button.setEnabled(bool(text.strip())))
        self.field.returnPressed.connect(self.button.click)
        self.hosts.itemSelectionChanged.connect(self._take_selected)
        self.hosts.itemActivated.connect(lambda item: self.chosen.emit(item.text()))
        self.column.addStretch()
        self._emblem = Symbol(44, look.icon("ferry", look.accent))
        self.column.addWidget(self._emblem)
        self.column.addWidget(title)
        self.column.addWidget(self._hint)
        self.column.addWidget(self.hosts, 10)
        self.column.addLayout(row(self.field, self.button))
        offers = QGridLayout()
        for index, (command, (text, icon)) in enumerate(_BUTTONS.items()):
            button = QPushButton(look.icon(icon), f" {text}")
            offers.addWidget(button, index // 2, index % 2, 1, 2 if command is Command.IMPORT else 1)
            button.setAutoDefault(True)
            button.clicked.connect(lambda _=False, command=command: self.command_wanted.emit(command))
        self.column.addSpacing(4)
        self.column.addLayout(offers)
        self.column.addStretch()
        self.setFocusProxy(self.field)
        self.set_sites([], lambda site: QIcon())

    def set_sites(self, sites: list[str], icon_of: Callable[[str], QIcon]) -> None:
        self.hosts.clear()
        for site in sites:
            self.hosts.addItem(QListWidgetItem(icon_of(site), site))
        self.hosts.setVisible(bool(sites))
        self.hosts.setMaximumHeight(min(len(sites), _MOST_SITES_IN_VIEW) * (look.ICON + 10) + 10)
        self._hint.setText(
            "Choose a site, or type your login as you would for ssh."
            if sites
            else "Type your login as you would for ssh. Then drag files from one side to the other."
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._emblem.setVisible(self.height() >= _LOWEST_WITH_EMBLEM)

    def _take_selected(self) -> None:
        for item in self.hosts.selectedItems():
            self.field.setText(item.text())

    def _submit(self) -> None:
        self.chosen.emit(self.field.text())


class WaitingPage(_CenteredPage):
    def __init__(self, cancel: Callable[[], None]) -> None:
        super().__init__()
        self.text = ElidedLabel(cut=Qt.TextElideMode.ElideMiddle)
        self.text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.cancel = text_button("Cancel", cancel)
        self.column.addStretch()
        self.column.addWidget(self.text)
        for widget in (busy_bar(200), self.cancel):
            self.column.addWidget(widget, 0, Qt.AlignmentFlag.AlignHCenter)
        self.column.addStretch()
