"""The dialogs for questions that only the user can decide: about deleted files, changed copies, and link targets."""

import dataclasses
from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QPushButton, QWidget

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.tables import Column, Table
from hpcferry.gui.widgets import row, text_button
from hpcferry.model.migration.advice import OutsideData, outside_data
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.progress import ChangedCopy, changed_copies_text
from hpcferry.model.migration.survey import Loss
from hpcferry.model.text import size_text, time_text

_SIZE = (900, 400)


def losses_button(parent: QWidget, guide: WizardState) -> QPushButton:
    return text_button("Review e&mpty folders…", lambda: _ask_about_losses(parent, guide))


def copies_button(parent: QWidget, guide: WizardState) -> QPushButton:
    def load() -> None:
        copies = guide.engine.changed_copies()
        guide.bridge.when(copies, lambda found: _ask_about_copies(parent, guide, found), guide.failed.emit)

    return text_button("Review changed co&pies…", load)


def links_button(parent: QWidget, guide: WizardState) -> QPushButton:
    return text_button("Review &links…", lambda: LinksDialog(parent, guide).open())


def _ask_about_losses(parent: QWidget, guide: WizardState) -> None:
    progress = guide.progress
    losses = progress.losses(guide.plan)

    def folder_text(named_loss: tuple[str, Loss]) -> str:
        part_name, loss = named_loss
        return str(progress.place_of(part_name, loss))

    def finding_text(named_loss: tuple[str, Loss]) -> str:
        _, loss = named_loss
        return loss.text

    columns: list[Column[tuple[str, Loss]]] = [
        Column("Folder at the old center", folder_text),
        Column("What was found", finding_text, "9,999,999 of 9,999,999 files (99.9 MB) are gone."),
    ]
    table = Table("Empty folders", columns)
    table.set_rows(losses)
    heading = "These folders are empty, or have lost most of their files"
    dialog = DecisionDialog(parent, "Empty folders", heading, "folder-alert-outline", look.caution, _SIZE)
    dialog.say(
        "The cause may be a disk that is not available (not mounted). If so, ask the old center, and copy again "
        "when the disk is back. Confirm only if you deleted or moved the files, or if there never were any. "
        "Nothing is deleted at the new center."
    )
    dialog.body.addWidget(table, 1)
    dialog.add_cancel(default=True)
    dialog.add_choice("&Confirm: I expected this", lambda: True)
    dialog.ask(lambda _: guide.bridge.when(guide.engine.confirm_losses(losses), failed=guide.failed.emit))


def _ask_about_copies(parent: QWidget, guide: WizardState, copies: Sequence[ChangedCopy]) -> None:
    def size_now(copy: ChangedCopy) -> str:
        return "Empty" if copy.is_emptied else size_text(copy.size)

    columns: list[Column[ChangedCopy]] = [
        Column("Copy", lambda copy: str(copy.place)),
        Column("Original", lambda copy: size_text(copy.source_size), "99.9 MB", right=True),
        Column("Now", size_now, "99.9 MB", right=True),
        Column("Changed", lambda copy: time_text(copy.mtime), "2000-00-00 00:00"),
    ]
    table = Table("Changed copies", columns)
    table.set_rows(copies)
    heading = changed_copies_text(len(copies), sum(copy.is_emptied for copy in copies))
    dialog = DecisionDialog(parent, "Changed copies", heading, "file-alert-outline", look.caution, _SIZE)
    dialog.say(
        "These copies were changed after they arrived, so only the old center still has the originals. Confirm only "
        "if you made the changes and do not need the originals. To keep both, rename the copies and click Copy changes."
    )
    dialog.body.addWidget(table, 1)
    dialog.add_cancel(default=True)
    dialog.add_choice("&Confirm: I do not need the originals", lambda: True).setEnabled(bool(copies))
    dialog.ask(lambda _: guide.bridge.when(guide.engine.confirm_copies(copies), failed=guide.failed.emit))


class LinksDialog(DecisionDialog):
    """Asks whether to copy the data that links lead to.

    Each answer is saved in the plan at once, and the dialog stays open for the next answer.
    """

    def __init__(self, parent: QWidget, guide: WizardState) -> None:
        heading = "Links lead to data outside the areas that you copy"
        super().__init__(parent, "Data behind links", heading, "link-variant", look.caution, _SIZE)
        self._guide = guide
        columns: list[Column[OutsideData]] = [
            Column("The link leads to", lambda data: str(data.place)),
            Column("Link", lambda data: data.links_text),
            Column("Decision", lambda data: data.state, "Not decided"),
        ]
        self.table = Table("Data behind links", columns, "All data that the links lead to is in the plan.")
        self.say(
            "A link is copied, but the data that it leads to is not. Add that data to the plan to copy it too. For a "
            "file, this adds its whole folder. Data that you do not copy stays at the old center."
        )
        self._add = self._button("&Add to the plan", self._add_areas, self._chosen)
        self._dismiss = self._button("&Do not copy", self._dismiss_places, self._chosen)
        self._add_all = self._button("Add a&ll", self._add_areas, self._undecided)
        self._dismiss_all = self._button("Copy &none of them", self._dismiss_places, self._undecided)
        buttons = row(self._add, self._dismiss, self._add_all, self._dismiss_all)
        buttons.insertStretch(2)
        self.body.addWidget(self.table, 1)
        self.body.addLayout(buttons)
        self.add_cancel("Close", default=True)
        self.table.on_choice(self._enable_buttons)
        guide.changed.connect(self._refresh)
        self._refresh()

    def _button(
        self, text: str, act: Callable[[list[OutsideData]], None], places: Callable[[], list[OutsideData]]
    ) -> QPushButton:
        return text_button(text, lambda: act(places()))

    def _chosen(self) -> list[OutsideData]:
        return [self.table.chosen] if self.table.chosen else []

    def _undecided(self) -> list[OutsideData]:
        return [data for data in self.table.rows if not data.is_dismissed]

    def _refresh(self) -> None:
        self.table.set_rows(outside_data(self._guide.plan, self._guide.progress), lambda data: data.place)
        if self.table.rows and not self.table.chosen:
            self.table.selectRow(0)

    def _enable_buttons(self) -> None:
        chosen = self.table.chosen
        self._add.setEnabled(bool(chosen))
        self._dismiss.setEnabled(bool(chosen and not chosen.is_dismissed))
        for button in (self._add_all, self._dismiss_all):
            button.setEnabled(bool(self._undecided()))

    def _add_areas(self, places: list[OutsideData]) -> None:
        guide = self._guide

        def survey(_: None) -> None:
            guide.work(lambda: guide.engine.survey(find=False))

        guide.bridge.when(guide.engine.add_link_targets(places), survey, guide.failed.emit)

    def _dismiss_places(self, places: list[OutsideData]) -> None:
        def edit(plan: MigrationPlan) -> MigrationPlan:
            dismissed = dict.fromkeys([*plan.dismissed_links, *(str(data.place) for data in places)])
            return dataclasses.replace(plan, dismissed_links=tuple(dismissed))

        self._guide.change(edit)
