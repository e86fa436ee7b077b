"""The wizard's second page: what the old accounts hold, and what of it is to move."""

import dataclasses
import functools

from PySide6.QtWidgets import QCheckBox, QHBoxLayout, QLineEdit, QVBoxLayout

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.migration import questions
from hpcferry.gui.migration.guide import Guide
from hpcferry.gui.migration.page import Page, heading
from hpcferry.gui.migration.survey_tree import SurveyTree
from hpcferry.gui.migration.treemap import Key, Treemap
from hpcferry.gui.widgets import ElidedLabel, Paragraph, Symbol, row, text_button
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.advice import outside_data
from hpcferry.model.migration.plan import MigrationPlan, to_move
from hpcferry.model.migration.survey import Hint, Node
from hpcferry.model.text import counted, size_text

_OFFERS = {
    Hint.CACHE: "caches",
    Hint.ENVIRONMENT: "Python environments",
    Hint.CORE_DUMP: "core dumps",
    Hint.BUILD: "build output",
    Hint.STALE: "data untouched for years",
}


class SurveyPage(Page):
    title = "What you have"

    def __init__(self, guide: Guide) -> None:
        super().__init__(
            guide, "All that is ticked will move. A folder takes along its small files, which are not listed."
        )
        self.tree, self.treemap, self.total = SurveyTree(guide), Treemap(self._is_left_out), heading("")
        self.offers = {hint: QCheckBox(self) for hint in _OFFERS}
        self._offers_title = heading("Rarely worth moving")
        self._again = text_button("Look again", lambda: guide.work(lambda: guide.engine.survey(find=True, again=True)))
        side, both = QVBoxLayout(), QHBoxLayout()
        side.setSpacing(4)
        side.addWidget(self.treemap, 1)
        side.addWidget(ElidedLabel("Fainter is older. Amber is rarely needed. Grey is left out.", look.muted))
        side.addSpacing(4)
        side.addWidget(self._offers_title)
        for hint, box in self.offers.items():
            box.clicked.connect(functools.partial(self._leave_out, hint))
            side.addWidget(box)
        both.setSpacing(12)
        both.addWidget(self.tree, 5)
        both.addLayout(side, 3)
        self.column.addLayout(both, 1)
        self._warning, self._questions = Symbol(18, look.icon("alert-outline", look.caution)), Paragraph()
        self.losses_button = questions.losses_button(self, guide)
        self.links_button = questions.links_button(self, guide)
        self.column.addLayout(
            row(self._warning, self._questions, self.losses_button, self.links_button, grow=self._questions)
        )
        self.column.addLayout(row(self.total, text_button("Add a folder…", self._ask), self._again, grow=self.total))
        self.treemap.chosen.connect(lambda key: self.tree.setCurrentItem(self.tree.rows[key]))
        self.tree.currentItemChanged.connect(self._follow_tree)

    @property
    def can_enter(self) -> bool:
        return bool(self.guide.plan.old_sites)

    def enter(self) -> None:
        guide = self.guide
        if (find := bool(guide.plan.unexplored)) or not guide.progress.has_surveyed(guide.plan):
            guide.work(lambda: guide.engine.survey(find=find))

    def _is_left_out(self, key: Key) -> bool:
        return not any(part.name == key[0] and not part.is_left_out(key[1]) for part in self.guide.plan.moving)

    def _follow_tree(self) -> None:
        self.treemap.current = self.tree.key_of(self.tree.currentItem())
        self.treemap.update()

    def _hinted(self, hint: Hint) -> dict[Key, Node]:
        moving, roots = {part.name for part in self.guide.plan.moving}, self.treemap.roots
        return {(name, path): node for name in roots.keys() & moving for path, node in roots[name].hinted(hint)}

    def refresh(self) -> None:
        plan, surveys = self.guide.plan, self.guide.progress.surveys
        self.tree.refresh()
        self.treemap.roots = {part.name: surveys[part.name].root for part in plan.parts if part.name in surveys}
        self.treemap.update()
        for hint, box in self.offers.items():
            found = self._hinted(hint)
            size, files = sum(node.size for node in found.values()), sum(node.files for node in found.values())
            box.setText(f"Leave out {_OFFERS[hint]} ({size_text(size)}, {counted(files, 'file')})")
            box.setChecked(all(map(self._is_left_out, found)))
            box.setVisible(bool(found))
        self._offers_title.setVisible(not all(box.isHidden() for box in self.offers.values()))
        totals = [to_move(part, surveys.get(part.name)) for part in plan.moving]
        size, files = sum(one[0] for one in totals), sum(one[1] for one in totals)
        so_far = "" if self.guide.progress.has_surveyed(plan) else " so far"
        self.total.setText(f"To move{so_far}: {size_text(size)} in {counted(files, 'file')}")
        self._again.setEnabled(not self.guide.busy)
        self._show_questions()

    def _show_questions(self) -> None:
        plan, progress = self.guide.plan, self.guide.progress
        losses, places = progress.losses(plan), outside_data(plan, progress)
        undecided = sum(not place.is_dismissed for place in places)
        lines = []
        if losses:
            lines.append(f"Found {counted(len(losses), 'folder')} with no files, or with most files gone.")
        if undecided:
            lines.append(f"Links lead to {counted(undecided, 'place')} outside these areas. That data would not move.")
        elif places:
            lines.append(f"You dismissed {counted(len(places), 'place')} that links lead to.")
        self._questions.setText(" ".join(lines))
        self._questions.setVisible(bool(lines))
        self._warning.setVisible(bool(losses or undecided))
        self.losses_button.setVisible(bool(losses))
        self.losses_button.setEnabled(not self.guide.busy)
        self.links_button.setVisible(bool(places))

    def _leave_out(self, hint: Hint, _: bool = False) -> None:
        found, wanted = self._hinted(hint), not self.offers[hint].isChecked()

        def edit(plan: MigrationPlan) -> MigrationPlan:
            parts = (
                part.ticked([key[1] for key in found if key[0] == part.name], wanted=wanted) for part in plan.parts
            )
            return dataclasses.replace(plan, parts=tuple(parts))

        self.guide.change(edit)

    def _ask(self) -> None:
        guide, dialog = (
            self.guide,
            DecisionDialog(self, "Add a folder", "Add a folder that was not found", "folder-plus"),
        )
        field = QLineEdit(f"{guide.plan.old_sites[0]}:/")
        field.setAccessibleName("Folder")

        def add(text: object) -> None:
            try:
                if not (folder := Location.parse(str(text).strip())).site:
                    raise BadInput("That names no site.", "Write it like SITE:/path.")
            except BadInput as error:
                guide.failed.emit(error)
            else:
                guide.work(lambda: guide.engine.add_folder(folder), lambda _: self.enter())

        dialog.body.addWidget(field)
        field.setFocus()
        dialog.add_choice("&Add", field.text, default=True)
        dialog.add_cancel()
        dialog.ask(add)
