"""The dialogs that ask how to compare two folders, and show the result. The result is also the preview of a sync."""

import dataclasses
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import (
    QCheckBox,
    QGridLayout,
    QRadioButton,
    QSizePolicy,
    QTabBar,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.migration.page import remark
from hpcferry.gui.tables import Column, Table, in_order_of_paths
from hpcferry.gui.widgets import (
    ElidedLabel,
    HintLabel,
    place_label,
    row,
    text_button,
    without_mnemonics,
)
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.locations import Location, site_label
from hpcferry.model.jobs.comparison import MOST_ALIKE_KEPT, WORDS, Change, Difference, SyncChoice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.questions import ReviewComparison
from hpcferry.model.text import counted, modified_text, shown, size_text
from hpcferry.wording.sites import site_title

_ICONS = {
    Change.NEW: ("plus-circle-outline", look.good),
    Change.CHANGED: ("arrow-right-circle-outline", look.accent),
    Change.ATTRIBUTES: ("clock-outline", look.accent),
    Change.SAME: ("equal", look.muted),
    Change.EXTRA: ("minus-circle-outline", look.caution),
    Change.LEFT_OUT: ("filter-outline", look.muted),
    Change.UNREADABLE: ("alert-circle-outline", look.bad),
}
_TABS = {
    "All differences": (Change.NEW, Change.CHANGED, Change.ATTRIBUTES, Change.EXTRA, Change.UNREADABLE),
    "New": (Change.NEW,),
    "Changed": (Change.CHANGED, Change.ATTRIBUTES),
    "Only at the destination": (Change.EXTRA,),
    "The same": (Change.SAME,),
    "Left out": (Change.LEFT_OUT,),
    "Unreadable": (Change.UNREADABLE,),
}


def ask_how_to_compare(parent: QWidget, first: Location, second: Location, start: Callable[[Request], object]) -> None:
    places = [first, second]
    dialog = DecisionDialog(parent, "Compare", "Compare these folders", "compare-horizontal", page="sync.md")
    labels = [(ElidedLabel(cut=Qt.TextElideMode.ElideMiddle), place_label("")) for _ in places]
    direction = QGridLayout()
    direction.setVerticalSpacing(2)
    direction.setHorizontalSpacing(look.MARGIN)
    direction.setColumnStretch(1, 1)
    for number, title in enumerate(("Source", "Destination")):
        direction.addWidget(ElidedLabel(title, look.muted), 2 * number, 0)
        for line, label in enumerate(labels[number], 2 * number):
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            direction.addWidget(label, line, 1)

    def show_direction() -> None:
        for (site, path), place in zip(labels, places, strict=True):
            site.setText(site_title(place.site))
            path.setText(shown(place.path))

    def swap() -> None:
        places.reverse()
        show_direction()

    show_direction()
    top = row(text_button("S&wap direction", swap))
    top.insertLayout(0, direction, 1)
    dialog.body.addLayout(top)
    quick = QRadioButton("By size and &time, which is quick")
    by_checksum = QRadioButton("By c&hecksum, which reads all files and finds every difference")
    direct = QCheckBox("If I sync afterwards, send the files &directly from center to center", dialog)
    quick.setChecked(True)
    direct.setVisible(bool(first.site and second.site and first.site != second.site))
    for widget in (
        quick,
        by_checksum,
        direct,
        HintLabel("Comparing changes no files. You can choose to sync afterwards."),
    ):
        dialog.body.addWidget(widget)

    def request() -> Request:
        source, copy = places
        folder, name = paths.split(copy.path)
        request = Request(Action.COMPARE, source.site, (source.path,), Location(copy.site, folder), preview=True)
        return dataclasses.replace(
            request,
            on_conflict=OnConflict.OVERWRITE,
            target_name=name,
            by_checksum=by_checksum.isChecked(),
            route=Route.DIRECT if direct.isChecked() else Route.AUTO,
        )

    dialog.add_choice("&Compare", request, default=True)
    dialog.add_cancel()
    dialog.ask(lambda answer: start(answer) if isinstance(answer, Request) else None)


def _icon(difference: Difference) -> QIcon:
    return look.icon(*_ICONS[difference.change])


def _name(difference: Difference, *, without_top_folder: bool) -> str:
    path = difference.path
    if without_top_folder:
        path = path.partition(b"/")[2] or path
    return shown(path) + ("/" if difference.is_folder else "")


def _time(entry: Entry | None) -> str:
    return modified_text(entry) if entry else ""


class ComparisonDialog(DecisionDialog):
    def __init__(self, parent: QWidget, question: ReviewComparison) -> None:
        request = question.request
        comparison = question.comparison
        self._comparison = comparison
        site = site_label(request.destination.site)
        source = Location(request.source_site, request.sources[0])
        copy = Location(request.destination.site, request.target_of(source.path))
        heading = (
            f"{comparison.summary}."
            if comparison.needs_sync(deleting=True)
            else f"No differences. {comparison.summary}."
        )
        super().__init__(parent, "Compare", heading, "compare-horizontal", size=(1000, 560), page="sync.md")
        places = QVBoxLayout()
        places.setSpacing(2)
        places.addWidget(place_label(f"From {source}"))
        places.addWidget(place_label(f"to {copy}"))
        self.body.addLayout(places)
        if request.remarks:
            self.say(f"Options: {request.remarks.removeprefix(', ')}.")
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self._changes = []
        for title, changes in _TABS.items():
            count = sum(comparison.files[change] for change in changes)
            if count or changes[0] not in (Change.LEFT_OUT, Change.UNREADABLE):
                self.tabs.addTab(f"{title} ({count:,})")
                self._changes.append(changes)
        has_single_source = len(request.sources) == 1
        self.table = Table[Difference](
            "Differences",
            [
                Column("Name", lambda difference: _name(difference, without_top_folder=has_single_source), icon=_icon),
                Column("Size", lambda difference: size_text(difference.size), "99.9 MB", right=True),
                Column("At the source", lambda difference: _time(difference.source), "2000-00-00 00:00"),
                Column("At the destination", lambda difference: _time(difference.copy), "2000-00-00 00:00"),
                Column("Note", _note, "only at the destination, 99 files"),
            ],
            "No files are in this list.",
        )
        pages = QVBoxLayout()
        pages.setSpacing(0)
        pages.addWidget(self.tabs)
        pages.addWidget(self.table, 1)
        self.body.addLayout(pages, 1)
        if comparison.files[Change.SAME] > MOST_ALIKE_KEPT:
            self.body.addWidget(
                HintLabel(f"Of the files that are the same, only the first {MOST_ALIKE_KEPT:,} are listed.")
            )
        extras = comparison.files[Change.EXTRA]
        in_the_way = comparison.in_the_way
        deletable = []
        if extras:
            deletable.append(f"the {counted(extras, 'file')} that only the destination has")
        if in_the_way:
            deletable.append(f"{counted(in_the_way, 'file')} in the way of new items")
        self.delete = QCheckBox(f"Also &delete {' and '.join(deletable)}. This cannot be undone.", self)
        self.delete.setVisible(bool(deletable) and not request.watch)
        self.delete.setChecked(request.delete_extras)
        if comparison.emptied and not request.watch:
            folder, files = next(iter(comparison.emptied.items()))
            warning = (
                f"At the source, {shown(folder)} holds no files, but its copy holds {files:,}. "
                "Its disk may not be mounted. Delete only if it really is empty."
            )
            self.body.addLayout(remark(look.icon("alert-outline", look.caution), warning))
        self.body.addWidget(self.delete)
        if request.watch:
            self.say(f"The copy on {site} gets all new and changed files, except where its own file is newer.")
            self.say("This goes on while HPC Ferry is open. Nothing is copied back, and nothing is deleted.")
        elif (changed := comparison.files[Change.CHANGED]) and request.on_conflict is OnConflict.OVERWRITE:
            self.say(
                f"A sync copies the new files to {site}. It also replaces {counted(changed, 'changed file')} there, "
                "even if the file at the destination is newer. The source is not changed."
            )
        elif comparison.files[Change.NEW] and not changed:
            self.say(f"A sync copies the new files to {site}. The source is not changed.")
        verb = "&Keep up to date" if request.watch else f"&Sync to {without_mnemonics(site)}"
        self.sync_button = self.add_choice(verb, lambda: SyncChoice(self.delete.isChecked()))
        self.add_cancel("Cancel" if request.watch else "Close", default=True)
        self.tabs.currentChanged.connect(self._update)
        self.delete.toggled.connect(self._update)
        self._update()

    def _update(self) -> None:
        rows = self._comparison.of(*self._changes[self.tabs.currentIndex()])
        self.table.set_rows(in_order_of_paths(rows, lambda difference: difference.path))
        self.sync_button.setEnabled(self._comparison.needs_sync(deleting=self.delete.isChecked()))


def _note(difference: Difference) -> str:
    if difference.remark and not difference.is_folder:
        return difference.remark
    return ", ".join(filter(None, (_WORDS[difference.change], difference.remark)))


_WORDS = WORDS | {Change.EXTRA: "only at the destination"}
