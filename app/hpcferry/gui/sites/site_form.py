"""The settings of one site, as fields."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QSpinBox,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.widgets import ElidedLabel, HintLabel, row, text_button
from hpcferry.model.sites.kinds import site_from
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import MOST_CHANNELS, MOST_CONNECTIONS, Transport, require_ssh

_TRANSPORTS = {
    Transport.AUTO: "Automatic",
    Transport.BUILTIN: "Builtin SSH client",
    Transport.OPENSSH: "This computer's OpenSSH",
}
_TEXTS = {
    "name": ("&Name", "such as my-center"),
    "host": ("&Host", "the transfer host, or a host of your SSH config"),
    "user": ("&User", "as in your SSH config"),
    "port": ("&Port", "22, or as in your SSH config"),
    "key": ("&Key", "your usual keys"),
    "jump": ("&Jump hosts", "none, or as in your SSH config"),
    "vpn": ("&VPN", "none"),
    "shell_vpn": ("Its V&PN", "the same as the transfer host"),
    "shell_host": ("S&hell host", "the transfer host"),
    "renew_command": ("&Renew command", "none"),
    "direct_host": ("&Address", "the same as from here"),
    "slurm_partition": ("Slurm &partition", "none"),
    "slurm_options": ("Slurm &options", "such as --account=p123 --time=12:00:00"),
}
_SWITCHES = {
    "outgoing_ssh": "This center allows out&going SSH",
    "agent_forwarding": "This center allows agent for&warding",
}


class SiteForm(QTabWidget):
    edited = Signal()
    key_wanted = Signal()
    forget_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.fields = {key: QLineEdit(placeholderText=hint) for key, (_, hint) in _TEXTS.items()}
        self.switches = {key: QCheckBox(label) for key, label in _SWITCHES.items()}
        self.transport = QComboBox()
        self.transport.addItems(list(_TRANSPORTS.values()))
        self.connections = QSpinBox(minimum=1, maximum=MOST_CONNECTIONS)
        self.channels = QSpinBox(minimum=1, maximum=1000)
        self.bookmarks = QPlainTextEdit(placeholderText="/lustre/project\n~/results", tabChangesFocus=True)
        self.bookmarks.setAccessibleName("Bookmarks")
        self.addTab(self._login_page(), "Login")
        self.addTab(self._advanced_page(), "Advanced")
        self.addTab(self._direct_page(), "Direct transfers")
        self.addTab(self._bookmarks_page(), "Bookmarks")
        changes = [self.bookmarks.textChanged, *(field.textChanged for field in self.fields.values())]
        for change in (
            *changes,
            *(switch.toggled for switch in self.switches.values()),
            self.transport.currentIndexChanged,
            self.connections.valueChanged,
            self.channels.valueChanged,
        ):
            change.connect(lambda *_: self.edited.emit())
        self._preset = ""
        self._as_loaded = self._values()

    def _add(self, form: QFormLayout, key: str, hint: str = "", beside: tuple[QWidget, ...] = ()) -> None:
        field, label = self.fields[key], _TEXTS[key][0]
        field.setAccessibleName(label.replace("&", ""))
        holder = QWidget()
        holder.setLayout(row(field, *beside, grow=field))
        holder.setFocusProxy(field)
        _add_row(form, label, holder, hint)

    def _login_page(self) -> QWidget:
        page, form = _page()
        for key in ("name", "host", "user", "port"):
            self._add(form, key)
        self._add(
            form,
            "key",
            beside=(text_button("Choose…", self._choose_key), text_button("New key…", self.key_wanted.emit)),
        )
        self._add(form, "jump", "Hosts to pass through, in order, with commas between them.")
        self._add(form, "vpn", "Any name. Between sites whose VPNs exclude each other, data travels in loads.")
        _add_row(form, "", text_button("Forget saved passwords", self.forget_wanted.emit))
        return page

    def _advanced_page(self) -> QWidget:
        page, form = _page()
        self._add(form, "shell_host", "A login node that computes checksums, if the host offers only SFTP.")
        self._add(form, "shell_vpn")
        self._add(form, "renew_command", "Runs on this computer when your certificate has expired.")
        _add_row(form, "&Transport", self.transport)
        _add_row(
            form,
            "C&onnections",
            self.connections,
            "The most. More than one is used only far away, and if the login asks nothing.",
        )
        _add_row(
            form,
            "Ch&annels",
            self.channels,
            f"The most on each connection. No more than {MOST_CHANNELS} are ever used.",
        )
        return page

    def _direct_page(self) -> QWidget:
        page, form = _page()
        for switch in self.switches.values():
            _add_row(form, "", switch)
        self._add(form, "direct_host", "How other centers reach this one, as host or host:port.")
        self._add(form, "slurm_partition", "For moving data, where it can log in to the other side by itself.")
        self._add(form, "slurm_options")
        return page

    def _bookmarks_page(self) -> QWidget:
        page = QWidget()
        column = QVBoxLayout(page)
        column.addWidget(HintLabel("One folder on each line. The star in a pane adds the folder on show."))
        column.addWidget(self.bookmarks)
        return page

    def _choose_key(self) -> None:
        dialog = QFileDialog(self, "Choose a private key", str(Path.home() / ".ssh"))
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.fileSelected.connect(lambda file: self.fields["key"].setText(file.removesuffix(".pub")))
        dialog.open()

    def _values(self) -> dict[str, object]:
        return {key: field.text() for key, field in self.fields.items()} | {
            **{key: switch.isChecked() for key, switch in self.switches.items()},
            "transport": list(_TRANSPORTS)[self.transport.currentIndex()].value,
            "max_connections": self.connections.value(),
            "max_channels": self.channels.value(),
            "bookmarks": self.bookmarks.toPlainText().split("\n"),
            "preset": self._preset,
        }

    @property
    def changed(self) -> bool:
        return self._values() != self._as_loaded

    def site(self) -> Site:
        """Raises `BadInput`."""
        values = self._values()
        return site_from(str(values.pop("name")), values)

    def load(self, site: Site, *, unsaved: bool = False) -> None:
        site = require_ssh(site, "This form")
        for key, field in self.fields.items():
            field.setText(str(getattr(site, key) or ""))
            field.setCursorPosition(0)
        for key, switch in self.switches.items():
            switch.setChecked(getattr(site, key))
        self.transport.setCurrentIndex(list(_TRANSPORTS).index(site.transport))
        self.connections.setValue(site.max_connections)
        self.channels.setValue(site.max_channels)
        self.bookmarks.setPlainText("\n".join(site.bookmarks))
        self._preset = site.preset
        self._as_loaded = {} if unsaved else self._values()
        self.edited.emit()


def _page() -> tuple[QWidget, QFormLayout]:
    page, form = QWidget(), QFormLayout()
    column = QVBoxLayout(page)
    column.setContentsMargins(14, 16, 14, 10)
    column.addLayout(form)
    column.addStretch(1)
    form.setHorizontalSpacing(14)
    form.setVerticalSpacing(8)
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return page, form


def _add_row(form: QFormLayout, label: str, field: QWidget, hint: str = "") -> None:
    if isinstance(field, QSpinBox):
        field.setFixedWidth(80)
    form.addRow(label, field)
    if hint:
        form.addRow("", ElidedLabel(hint, look.muted))
