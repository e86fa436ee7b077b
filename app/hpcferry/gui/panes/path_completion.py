"""Offers the names of folders while the user types a path. Tab completes as in a shell."""

import os
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QStringListModel, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QCompleter, QLineEdit, QListView

from hpcferry.gui.bridge import Bridge
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown

_MOST_OFFERED = 200


class PathCompletion(QObject):
    def __init__(self, field: QLineEdit, bridge: Bridge, shown_folder: Callable[[], Location | None]) -> None:
        super().__init__(field)
        self._field = field
        self._bridge = bridge
        self._shown_folder = shown_folder
        self._folder: Location | None = None  # the folder that the names were asked for
        self._names: list[str] | None = None  # None until the site has answered
        self._wants_tab = False
        self._model = QStringListModel(self)
        self._completer = QCompleter(self._model, self)
        self._completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
        self._completer.setWidget(field)
        self._completer.highlighted.connect(field.setText)
        self._completer.activated.connect(self._take)
        self.popup = QListView()
        self.popup.setAccessibleName("Folders that fit the path")
        self.popup.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.popup.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.popup.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self._completer.setPopup(self.popup)
        self.popup.installEventFilter(self)
        field.installEventFilter(self)
        field.textEdited.connect(self._look)

    @property
    def offered(self) -> list[str]:
        return self._model.stringList()

    def _split(self) -> tuple[str, str]:
        """Returns the typed folder with its slash, and the beginning of the name after it."""
        text = self._field.text()
        cut = max(text.rfind("/"), text.rfind(os.sep)) + 1
        return text[:cut], text[cut:]

    def _look(self) -> None:
        def arrived(names: list[bytes]) -> None:
            if folder == self._folder:
                self._names = sorted(map(shown, names), key=str.casefold)
                self._offer()

        self._wants_tab = False
        here = self._shown_folder()
        try:
            folder = here.typed(self._split()[0]) if here else None
        except BadInput:
            folder = None
        if folder != self._folder:
            self._folder, self._names = folder, None
            if folder:
                self._bridge.when(
                    self._bridge.engine.files.subfolders(folder), arrived, lambda _: arrived([]), owner=self
                )
        self._offer()

    def _fitting(self) -> list[str]:
        above, start = self._split()
        names = [name for name in self._names or () if start.startswith(".") or not name.startswith(".")]
        in_any_case = [name for name in names if name.casefold().startswith(start.casefold())]
        exact = [name for name in in_any_case if name.startswith(start)]
        return [f"{above}{name}/" for name in exact or in_any_case]

    def _offer(self) -> None:
        if self._wants_tab and self._names is not None:
            self._complete()
            return
        self._model.setStringList(self._fitting()[:_MOST_OFFERED])
        if self.offered and self._field.isVisible():
            self._completer.complete()
        else:
            self.popup.hide()

    def _complete(self) -> None:
        """Adds as much as all fitting names share. If the site has not answered yet, that happens when it does."""
        if self._names is None:
            self._wants_tab = True
            return
        self._wants_tab = False
        shared = os.path.commonprefix(self._fitting())  # noqa: RUF071 - a part of a name is wanted
        self._take(shared if len(shared) >= len(self._field.text()) else self._field.text())

    def _take(self, text: str) -> None:
        self._field.setText(text)
        self._look()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Hide and watched is self._field:
            self._folder = self._names = None  # the folders may have changed by the next time
            self._wants_tab = False
            self.popup.hide()
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.key() == Qt.Key.Key_Tab:
            self._look()
            self._complete()
            return True
        return False
