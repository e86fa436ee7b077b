"""Builds the menus and the toolbar from the table of commands."""

from collections.abc import Callable, Mapping, Sequence

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QMainWindow, QMenu, QSizePolicy, QToolBar, QToolButton, QWidget

from hpcferry.gui import look
from hpcferry.gui.commands import Command
from hpcferry.gui.widgets import without_mnemonics

_Groups = Sequence[Sequence[Command]]

_WAYS_TO_COPY = (
    (Command.COPY_WITH_OPTIONS, Command.COPY_DIRECTLY, Command.COPY_BY_THIRD_SITE),
    (Command.WATCH, Command.DOWNLOAD),
)
_RARER_COMMANDS = (
    (Command.OPEN, Command.NEW_TAB, Command.FILE_MANAGER, Command.TERMINAL),
    (Command.PERMISSIONS, Command.GROUP, Command.SIZES, Command.COPY_PATH),
    (Command.TRASH, Command.REFRESH),
)
# Each group of the right-click menu has its commands, and then the title and the contents of a submenu.
_CONTEXT_MENU: Sequence[tuple[Sequence[Command], str, _Groups]] = (
    ((Command.COPY, Command.MOVE), "Other &ways to copy", _WAYS_TO_COPY),
    ((Command.VIEW, Command.EDIT, Command.RENAME, Command.DELETE), "", ()),
    ((Command.CUT, Command.COPY_TO_CLIPBOARD, Command.PASTE), "", ()),
    ((Command.NEW_FOLDER,), "M&ore", _RARER_COMMANDS),
)
_TOOLBAR = (Command.MOVE, Command.COMPARE, Command.WATCH, Command.NEW_FOLDER, Command.DELETE)
_CHECKABLE = (Command.HIDDEN, Command.OWNERS, Command.MIGRATE, Command.SIDEBAR)
# On macOS these go to the application's menu. Qt would otherwise guess that from the text of each command.
_MENU_ROLES = {
    Command.SETTINGS: QAction.MenuRole.PreferencesRole,
    Command.QUIT: QAction.MenuRole.QuitRole,
    Command.ABOUT: QAction.MenuRole.AboutRole,
}
_WIDEST_DESTINATION = 140


def add_commands(window: QMainWindow, handlers: Mapping[Command, Callable[[], object]]) -> dict[Command, QAction]:
    """Adds the menus to the window, and returns the action of each command."""
    menus: dict[str, QMenu] = {}
    actions = {}
    for command in Command:
        entry = command.value
        action = actions[command] = QAction(entry.text, window, checkable=command in _CHECKABLE)
        action.setMenuRole(_MENU_ROLES.get(command, QAction.MenuRole.NoRole))
        action.setShortcuts([QKeySequence(key) for key in entry.keys])
        if entry.only_in_pane:
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        key = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(f"{entry.hint or action.iconText()} ({key})")
        action.triggered.connect(lambda _=False, handler=handlers[command]: handler())
        if entry.menu not in menus:
            menus[entry.menu] = window.menuBar().addMenu(entry.menu)
        elif entry.starts_group:
            menus[entry.menu].addSeparator()
        menus[entry.menu].addAction(action)
        if entry.icon:
            action.setIcon(look.icon(entry.icon))
    return actions


def show_context_menu(window: QWidget, actions: Mapping[Command, QAction], point: QPoint) -> None:
    """Offers only what can be done with the selection. With all commands, the menu would fill a small screen."""

    def possible(group: Sequence[Command]) -> list[Command]:
        return [command for command in group if actions[command].isEnabled()]

    menu = QMenu(window)
    for commands, title, groups in _CONTEXT_MENU:
        menu.addSeparator()
        menu.addActions([actions[command] for command in possible(commands)])
        if any(inside := [possible(group) for group in groups]):
            menu.addMenu(_menu(menu, actions, inside)).setText(title)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    menu.popup(point)


def _menu(parent: QWidget, actions: Mapping[Command, QAction], groups: _Groups) -> QMenu:
    menu = QMenu(parent)
    for group in groups:
        menu.addSeparator()
        menu.addActions([actions[command] for command in group])
    return menu


class Toolbar(QToolBar):
    """The most used commands. The first button says where a copy goes, and its arrow offers the other ways to copy."""

    def __init__(self, actions: Mapping[Command, QAction]) -> None:
        super().__init__("Commands")
        self._copy = actions[Command.COPY]
        self._delete = actions[Command.DELETE]
        self._fitted_to = 0, "", ""
        actions[Command.MOVE].setIconText("Move")
        self.setIconSize(QSize(look.ICON, look.ICON))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.copy_button = QToolButton()
        self.copy_button.setObjectName("primary")
        self.copy_button.setToolTip(self._copy.toolTip())
        self.copy_button.setToolButtonStyle(self.toolButtonStyle())
        self.copy_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.copy_button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        self.copy_button.setMenu(_menu(self, actions, _WAYS_TO_COPY))
        self.copy_button.clicked.connect(lambda: self._copy.trigger())
        self.addWidget(self.copy_button)
        self.addActions([actions[command] for command in _TOOLBAR])
        space = QWidget()
        space.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.addWidget(space)
        self.addAction(actions[Command.FIND])

    def show_destination(self, name: str, *, is_on_the_right: bool) -> None:
        fitted = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, _WIDEST_DESTINATION)
        self.copy_button.setText(f"Copy to {without_mnemonics(fitted)}" if name else "Copy")
        self.copy_button.setIcon(look.icon("arrow-right" if is_on_the_right else "arrow-left", look.on_accent))
        self.copy_button.setEnabled(self._copy.isEnabled())
        self._fit_buttons()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_buttons()
        super().resizeEvent(event)

    def _fit_buttons(self) -> None:
        """In a narrow window, the last buttons lose their text. Qt would hide them."""
        if (room := (self.width(), self.copy_button.text(), self._delete.text())) == self._fitted_to:
            return
        self._fitted_to = room
        buttons = [each for each in map(self.widgetForAction, self.actions()[1:]) if isinstance(each, QToolButton)]
        for button in buttons:
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        while buttons and self.sizeHint().width() > self.width():
            buttons.pop().setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
