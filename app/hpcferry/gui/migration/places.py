"""The wizard's third page: a place for each area, and whether it fits there."""

import dataclasses

from PySide6.QtWidgets import QCheckBox, QFormLayout, QFrame, QLineEdit, QMenu, QPushButton, QSpinBox, QVBoxLayout

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.migration.guide import Guide
from hpcferry.gui.migration.page import Page, clear, heading, remark, scrolling
from hpcferry.gui.widgets import ElidedLabel, icon_button, row, text_button, without_mnemonics
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.advice import placed_in
from hpcferry.model.migration.plan import Part, archive_offers, to_move
from hpcferry.model.sites.storage import Area, Preset
from hpcferry.model.text import as_edited, counted, shown, size_text


class PlaceCard(QFrame):
    def __init__(self, guide: Guide, part: Part) -> None:
        super().__init__(frameShape=QFrame.Shape.StyledPanel)
        self._guide, self._part = guide, part
        self._amount, self._site = ElidedLabel(color=look.muted), ElidedLabel()
        self.path, self._areas = QLineEdit(placeholderText="a folder at the new center"), QMenu(self)
        self.path.setAccessibleName(f"Where {part.name} goes")
        self.path.editingFinished.connect(self._typed)
        self._choose = QPushButton("Area")
        self._choose.setMenu(self._areas)
        self._sooner = icon_button(
            "arrow-up", "Send this sooner", lambda: guide.change(lambda it: it.sooner(part.name))
        )
        self._notes, self._offers = QVBoxLayout(), QVBoxLayout()
        self._shown: object = None
        self.archives: dict[bytes, QCheckBox] = {}
        column = QVBoxLayout(self)
        column.addLayout(row(heading(part.name), self._amount, self._sooner, grow=self._amount, spacing=12))
        column.addLayout(row(self._site, self.path, self._choose, grow=self.path))
        column.addLayout(self._notes)
        column.addLayout(self._offers)

    def show_part(self, part: Part) -> None:
        guide, self._part = self._guide, part
        survey, fit = guide.progress.surveys.get(part.name), guide.fits.get(part.name)
        size, files = to_move(part, survey)
        self._amount.setText(f"{size_text(size)} in {counted(files, 'file')}, from {part.source}")
        self._site.setText(f"To {part.destination.site if part.destination else guide.plan.new_site}:")
        if not self.path.isModified():
            self.path.setText(shown(part.destination.path) if part.destination else "")
        self._sooner.setEnabled(part != guide.plan.moving[0])
        if self._shown != (now := (fit, part.dotfiles, guide.progress.areas)):
            self._shown = now
            self._show_notes(is_home=bool(survey and survey.is_home))
        offers = archive_offers(part, survey) if survey else {}
        if offers.keys() != self.archives.keys():
            clear(self._offers)
            self.archives = {path: self._offer(path, files) for path, files in offers.items()}
        for path, box in self.archives.items():
            box.setChecked(path in part.archives)

    def _show_notes(self, *, is_home: bool) -> None:
        fit = self._guide.fits.get(self._part.name)
        notes = [("alert-circle-outline", look.bad, text) for text in (fit.problems if fit else ())]
        notes += [("alert-outline", look.caution, text) for text in (fit.warnings if fit else ())]
        notes += [("harddisk", look.muted, fit.note)] if fit and fit.note else []
        if is_home and (place := self._part.dotfiles_place):
            text = f"Dotfiles go to {shown(place.path)}, so they replace none of the new account's."
            notes.append(("file-hidden", look.muted, text))
        clear(self._notes)
        for icon, color, text in notes:
            self._notes.addLayout(remark(look.icon(icon, color), text))
        self._areas.clear()
        for area in (one for one in self._guide.progress.areas if not one.problem):
            action = self._areas.addAction(without_mnemonics(f"{area.label}\t{shown(area.place.path)}"))
            action.triggered.connect(lambda _=False, area=area: self._put_in(area, is_home=is_home))
        self._choose.setEnabled(not self._areas.isEmpty())

    def _offer(self, path: bytes, files: int) -> QCheckBox:
        def edit(part: Part, wanted: bool) -> Part:
            return dataclasses.replace(
                part, archives=tuple(one for one in part.archives if one != path) + (path,) * wanted
            )

        box = QCheckBox(
            without_mnemonics(f"Store {shown(path)}, with {counted(files, 'small file')}, as one tar archive")
        )
        box.clicked.connect(lambda wanted: self._guide.change_part(self._part.name, lambda part: edit(part, wanted)))
        self._offers.addWidget(box)
        return box

    def _check(self) -> None:
        self._guide.work(self._guide.engine.look_at_destination)

    def _put_in(self, area: Area, *, is_home: bool) -> None:
        self._guide.change_part(self._part.name, lambda part: placed_in(part, area, is_home=is_home), self._check)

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
            self._part.name, lambda part: dataclasses.replace(part, destination=place, dotfiles=None), self._check
        )


class PlacesPage(Page):
    title = "Where it goes"

    def __init__(self, guide: Guide) -> None:
        super().__init__(guide, "Areas are sent from the top down, so put the most precious first.")
        self.cards: dict[str, PlaceCard] = {}
        self._list = QVBoxLayout()
        self._list.setSpacing(10)
        self.allocate_button = text_button("Allocate a workspace…", self._ask_for_workspace)
        self._again = text_button("Check the room again", self.enter)
        buttons = row(self.allocate_button, self._again)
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
        self._again.setEnabled(not self.guide.busy)

    def _ask_for_workspace(self) -> None:
        guide = self.guide

        def ask(preset: Preset | None) -> None:
            dialog = DecisionDialog(
                self, "Workspace", f"Allocate a workspace at {guide.plan.new_site}", "folder-clock-outline"
            )
            name, days, form = QLineEdit("migration"), QSpinBox(minimum=1, maximum=3650), QFormLayout()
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
