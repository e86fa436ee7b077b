"""The dialog "Copy with options", which previews the files that the chosen options take."""

import dataclasses
import re
from collections.abc import Mapping

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.conflict_choice import ConflictChoice
from hpcferry.gui.dialogs.list_dialog import ListDialog
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.routine.filters import FilterChooser
from hpcferry.gui.tools.search import Results
from hpcferry.gui.widgets import HintLabel, row, text_button
from hpcferry.model.errors import FerryError
from hpcferry.model.files.permissions import LIKE_DESTINATION
from hpcferry.model.files.search import Totals
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.filters import patterns_in
from hpcferry.model.jobs.request import Action, Request, Route, Verify
from hpcferry.model.jobs.saved import policies_for, usual_policy
from hpcferry.model.text import counted, size_text

_TYPING_MILLISECONDS = 400  # the preview waits this long after a change, so that it does not start for each letter
_ROUTES = {"Automatic": Route.AUTO, "Through this computer": Route.STREAM}
_ROUTES_BETWEEN_SITES = _ROUTES | {
    "In parts (loads), one VPN at a time": Route.HOP,
    "Directly between the centers": Route.DIRECT,
}
_LINKS = {"Copy only the link, not its data": False, "Copy the data that a link leads to": True}
_PERMISSIONS = {
    "Same as the originals": "",
    "Like the destination folder": LIKE_DESTINATION,
    "The group may read": "g+rX",
    "The group may read and write": "g+rwX",
    "Only for me": "go=",
}
_CHECKS = {"By checksum": Verify.CHECKSUM, "By size only": Verify.SIZE}


def _choice(choices: Mapping[str, object]) -> QComboBox:
    box = QComboBox()
    box.addItems(list(choices))
    return box


def _pattern_box(placeholder: str) -> QPlainTextEdit:
    box = QPlainTextEdit(placeholderText=placeholder, tabChangesFocus=True)
    box.setFixedHeight(3 * box.fontMetrics().lineSpacing() + 14)
    return box


def _summary(totals: Totals) -> str:
    if not totals.files:
        return "No file matches."
    return f"{counted(totals.files, 'file')}, {size_text(totals.size)}."


def _looks_like_several(pattern: str) -> bool:
    """Recognizes lines such as "*.nc, *.log", which other programs read as a list of patterns."""
    return sum("*" in part for part in re.split(r"[,; ]+", pattern)) > 1


