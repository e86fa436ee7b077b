"""On the disk of a Mac, several spellings of a name are one file. No file may be lost because of that."""

import os
import unicodedata
from unittest.mock import AsyncMock

import pytest

from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.model.errors import NameTaken, Refused
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from tests.rig.disks import mount_like_apfs
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.shortcuts import take_every_shortcut
from tests.rig.trees import LONG_AGO, MIB, all_below, names, noise, write

COMPOSED = unicodedata.normalize("NFC", "café")
DECOMPOSED = unicodedata.normalize("NFD", "café")
OVERWRITE = {"on_conflict": OnConflict.OVERWRITE}
SYNC = {"action": Action.SYNC, **OVERWRITE}
MIRROR = {"delete_extras": True, **SYNC}


@pytest.fixture(
    params=[("Run", "run", True), (COMPOSED, DECOMPOSED, True), (COMPOSED, DECOMPOSED, False)],
    ids=["case", "accents", "accents on a disk that minds case"],
)
def kind(request):
    return request.param


@pytest.fixture
def twins(kind):
    """Two names that are the same name on the disk."""
    return kind[:2]


@pytest.fixture
def disk(kind, stack, tmp_path):
    return mount_like_apfs(stack, tmp_path / "mac", ignore_case=kind[2])


def contents(*folders):
    return sorted(file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file())


@BOTH_ROUTES
def test_of_two_files_or_folders_with_one_name_one_stays_at_the_source(ferry, a, disk, twins):
    for number, name in enumerate(twins):
        write(a.root / f"data/{name}.small", noise(10, number))
        write(a.root / f"data/{name}.large", noise(MIB, number))
        write(a.root / f"data/{name}/inside", noise(20, number))
    before = contents(a.root)
    ended = ferry.move(a.at("data"), disk, **OVERWRITE)
    assert contents(a.root, disk) == before
    assert ["differs only in case or accents" in reason for reason in ferry.reasons(ended).values()] == [True] * 3
    assert ferry.resume(ended.status.id).status.state is JobState.INCOMPLETE
    assert ferry.move(a.at("data"), disk, **OVERWRITE).status.state is JobState.INCOMPLETE
    assert contents(a.root, disk) == before
    assert len(contents(disk)) == 3


def test_a_hop_of_many_loads_does_not_merge_two_folders_with_one_name(ferry, a, disk, twins, monkeypatch):
    take_every_shortcut(monkeypatch)
    for number, name in enumerate(["a", *twins, "z"]):
        write(a.root / "data" / name / "inside", noise(3 * MIB, number), mtime=LONG_AGO + number)
    before = contents(a.root)
    ferry.move(a.at("data"), disk, route=Route.HOP, cache_limit=2 * MIB, **OVERWRITE)
    assert contents(a.root, disk) == before
    assert len(contents(disk)) == 3


@BOTH_ROUTES
@pytest.mark.parametrize("below", ["", "/inside"], ids=["files", "folders"])
def test_of_two_named_sources_with_one_name_one_stays_at_the_source(ferry, a, disk, twins, below):
    for number, name in enumerate(twins):
        write(a.root / f"{number}/{name}{below}", noise(10, number), mtime=LONG_AGO + number)
    before = contents(a.root)
    ended = ferry.move(*(a.at(f"{number}/{name}") for number, name in enumerate(twins)), disk, **OVERWRITE)
    assert contents(a.root, disk) == before
    assert ferry.resume(ended.status.id).status.state is JobState.INCOMPLETE
    assert contents(a.root, disk) == before


@BOTH_ROUTES
def test_a_sync_of_two_files_with_one_name_keeps_the_copy_that_it_has_made(ferry, a, disk, twins):
    for number, name in enumerate(twins):
        write(a.root / "data" / name, noise(10 + number, number))
        write(a.root / f"data/{name}.d/inside", noise(20 + number, number))
    assert ferry.copy(a.at("data"), disk, **MIRROR).status.state is JobState.INCOMPLETE
    first = contents(disk)
    assert ferry.copy(a.at("data"), disk, **MIRROR).status.state is JobState.INCOMPLETE
    assert len(first) == 2
    assert contents(disk) == first


@BOTH_ROUTES
@pytest.mark.parametrize("below", ["", "/inside"], ids=["file", "folder"])
def test_a_sync_after_a_new_spelling_at_the_source_does_not_delete_the_only_copy(ferry, a, disk, twins, below):
    old, new = twins
    write(disk / f"data/{old}{below}")
    write(a.root / f"data/{new}{below}")
    ended = ferry.copy(a.at("data"), disk, **MIRROR)
    assert (disk / f"data/{old}{below}").read_bytes() == b"data"
    assert ["differs only in case or accents" in reason for reason in ferry.reasons(ended).values()] == [True]


