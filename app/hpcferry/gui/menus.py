"""The menus and the toolbar, from the table of commands."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QWidget

from hpcferry.gui import look
from hpcferry.gui.commands import Command

_ON_FILES = (
    (Command.COPY, Command.MOVE, Command.COPY_DIRECTLY),
    (Command.VIEW, Command.EDIT, Command.PERMISSIONS, Command.SIZES, Command.COPY_PATH, Command.NEW_TAB),
    (Command.NEW_FOLDER, Command.RENAME, Command.DELETE),
    (Command.REFRESH,),
)


def add_commands(
    window: QMainWindow, handlers: Mapping[Command, Callable[[], object]], last: QWidget | None
) -> tuple[dict[Command, QAction], QMenu]:
    """`last` ends the toolbar. Also gives the menu for a right click in a pane."""
    toolbar = window.addToolBar("Commands")
    toolbar.setMovable(False)
    toolbar.setIconSize(QSize(20, 20))
    toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    toolbar.toggleViewAction().setVisible(False)
    menus: dict[str, QMenu] = {}
    actions = {}
    for command in Command:
        entry = command.value
        action = actions[command] = QAction(entry.text, window)
        action.setShortcuts([QKeySequence(key) for key in entry.keys])
        key = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(f"{entry.hint or action.iconText()} ({key})")
        action.triggered.connect(lambda _=False, handler=handlers[command]: handler())
        if entry.menu not in menus:
            menus[entry.menu] = window.menuBar().addMenu(entry.menu)
        for place in (menus[entry.menu], toolbar) if entry.icon else (menus[entry.menu],):
            if entry.starts_group and place.actions():
                place.addSeparator()
            place.addAction(action)
        if entry.icon:
            action.setIcon(look.icon(entry.icon))
    if last:
        toolbar.addWidget(last)
    actions[Command.HIDDEN].setCheckable(True)
    actions[Command.MIGRATE].setCheckable(True)
    on_files = QMenu(window)
    for group in _ON_FILES:
        on_files.addSeparator()
        on_files.addActions([actions[command] for command in group])
    return actions, on_files
