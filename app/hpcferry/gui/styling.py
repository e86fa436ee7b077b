"""Gives Qt's own widgets the colors of the light or the dark theme."""

import dataclasses
import string

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from hpcferry.gui import look
from hpcferry.model.settings import Theme
from hpcferry.system.shipped import resource

_SCHEMES = {Theme.LIGHT: Qt.ColorScheme.Light, Theme.DARK: Qt.ColorScheme.Dark, Theme.SYSTEM: Qt.ColorScheme.Unknown}


def apply_theme(theme: Theme) -> None:
    """With `Theme.SYSTEM`, the window also follows later changes of the system's choice."""
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    hints = app.styleHints()
    if not app.styleSheet():
        app.setStyle("Fusion")  # the one style that takes the same colors on every system
        hints.colorSchemeChanged.connect(lambda _: _set_colors(app))
    app.setProperty("theme", theme.value)
    hints.setColorScheme(_SCHEMES[theme])  # for the title bar and the system's own dialogs
    _set_colors(app)


def _set_colors(app: QApplication) -> None:
    theme = Theme(app.property("theme"))
    system_is_dark = app.styleHints().colorScheme() is Qt.ColorScheme.Dark
    colors = look.DARK if theme is Theme.DARK or (theme is Theme.SYSTEM and system_is_dark) else look.LIGHT
    if (sheet := _style_sheet(colors)) != app.styleSheet():
        app.setPalette(_palette(colors))
        app.setStyleSheet(sheet)


def _style_sheet(colors: look.Colors) -> str:
    template = string.Template(resource("window.qss").read_text("utf-8"))
    return template.substitute(
        dataclasses.asdict(colors), radius=f"{look.RADIUS}px", icons=resource("icons").as_posix()
    )


def _palette(colors: look.Colors) -> QPalette:
    palette = QPalette(QColor(colors.side), QColor(colors.surface))
    roles = QPalette.ColorRole
    text_roles = roles.Text, roles.WindowText, roles.ButtonText, roles.HighlightedText, roles.ToolTipText
    by_role = {
        **dict.fromkeys(text_roles, colors.text),
        roles.Base: colors.surface,
        roles.AlternateBase: colors.side,
        roles.ToolTipBase: colors.side,
        roles.Highlight: colors.selection,
        roles.Accent: colors.accent_fill,
        roles.Link: colors.accent,
        roles.PlaceholderText: colors.muted,
    }
    for role, color in by_role.items():
        palette.setColor(role, QColor(color))
    for role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(colors.disabled))
    return palette
