"""Lets the user choose a named filter for new transfers."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import (
    QComboBox,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.model.settings import Settings
from hpcferry.model.text import shown


class FilterChooser(QComboBox):
    """The drop-down list that selects the filter for new transfers.

    No filter is selected when the program starts, so that an old, forgotten choice cannot leave files out.
    """

    def __init__(self, bridge: Bridge, chosen: tuple[str, ...] = ()) -> None:
        super().__init__(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._bridge = bridge
        self.setAccessibleName("Filter for new transfers")
        self.setToolTip("What new transfers and comparisons leave out. Make filters under Settings > Filters.")
        self.setMaximumWidth(260)
        self.addItem(look.icon("filter-off-outline", look.muted), "Filter: none", "")
        for name in chosen:
            self._add(name)
        self.setCurrentIndex(len(chosen))
        self.reload()

    def sizeHint(self) -> QSize:
        return super().sizeHint() + QSize(look.GAP, 0)  # Qt leaves too little room beside an icon

    @property
    def names(self) -> tuple[str, ...]:
        return (self.currentData(),) if self.currentData() else ()

    def _add(self, name: str) -> None:
        self.addItem(look.icon("filter", look.caution), f"Filter: {shown(name)}", name)

    def reload(self) -> None:
        def show(settings: Settings) -> None:
            chosen = self.currentData()
            if list(settings.filters) != [self.itemData(index) for index in range(1, self.count())]:
                while self.count() > 1:
                    self.removeItem(1)
                for name in settings.filters:
                    self._add(name)
                self.setCurrentIndex(max(0, self.findData(chosen)))

        self._bridge.when(self._bridge.engine.settings(), show, lambda _: None, owner=self)
