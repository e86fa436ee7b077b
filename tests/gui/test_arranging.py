"""A huge folder is sorted and filtered in steps, between which the window answers."""

import pytest
from PySide6.QtCore import Qt

from hpcferry.gui.panes.folder_model import MODIFIED, NAME, SIZE, FolderModel
from hpcferry.model.files.entries import Entry, Kind
from tests.rig.trees import write
from tests.rig.user import rows

ENTRIES = [
    Entry(b"f%05d" % number, Kind.FOLDER if number % 7 == 0 else Kind.FILE, number * 31 % 100, number * 17 % 50, 0o644)
    for number in range(12_000)
]


@pytest.fixture
def model(qtbot, monkeypatch):
    monkeypatch.setattr("hpcferry.gui.panes.folder_model._ARRANGING_SECONDS", 0)
    model = FolderModel()
    model.set_entries(ENTRIES)
    qtbot.waitUntil(lambda: not model.is_arranging)
    return model


@pytest.mark.parametrize("order", Qt.SortOrder)
@pytest.mark.parametrize("column", [NAME, SIZE, MODIFIED])
def test_the_old_rows_stay_until_the_new_order_is_complete(qtbot, model, column, order):
    before = model.rows
    model.set_filter("1")
    model.sort(column, order)
    assert model.is_arranging and model.rows is before
    qtbot.waitUntil(lambda: not model.is_arranging)
    key = {NAME: lambda entry: entry.name, SIZE: lambda entry: entry.data_size, MODIFIED: lambda entry: entry.mtime}
    expected = sorted(ENTRIES, key=key[column], reverse=order is Qt.SortOrder.DescendingOrder)
    expected.sort(key=lambda entry: entry.kind is not Kind.FOLDER)
    assert model.rows == [entry for entry in expected if b"1" in entry.name]


def test_the_rows_of_the_previous_folder_go_at_once(qtbot, model):
    shown = []
    model.set_entries(ENTRIES[1:], is_other_folder=True, when_shown=lambda: shown.append(len(model.rows)))
    assert model.rows == []
    qtbot.waitUntil(lambda: shown == [len(ENTRIES) - 1])


def test_a_link_to_a_folder_is_listed_among_the_folders(open_window, tmp_path):
    write(tmp_path / "here/a")
    write(tmp_path / "here/z/file")
    for link, target in (("b", "a"), ("c", "missing"), ("d", "z")):
        (tmp_path / "here" / link).symlink_to(target)
    user = open_window(tmp_path / "here", tmp_path)
    user.until(lambda: rows(user.left) == ["d", "z", "a", "b", "c"])
