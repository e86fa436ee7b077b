"""The list of past requests to the agent and their answers, newest first."""

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QFrame, QHeaderView, QSizePolicy, QTreeWidget, QTreeWidgetItem

from hpcferry.gui import look
from hpcferry.gui.widgets import tooltip
from hpcferry.model.agent import AgentRecord
from hpcferry.model.text import time_text

MOST_SHOWN = 500


class AgentHistoryView(QTreeWidget):
    def __init__(self) -> None:
        super().__init__()
        self._records: dict[str, AgentRecord] = {}
        self.setHeaderLabels(["When", "Answer", "Request"])
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(50)
        self.setAccessibleName("History of requests")
        for column in (0, 1):
            self.header().setSectionResizeMode(column, QHeaderView.ResizeMode.ResizeToContents)

    def add(self, records: list[AgentRecord]) -> None:
        up_to_date = {
            record.id: record
            for record in records
            if record.id not in self._records or record.count >= self._records[record.id].count
        }
        known = self._records | up_to_date
        if known != self._records:
            newest_first = sorted(known.values(), key=lambda record: -record.time)
            self._records = {record.id: record for record in newest_first[:MOST_SHOWN]}
            self._fill()

    def _fill(self) -> None:
        self.clear()
        for record in self._records.values():
            # The request's column is often cut off before its end, which counts the logins.
            answer = ", ".join(filter(None, (record.answer, record.which_login)))
            item = QTreeWidgetItem([time_text(record.time, seconds=True), answer, record.text])
            item.setToolTip(2, tooltip(f"{record.text}. {record.warning}"))
            if record.warning:
                item.setIcon(1, look.icon("shield-alert", look.bad))
                for column in range(3):
                    item.setForeground(column, look.bad())
            elif record.ruling.signs:
                item.setIcon(1, look.icon("check", look.good))
            else:
                item.setIcon(1, look.icon("close", look.muted))
            self.addTopLevelItem(item)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._fill()
        super().changeEvent(event)