class CopyOptionsDialog(ListDialog):
    """`request` is the plain copy that the options are added to."""

    def __init__(self, parent: QWidget, bridge: Bridge, request: Request) -> None:
        heading, place = f"Copy {request.title}", f"into {request.destination}"
        super().__init__(
            parent, "Copy with options", heading, (1000, 540), page="window.md#copy-with-options", place=place
        )
        self._bridge = bridge
        self._plain = request
        self.only = _pattern_box("One pattern per line, such as *.nc")
        self.leave_out = _pattern_box("One pattern per line, such as *.tmp")
        self.list_file = QLineEdit(placeholderText="A file with one path per line")
        self.filter = FilterChooser(bridge, request.filter_sets)
        self.filter.setMaximumWidth(self.maximumWidth())
        self.filter.setToolTip("To make a filter: Settings > Filters")
        self.conflicts = ConflictChoice(policies_for(Action.COPY), OnConflict.ASK)
        self.links = _choice(_LINKS)
        self.permissions = _choice(_PERMISSIONS)
        is_between_sites = request.source_site and request.destination.site not in (None, request.source_site)
        self.route = _choice(_ROUTES_BETWEEN_SITES if is_between_sites else _ROUTES)
        self.verify = _choice(_CHECKS)
        self.watch = QCheckBox("Keep the copy &up to date")
        self.watch.toggled.connect(self._offer_choices_for_watching)
        self.results = Results(bridge, "")
        self.messages = MessageBar()
        self.copy_button = text_button("&Copy", self._copy)
        self._timer = QTimer(self, singleShot=True, interval=_TYPING_MILLISECONDS)
        self._timer.timeout.connect(self._preview)
        self._lay_out()
        for changed in (
            self.only.textChanged,
            self.leave_out.textChanged,
            self.list_file.textChanged,
            self.filter.currentIndexChanged,
            self.links.currentIndexChanged,
        ):
            changed.connect(self._choice_changed)
        self.only.setFocus()
        self._preview()

    def _form(self) -> QFormLayout:
        form = QFormLayout()
        form.setVerticalSpacing(8)  # so that the dialog fits a screen of 720 pixels, also with a message
        form.addRow("&Only these files", self.only)
        form.addRow("&Leave out", self.leave_out)
        if len(self._plain.sources) == 1:
            label = QLabel("Only from a l&ist")
            label.setBuddy(self.list_file)
            form.addRow(label, row(self.list_file, text_button("C&hoose…", self._choose_list), grow=self.list_file))
        form.addRow("Saved &filter", self.filter)
        form.addRow("If a file e&xists", self.conflicts)
        form.addRow("Lin&ks", self.links)
        form.addRow("&Permissions", self.permissions)
        form.addRow("&Route", self.route)
        form.addRow("&Verify", self.verify)
        form.addRow("Afterwards", self.watch)
        return form

    def _offer_choices_for_watching(self, watch: bool) -> None:
        """Keeping a copy up to date is a sync, which has fewer answers to conflicts. It takes the usual route."""
        action = Action.SYNC if watch else Action.COPY
        policies = policies_for(action)
        chosen = self.conflicts.policy
        self.conflicts.offer(policies, chosen if chosen in policies else usual_policy(action, watch=watch))
        self.route.setEnabled(not watch)
        if watch:
            self.route.setCurrentIndex(0)

    def _lay_out(self) -> None:
        preview = QVBoxLayout()
        preview.addWidget(
            HintLabel("These files will be copied, except where a copy with the same size and time exists.")
        )
        preview.addWidget(self.results, 1)
        sides = QHBoxLayout()
        sides.setSpacing(20)
        sides.addLayout(self._form(), 4)
        sides.addLayout(preview, 5)
        buttons = row(self.copy_button, text_button("Cancel", self.reject))
        buttons.insertStretch(0)
        self.column.addLayout(sides, 1)
        self.column.addWidget(self.messages)
        self.column.addLayout(buttons)
        self.copy_button.setDefault(True)

    def _choose_list(self) -> None:
        chooser = QFileDialog(self, "Choose a list of files")
        chooser.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        chooser.setFileMode(QFileDialog.FileMode.ExistingFile)
        chooser.fileSelected.connect(self.list_file.setText)
        chooser.open()

    def _request(self) -> Request:
        route = _ROUTES_BETWEEN_SITES[self.route.currentText()]
        return dataclasses.replace(
            self._plain,
            includes=patterns_in(self.only.toPlainText()),
            excludes=patterns_in(self.leave_out.toPlainText()),
            list_file=self.list_file.text().strip().strip('"'),
            filter_sets=self.filter.names,
            on_conflict=self.conflicts.policy,
            follow_links=_LINKS[self.links.currentText()],
            chmod=_PERMISSIONS[self.permissions.currentText()],
            route=route,
            offer_route=route is Route.AUTO,
            verify=_CHECKS[self.verify.currentText()],
        )

    def _choice_changed(self) -> None:
        self.messages.hide()
        self.results.clear("Looking…", look.muted)
        self._timer.start()

    def _preview(self) -> None:
        request = self._request()
        if line := next(filter(_looks_like_several, request.includes + request.excludes), None):
            self.messages.show_warning(f"“{line}” is read as one pattern. Put each pattern on a line of its own.")
        self.results.search(lambda tell: self._bridge.engine.preview(request, tell), _summary)

    def _copy(self) -> None:
        def refused(error: FerryError) -> None:
            self.copy_button.setEnabled(True)
            self.messages.show_error(error)

        def started(_: int) -> None:
            self._bridge.job_started.emit()
            self.accept()

        request = self._request()
        if self.watch.isChecked():
            request = dataclasses.replace(request, action=Action.SYNC, watch=True, preview=True, offer_route=False)
        self.copy_button.setEnabled(False)
        self._bridge.when(self._bridge.engine.submit(request), started, refused, owner=self)

    def done(self, result: int) -> None:
        self._timer.stop()
        super().done(result)
