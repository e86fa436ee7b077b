"""The wizard's first page, which asks for the old accounts, the new account, and the day the old account closes."""

import dataclasses
import datetime
from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLabel, QVBoxLayout

from hpcferry.gui import look
from hpcferry.gui.migration.day_field import DayField
from hpcferry.gui.migration.new_site import NewSiteDialog
from hpcferry.gui.migration.page import Page, card, clear, heading, numbered, scrolling
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.sites.preset_dialog import PresetDialog, PresetNote
from hpcferry.gui.widgets import Chooser, ElidedLabel, HintLabel, Symbol, icon_button, row, text_button
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.sites.s3 import S3Site
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.sites.storage import Preset
from hpcferry.model.sites.webdav import WebDavSite
from hpcferry.model.text import shown


@dataclasses.dataclass(frozen=True)
class _Checklist:
    first: str
    usual: tuple[str, ...]  # a preset's own steps replace these
    last: str


_CHECKLISTS: dict[str, _Checklist] = {
    SshSite.kind: _Checklist(
        "Apply for an account at the new center.",
        ("Give the center your public key, or set up its one-time codes.",),
        "Test the connection. If the login fails, the test can make a key for you.",
    ),
    S3Site.kind: _Checklist(
        "Apply for space in the store.",
        ("Get an access key and its secret key from the store's operators, or from their portal.",),
        "Test the connection. You also need a bucket: if you have none, make one in a pane, with New folder.",
    ),
    WebDavSite.kind: _Checklist(
        "Apply for an account at the WebDAV server, with enough room.",
        ("Get a password or a token for it. With Nextcloud, make an app password.",),
        "Test the connection. Such a server keeps no permissions of files.",
    ),
}
_NEXT_STEPS = (
    ("folder-search-outline", "Choose", "HPC Ferry lists what you have. You tick what to copy, and where it goes."),
    ("truck-outline", "Copy", "You see the best route and its time. You can stop, and continue on another day."),
    ("shield-check-outline", "Check", "Each file is compared by checksum. A report lists what is left to do."),
)


