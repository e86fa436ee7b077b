"""This computer and each kind of SFTP server, checked against the real disk behind them."""

import os

import pytest

from hpcferry.copy.gate.delete_named import remove_trees
from hpcferry.model.errors import FileError, NameTaken
from hpcferry.model.files.entries import Entry, Kind
from tests.endpoints.kinds import ON_FILE_SYSTEMS, Blocking
from tests.rig.trees import LONG_AGO, MIB, names, noise, write

pytestmark = ON_FILE_SYSTEMS


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


@pytest.mark.needs_linux("names that are not UTF-8")
def test_a_listing_tells_kind_size_time_and_mode(endpoint, folder):
    write(folder / os.fsdecode(b"caf\xe9"), b"12345", mode=0o640)
    (folder / "sub").mkdir()
    (folder / "link").symlink_to("sub")
    os.mkfifo(folder / "pipe")
    found = {entry.name: entry for entry in endpoint.list_folder(folder)}
    assert found.pop(b"caf\xe9") == Entry(b"caf\xe9", Kind.FILE, 5, LONG_AGO, 0o640)
    kinds = {name: entry.kind for name, entry in found.items()}
    assert kinds == {b"sub": Kind.FOLDER, b"link": Kind.LINK, b"pipe": Kind.SPECIAL}


def test_a_long_listing_is_whole(endpoint, folder):
    for number in range(2500):
        (folder / str(number)).touch()
    assert sorted(entry.name.decode() for entry in endpoint.list_folder(folder)) == names(folder)


@pytest.mark.needs_unix("permission bits")
def test_writes_in_any_order_make_a_private_file_that_reads_back(endpoint, folder):
    content = noise(3 * MIB + 7)
    writer = Blocking(endpoint.run, endpoint.open_writer(folder / "f", len(content), create=True))
    for offset in (2 * MIB, 0, 3 * MIB, MIB):
        writer.write(offset, content[offset : offset + MIB])
    writer.close()
    assert (folder / "f").read_bytes() == content
    assert (folder / "f").stat().st_mode & 0o777 == 0o600
    reader = Blocking(endpoint.run, endpoint.open_reader(folder / "f", len(content)))
    assert reader.read(5, MIB) == content[5 : 5 + MIB]
    assert reader.read(3 * MIB, MIB) == content[-7:]
    assert reader.read(4 * MIB, MIB) == b""
    reader.release()


def test_reopening_for_writing_keeps_what_is_there(endpoint, folder):
    writer = Blocking(endpoint.run, endpoint.open_writer(write(folder / "f", b"abcdef"), 6, create=False))
    writer.write(2, b"XY")
    writer.close()
    assert (folder / "f").read_bytes() == b"abXYef"


def test_creating_never_overwrites_or_follows_a_link(endpoint, folder):
    write(folder / "f", b"old")
    (folder / "link").symlink_to("elsewhere")
    for name in ("f", "link"):
        with pytest.raises(FileError):
            endpoint.open_writer(folder / name, 0, create=True)
        with pytest.raises(NameTaken):
            endpoint.make_folder(folder / name)
        with pytest.raises(NameTaken):
            endpoint.make_link(folder / name, b"x")
    assert names(folder) == ["f", "link"]
    assert (folder / "f").read_bytes() == b"old"


def test_a_rename_never_overwrites(endpoint, folder):
    old, taken = write(folder / "old", b"1"), write(folder / "taken", b"2")
    with pytest.raises(NameTaken):
        endpoint.rename(old, taken)
    endpoint.rename(old, folder / "free")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"free": b"1", "taken": b"2"}


@pytest.mark.needs_unix("links for ordinary users")
def test_a_link_keeps_its_target_byte_for_byte(endpoint, folder, kind):
    endpoint.make_link(folder / "link", b"../caf\xe9//x")
    assert os.readlink(bytes(folder / "link")) == b"../caf\xe9//x"
    tidied = "proftpd" in kind  # it does not tell the spelling
    assert endpoint.read_link(folder / "link") == (b"../caf\xe9/x" if tidied else b"../caf\xe9//x")
    assert names(folder) == ["link"]


def test_removing_a_tree_follows_no_link(endpoint, folder):
    kept = write(folder / "keep/f")
    write(folder / "proj/deep/f")
    (folder / "proj/data").symlink_to("../keep")
    (folder / "link").symlink_to("keep")
    endpoint.run(remove_trees(endpoint.inner, [bytes(folder / "proj"), bytes(folder / "link")]))
    assert names(folder) == ["keep"]
    assert kept.read_bytes() == b"data"


def test_free_space_is_told_or_unknown(endpoint, folder, kind):
    free = endpoint.free_space(folder)
    assert free is None if "no extensions" in kind else free > MIB
