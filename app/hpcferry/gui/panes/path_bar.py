"""Shows a pane's path as breadcrumb buttons, or as a text field in which the user can type a path."""

from PySide6.QtCore import QEvent, QObject, QSize, Qt, Signal
from PySide6.QtGui import QFontMetrics, QKeyEvent, QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QLineEdit, QMenu, QSizePolicy, QStackedLayout, QToolButton, QWidget

from hpcferry.gui import look
from hpcferry.gui.widgets import Symbol, bold, row, without_mnemonics
from hpcferry.model.files import paths
from hpcferry.model.text import shown

_WIDEST_CRUMB = 180
_ROOM_TO_CLICK = 60


class PathBar(QWidget):
    chosen = Signal(object)  # the path of a crumb
    typed = Signal(str)
    left = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._path = b""
        self.crumbs: list[QToolButton] = []
        self.field = QLineEdit()
        self.field.setAccessibleName("Path")
        self.field.installEventFilter(self)
        self.field.returnPressed.connect(self._submit)
        self._trail = QWidget()
        self._trail.setToolTip("Click beside the path to type one")
        self._row = row(spacing=0)
        self._trail.setLayout(self._row)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self._trail)
        self._pages.addWidget(self.field)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(100, self.field.sizeHint().height() + 2)

    def set_path(self, path: bytes) -> None:
        if path != self._path:
            self._path = path
            self._lay_out()

    def edit(self) -> None:
        self.field.setText(shown(self._path))
        self._pages.setCurrentWidget(self.field)
        self.field.setFocus()
        self.field.selectAll()

    def _submit(self) -> None:
        self._leave()
        self.typed.emit(self.field.text())

    def _leave(self) -> None:
        self.left.emit()
        self._pages.setCurrentWidget(self._trail)

    def _lay_out(self) -> None:
        """Shows a button for each of the last folders of the path that fit. The folders before them go into a menu."""
        while item := self._row.takeAt(0):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()
        self.crumbs = []
        above = paths.lineage(self._path) if self._path else []
        room = self.width() - _ROOM_TO_CLICK
        while above:
            crumb = self._crumb(above[-1])
            room -= crumb.sizeHint().width() + 14
            if room < 0 and self.crumbs:
                break
            self.crumbs.insert(0, crumb)
            above.pop()
        buttons = [self._overflow(above), *self.crumbs] if above else self.crumbs
        for number, crumb in enumerate(buttons):
            if number:
                self._row.addWidget(Symbol(14, look.icon("chevron-right", look.muted)))
            self._row.addWidget(crumb)
        self._row.addStretch()

    def _label(self, path: bytes) -> str:
        name = shown(paths.basename(path) or path)
        width = min(_WIDEST_CRUMB, self.width() - _ROOM_TO_CLICK - look.MARGIN)
        return without_mnemonics(QFontMetrics(bold(self.font())).elidedText(name, Qt.TextElideMode.ElideMiddle, width))

    def _crumb(self, path: bytes) -> QToolButton:
        crumb = _flat_button(self._label(path))
        if path == self._path:
            crumb.setFont(bold(self.font()))
        crumb.clicked.connect(lambda: self.chosen.emit(path))
        return crumb

    def _overflow(self, above: list[bytes]) -> QToolButton:
        button = _flat_button("…")
        button.setAccessibleName("Folders above")
        menu = QMenu(button)
        for path in reversed(above):
            menu.addAction(self._label(path)).triggered.connect(lambda _=False, path=path: self.chosen.emit(path))
        button.clicked.connect(lambda: menu.popup(button.mapToGlobal(button.rect().bottomLeft())))
        return button

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.edit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.key() == Qt.Key.Key_Escape:
            self._leave()
            return True
        # The field stays open if the focus went to its context menu, or to another window to copy a path from there.
        if event.type() == QEvent.Type.FocusOut and self.window().focusWidget() is not self.field:
            self._pages.setCurrentWidget(self._trail)
        return False


def _flat_button(text: str) -> QToolButton:
    button = QToolButton()
    button.setText(text)
    button.setAutoRaise(True)
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return button
