"""Divides the window's height between the panes and the lower panel."""

from collections.abc import Callable

from PySide6.QtCore import QByteArray, QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QWidget

_USUAL_SHARE = 0.42
_LARGEST_SHARE = 0.62


class Levels(QSplitter):
    """The lower panel is as tall as its content, up to a share of the window, until the user drags its edge.

    A double click on that edge makes it follow its content again.

    `wanted` returns the height of that content, and whether the content needs more than the usual share.
    """

    def __init__(self, upper: QWidget, lower: QWidget, wanted: Callable[[], tuple[int, bool]]) -> None:
        super().__init__(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        self._wanted = wanted
        self.chosen_height: int | None = None
        self._is_restoring = False  # sizes are known only once the window is shown
        self._timer = QTimer(self, singleShot=True, interval=30)  # by then, new rows know their height
        self._timer.timeout.connect(self.fit)
        self.addWidget(upper)
        self.addWidget(lower)
        self.setStretchFactor(0, 1)
        self.handle(1).installEventFilter(self)
        self.splitterMoved.connect(self._keep_height)

    def restore_height(self, state: QByteArray) -> None:
        """Takes the height from a layout of the first release, which stored the splitter's own state."""
        if self.restoreState(state):
            self.setHandleWidth(1)
            self._is_restoring = True

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseButtonDblClick:
            self.chosen_height = None
            self.fit_soon()
        return False

    def _keep_height(self) -> None:
        self.chosen_height = self.sizes()[1]

    def fit_soon(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def fit(self) -> None:
        if self._is_restoring:
            if not self.isVisible():
                return
            self._is_restoring = False
            self._keep_height()
        height, needs_room = self._wanted()
        total = self.height() - self.handleWidth()
        height = min(height, int(total * (_LARGEST_SHARE if needs_room else _USUAL_SHARE)))
        if self.chosen_height is not None:
            height = max(height, self.chosen_height) if needs_room else self.chosen_height
        if height != self.sizes()[1]:
            self.setSizes([total - height, height])

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.fit_soon()
