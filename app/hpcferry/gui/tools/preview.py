"""Shows a preview of a file. For a text file, only the displayed page is read."""

import re
from collections.abc import Callable
from concurrent.futures import Future

from PySide6.QtCore import QBuffer, QByteArray, Qt, QTimer
from PySide6.QtGui import QFontDatabase, QImage, QImageReader, QPainter, QPaintEvent, QTextCursor
from PySide6.QtWidgets import QCheckBox, QDialog, QPlainTextEdit, QStackedLayout, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.widgets import ElidedLabel, Heading, Paragraph, Symbol, icon_button, row, text_button
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.model.files.file_types import format_of, is_program
from hpcferry.model.files.locations import Location
from hpcferry.model.files.search import Excerpt
from hpcferry.model.text import shown, shown_text, size_text, time_text

PAGE = 32 << 10
LARGEST_PICTURE = 30_000_000
FOLLOW_MILLISECONDS = 2000
_HEX_BYTES = 4096
_PICTURES = (b".png", b".jpg", b".jpeg", b".gif", b".bmp", b".svg", b".ppm")
_PIXEL_FORMATS = (b"\x89PNG", b"\xff\xd8", b"GIF8", b"BM", b"P3", b"P6")
# An SVG can refer to other files. If such a file is on a network share, Windows sends the user's login to that server.
_EXTERNAL_REFERENCE = re.compile(rb"""\0|<!ENTITY|href\s*=\s*["'](?!#|data:|https?://)""")
_LOGS = (b".log", b".out", b".err")


