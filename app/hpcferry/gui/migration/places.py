"""The wizard's third page, where the user chooses a destination for each area and sees whether the data fits."""

import dataclasses

from PySide6.QtWidgets import QCheckBox, QFormLayout, QFrame, QLineEdit, QMenu, QPushButton, QSpinBox, QVBoxLayout

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.migration.page import Page, clear, heading, remark, scrolling
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.widgets import ElidedLabel, icon_button, row, text_button, without_mnemonics
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.advice import placed_in
from hpcferry.model.migration.plan import Part, archive_offers, to_move
from hpcferry.model.sites.storage import Area, Preset
from hpcferry.model.text import as_edited, counted, shown, size_text


class PlaceCard(QFrame):
    def __init__(self, guide: WizardState, part: Part) -> None:
        super().__init__()
        self.setObjectName("card")
        self._guide = guide
        self._part = part
        self._amount = ElidedLabel(color=look.muted)
        self._site = ElidedLabel()
        self.path = QLineEdit(placeholderText="a folder at the new center")
        self._area_menu = QMenu(self)
        self.path.setAccessibleName(f"Where {part.name} goes")
        self.path.editingFinished.connect(self._typed)
        self._area_button = QPushButton("Choose storage")
        self._area_button.setMenu(self._area_menu)
        self._sooner_button = icon_button(
            "arrow-up", "Send this sooner", lambda: guide.change(lambda plan: plan.with_part_earlier(part.name))
        )
        self._notes = QVBoxLayout()
        self._offers = QVBoxLayout()
        self._shown: object = None
        self.archives: dict[bytes, QCheckBox] = {}
        column = QVBoxLayout(self)
        column.addLayout(row(heading(part.name), self._amount, self._sooner_button, grow=self._amount, spacing=12))
        column.addLayout(row(self._site, self.path, self._area_button, grow=self.path))
        column.addLayout(self._notes)
        column.addLayout(self._offers)

    def show_part(self, part: Part) -> None:
        guide = self._guide
        self._part = part
        survey = guide.progress.surveys.get(part.name)
        fit = guide.fits.get(part.name)
        size, files = to_move(part, survey)
        self._amount.setText(f"{size_text(size)} in {counted(files, 'file')}, from {part.source}")
        self._site.setText(f"To {part.destination.site if part.destination else guide.plan.new_site}:")
        if not self.path.isModified():
            self.path.setText(shown(part.destination.path) if part.destination else "")
        self._sooner_button.setEnabled(part != guide.plan.moving[0])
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
                notes.append(("harddisk", look.muted, fit.note))
        if is_home and (place := self._part.dotfiles_place):
            text = f"Settings files such as .bashrc go to {shown(place.path)}. The new account keeps its own."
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
            self._guide.failed.emit(BadInput("That is no whole path.", "Begin it with / or ~/."))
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
        super().__init__(guide, "The folders are copied in the order of this list. Put the most important first.")
        self.cards: dict[str, PlaceCard] = {}
        self._list = QVBoxLayout()
        self._list.setSpacing(10)
        self.allocate_button = text_button("Allocate a workspace…", self._ask_for_workspace)
        self._check_button = text_button("Check free space", self.enter)
        buttons = row(self.allocate_button, self._check_button)
        buttons.insertStretch(0)
        self.column.addWidget(scrolling(self._list), 1)
        self.column.addLayout(buttons)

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
            self._list.addStretch()
        for part in parts:
            self.cards[part.name].show_part(part)
        self.allocate_button.setVisible(self.guide.progress.can_allocate)
        self._check_button.setEnabled(not self.guide.busy)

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
            dialog.say("It is then among the areas. It is deleted when it expires, unless you extend it in time.")
            name.setFocus()
            dialog.add_choice("&Allocate", lambda: (name.text().strip(), days.value()), default=True)
            dialog.add_cancel()
            dialog.ask(allocate)

        def allocate(answer: object) -> None:
            assert isinstance(answer, tuple)
            guide.work(lambda: guide.engine.allocate(*answer), lambda _: self.enter())

        guide.bridge.when(guide.engine.preset_of(guide.plan.new_site), ask, guide.failed.emit)
