"""The site manager: a list of sites beside the settings of the chosen site."""

import dataclasses
import itertools
from collections.abc import Callable

from PySide6.QtCore import QSize, Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.sites.check_dialog import CheckDialog
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.sites.import_dialog import offer_import
from hpcferry.gui.sites.key_dialogs import make_key
from hpcferry.gui.sites.preset_dialog import PresetDialog
from hpcferry.gui.sites.site_form import SiteForm
from hpcferry.gui.widgets import icon_button, row, text_button
from hpcferry.model.errors import BadInput, FerryError, Refused
from hpcferry.model.sites.remotes import Remote
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import NewKey, SshSite
from hpcferry.model.text import counted, shown
from hpcferry.wording.remotes import missing_secrets_text


class SiteDialog(QDialog):
    connect_wanted = Signal(str)

    def __init__(self, parent: QWidget, bridge: Bridge, directory: KnownSites) -> None:
        super().__init__(parent)
        self.setWindowTitle("Sites")
        explain_with(self, "sites.md")
        self._bridge = bridge
        self._engine = bridge.engine
        self._directory = directory
        self._current: str | None = None  # the name of the site in the form, or None for a new site
        self.list = QListWidget()
        self.form = SiteForm()
        self.messages = MessageBar()
        self.list.setAccessibleName("Sites")
        self.add_button = icon_button("plus", "Add a site", lambda: self._leave(self._begin_new))
        self.preset_button = text_button("Presets…", lambda: self._leave(self.offer_presets))
        self.preset_button.setToolTip("Add a center whose address HPC Ferry already knows")
        self.import_button = text_button("Import…", lambda: self._leave(self.offer_import))
        self.import_button.setToolTip("Import sites from rclone, AWS, s3cmd or mc")
        self.duplicate_button = icon_button("content-duplicate", "Duplicate this site", self._duplicate)
        self.remove_button = icon_button("minus", "Remove this site", self._remove)
        self.save_button = text_button("&Save", lambda: self._save(lambda: None))
        self._lay_out()
        self.list.currentTextChanged.connect(self._chosen)
        self.form.edited.connect(self._enable)
        self.form.key_wanted.connect(lambda: self._with_site(self._make_key))
        self.form.forget_wanted.connect(lambda: self._with_site(self._forget))
        directory.changed.connect(self._refresh)

    def _lay_out(self) -> None:
        tools = row(self.add_button, self.remove_button, self.duplicate_button, spacing=2)
        tools.addStretch()
        tools.addLayout(row(self.preset_button, self.import_button))
        left = QVBoxLayout()
        left.setSpacing(4)
        self.list.setFixedWidth(270)
        self.list.setIconSize(QSize(look.ICON, look.ICON))
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        left.addWidget(self.list)
        left.addLayout(tools)
        sides = QHBoxLayout()
        sides.setSpacing(20)
        sides.addLayout(left)
        sides.addWidget(self.form, 1)
        buttons = row(
            text_button("Open the sites &file", self._open_file),
            text_button("T&est connection", lambda: self._with_site(self._test)),
            self.save_button,
            text_button("&Connect", lambda: self._save(self._connect)),
            text_button("Close", self.reject),
        )
        buttons.insertStretch(1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 20, 20, 16)
        layout.setSpacing(10)
        layout.addLayout(sides, 1)
        layout.addWidget(self.messages)
        layout.addLayout(buttons)
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)
        self.save_button.setDefault(True)
        self.resize(940, 520)

    def open_on(self, name: str | None, *, to_make_key: bool = False) -> None:
        """Opens the dialog on the named site, or on an empty form if `name` is None."""

        def begin() -> None:
            self._turn_to(name)
            if to_make_key:
                self._with_site(self._make_key)

        if self.isHidden():
            self.form.load(SshSite(""))  # This clears changes that the user discarded when closing the dialog.
        self.show()
        self.raise_()
        self.activateWindow()
        self._leave(begin)

    def _turn_to(self, name: str | None) -> None:
        if name:
            self._show_site(name)
        else:
            self._begin_new()

    # The list

    def _refresh(self) -> None:
        if self._current and not self.form.changed:
            self.form.load(self._directory.saved.get(self._current) or SshSite(self._current))
        self.list.blockSignals(True)
        self.list.clear()
        for name in self._directory.names:
            saved = name in self._directory.saved
            icon = self._directory.colored_icon(name) if saved else look.icon("console", look.muted)
            item = QListWidgetItem(icon, name)
            item.setToolTip(
                "" if saved else "This site is not saved. It is from your SSH config, or you have typed it recently."
            )
            self.list.addItem(item)
            if name == self._current:
                self.list.setCurrentItem(item)
        self.list.blockSignals(False)
        if self._directory.problem:
            self.messages.show_error(self._directory.problem)
        self._enable()

    def _enable(self) -> None:
        self.save_button.setEnabled(self.form.changed)
        self.duplicate_button.setEnabled(self._current is not None)
        self.remove_button.setEnabled(self._current in (*self._directory.saved, *self._directory.typed))

    def _chosen(self, name: str) -> None:
        if name and name != self._current:
            self._leave(lambda: self._show_site(name))

    def _show_site(self, name: str) -> None:
        self._current = name
        self.form.load(self._directory.saved.get(name) or SshSite(name))
        self.messages.hide()
        self._refresh()

    def _begin_new(self, like: Site | None = None) -> None:
        self._current = None
        self.form.load(like or SshSite(""), unsaved=like is not None)
        self.messages.hide()
        self._refresh()
        self.form.focus_name()

    def offer_presets(self) -> None:
        PresetDialog.offer(self, self._bridge, self._directory.names, self._begin_new, self._failed, only_ssh=False)

    def offer_import(self) -> None:
        def show(imported: list[Remote]) -> None:
            names = [remote.site.name for remote in imported if remote.site]
            self._turn_to(names[0])
            text = f"Imported {', '.join(names)}."
            if problems := missing_secrets_text(imported):
                self.messages.show_warning(f"{text}\n{problems}")
            else:
                self.messages.show_success(f"{text} “Test connection” shows whether a site works.")

        def imported(remotes: list[Remote]) -> None:
            self._directory.reload(lambda: show(remotes))

        def failed(error: FerryError) -> None:
            self._directory.reload(lambda: self._failed(error))  # some sites may have been saved

        offer_import(self, self._bridge, imported, failed)

    def _leave(self, then: Callable[[], object]) -> None:
        """Calls `then`. If the form has unsaved changes, the user first decides to save, discard or cancel."""
        if not self.form.changed:
            then()
            return
        name = shown(self.form.fields["name"].text().strip()) or "the new site"
        dialog = DecisionDialog(self, "Unsaved changes", f"Save the changes to {name}?", "content-save-outline")
        dialog.add_choice("&Save", lambda: True, default=True)
        dialog.add_choice("&Discard", lambda: False)
        dialog.add_cancel()
        dialog.rejected.connect(self._refresh)
        dialog.ask(lambda save: self._save(then) if save else then())

    def reject(self) -> None:
        self._leave(lambda: QDialog.reject(self))

    # Actions on a site

    def _failed(self, error: FerryError) -> None:
        self._refresh()
        self.messages.show_error(error)

    def _with_site(self, action: Callable[[Site], object]) -> None:
        self.messages.hide()
        try:
            site = self.form.site()
        except BadInput as error:
            self._failed(error)
        else:
            action(site)

    def _save(self, then: Callable[[], object]) -> None:
        def save(site: Site) -> None:
            def saved(note: str) -> None:
                self._show_site(site.name)
                if note:
                    self.messages.show_warning(note)
                then()

            if site.name != self._current and self._current:
                site = dataclasses.replace(site, name=self._current).renamed(site.name)
            if self.form.changed:
                work = self._engine.save_site(site, self._current)
                self._bridge.when(work, lambda note: self._directory.reload(lambda: saved(note)), self._failed)
            else:
                then()

        self._with_site(save)

    def _connect(self) -> None:
        self.connect_wanted.emit(self._current)
        self.accept()

    def _duplicate(self) -> None:
        def begin(site: Site) -> None:
            stem = site.name.replace(":", "-").replace("[", "").replace("]", "")
            candidates = (f"{stem}-{number}" for number in itertools.count(2))
            name = next(candidate for candidate in candidates if candidate not in self._directory.names)
            self._begin_new(site.renamed(name))

        self._leave(lambda: self._with_site(begin))

    def _remove(self) -> None:
        name = self._current or ""
        directory = self._directory

        def removed(note: str = "") -> None:
            directory.typed = [typed for typed in directory.typed if typed != name]
            self._turn_to(next(iter(directory.names), None))
            directory.changed.emit()
            if note:
                self.messages.show_success(f"Removed {name}. {note}")

        def remove(forget: object) -> None:
            work = self._engine.remove_site(name, forget=bool(forget))
            self._bridge.when(work, lambda note: directory.reload(lambda: removed(note)), self._failed)

        if name not in directory.saved:
            removed()
            return
        dialog = DecisionDialog(self, "Remove the site", f"Remove {name} and its bookmarks?", "server-remove")
        dialog.say("No file at the center is touched. Unfinished transfers of this site cannot go on without it.")
        forget = QCheckBox("Also remove its password or secret &key from the keyring", dialog)
        dialog.body.addWidget(forget)
        forget.setVisible(bool(directory.saved[name].secret_name))
        dialog.add_choice("&Remove", forget.isChecked)
        dialog.add_cancel(default=True)
        dialog.ask(remove)

    def _test(self, site: Site) -> None:
        CheckDialog(self, self._bridge, site, lambda: self._make_key(site)).show()

    def _make_key(self, site: Site) -> None:
        setting = site.key_file_setting()
        if not setting:
            return

        def made(key: NewKey) -> None:
            self.form.fields[setting].setText(key.file)
            self._save(lambda: None)

        make_key(self, self._bridge, site.name, made, self._failed)

    def _forget(self, site: Site) -> None:
        def tell(count: int) -> None:
            self.messages.show_success(
                f"Removed {counted(count, 'secret')} from this computer."
                if count
                else "Nothing was saved for this site."
            )

        self._bridge.when(self._engine.forget_secrets(site), tell, self._failed)

    def _open_file(self) -> None:
        def show(path: object) -> None:
            if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))):
                self._failed(
                    Refused("No program opens this kind of file.", f"Open {shown(str(path))} in a text editor.")
                )

        self._bridge.when(self._engine.sites_file(), show, self._failed)
