"""The wizard's fourth page, where the user chooses a route and sees how long each route would take."""

import dataclasses
import functools

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QButtonGroup, QHBoxLayout, QRadioButton, QWidget

from hpcferry.gui import look
from hpcferry.gui.migration.cards import Card, Tips
from hpcferry.gui.migration.page import Page, clear, heading, remark, stacked
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.widgets import HintLabel, Paragraph, Symbol, bold, breakable, row, text_button
from hpcferry.model.jobs.request import Route
from hpcferry.model.migration.routes import Advice, Option, deadline_text
from hpcferry.wording.migration import ROUTE_NAMES, basis_text, estimate_texts

# The icons between the two sites.
_DIAGRAMS = {
    Route.STREAM: ("arrow-right", "laptop", "arrow-right"),
    Route.HOP: ("package-variant-closed", "laptop", "package-variant-closed"),
    Route.DIRECT: ("chevron-right", "chevron-double-right", "chevron-right"),
}
_TIPS = (
    ("check-decagram-outline", "Each file is checked", "Every route compares each copy with its original."),
    (
        "restore",
        "Interruptions do no harm",
        "After a lost connection or a restart, copying continues where it stopped.",
    ),
    ("truck-outline", "You start it yourself", "Nothing is copied until you click Start copying on the next page."),
)


class RouteCard(Card):
    """One route, with its time. A click anywhere on the card chooses the route."""

    def __init__(self, guide: WizardState, option: Option, *, is_best: bool) -> None:
        super().__init__()
        self.choice = QRadioButton(ROUTE_NAMES[option.route] + (" (recommended)" if is_best else ""))
        self.choice.setFont(bold(self.font()))
        self.choice.setEnabled(option.possible)
        self.choice.toggled.connect(lambda is_chosen: self.tint(look.accent if is_chosen else None))
        reason = breakable(option.reason)
        about = stacked(self.choice, Paragraph(reason) if option.possible else HintLabel(reason), spacing=6)
        if option.possible and guide.plan.closes:
            deadline, is_in_time = deadline_text(option, guide.plan.closes)
            sign = look.icon("calendar-check", look.muted) if is_in_time else look.icon("alert-outline", look.bad)
            about.addLayout(remark(sign, deadline))
        line = row(spacing=2 * look.MARGIN)
        line.addLayout(_diagram(guide, option))
        line.addLayout(about, 1)
        line.addWidget(self._time_of(option))
        self.column.addLayout(line)
        for label in self.findChildren(Paragraph):
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)

    def _time_of(self, option: Option) -> QWidget:
        time, switches = estimate_texts(option)
        labels = (heading(time, 1.2), HintLabel(switches)) if option.possible else (HintLabel("Not possible"),)
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignRight)
        column = stacked(*labels)
        column.insertStretch(0)
        column.addStretch()
        box = QWidget()
        box.setLayout(column)
        box.setFixedWidth(self.fontMetrics().horizontalAdvance("including 99 h 59 min for 99"))
        return box

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.choice.click()


def _diagram(guide: WizardState, option: Option) -> QHBoxLayout:
    sites = guide.sites
    old, new = (
        look.icon(sites.icon_of(site), sites.color_of(site) if option.possible else look.muted)
        for site in (next(iter(guide.plan.old_sites), ""), guide.plan.new_site)
    )
    icons = old, *(look.icon(name, look.muted) for name in _DIAGRAMS[option.route]), new
    return row(*(Symbol(18 if index % 2 else 30, icon) for index, icon in enumerate(icons)), spacing=4)


class RoutePage(Page):
    title = "How"

    def __init__(self, guide: WizardState) -> None:
        super().__init__(
            guide, "How should the data travel?", "Choose a route. If you are not sure, take the recommended one."
        )
        self.advice: Advice | None = None
        self.choices: dict[Route, QRadioButton] = {}
        self._group = QButtonGroup(self)
        self._list = stacked(spacing=look.GAP)
        self._estimate_note = HintLabel("The routes have not been compared yet.")
        self._measure_button = text_button("Test the routes again", lambda: self._examine(measure=True, trial=True))
        self._warning = HintLabel("The route that you chose does not work now. Choose another route.", look.bad)
        self.add_body(
            self._warning,
            self._list,
            row(self._estimate_note, self._measure_button, grow=self._estimate_note),
            Tips("With every route", *_TIPS),
        )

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
        for option in advice.options:
            card = RouteCard(self.guide, option, is_best=option is advice.options[0] and not advice.awaits_trial)
            card.choice.clicked.connect(functools.partial(self._choose, option.route))
            self.choices[option.route] = card.choice
            self._group.addButton(card.choice)
            self._list.addWidget(card)
        self._estimate_note.setText(basis_text(advice))
        self.refresh()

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
