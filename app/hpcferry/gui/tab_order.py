"""Makes the Tab key visit widgets in the order in which they appear on the screen.

Qt uses the order in which the widgets were created, so a row that is added later would come last.
"""

from collections.abc import Callable, Iterator

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

_OVERLAP = 3  # pixels by which neighbors may overlap, because a tab bar overlaps its page


def step_focus(window: QWidget, *, forward: bool) -> bool:
    """Moves the keyboard focus to the next or the previous tab stop, and returns True.

    Returns False if the focus is not on a tab stop. The caller then lets Qt choose the widget.
    """
    stops = list(_stops(window))
    focused = window.focusWidget()
    if focused not in stops:
        return False
    step = 1 if forward else -1
    target = stops[(stops.index(focused) + step) % len(stops)]
    target.setFocus(Qt.FocusReason.TabFocusReason if forward else Qt.FocusReason.BacktabFocusReason)
    for area in window.findChildren(QScrollArea):
        area.ensureWidgetVisible(target)
    return True


def _stops(parent: QWidget) -> Iterator[QWidget]:
    shown = [
        child
        for child in parent.children()
        if isinstance(child, QWidget) and child.isVisible() and not child.isWindow()
    ]
    for widget in _in_reading_order(shown):
        if widget.isEnabled() and widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy():
            yield widget
        yield from _stops(widget)


def _in_reading_order(widgets: list[QWidget]) -> list[QWidget]:
    """Orders the widgets column by column if they form columns, and otherwise row by row."""
    for start, length in ((QWidget.x, QWidget.width), (QWidget.y, QWidget.height)):
        if len(bands := _bands(widgets, start, length)) > 1:
            return [widget for band in bands for widget in _in_reading_order(band)]
    return widgets


def _bands(
    widgets: list[QWidget], start: Callable[[QWidget], int], length: Callable[[QWidget], int]
) -> list[list[QWidget]]:
    """Groups the widgets into columns or rows. Widgets that overlap along the given axis are in the same group."""
    bands: list[list[QWidget]] = []
    end = 0
    for widget in sorted(widgets, key=start):
        if not bands or start(widget) >= end - _OVERLAP:
            bands.append([])
        bands[-1].append(widget)
        end = max(end, start(widget) + length(widget))
    return bands