class _Picture(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()

    def paintEvent(self, event: QPaintEvent) -> None:
        size = self.image.size().boundedTo(self.image.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
        area = self.rect().adjusted(0, 0, size.width() - self.width(), size.height() - self.height())
        area.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.fillRect(area, Qt.GlobalColor.white)  # plots are often black on a transparent background
            painter.drawImage(area, self.image)


class _NotTextPage(QWidget):
    """Says what a file is, if it is neither text nor a picture, and offers what can be done with it."""

    def __init__(self, open_with_system: Callable[[], object], show_bytes: Callable[[], object]) -> None:
        super().__init__()
        self._heading = Heading()
        self._advice = Paragraph()
        self._open_button = text_button("", open_with_system)
        buttons = row(self._open_button, text_button("Show the &bytes", show_bytes))
        buttons.insertStretch(0)
        buttons.addStretch()
        column = QVBoxLayout(self)
        column.setSpacing(12)
        column.addStretch()
        column.addWidget(Symbol(56, look.icon("file-outline", look.muted)), 0, Qt.AlignmentFlag.AlignHCenter)
        for label in (self._heading, self._advice):
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
            column.addWidget(label)
        column.addLayout(buttons)
        column.addStretch()

    def describe(self, file: Location, excerpt: Excerpt) -> None:
        name = paths.basename(file.path)
        start = b"" if excerpt.offset else excerpt.data
        can_open = not is_program(name, start)
        known = format_of(name, start)
        self._heading.setText(f"This file is in the {known} format" if known else "This file is not text")
        self._advice.setText(
            "HPC Ferry cannot show it, but a program on this computer may."
            if can_open
            else "It is a program, so HPC Ferry does not open it."
        )
        self._open_button.setText(f"Download {size_text(excerpt.entry.size)} and &open" if file.site else "&Open")
        self._open_button.setVisible(can_open)


class Preview(QDialog):
    def __init__(self, parent: QWidget, bridge: Bridge, file: Location, open_with_system: Callable[[], object]) -> None:
        super().__init__(parent)
        self._bridge = bridge
        self._file = file
        name = paths.basename(file.path).lower()
        self._work = Future[Excerpt]()
        self._offset = 0
        self._wants_bytes = False
        self._open_with_system = open_with_system
        self._not_text = _NotTextPage(self._open_and_close, self._show_bytes)
        self.setWindowTitle(shown(paths.basename(file.path)).replace("[*]", "[*][*]"))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(860, 560)
        explain_with(self, "window.md#viewing-and-editing")
        self.text = QPlainTextEdit(readOnly=True)
        self.picture = _Picture()
        self.status = ElidedLabel("Reading…", look.muted)
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.text.setAccessibleName("Contents")
        self.text.setTabChangesFocus(True)
        self.follow = QCheckBox("&Show new lines as they are written")
        self._page_buttons = [
            icon_button("page-first", "First page", lambda: self._show_page(0)),
            icon_button("chevron-left", "Previous page", lambda: self._show_page(max(0, self._offset - PAGE))),
            icon_button("chevron-right", "Next page", lambda: self._show_page(self._offset + PAGE)),
            icon_button("page-last", "Last page", lambda: self._show_page(-PAGE)),
        ]
        self._lay_out()
        self.follow.toggled.connect(self._follow_end)
        timer = QTimer(self)
        timer.timeout.connect(self._follow_end)
        timer.start(FOLLOW_MILLISECONDS)
        self.finished.connect(lambda: self._work.cancel())
        if name.endswith(_PICTURES):
            self._read(0, 0, self._check_picture_size)
        else:
            self._show_page(-PAGE if name.endswith(_LOGS) else 0)

    def _lay_out(self) -> None:
        self._pages = QStackedLayout()
        self._pages.addWidget(self.text)
        self._pages.addWidget(self.picture)
        self._pages.addWidget(self._not_text)
        column = QVBoxLayout(self)
        column.addLayout(self._pages, 1)
        column.addLayout(
            row(self.status, *self._page_buttons, self.follow, text_button("Close", self.reject), grow=self.status)
        )

    def _read(self, offset: int, size: int, then: Callable[[Excerpt], None]) -> None:
        def failed(error: FerryError) -> None:
            if not work.cancelled() and self.isVisible():
                self.follow.setChecked(False)
                self.status.color = look.bad
                self.status.setText(str(error))

        self._work.cancel()
        work = self._work = self._bridge.engine.files.excerpt(self._file, offset, size)
        self._bridge.when(work, then, failed, owner=self)

    def _open_and_close(self) -> None:
        self._open_with_system()
        self.accept()

    def _show_bytes(self) -> None:
        self._wants_bytes = True
        self._show_page(self._offset)

    def _show_page(self, offset: int) -> None:
        if offset >= 0:
            self.follow.setChecked(False)
        self._read(offset, PAGE, lambda excerpt: self._show_text(excerpt, at_end=offset < 0))

    def _follow_end(self) -> None:
        if self.follow.isChecked() and self._work.done():
            self._show_page(-PAGE)

    def _show_text(self, excerpt: Excerpt, *, at_end: bool) -> None:
        data = excerpt.data
        entry = excerpt.entry
        self._offset = excerpt.offset
        binary = b"\0" in data or bool(not excerpt.offset and format_of(b"", data) and not data.isascii())
        shows_contents = self._wants_bytes or not binary
        self._not_text.describe(self._file, excerpt)
        self._pages.setCurrentWidget(self.text if shows_contents else self._not_text)
        for widget in (*self._page_buttons, self.follow):
            widget.setVisible(shows_contents or bool(excerpt.offset))
        text = (
            _hex(data[:_HEX_BYTES], excerpt.offset)
            if binary
            else shown_text(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        )
        if text != self.text.toPlainText():
            self.text.setPlainText(text)
            self.text.moveCursor(QTextCursor.MoveOperation.End if at_end else QTextCursor.MoveOperation.Start)
        end = excerpt.offset + len(data)
        to_start, earlier, later, to_end = self._page_buttons
        for button in (to_start, earlier):
            button.setEnabled(bool(excerpt.offset))
        for button in (later, to_end):
            button.setEnabled(end < entry.size)
        if binary:
            part = "not text"
        elif end == entry.size:
            part = "showing the end" if excerpt.offset else "showing all"
        else:
            part = f"showing from {size_text(excerpt.offset)} on" if excerpt.offset else "showing the start"
        self.status.color = look.muted
        self.status.setText(f"{size_text(entry.size)}, modified {time_text(entry.mtime)} · {part}")

    def _check_picture_size(self, excerpt: Excerpt) -> None:
        for widget in (*self._page_buttons, self.follow):
            widget.hide()
        if excerpt.entry.size > LARGEST_PICTURE:
            self.status.setText(f"Pictures over {size_text(LARGEST_PICTURE)} are not shown. Copy it to this computer.")
        else:
            self._read(0, excerpt.entry.size, self._show_picture)

    def _show_picture(self, excerpt: Excerpt) -> None:
        buffer = QBuffer()
        buffer.setData(QByteArray(excerpt.data))
        reader = QImageReader(buffer)
        is_drawing = not excerpt.data.startswith(_PIXEL_FORMATS)
        is_unsafe = is_drawing and _EXTERNAL_REFERENCE.search(excerpt.data)
        if is_unsafe or (image := reader.read()).isNull():
            self.status.setText("This cannot be read as a picture.")
            return
        self.picture.image = image
        self._pages.setCurrentWidget(self.picture)
        self.status.setText(f"{size_text(excerpt.entry.size)}, {image.width()} by {image.height()} pixels")


def _hex(data: bytes, offset: int) -> str:
    lines = []
    for start in range(0, len(data), 16):
        part = data[start : start + 16]
        characters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in part)
        lines.append(f"{offset + start:010x}  {part.hex(' '):<48} {characters}")
    return "\n".join(lines)
