"""What every endpoint must do, on this computer and on each kind of SFTP server."""

import asyncio
import contextlib
import hashlib
import os

import pytest

from hpcferry.config.site_book import SiteBook
from hpcferry.copy.gate.replacing import Replacer
from hpcferry.copy.gate.requested import remove_trees
from hpcferry.endpoints.sites import Sites
from hpcferry.endpoints.temporary import Draft, write_small
from hpcferry.model.errors import FileError, NameTaken, NotFound
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.manners import Manners
from hpcferry.model.files.segments import segments_of
from hpcferry.model.sites.ssh import Transport
from hpcferry.ssh.prompter import LoginServices
from tests.rig.servers import Dropbear, Proftpd
from tests.rig.trees import LONG_AGO, MIB, names, noise, write

SERVERS = {
    "local": None,
    "openssh": {},
    "openssh, through ssh": {},
    "dropbear": {"kind": Dropbear},
    "proftpd": {"kind": Proftpd},
    "sftp only, one channel": {"sshd": "ForceCommand internal-sftp\nMaxSessions 1"},
    "no extensions": {"faults": {"no_extensions": True, "links_as_in_the_draft": True}},
}


class Blocking:
    """Lets a test call an object's coroutines as plain functions."""

    def __init__(self, run, inner):
        self.run, self.inner = run, inner

    def __getattr__(self, name):
        async def call(*arguments, **options):
            arguments = [os.fsencode(one) if isinstance(one, os.PathLike) else one for one in arguments]
            result = getattr(self.inner, name)(*arguments, **options)
            return await result if asyncio.iscoroutine(result) else result

        return lambda *arguments, **options: self.run(call(*arguments, **options))


@pytest.fixture(params=SERVERS)
def endpoint(request, centers, home):
    site = None if SERVERS[request.param] is None else centers.start("a", **SERVERS[request.param]).name
    transport = Transport.OPENSSH if "through ssh" in request.param else Transport.BUILTIN
    with asyncio.Runner() as runner:
        sites = Blocking(runner.run, Sites(LoginServices(None, None, lambda event: None), SiteBook(home), transport))
        with contextlib.closing(sites.inner.local), contextlib.closing(sites):
            connected = Blocking(runner.run, runner.run(sites.inner.for_job(site, centers.ssh_config, None))[0])
            connected.capacity()
            yield connected


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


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


def test_what_is_missing_is_not_found(endpoint, folder):
    for method in (endpoint.stat, endpoint.resolve, endpoint.list_folder, endpoint.remove, endpoint.read_link):
        with pytest.raises(NotFound):
            method(folder / "missing")
    with pytest.raises(NotFound):
        endpoint.open_reader(folder / "missing", 1)
    assert endpoint.find(folder / "missing") is None


def test_resolving_follows_links_and_stat_does_not(endpoint, folder):
    (folder / "real").mkdir()
    (folder / "link").symlink_to("real")
    assert endpoint.resolve(folder / "link") == bytes(folder / "real")
    assert endpoint.stat(folder / "link").kind is Kind.LINK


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


def test_a_link_keeps_its_target_byte_for_byte(endpoint, folder, request):
    endpoint.make_link(folder / "link", b"../caf\xe9//x")
    assert os.readlink(bytes(folder / "link")) == b"../caf\xe9//x"
    tidied = "proftpd" in request.node.name  # it does not tell the spelling
    assert endpoint.read_link(folder / "link") == (b"../caf\xe9/x" if tidied else b"../caf\xe9//x")
    assert names(folder) == ["link"]


def test_time_and_mode_are_set(endpoint, folder):
    endpoint.set_attributes(write(folder / "f"), 0o751, 1234)
    assert endpoint.stat(folder / "f") == Entry(b"f", Kind.FILE, 4, 1234, 0o751)


def test_only_an_empty_folder_is_removed(endpoint, folder):
    write(folder / "sub/f")
    with pytest.raises(FileError):
        endpoint.remove_folder(folder / "sub")
    endpoint.remove(folder / "sub/f")
    endpoint.remove_folder(folder / "sub")
    assert names(folder) == []


def test_removing_a_tree_follows_no_link(endpoint, folder):
    kept = write(folder / "keep/f")
    write(folder / "proj/deep/f")
    (folder / "proj/data").symlink_to("../keep")
    (folder / "link").symlink_to("keep")
    endpoint.run(remove_trees(endpoint.inner, [bytes(folder / "proj"), bytes(folder / "link")]))
    assert names(folder) == ["keep"]
    assert kept.read_bytes() == b"data"


def test_checksums_in_place_are_right_or_declined(endpoint, folder, request):
    for size in (0, 10, 2 * MIB + 1):
        content, segments = noise(size), segments_of(size)
        right = [hashlib.sha256(content[segment.start : segment.end]).digest() for segment in segments]
        found = endpoint.digests_in_place(write(folder / "f", content), segments, size)
        assert found == (None if "sftp only" in request.node.name or "proftpd" in request.node.name else right)


def test_free_space_is_told_or_unknown(endpoint, folder, request):
    free = endpoint.free_space(folder)
    assert free is None if "no extensions" in request.node.name else free > MIB


def test_a_draft_replaces_only_the_file_that_was_decided_on(endpoint, folder):
    class Log:
        async def note_aside(self, path, aside): ...

        def clear_aside(self, path): ...

    target = write(folder / "f", b"old")
    decided, draft = endpoint.stat(target), Draft(endpoint.inner, bytes(target), "tag")
    replacer = Replacer(endpoint.inner, Manners(), "tag", Log())
    endpoint.run(write_small(endpoint.inner, draft.path, b"new"))
    write(target, b"edited")
    with pytest.raises(FileError, match="changed"):
        endpoint.run(replacer.put_in_place(draft.path, bytes(target), decided))
    assert target.read_bytes() == b"edited"
    endpoint.run(replacer.put_in_place(draft.path, bytes(target), endpoint.stat(target)))
    assert target.read_bytes() == b"new"
    assert names(folder) == ["f"]
