"""Builds the menus and the toolbar from the table of commands."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QWidget

from hpcferry.gui import look
from hpcferry.gui.commands import Command

_CONTEXT_MENU = (
    (Command.COPY, Command.MOVE, Command.COPY_WITH_OPTIONS, Command.WATCH),
    (Command.COPY_DIRECTLY, Command.COPY_BY_THIRD_SITE),
    (Command.CUT, Command.COPY_TO_CLIPBOARD, Command.PASTE, Command.COPY_PATH),
    (Command.OPEN, Command.VIEW, Command.EDIT, Command.DOWNLOAD, Command.FILE_MANAGER, Command.TERMINAL),
    (Command.PERMISSIONS, Command.GROUP, Command.SIZES, Command.NEW_TAB),
    (Command.NEW_FOLDER, Command.RENAME, Command.DELETE, Command.TRASH),
    (Command.REFRESH,),
)


def add_commands(
    window: QMainWindow, handlers: Mapping[Command, Callable[[], object]], last_widget: QWidget | None
) -> tuple[dict[Command, QAction], QMenu]:
    """Adds the menus and the toolbar to the window, with `last_widget` at the end of the toolbar.

    Returns the action of each command, and the context menu for a right click in a pane.
    """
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
        if entry.only_in_pane:
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        key = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(f"{entry.hint or action.iconText()} ({key})")
        action.triggered.connect(lambda _=False, handler=handlers[command]: handler())
        if entry.menu not in menus:
            menus[entry.menu] = window.menuBar().addMenu(entry.menu)
        containers = (menus[entry.menu], toolbar) if entry.icon else (menus[entry.menu],)
        for container in containers:
            if entry.starts_group and container.actions():
                container.addSeparator()
            container.addAction(action)
        if entry.icon:
            action.setIcon(look.icon(entry.icon))
    if last_widget:
        toolbar.addWidget(last_widget)
    actions[Command.HIDDEN].setCheckable(True)
    actions[Command.OWNERS].setCheckable(True)
    actions[Command.MIGRATE].setCheckable(True)
    context_menu = QMenu(window)
    for group in _CONTEXT_MENU:
        context_menu.addSeparator()
        context_menu.addActions([actions[command] for command in group])
    return actions, context_menu
