"""The wizard's second page, which shows what the old accounts hold and lets the user choose what to copy."""

import dataclasses
import functools

from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.migration import questions
from hpcferry.gui.migration.page import Page, heading, stacked
from hpcferry.gui.migration.survey_tree import SurveyTree
from hpcferry.gui.migration.treemap import Key, Legend, Treemap
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.widgets import Paragraph, Symbol, row, text_button
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.advice import outside_data
from hpcferry.model.migration.plan import MigrationPlan
from hpcferry.model.migration.survey import Hint, Node
from hpcferry.model.text import counted, size_text

_HINT_LABELS = {
    Hint.CACHE: "caches",
    Hint.ENVIRONMENT: "Python environments",
    Hint.CORE_DUMP: "core dumps",
    Hint.BUILD: "build output",
    Hint.STALE: "files unchanged for 3 years",
}


class SurveyPage(Page):
    title = "What you have"

    def __init__(self, guide: WizardState) -> None:
        super().__init__(
            guide,
            "What do you want to copy?",
            "Untick what you do not need. A ticked folder is copied with all its files, also those that are too small "
            "to be listed here.",
        )
        self.tree = SurveyTree(guide)
        self.treemap = Treemap(self._is_left_out)
        self.total = heading("")
        self.offers = {hint: QCheckBox(self) for hint in _HINT_LABELS}
        self._offers_title = heading("You may want to leave these out")
        self._rescan_button = text_button(
            "List the files again", lambda: guide.work(lambda: guide.engine.survey(find=True, again=True))
        )
        self.offers[Hint.ENVIRONMENT].setToolTip("HPC Ferry saves their package lists, so that you can rebuild them.")
        for hint, box in self.offers.items():
            box.clicked.connect(functools.partial(self._leave_out, hint))
        self._offer_grid = QGridLayout()
        self._shown_offers: list[QCheckBox] = []
        side = stacked(Legend())
        side.insertWidget(0, self.treemap, 1)
        both = row(spacing=look.MARGIN)
        both.addWidget(self.tree, 5)
        both.addLayout(side, 2)
        self.column.addLayout(both, 1)
        self.column.addLayout(stacked(self._offers_title, self._offer_grid))
        self._warning = Symbol(18, look.icon("alert-outline", look.caution))
        self._questions = Paragraph()
        self.losses_button = questions.losses_button(self, guide)
        self.links_button = questions.links_button(self, guide)
        self.column.addLayout(
            row(self._warning, self._questions, self.losses_button, self.links_button, grow=self._questions)
        )
        self.column.addLayout(
            row(self.total, text_button("Add a folder…", self._ask_for_folder), self._rescan_button, grow=self.total)
        )
        self.treemap.chosen.connect(lambda key: self.tree.setCurrentItem(self.tree.rows[key]))
        self.tree.currentItemChanged.connect(self._follow_tree)

    @property
    def can_enter(self) -> bool:
        return bool(self.guide.plan.old_sites)

    def enter(self) -> None:
        guide = self.guide
        find = bool(guide.plan.unexplored)
        if find or not guide.progress.has_surveyed(guide.plan):
            guide.work(lambda: guide.engine.survey(find=find))

    def _is_left_out(self, key: Key) -> bool:
        part_name, path = key
        return not any(part.name == part_name and not part.is_left_out(path) for part in self.guide.plan.moving)

    def _follow_tree(self) -> None:
        self.treemap.current = self.tree.key_of(self.tree.currentItem())
        self.treemap.update()

    def _hinted(self, hint: Hint) -> dict[Key, Node]:
        moving = {part.name for part in self.guide.plan.moving}
        roots = self.treemap.roots
        return {(name, path): node for name in roots.keys() & moving for path, node in roots[name].hinted(hint)}

    def refresh(self) -> None:
        plan = self.guide.plan
        surveys = self.guide.progress.surveys
        self.tree.refresh()
        self.treemap.roots = {part.name: surveys[part.name].root for part in plan.parts if part.name in surveys}
        self.treemap.update()
        for hint, box in self.offers.items():
            found = self._hinted(hint)
            size = sum(node.size for node in found.values())
            files = sum(node.files for node in found.values())
            box.setText(f"Leave out {_HINT_LABELS[hint]} ({size_text(size)}, {counted(files, 'file')})")
            box.setChecked(all(map(self._is_left_out, found)))
            box.setVisible(bool(found))
        self._arrange_offers([box for box in self.offers.values() if not box.isHidden()])
        so_far = "" if self.guide.progress.has_surveyed(plan) else " so far"
        self.total.setText(f"To copy{so_far}: {self.guide.amount_text}")
        self._rescan_button.setEnabled(not self.guide.busy)
        self._show_questions()

    def _arrange_offers(self, boxes: list[QCheckBox]) -> None:
        """Puts the boxes into two columns, without gaps for those that are hidden."""
        self._offers_title.setVisible(bool(boxes))
        if boxes != self._shown_offers:
            for box in self._shown_offers:
                self._offer_grid.removeWidget(box)
            for number, box in enumerate(boxes):
                self._offer_grid.addWidget(box, *divmod(number, 2))
            self._shown_offers = boxes

    def _show_questions(self) -> None:
        plan = self.guide.plan
        progress = self.guide.progress
        losses = progress.losses(plan)
        places = outside_data(plan, progress)
        undecided = sum(not place.is_dismissed for place in places)
        lines = []
        if losses:
            lines.append(f"Found {counted(len(losses), 'folder')} with no files, or with far fewer files than before.")
        if undecided:
            lines.append(
                f"Links lead to {counted(undecided, 'location')} outside these areas. "
                "That data is not copied unless you add it."
            )
        elif places:
            lines.append(f"You chose not to copy {counted(len(places), 'location')} that links lead to.")
        self._questions.setText(" ".join(lines))
        self._questions.setVisible(bool(lines))
        self._warning.setVisible(bool(losses or undecided))
        self.losses_button.setVisible(bool(losses))
        self.losses_button.setEnabled(not self.guide.busy)
        self.links_button.setVisible(bool(places))

    def _leave_out(self, hint: Hint, _: bool = False) -> None:
        found = self._hinted(hint)
        wanted = not self.offers[hint].isChecked()

        def edit(plan: MigrationPlan) -> MigrationPlan:
            parts = (
                part.with_selection([path for name, path in found if name == part.name], wanted=wanted)
                for part in plan.parts
            )
            return dataclasses.replace(plan, parts=tuple(parts))

        self.guide.change(edit)

    def _ask_for_folder(self) -> None:
        guide = self.guide
        dialog = DecisionDialog(self, "Add a folder", "Add a folder that was not found", "folder-plus")
        field = QLineEdit(f"{guide.plan.old_sites[0]}:/")
        field.setAccessibleName("Folder")

        def add(text: object) -> None:
            try:
                folder = Location.parse(str(text).strip())
                if not folder.site:
                    raise BadInput("The name of the site is missing.", "Write the folder as SITE:/path.")
            except BadInput as error:
                guide.failed.emit(error)
            else:
                guide.work(lambda: guide.engine.add_folder(folder), lambda _: self.enter())

        dialog.say("Write the name of the site, a colon, and the full path of the folder.")
        dialog.body.addWidget(field)
        field.setFocus()
        dialog.add_choice("&Add", field.text, default=True)
        dialog.add_cancel()
        dialog.ask(add)
        field.end(False)  # Qt has selected the site's name, which the first key would replace.
