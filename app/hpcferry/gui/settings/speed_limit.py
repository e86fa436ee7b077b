"""The speed limit for all transfers together."""

from PySide6.QtWidgets import QFormLayout, QLineEdit

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.settings.section import Section
from hpcferry.gui.widgets import HintLabel
from hpcferry.model.jobs.pace import Bandwidth
from hpcferry.model.settings import Settings


class SpeedLimitSection(Section):
    title = "Speed limit"
    icon = "speedometer-slow"
    manual_page = "settings.md#speed-and-order"

    def __init__(self, bridge: Bridge, settings: Settings) -> None:
        super().__init__(bridge, "Limits all transfers together, so that your network stays free for other work.")
        self.rate = QLineEdit(settings.bandwidth.limit, placeholderText="no limit")
        self.hours = QLineEdit(settings.bandwidth.hours, placeholderText="always")
        form = QFormLayout()
        form.addRow("&At most", self.rate)
        form.addRow("", HintLabel("For example: 20 MB/s, or 100 Mbit/s"))
        form.addRow("&When", self.hours)
        form.addRow("", HintLabel("For example: weekdays 08:00-18:00"))
        form.setVerticalSpacing(look.GAP)
        self.body.addLayout(form)
        self.setFocusProxy(self.rate)
        self.add_save_button()

    def values(self) -> tuple[str, str]:
        return self.rate.text().strip(), self.hours.text().strip()

    def save(self) -> None:
        self.when_done(self.bridge.engine.set_bandwidth(Bandwidth(*self.values())), self.report_saved)
