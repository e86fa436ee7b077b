"""The upper part of the window, which shows either the file panes or the migration wizard."""

import functools
from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.migration.wizard import Wizard
from hpcferry.gui.migration.wizard_state import WizardState
from hpcferry.gui.notify import Notifier
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.widgets import ignore_height_of_hidden_pages


class WizardStage(QStackedWidget):
    changed = Signal()

    def __init__(
        self,
        panes: QWidget,
        bridge: Bridge,
        directory: KnownSites,
        notifier: Notifier,
        test_site: Callable[[str], object],
    ) -> None:
        super().__init__()
        # The guide is created at once, because it continues a migration even if nobody opens the wizard.
        guide = WizardState(bridge, directory)
        self._panes = panes
        self._make_wizard = functools.partial(Wizard, guide, notifier, test_site)
        self.wizard: Wizard | None = None
        self.addWidget(panes)
        ignore_height_of_hidden_pages(self)
        guide.failed.connect(lambda error: None if self.in_wizard else bridge.failed.emit(error))

    @property
    def in_wizard(self) -> bool:
        return self.currentWidget() is not self._panes

    @property
    def shows_transfers(self) -> bool:
        return not (self.wizard and self.in_wizard) or self.wizard.page.shows_jobs

    def toggle(self) -> None:
        if not self.wizard:
            self.wizard = self._make_wizard()
            self.wizard.close_wanted.connect(self.toggle)
            self.wizard.layout_changed.connect(self.changed)
            self.addWidget(self.wizard)
        if not self.in_wizard:
            self.wizard.load()
        self.setCurrentWidget(self._panes if self.in_wizard else self.wizard)
        self.changed.emit()
