"""The dialog that adds a site from the wizard's first page."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QPushButton, QVBoxLayout, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.sites.key_dialogs import make_key
from hpcferry.gui.sites.preset_dialog import PresetDialog
from hpcferry.gui.sites.site_form import SiteForm
from hpcferry.gui.widgets import row, text_button
from hpcferry.model.errors import BadInput
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import NewKey, SshSite
from hpcferry.model.text import counted


class NewSiteDialog(QDialog):
    added = Signal(str, str)  # the name of the saved site, and what the user should know about its secret

    def __init__(self, parent: QWidget, bridge: Bridge, directory: KnownSites, title: str, *, only_ssh: bool) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self._bridge = bridge
        self._directory = directory
        self._only_ssh = only_ssh
        self.form = SiteForm()
        self.messages = MessageBar()
        self._add_button = text_button("&Add", self._add)
        buttons = row(
            text_button("Fill in from a preset…", self._offer_presets),
            self._add_button,
            text_button("Cancel", self.reject),
        )
        buttons.insertStretch(1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(14, 14, 14, 14)
        layout.setSpacing(10)
        layout.addWidget(self.form, 1)
        layout.addWidget(self.messages)
        layout.addLayout(buttons)
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)
        self._add_button.setDefault(True)
        self.resize(660, 540)
        self.form.key_wanted.connect(self._make_key)
        self.form.forget_wanted.connect(self._forget_secrets)
        self.form.load(SshSite(""))
        self.form.focus_name()

    def _site(self) -> Site | None:
        """Returns the site in the form, or shows what is wrong with it."""
        self.messages.hide()
        try:
            return self.form.site()
        except BadInput as error:
            self.messages.show_error(error)
            return None

    def _offer_presets(self) -> None:
        def fill_in(site: Site) -> None:
            self.form.load(site, unsaved=True)

        taken = self._directory.names
        PresetDialog.offer(self, self._bridge, taken, fill_in, self.messages.show_error, only_ssh=self._only_ssh)

    def _add(self) -> None:
        def finish(name: str, note: str) -> None:
            self.added.emit(name, note)
            self.accept()

        if site := self._site():
            self._bridge.when(
                self._bridge.engine.save_site(site),
                lambda note: self._directory.reload(lambda: finish(site.name, note)),
                self.messages.show_error,
            )

    def _make_key(self) -> None:
        def use(key: NewKey) -> None:
            self.form.fields[setting].setText(key.file)

        if (site := self._site()) and (setting := site.key_file_setting() or ""):
            make_key(self, self._bridge, site.name, use, self.messages.show_error)

    def _forget_secrets(self) -> None:
        def tell(count: int) -> None:
            self.messages.show_success(
                f"Forgot {counted(count, 'secret')}." if count else "No secret was saved for this site."
            )

        if site := self._site():
            self._bridge.when(self._bridge.engine.forget_secrets(site), tell, self.messages.show_error)
