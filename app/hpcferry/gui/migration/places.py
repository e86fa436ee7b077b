"""The wizard's third page, where the user chooses a destination for each area and sees whether the data fits."""

import dataclasses

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFormLayout, QGridLayout, QLineEdit, QMenu, QPushButton, QSpinBox

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.migration.cards import Card, SiteLabel, Tips, titled
from hpcferry.gui.migration.page import Page, clear, heading, remark, stacked
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.painting import chip_width
from hpcferry.gui.widgets import ElidedLabel, HintLabel, Symbol, icon_button, row, text_button, without_mnemonics
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.advice import placed_in
from hpcferry.model.migration.plan import Part, archive_offers, to_move
from hpcferry.model.sites.storage import Area, Preset
from hpcferry.model.text import as_edited, counted, shown, time_text
from hpcferry.wording.migration import amount_text

_TIPS = (
    (
        "sort-numeric-ascending",
        "The order matters",
        "Areas are copied from the top down. If you have several, use the arrow to put the most important first.",
    ),
    (
        "harddisk",
        "Free space is checked",
        "HPC Ferry checks it now, and again when you start. Areas on the same disk are counted together.",
    ),
    (
        "clock-alert-outline",
        "Avoid temporary storage",
        "Centers delete old files in some storage areas. HPC Ferry suggests no area where it knows of such a rule.",
    ),
)


class PlaceCard(Card):
    def __init__(self, guide: WizardState, part: Part) -> None:
        super().__init__()
        self._guide = guide
        self._part = part
        self._amount = ElidedLabel(color=look.muted)
        self._site = SiteLabel(guide.sites)
        self.path = QLineEdit(placeholderText="A folder at the new center")
        self._area_menu = QMenu(self)
        self.path.setAccessibleName(f"Where {part.name} goes")
        self.path.editingFinished.connect(self._typed)
        self._area_button = QPushButton("Choose storage")
        self._area_button.setMenu(self._area_menu)
        self._sooner_button = icon_button(
            "arrow-up", "Copy this area earlier", lambda: guide.change(lambda plan: plan.with_part_earlier(part.name))
        )
        self._notes = stacked(spacing=6)
        self._offers = stacked(spacing=6)
        self._shown: object = None
        self.archives: dict[bytes, QCheckBox] = {}
        way = QGridLayout()
        way.setSpacing(look.GAP)
        way.setColumnStretch(1, 1)
        way.addWidget(ElidedLabel("From", look.muted), 0, 0)
        way.addWidget(SiteLabel(guide.sites, part.source.site, shown(part.source.path)), 0, 1)
        way.addWidget(ElidedLabel("To", look.muted), 1, 0)
        way.addLayout(row(self._site, self.path, self._area_button, grow=self.path), 1, 1)
        way.addLayout(self._notes, 2, 1)
        way.addLayout(self._offers, 3, 1)
        icon = look.icon("harddisk", guide.sites.color_of(part.source.site))
        self.column.addLayout(titled(icon, part.name, self._amount, self._sooner_button))
        self.column.addLayout(way)

    def show_part(self, part: Part) -> None:
        guide = self._guide
        self._part = part
        survey = guide.progress.surveys.get(part.name)
        fit = guide.fits.get(part.name)
        site = (part.destination and part.destination.site) or guide.plan.new_site
        self._amount.setText(amount_text(*to_move(part, survey)))
        self._site.show_site(site)
        self._site.setFixedWidth(chip_width(self.fontMetrics(), site))
        self.tint(look.bad if fit and fit.problems else None)
        if not self.path.isModified():
            self.path.setText(shown(part.destination.path) if part.destination else "")
        self._sooner_button.setVisible(part != guide.plan.moving[0])
        to_show = (fit, part.dotfiles, guide.progress.areas)
        if self._shown != to_show:
            self._shown = to_show
            self._show_notes(is_home=bool(survey and survey.is_home))
        offers = archive_offers(part, survey) if survey else {}
        if offers.keys() != self.archives.keys():
            clear(self._offers)
            self.archives = {path: self._add_archive_box(path, files) for path, files in offers.items()}
        for path, box in self.archives.items():
            box.setChecked(path in part.archives)

    def _show_notes(self, *, is_home: bool) -> None:
        fit = self._guide.fits.get(self._part.name)
        notes = []
        if fit:
            notes += [("alert-circle-outline", look.bad, text) for text in fit.problems]
            notes += [("alert-outline", look.caution, text) for text in fit.warnings]
            if fit.note:
                notes.append(("gauge", look.muted, fit.note))
        if is_home and (place := self._part.dotfiles_place):
            text = (
                f"Hidden files such as .bashrc go to {shown(place.path)}, "
                "so they do not replace the settings of your new account."
            )
            notes.append(("file-hidden", look.muted, text))
        clear(self._notes)
        for icon, color, text in notes:
            self._notes.addLayout(remark(look.icon(icon, color), text))
        self._area_menu.clear()
        for area in self._guide.progress.areas:
            if area.problem:
                continue
            action = self._area_menu.addAction(without_mnemonics(f"{area.label}\t{shown(area.place.path)}"))
            action.triggered.connect(lambda _=False, area=area: self._put_in(area, is_home=is_home))
        self._area_button.setEnabled(not self._area_menu.isEmpty())

    def _add_archive_box(self, path: bytes, files: int) -> QCheckBox:
        def edit(part: Part, wanted: bool) -> Part:
            archives = [archive for archive in part.archives if archive != path]
            if wanted:
                archives.append(path)
            return dataclasses.replace(part, archives=tuple(archives))

        box = QCheckBox(
            without_mnemonics(f"Store {shown(path)}, with {counted(files, 'small file')}, as one tar archive")
        )
        box.clicked.connect(lambda wanted: self._guide.change_part(self._part.name, lambda part: edit(part, wanted)))
        self._offers.addWidget(box)
        return box

    def _check_destination(self) -> None:
        self._guide.work(self._guide.engine.look_at_destination)

    def _put_in(self, area: Area, *, is_home: bool) -> None:
        self._guide.change_part(
            self._part.name, lambda part: placed_in(part, area, is_home=is_home), self._check_destination
        )

    def _typed(self) -> None:
        if not self.path.isModified():
            return
        self.path.setModified(False)
        before = self._part.destination or Location(self._guide.plan.new_site, b"")
        path = as_edited(self.path.text().strip().removeprefix(f"{before.site}:"), before.path)
        if not path.startswith((b"/", b"~/")):
            self._guide.failed.emit(BadInput("The destination must be a full path.", "Begin it with / or ~/."))
            self.show_part(self._part)
            return
        place = Location(before.site, path.rstrip(b"/") or b"/")
        self._guide.change_part(
            self._part.name,
            lambda part: dataclasses.replace(part, destination=place, dotfiles=None),
            self._check_destination,
        )


