"""The cards that the wizard's pages are made of."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QIcon, QPainter, QPaintEvent
from PySide6.QtWidgets import QHBoxLayout, QLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.migration.page import heading, stacked
from hpcferry.gui.painting import fill_rounded
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.transfers.route_label import RouteLabel
from hpcferry.gui.widgets import HintLabel, Paragraph, Symbol, breakable, row
from hpcferry.model.files.locations import site_label

PADDING = look.MARGIN + 4
_TINT = look.TINT / 2  # a large area needs less color than a label

Tip = tuple[str, str, str]  # the name of an icon, a title, and a text


class Card(QWidget):
    """A rounded box around parts that lie below each other."""

    def __init__(self, *parts: QWidget | QLayout) -> None:
        super().__init__()
        self._color: look.Color | None = None
        self.column = stacked(*parts, spacing=look.GAP)
        self.column.setContentsMargins(PADDING, PADDING, PADDING, PADDING)
        self.setLayout(self.column)

    def tint(self, color: look.Color | None) -> None:
        self._color = color
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(self._color() if self._color else look.line())
            if self._color:
                painter.setBrush(look.faded(self._color(), _TINT))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), look.GAP, look.GAP)


class StateCard(Card):
    """Says in large letters how things stand, with the buttons for the next step beside that."""

    def __init__(self, *buttons: QWidget) -> None:
        super().__init__()
        self._symbol = Symbol(44)
        self.title = heading("", 1.3)
        self._text = Paragraph()
        line = row(self._symbol, *buttons, spacing=look.MARGIN)
        line.insertLayout(1, stacked(self.title, self._text), 1)
        self.column.addLayout(line)

    def show_state(self, icon: str, color: look.Color, title: str, text: str) -> None:
        self._symbol.set_icon(look.icon(icon, color))
        self.title.setText(title)
        self._text.setText(text)
        self.tint(color if color in (look.good, look.caution, look.bad) else None)


class Tips(QWidget):
    """Short explanations side by side. They have a grey background, because there is nothing to click in them."""

    def __init__(self, title: str, *tips: Tip) -> None:
        super().__init__()
        columns = QHBoxLayout()
        columns.setSpacing(2 * look.MARGIN)
        for icon, name, text in tips:
            tip = stacked(titled(look.icon(icon, look.accent), name), HintLabel(text), spacing=look.GAP)
            tip.addStretch()
            columns.addLayout(tip, 1)
        whole = stacked(heading(title, color=look.muted), columns, spacing=look.MARGIN)
        whole.setContentsMargins(PADDING, PADDING, PADDING, PADDING)
        self.setLayout(whole)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            fill_rounded(painter, self.rect(), look.side(), look.GAP)


class SiteLabel(RouteLabel):
    """A site's name in the site's color, and a path after it."""

    def __init__(self, sites: KnownSites, site: str | None = None, path: str = "") -> None:
        super().__init__()
        self._known_sites = sites
        self.show_site(site, path)

    def show_site(self, site: str | None, path: str = "") -> None:
        name = site_label(site)
        self.show_route(f"{name}:{path}" if path else name, [(name, self._known_sites.color_of(site))], "", path)


def titled(icon: QIcon, title: str, *beside: QWidget) -> QHBoxLayout:
    """Returns the first line of a card: an icon, a title, and other widgets at the right end."""
    line = row(Symbol(22, icon), heading(title), *beside, spacing=look.GAP)
    line.insertStretch(2, 1)
    return line


def figure(value: str, title: str, detail: str, color: look.Color = look.ink) -> Card:
    """Returns a card that shows one large number."""
    card = Card(stacked(HintLabel(title), heading(value, 1.5, color), HintLabel(breakable(detail)), spacing=2))
    card.column.addStretch()
    return card
