"""The wizard's left side: the list of steps, and a summary of the plan."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QListWidget, QPushButton, QWidget

from hpcferry.gui import look
from hpcferry.gui.migration.cards import SiteLabel
from hpcferry.gui.migration.page import Page, clear, heading, scrolling, stacked
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.widgets import ElidedLabel, Paragraph
from hpcferry.model.migration.days import day_text

_USABLE = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_INDENT = 14  # from the edge of the list to its icons


class StepsPanel(QWidget):
    def __init__(self, guide: WizardState, pages: Sequence[Page], buttons: Sequence[QPushButton]) -> None:
        super().__init__()
        self._guide = guide
        self._pages = pages
        self._shown: object = None
        self.list = QListWidget()
        self.list.setObjectName("steps")
        self.list.setAccessibleName("Steps")
        self.list.setIconSize(QSize(22, 22))
        self.list.addItems([page.title for page in pages])
        row_height = self.fontMetrics().height() + 20
        for number in range(len(pages)):
            self.list.item(number).setSizeHint(QSize(0, row_height))
        self.list.setFixedHeight(len(pages) * row_height + _INDENT)
        self._facts = stacked()
        self._facts.setContentsMargins(_INDENT, look.MARGIN, look.GAP, 0)
        self._summary = scrolling(self._facts)
        title = stacked(heading("Migrate an account", 1.1))
        title.setContentsMargins(_INDENT, look.GAP, 0, 0)
        column = stacked(title, self.list, spacing=2)
        column.addWidget(self._summary, 1)
        column.addStretch()
        for button in buttons:
            button.setFlat(True)
            button.setObjectName("link")
            column.addWidget(button)
        column.setContentsMargins(6, look.MARGIN, 6, look.MARGIN)
        self.setLayout(column)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("Edit the plan as text") + 100)

    def refresh(self, current: int) -> None:
        with QSignalBlocker(self.list):
            for number, page in enumerate(self._pages):
                item = self.list.item(number)
                shape = "circle" if number == current else "circle-outline"
                item.setIcon(look.icon(f"numeric-{number + 1}-{shape}", look.accent))
                item.setFlags(_USABLE if page.can_enter or number == current else Qt.ItemFlag.NoItemFlags)
            self.list.setCurrentRow(current)
        self._summary.setHidden(self._pages[current].shows_jobs)  # the transfers need the room
        self._show_plan()

    def _show_plan(self) -> None:
        guide = self._guide
        plan = guide.plan
        amount = guide.amount_text if plan.moving and guide.progress.has_surveyed(plan) else ""
        to_show = (plan.old_sites, plan.new_site, plan.closes, amount)
        if to_show == self._shown:
            return
        self._shown = to_show
        clear(self._facts)
        facts: dict[str, Sequence[QWidget]] = {
            "From": [SiteLabel(guide.sites, site) for site in plan.old_sites],
            "To": [SiteLabel(guide.sites, plan.new_site)] if plan.new_site else [],
            "To copy": [Paragraph(amount)] if amount else [],
            "The old account closes": [Paragraph(day_text(plan.closes))] if plan.closes else [],
        }
        for title, values in facts.items():
            if values:
                self._facts.addLayout(stacked(ElidedLabel(title, look.muted), *values))
                self._facts.addSpacing(look.GAP)
        self._facts.addStretch()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), look.side())
            painter.fillRect(self.width() - 1, 0, 1, self.height(), look.line())
