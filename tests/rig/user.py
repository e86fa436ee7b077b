"""Using the window as a person does: by keys, clicks and drops."""

import shiboken6
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QLabel, QPlainTextEdit

from hpcferry.gui.panes.dragged_files import DraggedFilesMimeData

PLAIN = Qt.KeyboardModifier.NoModifier


def rows(pane):
    model = pane.table.folder
    return [model.index(row, 0).data() for row in range(model.rowCount())]


def words(widget):
    labels = [label.text() for label in widget.findChildren(QLabel) if label.isVisible()]
    return "\n".join(labels + [box.toPlainText() for box in widget.findChildren(QPlainTextEdit) if box.isVisible()])


class User:
    def __init__(self, qtbot, window):
        self._qtbot = qtbot
        self.window = window
        self.left, self.right = window.panes
        window.show()
        self._activate(window)

    @property
    def details(self):
        return self.window.lower_panel.transfers.details

    def _activate(self, window):
        window.activateWindow()  # there is no window manager to do it
        self.until(lambda: QApplication.activeWindow() is window)

    def until(self, condition, seconds=45):
        results = []

        def is_met():
            results.append(condition())
            return bool(results[-1])

        self._qtbot.waitUntil(is_met, timeout=1000 * seconds)
        return results[-1]

    def quit(self):
        if shiboken6.isValid(self.window):
            self.window.bridge.close(self.window.saved_layout())
            shiboken6.delete(self.window)

    def _open_dialogs(self):
        shown = [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]
        return sorted(shown, key=lambda dialog: dialog.isModal())

    def dialog(self):
        def in_front():
            for dialog in self._open_dialogs()[-1:]:
                dialog.activateWindow()
                return QApplication.activeWindow() is dialog and dialog
            return None

        return self.until(in_front)

    def _focus(self):
        self._activate((self._open_dialogs() or [self.window])[-1])
        return QApplication.focusWidget()

    def press(self, *keys):
        for key in keys:
            QTest.keySequence(self._focus(), QKeySequence(key))

    def enter(self, text):
        self._focus().insert(text)
        self.press("Return")

    def click(self, target, within=None):
        """Clicks a button. `target` is the button itself, or the start of a button's text in the open dialog."""

        def ready():
            found = [target]
            if isinstance(target, str):
                buttons = (within or self.dialog()).findChildren(QAbstractButton)
                found = [button for button in buttons if button.text().replace("&", "").startswith(target)]
            return next((button for button in found if button.isVisible() and button.isEnabled()), None)

        button = self.until(ready)
        QTest.mouseClick(button, Qt.MouseButton.LeftButton, pos=QPoint(8, button.height() // 2))

    def _place_of(self, pane, name):
        self.until(lambda: name in rows(pane))
        return pane.table.visualRect(pane.table.folder.index(rows(pane).index(name), 0)).center()

    def select(self, pane, *names):
        self._activate(self.window)
        for number, name in enumerate(names):
            keys = Qt.KeyboardModifier.ControlModifier if number else PLAIN
            QTest.mouseClick(pane.table.viewport(), Qt.MouseButton.LeftButton, keys, self._place_of(pane, name))

    def drop(self, data, pane, onto=None, keys=PLAIN):
        """Drops `data` on a pane, and returns the drop event.

        Qt cannot be made to start a real drag from inside the program.
        """
        viewport = pane.table.viewport()
        point = self._place_of(pane, onto) if onto else viewport.rect().center()
        rest = (Qt.DropAction.CopyAction | Qt.DropAction.MoveAction, data, Qt.MouseButton.LeftButton, keys)
        for event in (QDragEnterEvent(QPointF(point), *rest), QDropEvent(QPointF(point), *rest)):
            QApplication.sendEvent(viewport, event)
        return event

    def drag(self, name, source, target, **options):
        self.select(source, name)
        return self.drop(DraggedFilesMimeData(source.table.dragged_files), target, **options)

    def job(self, number, state):
        jobs = self.window.lower_panel.jobs.rows
        self.until(lambda: number in jobs and jobs[number].status.state is state)
        return jobs[number]