class PlacesPage(Page):
    title = "Where it goes"

    def __init__(self, guide: WizardState) -> None:
        super().__init__(
            guide,
            "Where should it go?",
            "Each storage area gets its own folder at the new center. Keep the suggestion, or type another folder.",
        )
        self.cards: dict[str, PlaceCard] = {}
        self._list = stacked(spacing=look.MARGIN)
        self._storage = QGridLayout()
        self._storage.setSpacing(look.GAP)
        self._storage.setColumnStretch(2, 1)
        self._shown_areas: list[Area] | None = None
        self.allocate_button = text_button("Allocate a workspace…", self._ask_for_workspace)
        self._check_button = text_button("Check free space", self.enter)
        title = heading("Your storage at the new center")
        storage = Card(row(title, self.allocate_button, self._check_button, grow=title), self._storage)
        self.add_body(self._list, storage, Tips("Good to know", *_TIPS))

    @property
    def can_enter(self) -> bool:
        plan = self.guide.plan
        return bool(plan.new_site and plan.moving) and self.guide.progress.has_surveyed(plan)

    def enter(self) -> None:
        self.guide.work(self.guide.engine.look_at_destination)

    def refresh(self) -> None:
        parts = self.guide.plan.moving
        if list(self.cards) != [part.name for part in parts]:
            clear(self._list)
            self.cards = {part.name: PlaceCard(self.guide, part) for part in parts}
            for card in self.cards.values():
                self._list.addWidget(card)
        for part in parts:
            self.cards[part.name].show_part(part)
        if self._shown_areas != self.guide.progress.areas:
            self._show_storage(self.guide.progress.areas)
        self.allocate_button.setVisible(self.guide.progress.can_allocate)
        self._check_button.setEnabled(not self.guide.busy)

    def _show_storage(self, areas: list[Area]) -> None:
        self._shown_areas = areas
        clear(self._storage)
        if not areas:
            self._storage.addWidget(HintLabel("No storage has been found there yet."), 0, 0, 1, 3)
        for number, area in enumerate(areas):
            icon = look.icon("harddisk", self.guide.sites.color_of(area.place.site))
            self._storage.addWidget(Symbol(look.ICON, icon), number, 0)
            middle = Qt.TextElideMode.ElideMiddle
            self._storage.addWidget(ElidedLabel(area.rule.title, cut=middle), number, 1)
            self._storage.addWidget(ElidedLabel(shown(area.place.path), look.muted, middle), number, 2)
            self._storage.addWidget(ElidedLabel(_caution_about(area), look.caution), number, 3)

    def _ask_for_workspace(self) -> None:
        guide = self.guide

        def ask(preset: Preset | None) -> None:
            dialog = DecisionDialog(
                self, "Workspace", f"Allocate a workspace at {guide.plan.new_site}", "folder-clock-outline"
            )
            name = QLineEdit("migration")
            days = QSpinBox(minimum=1, maximum=3650)
            form = QFormLayout()
            days.setValue(preset.workspace_days if preset else 30)
            form.addRow("&Name", name)
            form.addRow("&Days", days)
            dialog.body.addLayout(form)
            dialog.say(
                "You can then select the workspace under “Choose storage”. "
                "The center deletes it after these days, unless you extend it in time."
            )
            name.setFocus()
            dialog.add_choice("&Allocate", lambda: (name.text().strip(), days.value()), default=True)
            dialog.add_cancel()
            dialog.ask(allocate)

        def allocate(answer: object) -> None:
            assert isinstance(answer, tuple)
            guide.work(lambda: guide.engine.allocate(*answer), lambda _: self.enter())

        guide.bridge.when(guide.engine.preset_of(guide.plan.new_site), ask, guide.failed.emit)


def _caution_about(area: Area) -> str:
    if area.problem:
        return "Cannot be reached"
    if area.expires:
        return f"Expires on {time_text(area.expires)[:10]}"
    return "The center deletes old files here" if area.is_purged else ""
