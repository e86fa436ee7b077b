"""The dialogs that a transfer can open.

They ask what to do when a file or folder already exists, whether to follow links, and whether to write in place.
"""

from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import ElidedLabel, HintLabel, bold, place_label
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location, site_label
from hpcferry.model.jobs.conflicts import OnConflict, can_replace
from hpcferry.model.questions import FollowLinks, Resolution, ResolveConflict, UpdateEarlierCopy, WriteInPlace
from hpcferry.model.text import items_text, modified_text, shown, size_text

_MOST_LINKS_SHOWN = 5


def conflict_dialog(parent: QWidget, question: ResolveConflict) -> DecisionDialog:
    folder, name = paths.split(question.target.path)
    heading = f"“{shown(name)}” already exists on {site_label(question.target.site)}"
    dialog = DecisionDialog(
        parent,
        "Name already taken",
        heading,
        "file-compare",
        look.caution,
        (640, 0),
        page="window.md#if-a-file-exists",
    )
    dialog.body.addWidget(place_label(f"in {Location(None, folder)}"))
    dialog.body.addLayout(_comparison(question))
    dialog.body.addWidget(
        HintLabel("“Skip” keeps what is at the destination. “Keep both” gives the new copy another name.")
    )
    for_all = QCheckBox("Do the same for &all other files of this transfer that already exist")
    dialog.body.addWidget(for_all)

    def offer(text: str, choice: OnConflict, *, default: bool = False) -> None:
        dialog.add_choice(text, lambda: Resolution(choice, for_all.isChecked()), default=default)

    offer("&Skip", OnConflict.SKIP, default=True)
    offer("&Keep both", OnConflict.RENAME)
    if can_replace(question.incoming, question.existing):
        offer("&Replace", OnConflict.OVERWRITE)
        if question.incoming.kind is question.existing.kind:
            offer("Replace if &newer", OnConflict.NEWER)
    dialog.add_cancel("Pause the transfer")
    return dialog


def _comparison(question: ResolveConflict) -> QGridLayout:
    grid = QGridLayout()
    grid.setHorizontalSpacing(18)
    grid.setVerticalSpacing(3)
    grid.setContentsMargins(0, 4, 0, 6)
    sides = (
        ("At the source", question.incoming, question.existing),
        ("At the destination", question.existing, question.incoming),
    )
    for column, (title, entry, other) in enumerate(sides):
        heading = ElidedLabel(title)
        heading.setFont(bold(heading.font()))
        is_newer = entry.has_time and other.has_time and entry.mtime > other.mtime
        when = modified_text(entry, seconds=True) + (" (newer)" if is_newer else "")
        for number, cell in enumerate((heading, ElidedLabel(_size(entry)), ElidedLabel(when))):
            grid.addWidget(cell, number, column)
    return grid


def _size(entry: Entry) -> str:
    if entry.kind is not Kind.FILE:
        return "a special file" if entry.kind is Kind.SPECIAL else f"a {entry.kind.value}"
    return f"{size_text(entry.size)} ({entry.size:,} bytes)" if entry.size >= 1000 else size_text(entry.size)


def links_dialog(parent: QWidget, question: FollowLinks) -> DecisionDialog:
    links = question.links
    is_single = len(question.links) == 1
    names = items_text([paths.basename(entry.link) for entry in links])
    heading = (
        f"{names} is a link to data in another place" if is_single else f"{names} are links to data in other places"
    )
    dialog = DecisionDialog(parent, "Copy a link", heading, "link-variant", page="links-and-groups.md#links")
    lines = [f"{shown(paths.basename(entry.link))} → {shown(entry.real)}" for entry in links[:_MOST_LINKS_SHOWN]]
    if len(links) > _MOST_LINKS_SHOWN:
        lines.append(f"and {len(links) - _MOST_LINKS_SHOWN:,} more")
    dialog.say("\n".join(lines))
    dialog.say("A link by itself holds no data, and may lead to nothing at the destination.")
    dialog.add_choice("Copy the &data", lambda: True, default=True)
    dialog.add_choice("Copy only the &link" if is_single else "Copy only the &links", lambda: False)
    dialog.add_cancel()
    return dialog


def in_place_dialog(parent: QWidget, question: WriteInPlace) -> DecisionDialog:
    dialog = DecisionDialog(
        parent,
        "Write in place",
        question.reason.rstrip("."),
        "alert-outline",
        look.caution,
        page="data-promises.md#servers-with-unusual-manners",
    )
    dialog.say(question.meaning)
    dialog.add_choice("&Copy anyway", lambda: True)
    dialog.add_cancel(default=True)
    return dialog


def update_dialog(parent: QWidget, question: UpdateEarlierCopy) -> DecisionDialog:
    verb = "exists" if len(question.folders) == 1 else "exist"
    heading = f"{items_text(question.folders)} already {verb} on {site_label(question.destination.site)}"
    dialog = DecisionDialog(parent, "Merge folders", heading, "folder-sync-outline", page="window.md#if-a-file-exists")
    dialog.say(
        "Merging puts your files into the folder that is there:\n"
        "•  Files that are missing there are added.\n"
        "•  Files that are older there are replaced, and cannot be restored.\n"
        "•  You are asked about any other file that differs.\n"
        "•  Files that exist only there stay."
    )
    dialog.add_choice("&Merge", lambda: OnConflict.UPDATE, default=True)
    dialog.add_choice("Merge, but &ask before replacing", lambda: OnConflict.ASK)
    dialog.add_cancel()
    return dialog
