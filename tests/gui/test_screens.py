"""Every screen can be read: no text is cut off, each control has a name, and the colors have enough contrast."""

import itertools

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QColor
from PySide6.QtWidgets import QAbstractButton, QComboBox, QLabel, QLineEdit, QPushButton, QWidget

from hpcferry.demo.centers import practice_centers
from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.program.manual import anchor_of, page_for
from hpcferry.gui.transfers.route_label import RouteLabel
from hpcferry.gui.widgets import ElidedLabel, Paragraph
from hpcferry.gui.window import Window
from hpcferry.system.shipped import manual_folder
from tests.rig.screens import TOURS, settle
from tests.rig.user import User

ROOM_AROUND_A_PLACEHOLDER = 16


def has_too_wide_a_word(label):
    area = label.fontMetrics().boundingRect(label.rect(), Qt.TextFlag.TextWordWrap, label.text())
    return label.textFormat() is Qt.TextFormat.PlainText and area.width() > label.width()


def cut_text(widget):
    """Returns the text that does not fit. Names and paths may be shortened in their middle."""
    match widget:
        case ElidedLabel():
            return widget.is_cut_at_its_end and widget.text()
        case RouteLabel():
            return None
        case QLabel() if widget.wordWrap():
            return (
                widget.heightForWidth(widget.width()) > widget.height() or has_too_wide_a_word(widget)
            ) and widget.text()
        case QLabel() | QAbstractButton():
            return widget.sizeHint().width() > widget.width() and widget.text()
        case QLineEdit() if not widget.text():
            needed = widget.fontMetrics().horizontalAdvance(widget.placeholderText()) + ROOM_AROUND_A_PLACEHOLDER
            return needed > widget.width() and widget.placeholderText()
    return None


def is_covered_by_a_button(label):
    buttons = label.parent().findChildren(QAbstractButton, options=Qt.FindChildOption.FindDirectChildrenOnly)
    return any(button.isVisible() and button.geometry().intersects(label.geometry()) for button in buttons)


def lacks_name(widget):
    is_control = isinstance(widget, QAbstractButton) or widget.focusPolicy() & Qt.FocusPolicy.TabFocus
    if not is_control or widget.focusProxy() or isinstance(widget.parent(), QComboBox | QLineEdit):
        return False
    return not QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)


def is_in_the_manual(page):
    file, _, anchor = page.partition("#")
    lines = (manual_folder() / file).read_text("utf-8").splitlines()
    return not anchor or anchor in [anchor_of(line.lstrip("# ")) for line in lines if line.startswith("#")]


def faults_in(screen):
    if screen.width() > 1280 or screen.height() > 720:
        yield f"larger than a small screen: {screen.size().toTuple()}"
    if not is_in_the_manual(page_for(screen)):
        yield f"no such page in the manual: {page_for(screen)}"
    for widget in screen.findChildren(QWidget):
        if widget.isVisible() and widget.window() is screen:
            if text := cut_text(widget):
                yield f"cut off: {text}"
            if isinstance(widget, QLabel) and widget.text() and is_covered_by_a_button(widget):
                yield f"covered by a button: {widget.text()}"
            if lacks_name(widget):
                yield f"no name: {type(widget).__name__} in {type(widget.parent()).__name__}"


@pytest.mark.parametrize("tour", TOURS)
def test_no_text_is_cut_off_and_each_control_has_a_name(qtbot, stack, quick_probes, monkeypatch, tour):
    monkeypatch.setattr("tests.rig.screens.MANY_JOBS", 20)  # more jobs would only repeat the same row
    demo = stack.enter_context(practice_centers())
    user = User(qtbot, Window(Bridge(demo.ssh_config, demo.home), {}, demo.start, demo=demo.networks))
    stack.callback(user.quit)
    user.window.resize(1280, 720)
    user.until(lambda: user.left.location and user.right.location)
    faults = [f"{name}: {fault}" for name, screen in tour(user.window) for fault in faults_in(screen)]
    assert not faults, "\n".join(faults)


def test_the_check_finds_cut_text_and_a_missing_name(qtbot):
    screen = QWidget()
    qtbot.addWidget(screen)
    labels = ElidedLabel("a long hint"), Paragraph("many words " * 9), Paragraph("one_long_word")
    for number, widget in enumerate((*labels, QPushButton("A long label"), QLineEdit())):
        widget.setParent(screen)
        widget.setFixedSize(40, 20)
        widget.move(0, min(number, 2) * 20)
    screen.show()
    settle()
    assert [fault[:12] for fault in faults_in(screen)] == [
        "cut off: a l",
        "cut off: man",
        "cut off: one",
        "covered by a",
        "cut off: A l",
        "no name: QLi",
    ]


def luminance(color):
    parts = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in color.getRgbF()[:3]]
    return 0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2]


def contrast(first, second):
    darker, lighter = sorted(luminance(QColor(color)) for color in (first, second))
    return (lighter + 0.05) / (darker + 0.05)


def tinted(background, color):
    pairs = zip(QColor(background).getRgbF(), QColor(color).getRgbF(), strict=True)
    return QColor.fromRgbF(*(below + look.TINT * (above - below) for below, above in pairs))


@pytest.mark.parametrize("colors", [look.LIGHT, look.DARK], ids=["light", "dark"])
def test_the_colors_have_the_contrast_of_wcag_aa(colors):
    hues = [hue.value[colors is look.DARK] for hue in look.Hue]
    texts = colors.text, colors.muted, colors.accent, colors.good, colors.caution, colors.bad, *hues
    pairs = [*itertools.product(texts, (colors.surface, colors.side, colors.hover, colors.selection))]
    pairs += [(text, tinted(colors.surface, text)) for text in texts]
    pairs.append((colors.on_accent, colors.accent_fill))
    assert [pair for pair in pairs if contrast(*pair) < 4.5] == []
    assert min(contrast(colors.outline, background) for background in (colors.surface, colors.side)) >= 3