class AccountsPage(Page):
    title = "From and to"
    warned = Signal(str)

    def __init__(self, guide: WizardState, directory: KnownSites, test_site: Callable[[str], object]) -> None:
        purpose = (
            "Copy the folders of an account to another center, with proof that each file arrived. Nothing is deleted."
        )
        super().__init__(guide, purpose)
        self._directory = directory
        self._test = test_site
        self._presets: dict[str, Preset] = {}
        self._shown: object = None
        self.old = self._site_box("Old account", self._add_old, only_ssh=True)
        self.new = self._site_box("New account", self._set_new, only_ssh=False)
        self.add_old_button = text_button(
            "Add a site…", lambda: self._add_site("Add the site of your old account", self._add_old, only_ssh=True)
        )
        self.add_new_button = text_button(
            "Add a site…", lambda: self._add_site("Add the site of your new account", self._set_new, only_ssh=False)
        )
        self.add_old_button.setAccessibleName("Add the site of your old account")
        self.add_new_button.setAccessibleName("Add the site of your new account")
        self.test_button = text_button("Test connection", lambda: test_site(guide.plan.new_site))
        self.closes = DayField("The day the old account closes")
        self.closes.chosen.connect(self._set_day)
        self.closes.failed.connect(guide.failed)
        self._accounts = QVBoxLayout()
        self._checklist = QVBoxLayout()
        self._lay_out()
        directory.changed.connect(self.refresh)

    def _lay_out(self) -> None:
        left = QVBoxLayout()
        right = QVBoxLayout()
        sides = QHBoxLayout()
        whole = QVBoxLayout()
        left.addWidget(heading("From"))
        left.addLayout(self._accounts)
        left.addLayout(row(self.old, self.add_old_button, grow=self.old))
        left.addWidget(HintLabel("Add each one, if you have several. Some centers give one for each project."))
        left.addSpacing(12)
        left.addLayout(row(QLabel("The old account closes on"), self.closes, grow=self.closes))
        left.addWidget(HintLabel("Leave the day empty if you do not know it."))
        right.addWidget(heading("To"))
        right.addLayout(row(self.new, self.add_new_button, self.test_button, grow=self.new))
        right.addSpacing(6)
        right.addLayout(self._checklist)
        sides.setSpacing(look.MARGIN)
        for side in (left, right):
            side.setSpacing(look.GAP)
            side.addStretch()
            sides.addWidget(card(side), 1)
        whole.addLayout(sides)
        whole.addSpacing(look.MARGIN)
        whole.addWidget(heading("What happens next"))
        steps = QHBoxLayout()
        steps.setSpacing(look.MARGIN)
        for icon, title, text in _NEXT_STEPS:
            step = QVBoxLayout()
            for widget in (Symbol(32, look.icon(icon, look.accent)), heading(title), HintLabel(text)):
                step.addWidget(widget)
            step.addStretch()
            steps.addWidget(card(step), 1)
        whole.addLayout(steps)
        whole.addStretch(1)
        self.column.addWidget(scrolling(whole), 1)

    def _add_site(self, title: str, take: Callable[[str], None], *, only_ssh: bool) -> None:
        def added(name: str, note: str) -> None:
            take(name)
            if note:
                self.warned.emit(note)

        dialog = NewSiteDialog(self, self.guide.bridge, self._directory, title, only_ssh=only_ssh)
        dialog.added.connect(added)
        dialog.open()

    def _site_box(self, name: str, take: Callable[[str], None], *, only_ssh: bool) -> QComboBox:
        def save(site: Site) -> None:
            def saved(_: object) -> None:
                self._directory.reload(lambda: take(site.name))

            self.guide.bridge.when(self.guide.bridge.engine.save_site(site), saved, self.guide.failed.emit)

        def chosen(index: int) -> None:
            if site := box.itemData(index):
                take(site)
            else:
                bridge, taken = self.guide.bridge, self._directory.names
                PresetDialog.offer(self, bridge, taken, save, self.guide.failed.emit, only_ssh=only_ssh)
            self._shown = None
            self.refresh()

        box = Chooser()
        box.setAccessibleName(name)
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.activated.connect(chosen)
        return box

    def enter(self) -> None:
        def take(presets: list[Preset]) -> None:
            self._presets = {preset.key: preset for preset in presets}
            self.refresh()

        self.guide.bridge.when(self.guide.engine.presets(), take, self.guide.failed.emit)

    def refresh(self) -> None:
        plan = self.guide.plan
        site = self._directory.saved.get(self.guide.plan.new_site)
        preset = self._presets.get(site.preset) if site else None
        kind = site.kind if site else SshSite.kind
        to_show = (plan.old_sites, plan.new_site, plan.closes, self._directory.names, preset, kind)
        if self._shown == to_show:
            return
        self._shown = to_show
        self.old.setPlaceholderText("Add another old account…" if plan.old_sites else "Choose your old account…")
        self.new.setPlaceholderText("Choose your new account…")
        for box, chosen in ((self.old, ""), (self.new, plan.new_site)):
            box.clear()
            for name in dict.fromkeys(filter(None, (*self._directory.names, chosen))):
                if name == chosen or name not in (*plan.old_sites, plan.new_site):
                    box.addItem(self._directory.colored_icon(name), name, name)
            box.addItem(look.icon("plus"), "From a center's preset…")
            box.setCurrentIndex(box.findData(chosen) if chosen else -1)
        self.test_button.setEnabled(bool(plan.new_site))
        self._show_accounts(plan)
        self._show_checklist(_CHECKLISTS.get(kind, _CHECKLISTS[SshSite.kind]), preset)
        self.closes.show_day(plan.closes)

    def _show_accounts(self, plan: MigrationPlan) -> None:
        def add(name: str) -> None:
            label = ElidedLabel(name)
            test = text_button("Test connection", lambda: self._test(name))
            remove = icon_button("close", "Remove", lambda: self.guide.change(lambda plan: plan.without_site(name)))
            symbol = Symbol(18, self._directory.colored_icon(name))
            self._accounts.addLayout(row(symbol, label, test, remove, grow=label))

        clear(self._accounts)
        for name in plan.old_sites:
            add(name)

    def _show_checklist(self, checklist: _Checklist, preset: Preset | None) -> None:
        clear(self._checklist)
        middle_steps = preset.checklist if preset and preset.checklist else checklist.usual
        steps = [checklist.first, *middle_steps, checklist.last]
        for number, step in enumerate(steps, 1):
            self._checklist.addLayout(numbered(number, shown(step)))
        self._checklist.addWidget(
            HintLabel("You can go on before this works: the next page needs only the old account.")
        )
        if preset:
            self._checklist.addWidget(PresetNote(preset))

    def _add_old(self, name: str) -> None:
        self.guide.change(
            lambda plan: dataclasses.replace(plan, old_sites=tuple(dict.fromkeys((*plan.old_sites, name))))
        )

    def _set_new(self, name: str) -> None:
        self.guide.change(lambda plan: plan.to_site(name))

    def _set_day(self, closes: datetime.date | None) -> None:
        self.guide.change(lambda plan: dataclasses.replace(plan, closes=closes))
