"""The strip in a job's row that offers the direct route. The job runs on while it is shown."""

from collections.abc import Callable

from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.painting import fill_rounded
from hpcferry.gui.widgets import Paragraph, Symbol, bold, row, text_button
from hpcferry.model.jobs.faster_route import FasterRoute
from hpcferry.wording.faster_route import basis_text, demands_text, times_text


class OfferBar(QWidget):
    def __init__(self, accept: Callable[[], object], decline: Callable[[], object]) -> None:
        super().__init__()
        self._times = Paragraph()
        self._times.setFont(bold(self.font()))
        self._terms = Paragraph()
        text = QVBoxLayout()
        text.setSpacing(2)
        text.addWidget(self._times)
        text.addWidget(self._terms)
        symbol = Symbol(20, look.icon("transit-skip", look.accent))
        layout = row(symbol, text_button("Send directly…", accept), text_button("No thanks", decline), spacing=8)
        layout.insertLayout(1, text, 1)
        layout.setContentsMargins(10, 6, 8, 6)
        self.setLayout(layout)
        self.hide()

    def show_offer(self, offer: FasterRoute | None) -> None:
        if offer:
            self._times.setText(times_text(offer))
            self._terms.setText(f"{basis_text(offer)}\n{demands_text(offer)}")
            self.setAccessibleName(f"{self._times.text()} {self._terms.text()}")
        self.setVisible(offer is not None)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            fill_rounded(painter, self.rect(), look.faded(look.accent(), 0.12), radius=5)
