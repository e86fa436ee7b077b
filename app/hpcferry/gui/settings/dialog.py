"""The dialog that holds all settings, in sections."""

from collections.abc import Sequence

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.settings.editor import EditorSection
from hpcferry.gui.settings.filters import FilterSection
from hpcferry.gui.settings.general import GeneralSection
from hpcferry.gui.settings.hooks import HookSection
from hpcferry.gui.settings.section import Section
from hpcferry.gui.settings.speed_limit import SpeedLimitSection
from hpcferry.gui.settings.vpns_and_cache import VpnAndCacheSection
from hpcferry.gui.tab_order import step_focus
from hpcferry.gui.widgets import row, text_button
from hpcferry.model.files.locations import Location
from hpcferry.model.settings import Settings

_WIDTH = 860
_LOWEST = 280
_HIGHEST = 630  # with the title bar
_ROOM_FOR_A_MESSAGE = 44


class SettingsDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        bridge: Bridge,
        settings: Settings,
        *,
        vpn_names: Sequence[str],
        folder: Location | None,
        is_demo: bool,
    ) -> None:
        """`vpn_names` are the VPNs that sites name. A filter can be tried on `folder`."""
        super().__init__(parent)
        self.setWindowTitle("Settings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(min(_WIDTH, self.screen().availableSize().width()), _LOWEST)
        self.sections: list[Section] = [
            GeneralSection(bridge, settings, is_demo=is_demo),
            SpeedLimitSection(bridge, settings),
            VpnAndCacheSection(bridge, settings, vpn_names),
            FilterSection(bridge, settings, folder),
            HookSection(bridge, settings),
            EditorSection(bridge, settings),
        ]
        self._warned_about: dict[Section, object] = {}
        self._pages = QVBoxLayout()
        self.titles = QListWidget()
        self.titles.setObjectName("sections")
        self.titles.setIconSize(QSize(look.ICON, look.ICON))
        self.titles.setAccessibleName("Sections")
        self.titles.setFixedWidth(self.fontMetrics().horizontalAdvance(VpnAndCacheSection.title) + 80)
        self.titles.ensurePolished()  # otherwise the rows are laid out before they have their padding
        footer = row()
        footer.addStretch()
        for section in self.sections:
            self.titles.addItem(QListWidgetItem(look.icon(section.icon), section.title))
            self._pages.addWidget(section)
            footer.addWidget(section.buttons)
        footer.addWidget(text_button("Close", self.reject))
        right = QVBoxLayout()
        right.setContentsMargins(20, 20, 20, 16)
        right.addLayout(self._pages, 1)
        right.addLayout(footer)
        self._both = both = QHBoxLayout(self)
        both.setContentsMargins(0, 0, 0, 0)
        both.addWidget(self.titles)
        both.addLayout(right, 1)
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)
        self.titles.currentRowChanged.connect(self._show_section)

    @property
    def section(self) -> Section:
        return self.sections[self.titles.currentRow()]

    def open_at(self, kind: type[Section]) -> None:
        self.titles.setCurrentRow([type(section) for section in self.sections].index(kind))
        self._leave_room_to_grow()
        self.open()
        self.section.setFocus()

    def _leave_room_to_grow(self) -> None:
        """Places the dialog so that its highest section fits the screen. It then never has to jump."""
        screen = self.screen().availableGeometry()
        area = QRect(0, 0, self.width(), _HIGHEST)
        area.moveCenter((self.parentWidget() or self).frameGeometry().center())
        area.moveBottom(min(area.bottom(), screen.bottom()))
        self.move(max(area.left(), screen.left()), max(area.top(), screen.top()))

    def _show_section(self) -> None:
        explain_with(self, self.section.manual_page)
        self.titles.setFocus()  # otherwise the focus would go to Close when its section is hidden
        for section in self.sections:
            if section is not self.section:
                section.hide()
            section.buttons.setVisible(section is self.section)
            if section.save_button:
                section.save_button.setDefault(section is self.section)
        self.section.show()
        self._fit_height()

    def _fit_height(self) -> None:
        """Makes the dialog as high as its section."""
        self._both.activate()
        self.resize(self.width(), max(_LOWEST, self.heightForWidth(self.width()) + _ROOM_FOR_A_MESSAGE))

    def reject(self) -> None:
        """Closes the dialog. If there are changes that are not saved, the first attempt shows them instead."""
        for number, section in enumerate(self.sections):
            if section.has_unsaved_changes and self._warned_about.get(section) != section.values():
                self._warned_about[section] = section.values()
                self.titles.setCurrentRow(number)
                section.messages.show_warning("These changes are not saved. Save them, or close again to discard them.")
                return
        super().reject()

    def focusNextPrevChild(self, forward: bool) -> bool:
        return step_focus(self, forward=forward) or super().focusNextPrevChild(forward)
