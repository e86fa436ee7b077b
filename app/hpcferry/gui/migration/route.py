"""The wizard's fourth page, where the user chooses a route and sees how long each route would take."""

import dataclasses
import functools

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QButtonGroup, QGridLayout, QHBoxLayout, QRadioButton, QVBoxLayout

from hpcferry.gui import look
from hpcferry.gui.migration.page import Page, card, clear, heading, remark, scrolling
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.widgets import HintLabel, Paragraph, Symbol, row, text_button
from hpcferry.model.jobs.request import Route
from hpcferry.model.migration.routes import Advice, Option, deadline_text
from hpcferry.model.text import counted, size_text
from hpcferry.wording.migration import ROUTE_NAMES, basis_text, estimate_text

_DIAGRAMS = {
    Route.STREAM: ("server", "arrow-right", "laptop", "arrow-right", "server"),
    Route.HOP: ("server", "package-variant-closed", "laptop", "package-variant-closed", "server"),
    Route.DIRECT: ("server", "chevron-right", "chevron-double-right", "chevron-right", "server"),
}


class RoutePage(Page):
    title = "How"

    def __init__(self, guide: WizardState) -> None:
        super().__init__(guide, "Each way checks every file, and goes on after any interruption.")
        self.advice: Advice | None = None
        self.choices: dict[Route, QRadioButton] = {}
        self._group = QButtonGroup(self)
        self._list = QVBoxLayout()
        self._list.setSpacing(look.MARGIN)
        self._estimate_note = HintLabel("")
        self._measure_button = text_button("Measure and try again", lambda: self._examine(measure=True, trial=True))
        self._warning = HintLabel("The way that you chose does not work now. Choose another way.", look.bad)
        self.column.addWidget(scrolling(self._list), 1)
        self.column.addWidget(self._warning)
        self.column.addLayout(row(self._estimate_note, self._measure_button, grow=self._estimate_note))

    @property
    def can_enter(self) -> bool:
        return self.guide.plan.is_placed

    def enter(self) -> None:
        def take(advice: Advice) -> None:
            self._show(advice)
            if advice.awaits_trial or not advice.measured:
                # The measurement may connect a site, which can make a trial possible.
                self._examine(measure=not advice.measured, trial=not advice.trial)

        self.guide.work(lambda: self.guide.engine.advice(measure=False), take)

    def _examine(self, *, measure: bool, trial: bool) -> None:
        self.guide.work(lambda: self.guide.engine.advice(measure=measure, trial=trial), self._show)

    def _show(self, advice: Advice) -> None:
        self.advice = advice
        clear(self._list)
        self._list.addWidget(heading(f"{size_text(advice.size)} in {counted(advice.files, 'file')}"))
        for option in advice.options:
            is_best = option is advice.options[0] and not advice.awaits_trial
            self._list.addWidget(card(self._lay_out(option, best=is_best)))
        self._list.addStretch()
        self._estimate_note.setText(basis_text(advice))
        self.refresh()

    def _lay_out(self, option: Option, *, best: bool) -> QGridLayout:
        choice = QRadioButton(ROUTE_NAMES[option.route] + (" (recommended)" if best else ""))
        self.choices[option.route] = choice
        choice.setFont(heading("").font())
        choice.setEnabled(option.possible)
        choice.clicked.connect(functools.partial(self._choose, option.route))
        self._group.addButton(choice)
        grid = QGridLayout()
        diagram = QHBoxLayout()
        diagram.setSpacing(4)
        for index, icon in enumerate(_DIAGRAMS[option.route]):
            diagram.addWidget(Symbol(20 if index % 2 else 30, look.icon(icon, look.accent if best else look.muted)))
        grid.setHorizontalSpacing(22)
        grid.setVerticalSpacing(4)
        grid.setColumnStretch(1, 1)
        grid.addLayout(diagram, 0, 0, 3, 1, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(choice, 0, 1)
        grid.addWidget(Paragraph(option.reason) if option.possible else HintLabel(option.reason), 1, 1)
        if option.possible:
            deadline, is_in_time = deadline_text(option, self.guide.plan.closes)
            sign = look.icon("clock-outline", look.muted) if is_in_time else look.icon("alert-outline", look.bad)
            grid.addLayout(remark(sign, f"{estimate_text(option)} {deadline}"), 2, 1)
        return grid

    @property
    def _automatic_route(self) -> Route | None:
        """The route that `auto` would take now.

        If the user picks this route, the plan stores `auto` instead, because `auto` adapts when the networks change.
        """
        options = self.advice.options if self.advice else ()
        return next((option.route for option in options if option.route is not Route.DIRECT), None)

    def _choose(self, route: Route, _: bool = False) -> None:
        chosen = Route.AUTO if route is self._automatic_route else route
        self.guide.change(lambda plan: dataclasses.replace(plan, route=chosen))

    def refresh(self) -> None:
        route = self.guide.plan.route
        if automatic := self._automatic_route:
            self.choices[automatic if route is Route.AUTO else route].setChecked(True)
        options = self.advice.options if self.advice else ()
        self._warning.setVisible(any(option.route is route and not option.possible for option in options))
        self._measure_button.setEnabled(not self.guide.busy)
