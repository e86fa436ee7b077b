"""A field for an optional date, which the user types or picks from a calendar.

Qt's own date field does not fit, because the user cannot type into it while it is empty.
"""

import datetime

from PySide6.QtCore import QDate, Signal
from PySide6.QtWidgets import QCalendarWidget, QLineEdit, QMenu, QWidget, QWidgetAction

from hpcferry.gui.widgets import icon_button, row
from hpcferry.model.errors import BadInput
from hpcferry.model.migration.days import day_text, parse_day


class DayField(QWidget):
    chosen = Signal(object)  # a date, or None
    failed = Signal(object)  # a FerryError

    def __init__(self, name: str) -> None:
        super().__init__()
        self._day: datetime.date | None = None
        self.field = QLineEdit(placeholderText="For example, 31.01.2027")
        self.field.setAccessibleName(name)
        self.field.editingFinished.connect(self._typed)
        self._menu = QMenu(self)
        self._calendar = QCalendarWidget()
        self._calendar.setVerticalHeaderFormat(QCalendarWidget.VerticalHeaderFormat.NoVerticalHeader)
        self._calendar.clicked.connect(self._picked)
        self._calendar.activated.connect(self._picked)
        holder = QWidgetAction(self._menu)
        holder.setDefaultWidget(self._calendar)
        self._menu.addAction(holder)
        self.setLayout(
            row(self.field, icon_button("calendar-month-outline", "Calendar", self._open_calendar), spacing=2)
        )

    def show_day(self, day: datetime.date | None) -> None:
        self._day = day
        self.field.setText(day_text(day) if day else "")

    def _open_calendar(self) -> None:
        day = self._day or datetime.date.today()
        self._calendar.setSelectedDate(QDate(day.year, day.month, day.day))
        self._menu.popup(self.mapToGlobal(self.rect().bottomLeft()))
        self._calendar.setFocus()

    def _picked(self, day: QDate) -> None:
        self._menu.close()
        self._choose(datetime.date(day.year(), day.month(), day.day()))

    def _typed(self) -> None:
        try:
            self._choose(parse_day(self.field.text()))
        except BadInput as error:
            self.show_day(self._day)
            self.failed.emit(error)

    def _choose(self, day: datetime.date | None) -> None:
        before = self._day
        self.show_day(day)
        if day != before:
            self.chosen.emit(day)
