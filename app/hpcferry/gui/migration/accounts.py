"""The wizard's first page, which asks for the old accounts, the new account, and the day the old account closes."""

import dataclasses
import datetime
from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox

from hpcferry.gui import look
from hpcferry.gui.migration.cards import Card, Tips, titled
from hpcferry.gui.migration.day_field import DayField
from hpcferry.gui.migration.new_site import NewSiteDialog
from hpcferry.gui.migration.page import Page, clear, heading, numbered, stacked
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.sites.preset_dialog import PresetDialog, PresetNote
from hpcferry.gui.widgets import Chooser, HintLabel, Symbol, icon_button, row, text_button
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
        "Test the connection. You also need a bucket. To make one, open the store and click New folder.",
    ),
    WebDavSite.kind: _Checklist(
        "Apply for an account at the WebDAV server, with enough space.",
        ("Get a password or a token for it. With Nextcloud, make an app password.",),
        "Test the connection. A WebDAV server does not store the permissions of files.",
    ),
}
_NEXT_STEPS = (
    ("folder-search-outline", "You choose", "HPC Ferry lists what you have. You tick what to copy, and where it goes."),
    ("truck-outline", "HPC Ferry copies", "You see how long it will take. You can stop, and continue on another day."),
    ("shield-check-outline", "You get proof", "Each file is compared by checksum. A report lists what is left to do."),
)


class AccountsPage(Page):
    title = "From and to"
    warned = Signal(str)

    def __init__(self, guide: WizardState, test_site: Callable[[str], object]) -> None:
        super().__init__(
            guide,
            "Copy your account to another center",
            "HPC Ferry copies your files, and then proves that each one has arrived. It deletes none of them.",
        )
        self._directory = guide.sites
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
        self._accounts = stacked(spacing=look.GAP)
        self._checklist = stacked(spacing=look.GAP)
        self._lay_out()
        guide.sites.changed.connect(self.refresh)

    def _lay_out(self) -> None:
        old = Card(
            titled(look.icon("export", look.muted), "From your old account"),
            self._accounts,
            row(self.old, self.add_old_button, grow=self.old),
            HintLabel("If you have several old accounts, such as one for each project, add them all."),
        )
        deadline = Card(
            titled(look.icon("calendar-clock", look.muted), "When does the old account close?"),
            self.closes,
            HintLabel("This is optional. With a date, HPC Ferry tells you whether the copying can finish in time."),
        )
        new = Card(
            titled(look.icon("import", look.muted), "To your new account"),
            row(self.new, self.add_new_button, grow=self.new),
            self._checklist,
            self.test_button,
        )
        new.column.addStretch()
        left = stacked(old, deadline, spacing=look.MARGIN)
        left.addStretch()
        sides = row(spacing=look.MARGIN)
        sides.addLayout(left, 1)
        sides.addWidget(new, 1)
        self.add_body(sides, Tips("What happens next", *_NEXT_STEPS))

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
            label = heading(name)
            test = text_button("Test connection", lambda: self._test(name))
            remove = icon_button(
                "close", "Remove from the plan", lambda: self.guide.change(lambda plan: plan.without_site(name))
            )
            symbol = Symbol(18, self._directory.colored_icon(name))
            self._accounts.addLayout(row(symbol, label, test, remove, grow=label))

        clear(self._accounts)
        for name in plan.old_sites:
            add(name)

    def _show_checklist(self, checklist: _Checklist, preset: Preset | None) -> None:
        clear(self._checklist)
        middle_steps = preset.checklist if preset and preset.checklist else checklist.usual
        steps = [checklist.first, *middle_steps, checklist.last]
        self._checklist.addWidget(HintLabel("If the new account is not ready yet:"))
        for number, step in enumerate(steps, 1):
            self._checklist.addLayout(numbered(number, shown(step)))
        self._checklist.addWidget(HintLabel("You can do this later. The next page needs only the old account."))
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
