"""Makes Tab follow the screen. Qt follows the order in which widgets were made, so a new row would come last."""

from collections.abc import Callable, Iterator

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

_OVERLAP = 3  # tabs reach into their page


def step_focus(window: QWidget, *, forward: bool) -> bool:
    """False if the keyboard is on nothing that Tab stops at, which leaves the choice to Qt."""
    stops, now = list(_stops(window)), window.focusWidget()
    if now not in stops:
        return False
    target = stops[(stops.index(now) + (1 if forward else -1)) % len(stops)]
    target.setFocus(Qt.FocusReason.TabFocusReason if forward else Qt.FocusReason.BacktabFocusReason)
    for area in window.findChildren(QScrollArea):
        area.ensureWidgetVisible(target)
    return True


def _stops(parent: QWidget) -> Iterator[QWidget]:
    shown = [one for one in parent.children() if isinstance(one, QWidget) and one.isVisible() and not one.isWindow()]
    for widget in _as_read(shown):
        if widget.isEnabled() and widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy():
            yield widget
        yield from _stops(widget)


def _as_read(widgets: list[QWidget]) -> list[QWidget]:
    """Column by column where they stand in columns, or else row by row."""
    for start, length in ((QWidget.x, QWidget.width), (QWidget.y, QWidget.height)):
        if len(bands := _bands(widgets, start, length)) > 1:
            return [widget for band in bands for widget in _as_read(band)]
    return widgets


def _bands(
    widgets: list[QWidget], start: Callable[[QWidget], int], length: Callable[[QWidget], int]
) -> list[list[QWidget]]:
    bands, end = list[list[QWidget]](), 0
    for widget in sorted(widgets, key=start):
        if not bands or start(widget) >= end - _OVERLAP:
            bands.append([])
        bands[-1].append(widget)
        end = max(end, start(widget) + length(widget))
    return bands