@BOTH_ROUTES
def test_a_sync_of_a_folder_does_not_empty_another_folder_with_its_name(ferry, a, disk, twins):
    mine, theirs = twins
    write(disk / mine / "thesis", b"mine")
    write(a.root / theirs / "results")
    ended = ferry.copy(a.at(theirs), disk, **MIRROR)
    assert contents(disk) == [b"mine"]
    assert ended.status.state is not JobState.DONE


@BOTH_ROUTES
def test_nothing_is_written_through_a_link_that_has_the_name_of_a_folder(ferry, a, disk, twins, tmp_path):
    (tmp_path / "outside").mkdir()
    for folder, (link, other) in (("one", twins), ("two", twins[::-1])):
        write(a.root / f"data/{folder}/{other}/file")
        (a.root / f"data/{folder}/{link}").symlink_to(tmp_path / "outside")
    assert ferry.copy(a.at("data"), disk, **OVERWRITE).status.outcomes.failed == 2
    ferry.copy(a.at("data"), disk, **OVERWRITE)
    assert names(tmp_path / "outside") == []


def test_a_folder_is_not_moved_onto_itself_under_another_spelling(ferry, disk, twins):
    one, other = twins
    write(disk / one / "data/file")
    assert isinstance(ferry.move(disk / one / "data", disk / other, **OVERWRITE).error, Refused)
    assert isinstance(ferry.move(disk / one, disk / other / "data", **OVERWRITE).error, Refused)
    assert all_below(disk) == [f"{one}/", f"{one}/data/", f"{one}/data/file"]


@pytest.mark.parametrize("below", ["", "/inside"], ids=["file", "folder"])
def test_a_rename_can_change_only_the_spelling_and_can_be_undone(ferry, disk, twins, below):
    old, new = twins
    write(disk / f"{old}{below}")
    renamed = ferry.engine.changes.rename(ferry.list(disk).location, old.encode(), new.encode()).result()
    assert names(disk) == [new]
    ferry.engine.changes.undo_rename(renamed).result()
    assert (names(disk), contents(disk)) == ([old], [b"data"])


def test_a_rename_does_not_replace_a_file_with_another_spelling(ferry, disk, twins):
    write(disk / twins[0], b"first")
    write(disk / "other", b"second")
    with pytest.raises(NameTaken):
        ferry.engine.changes.rename(ferry.list(disk).location, b"other", twins[1].encode()).result()
    assert contents(disk) == [b"first", b"second"]


@pytest.mark.parametrize("is_listed", [True, False])
def test_where_spellings_differ_a_rename_to_a_taken_spelling_is_refused(ferry, a, monkeypatch, is_listed):
    if not is_listed:
        monkeypatch.setattr(SftpEndpoint, "list_roughly", AsyncMock(return_value=[]))
    write(a.root / "Run", b"upper")
    write(a.root / "run", b"lower")
    with pytest.raises(NameTaken):
        ferry.engine.changes.rename(ferry.list(a.at()).location, b"Run", b"run").result()
    assert (names(a.root), contents(a.root)) == (["Run", "run"], [b"lower", b"upper"])


def test_an_upload_keeps_the_spelling_and_deletes_no_file_with_another_spelling(ferry, a, disk, twins):
    there, here = twins
    write(disk / "data" / here, b"from the Mac")
    write(a.root / "data" / there, b"at the center")
    ferry.copy(disk / "data", a.at(), **MIRROR)
    assert names(a.root / "data") == sorted(twins)
    assert ferry.move(disk / "data", a.at()).status.state is JobState.DONE
    assert (names(disk), contents(a.root)) == ([], [b"at the center", b"from the Mac"])


def test_a_name_that_is_not_utf8_stays_at_the_source_with_a_reason(ferry, a, stack, tmp_path):
    disk = mount_like_apfs(stack, tmp_path / "mac")
    latin = os.fsdecode(b"caf\xe9")
    write(a.root / "data" / latin)
    write(a.root / "data/fine")
    (reason,) = ferry.reasons(ferry.move(a.at("data"), disk)).values()
    assert "cannot hold that name" in reason
    assert (names(a.root / "data"), names(disk / "data")) == ([latin], ["fine"])
