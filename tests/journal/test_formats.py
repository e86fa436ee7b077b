"""Stored files carry a version. A file that is too new or damaged is never overwritten."""

import json
import sqlite3
from contextlib import closing

import pytest

from hpcferry.config.layout import LayoutFile
from hpcferry.model.errors import Refused


@pytest.mark.needs_unix("permission bits")
def test_the_journal_has_a_version_and_is_private(ferry, home):
    ferry.engine.jobs().result()
    with closing(sqlite3.connect(home / "journal.sqlite")) as journal:
        assert journal.execute("PRAGMA user_version").fetchone() == (5,)
    assert (home.stat().st_mode & 0o777, (home / "journal.sqlite").stat().st_mode & 0o777) == (0o700, 0o600)


def test_a_journal_from_a_newer_release_is_refused_and_left_alone(new_ferry, home):
    home.mkdir()
    with closing(sqlite3.connect(path := home / "journal.sqlite")) as journal:
        journal.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(Refused, match="from a newer"):
        new_ferry().engine.jobs().result()
    assert path.read_bytes() == before


def test_a_layout_comes_back(tmp_path):
    LayoutFile(tmp_path).save({"sites": ["x"]})
    assert json.loads((tmp_path / "window.json").read_text())["version"] == 1
    assert LayoutFile(tmp_path).load() == {"sites": ["x"]}


@pytest.mark.parametrize(
    ("content", "kept_as"),
    [('{"version": 2}', "window.json"), *((text, "window.json.damaged") for text in ("{", "[]", "[" * 5000))],
    ids=["newer", "cut short", "a list", "deep"],
)
@pytest.mark.parametrize("loaded", [True, False])
def test_a_layout_that_cannot_be_used_is_kept(tmp_path, content, kept_as, loaded):
    (tmp_path / "window.json").write_text(content)
    file = LayoutFile(tmp_path)
    assert not loaded or file.load() == {}
    file.save({})
    assert (tmp_path / kept_as).read_text() == content
