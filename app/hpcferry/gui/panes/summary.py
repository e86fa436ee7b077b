"""The texts that describe a pane's folder: the summary line below the table, and the text in an empty table."""

import time

from hpcferry.gui.panes.folder_model import FolderModel, link_text
from hpcferry.model.events import Listing
from hpcferry.model.files.entries import Entry, Unreadable
from hpcferry.model.text import counted, size_text, time_text


def summary_text(folder: FolderModel, selected: list[Entry], offline: Listing | None, *, shows_buckets: bool) -> str:
    if folder.is_arranging:
        return f"Sorting {counted(len(folder.entries), 'item')}…"
    if len(selected) == 1 and isinstance(selected[0], Unreadable):
        return selected[0].reason
    if len(selected) == 1 and (target := folder.target_of(selected[0])):
        text = link_text(selected[0], target)
    elif selected:
        text = _selection_text(folder, selected, "bucket" if shows_buckets else "folder")
        if len(selected) == 1 and (owners := selected[0].owners):
            text += f" · owner {owners.user}, group {owners.group.name}"
    else:
        text = counted(len(folder.rows), "bucket" if shows_buckets else "item")
    if not selected and (unseen := len(folder.entries) - len(folder.rows)):
        text += f", {unseen:,} {'filtered out' if folder.filter else 'hidden'}"
    if not offline:
        return text
    if not offline.seen:
        return "Not connected"
    day, _, hour = time_text(offline.seen).partition(" ")
    is_today = time_text(time.time()).startswith(day)
    when = f"at {hour}" if is_today else f"on {day} at {hour}"
    return f"{text} · as last seen {when}"


def placeholder_text(folder: FolderModel, offline: Listing | None, *, shows_buckets: bool) -> str:
    if offline and not offline.seen:
        return "This folder cannot be listed until its site answers.\nYou can still drop files here, or type a path."
    if folder.is_arranging:
        return ""
    if folder.filter:
        return "No name matches the filter"
    if shows_buckets and not folder.entries:
        return "You have no bucket yet. “New folder” makes one.\nTo open someone else's bucket, type its path."
    return "Only hidden files are here" if folder.entries else "This folder is empty"


def _selection_text(folder: FolderModel, selected: list[Entry], folder_word: str) -> str:
    """Describes the selection and its total size. Folders that have not been measured are counted separately."""
    folders = sum(folder.size_of(entry) is None for entry in selected)
    if folders == len(selected):
        return f"{counted(folders, folder_word)} selected"
    text = f"{len(selected):,} selected, {size_text(sum(folder.size_of(entry) or 0 for entry in selected))}"
    return f"{text} and {counted(folders, folder_word)}" if folders else text
