"""Shows the manual without a network, at the page that explains the current screen."""

import re
from pathlib import Path

from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QImage, QTextCharFormat, QTextCursor, QTextDocument, QTextTable
from PySide6.QtWidgets import QDialog, QLineEdit, QTextBrowser, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.widgets import icon_button, row, text_button
from hpcferry.system.shipped import manual_folder

FIRST_PAGE = "index.md"
_PAGE_PROPERTY = "manual_page"
_PICTURE_WIDTH = 760


def explain_with(widget: QWidget, page: str) -> None:
    """Names the page that Help opens while the focus is in this widget, as in "sync.md#filters"."""
    widget.setProperty(_PAGE_PROPERTY, page)


def page_for(widget: QWidget | None) -> str:
    while widget and not widget.property(_PAGE_PROPERTY):
        widget = widget.parentWidget()
    return str(widget.property(_PAGE_PROPERTY)) if widget else FIRST_PAGE


def anchor_of(heading: str) -> str:
    """Returns the name by which links lead to a heading. These are GitHub's rules."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


class ManualDialog(QDialog):
    def __init__(self, parent: QWidget, page: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("HPC Ferry manual")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(QSize(880, 700).boundedTo(self.screen().availableSize() * 0.9))
        self.text = QTextBrowser(openLinks=False)
        self.text.setFrameShape(QTextBrowser.Shape.NoFrame)
        self.text.setAccessibleName("Manual")
        self.text.anchorClicked.connect(self._follow)
        self._visited: list[QUrl] = []
        self._back = icon_button("arrow-left", "Back", self._go_back)
        self.search = QLineEdit(placeholderText="Find on this page", clearButtonEnabled=True)
        self.search.setAccessibleName("Find on this page")
        self.search.setMaximumWidth(260)
        self.search.returnPressed.connect(self._find_next)
        contents = text_button("&Contents", lambda: self.open_page(FIRST_PAGE))
        contents.setAutoDefault(False)
        top = row(self._back, contents, self.search)
        top.insertStretch(2)
        column = QVBoxLayout(self)
        column.addLayout(top)
        column.addWidget(self.text)
        self.text.setFocus()
        self.open_page(page)

    def open_page(self, page: str) -> None:
        self._follow(QUrl.fromLocalFile(f"{manual_folder()}/").resolved(QUrl(page)))

    def _follow(self, link: QUrl) -> None:
        url = self._visited[-1].resolved(link) if self._visited else link
        if url.isLocalFile():
            self._visited.append(url)
            self._show(url)
        else:
            QDesktopServices.openUrl(url)

    def _go_back(self) -> None:
        self._visited.pop()
        self._show(self._visited[-1])

    def _show(self, url: QUrl) -> None:
        path = Path(url.toLocalFile())
        document = QTextDocument(self.text, documentMargin=look.MARGIN, defaultFont=self.font())
        document.setMarkdown(path.read_text("utf-8"), QTextDocument.MarkdownFeature.MarkdownDialectGitHub)
        _format_blocks(document)
        _add_pictures(document, path.parent, self.devicePixelRatioF())
        self.text.setDocument(document)
        self.text.scrollToAnchor(url.fragment())
        self._back.setEnabled(len(self._visited) > 1)

    def _find_next(self) -> None:
        if not self.text.find(self.search.text()):
            self.text.moveCursor(QTextCursor.MoveOperation.Start)
            self.text.find(self.search.text())


def _format_blocks(document: QTextDocument) -> None:
    """Qt's reader gives headings no anchors, and leaves little space anywhere."""
    for number in range(document.blockCount()):
        block = document.findBlockByNumber(number)
        cursor, layout = QTextCursor(block), block.blockFormat()
        if layout.headingLevel():
            layout.setTopMargin(18)
            layout.setBottomMargin(8)
            anchor = QTextCharFormat()
            anchor.setAnchor(True)
            anchor.setAnchorNames([anchor_of(block.text())])
            cursor.movePosition(QTextCursor.MoveOperation.EndOfBlock, QTextCursor.MoveMode.KeepAnchor)
            cursor.mergeCharFormat(anchor)
        elif layout.hasProperty(layout.Property.BlockCodeFence):
            layout.setBackground(look.side())
            layout.setNonBreakableLines(False)
        cursor.setBlockFormat(layout)
    for table in document.rootFrame().childFrames():
        if isinstance(table, QTextTable):
            form = table.format()
            form.setCellPadding(6)
            form.setBorderBrush(look.line())
            form.setBorderStyle(form.BorderStyle.BorderStyle_Solid)
            form.setBorderCollapse(False)
            form.setBorder(0.5)
            form.setCellSpacing(0)
            form.setTopMargin(look.GAP)
            form.setBottomMargin(look.MARGIN)
            table.setFormat(form)


def _add_pictures(document: QTextDocument, folder: Path, scale: float) -> None:
    for name in {each.toImageFormat().name() for each in document.allFormats() if each.isImageFormat()}:
        picture = QImage(folder / name)
        picture = picture.scaledToWidth(int(_PICTURE_WIDTH * scale), Qt.TransformationMode.SmoothTransformation)
        picture.setDevicePixelRatio(scale)
        document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), picture)
