"""The base class of the dialogs that show a list to work with, such as the trash or the results of a search."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.program.manual import explain_with
from hpcferry.gui.widgets import Heading, place_label


class ListDialog(QDialog):
    """A subclass adds its widgets to `column`, below the heading and `place`. Help opens the manual at `page`."""

    def __init__(
        self, parent: QWidget, title: str, heading: str, size: tuple[int, int], *, page: str, place: str = ""
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(*size)
        explain_with(self, page)
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(20, 20, 20, 16)
        self.column.setSpacing(look.MARGIN)
        top = QVBoxLayout()
        top.setSpacing(2)
        top.addWidget(Heading(heading))
        if place:
            top.addWidget(place_label(place))
        self.column.addLayout(top)
