"""What every endpoint must do. These tests use the interface alone, so they hold for any kind of site."""

import hashlib

import pytest

from hpcferry.copy.gate.delete_named import remove_trees
from hpcferry.endpoints.upload import Metadata, UploadRules
from hpcferry.model.errors import FileError, NameTaken, NotFound, SourceChanged
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.files.manners import Manners
from hpcferry.model.files.segments import segments_of, total
from hpcferry.system.tasks import all_of
from tests.endpoints.kinds import MEMORY, ON_ALL, ON_ALL_WITH_FOLDERS, ON_ALL_WITH_RENAME, STORES, WEBDAV, Blocking
from tests.rig.center import eventually
from tests.rig.systems import require_unix
from tests.rig.trees import LONG_AGO, MIB, noise


class Asides:
    async def note_aside(self, path, aside): ...

    def clear_aside(self, path): ...


RULES = UploadRules("tag", Manners(), Asides())


@pytest.fixture
def top(endpoint, kind, tmp_path, request):
    """An empty folder at the endpoint. An object store has it only once it holds a file."""
    path = b"/top" if kind in (*MEMORY, *WEBDAV) else Location.local(tmp_path / "top").path
    if kind in STORES:
        path = b"/%s/top" % request.getfixturevalue("bucket").name.encode()
    make_folder(endpoint, path)
    return path


def make_folder(endpoint, path):
    if endpoint.inner.folders:
        endpoint.ability("folders").make_folder(path)


def in_three_parts(kind):
    """Returns a size that the endpoint cuts into at least three parts."""
    return 17 * MIB if kind in (*STORES, *WEBDAV) else 5 * MIB


class Sender:
    """Drives an upload as a copy does."""

    def __init__(self, endpoint, target, content, token=None, sent=()):
        self._run = endpoint.run
        self._content = content
        self.upload = Blocking(endpoint.run, endpoint.begin(target, RULES, token))
        self.plan = self.upload.start(Metadata(len(content), 0o640, LONG_AGO), dict(sent))

    def send(self, parts):
        """Returns the token of each part."""

        async def send_part(put, part):
            step = self.plan.block_size(parts)
            offsets = range(part.start, part.end, step)
            stored = await all_of(put(start, self._content[start : min(start + step, part.end)]) for start in offsets)
            return stored[0].token if stored else b""

        async def send_all():
            in_order = parts if self.plan.in_one_go else reversed(parts)
            async with self.upload.inner.sending(parts) as put:
                return {part: await send_part(put, part) for part in in_order}

        return self._run(send_all())

    def finish(self, replacing=None):
        if self.plan.missing:
            self.send(self.plan.missing)
        sealed = self.upload.seal()
        return self.upload.commit(replacing) or sealed


def upload(endpoint, target, content=b"data", replacing=None):
    return Sender(endpoint, target, content).finish(replacing)


def read(endpoint, path):
    size = endpoint.stat(path).size
    reader = Blocking(endpoint.run, endpoint.open_reader(path, size))
    try:
        return b"".join(reader.read(offset, MIB) for offset in range(0, size, MIB))
    finally:
        reader.release()


def names(endpoint, folder):
    return sorted(entry.name for entry in endpoint.list_folder(folder)) if endpoint.find(folder) else []


@ON_ALL
class TestEveryEndpoint:
    def test_an_upload_reads_back_and_is_listed_as_its_commit_said(self, endpoint, top):
        for size in (0, 5, 3 * MIB + 7):
            path, content = top + b"/caf\xc3\xa9 %d" % size, noise(size)
            copy = upload(endpoint, path, content)
            assert (copy.kind, copy.size) == (Kind.FILE, size)
            assert endpoint.stat(path).matches(copy)
            assert endpoint.stat(path) in endpoint.list_folder(top)
            assert read(endpoint, path) == content
        assert len(names(endpoint, top)) == 3

    def test_a_read_past_the_end_is_short(self, endpoint, top):
        upload(endpoint, top + b"/f", b"abcdef")
        reader = Blocking(endpoint.run, endpoint.open_reader(top + b"/f", 6))
        assert [reader.read(4, 10), reader.read(6, 10)] == [b"ef", b""]
        reader.release()

    def test_the_trial_tells_whether_times_and_modes_are_kept(self, endpoint, top):
        manners = endpoint.try_out(top, "tag").manners
        assert names(endpoint, top) == []
        copy = upload(endpoint, top + b"/f")
        assert (copy.mtime == LONG_AGO) == bool(manners.time_step)
        assert (copy.mode == 0o640) == manners.keeps_modes

    def test_nothing_has_the_final_name_before_the_commit_and_an_abort_leaves_nothing(self, endpoint, kind, top):
        sender = Sender(endpoint, top + b"/f", noise(in_three_parts(kind)))
        sender.send(sender.plan.missing)
        sender.upload.seal()
        assert endpoint.find(top + b"/f") is None
        sender.upload.abort()
        assert names(endpoint, top) == []

    def test_an_upload_resumes_by_its_tokens_and_needs_only_the_missing_parts(self, endpoint, kind, top):
        if kind in WEBDAV:
            require_unix("a WsgiDAV that can delete a file while it is uploaded")
        content = noise(in_three_parts(kind))
        first = Sender(endpoint, top + b"/f", content)
        sent = first.send(first.plan.missing[:2])
        second = Sender(endpoint, top + b"/f", content, first.upload.inner.token, sent)
        if kind == "wsgidav":  # it takes only whole files
            assert second.plan.in_one_go
            sent = {}
        assert set(second.plan.held) == set(sent)
        assert total(second.plan.missing) == len(content) - total(sent)
        second.finish()
        assert read(endpoint, top + b"/f") == content
        assert names(endpoint, top) == [b"f"]

    def test_an_upload_that_was_discarded_starts_over(self, endpoint, kind, top):
        if kind in WEBDAV:
            require_unix("a WsgiDAV that can delete a file while it is uploaded")
        content = noise(in_three_parts(kind))
        first = Sender(endpoint, top + b"/f", content)
        sent = first.send(first.plan.missing[:1])
        if kind == "wsgidav":  # it may begin to store a request that was cut off only after the next request
            eventually(lambda: names(endpoint, top))
        endpoint.discard_upload(top + b"/f", first.upload.inner.token)
        assert names(endpoint, top) == []
        second = Sender(endpoint, top + b"/f", content, first.upload.inner.token, sent)
        assert second.plan.held == []
        second.finish()
        assert read(endpoint, top + b"/f") == content

    def test_a_commit_never_takes_a_name_that_was_taken_meanwhile(self, endpoint, top):
        late = Sender(endpoint, top + b"/f", b"ours")
        upload(endpoint, top + b"/f", b"theirs")
        with pytest.raises(NameTaken):
            late.finish()
        late.upload.abort()
        assert read(endpoint, top + b"/f") == b"theirs"
        assert names(endpoint, top) == [b"f"]

    def test_a_commit_replaces_only_the_file_that_was_decided_on(self, endpoint, top):
        upload(endpoint, top + b"/f", b"old")
        decided = endpoint.stat(top + b"/f")
        upload(endpoint, top + b"/f", b"edited", decided)
        late = Sender(endpoint, top + b"/f", b"new")
        with pytest.raises(FileError, match="changed"):
            late.finish(decided)
        late.upload.abort()
        assert read(endpoint, top + b"/f") == b"edited"
        assert names(endpoint, top) == [b"f"]

    def test_a_marker_replaces_nothing(self, endpoint, top):
        endpoint.write_small(top + b"/marker", b"first")
        with pytest.raises(FileError):
            endpoint.write_small(top + b"/marker", b"second")
        assert read(endpoint, top + b"/marker") == b"first"

    def test_what_is_missing_is_not_found(self, endpoint, top):
        missing = top + b"/missing"
        for method in (endpoint.stat, endpoint.resolve, endpoint.list_folder, endpoint.remove):
            with pytest.raises(NotFound):
                method(missing)
        with pytest.raises(NotFound):
            endpoint.open_reader(missing, 1)
        assert endpoint.find(missing) is None

    def test_a_folder_that_holds_a_file_is_listed_and_can_be_removed_with_it(self, endpoint, top):
        make_folder(endpoint, top + b"/sub")
        upload(endpoint, top + b"/sub/f")
        assert [(entry.name, entry.kind) for entry in endpoint.list_folder(top)] == [(b"sub", Kind.FOLDER)]
        assert endpoint.resolve(top + b"/sub/../sub/.") == top + b"/sub"
        endpoint.run(remove_trees(endpoint.inner, [top + b"/sub"]))
        assert names(endpoint, top) == []

    def test_checksums_from_the_site_are_right_or_declined(self, endpoint, kind, top):
        declines = kind in ("sftp only, one channel", "proftpd", *MEMORY, *STORES, *WEBDAV)
        for size in (0, 10, 2 * MIB + 1):
            path, content, segments = top + b"/%d" % size, noise(size), segments_of(size)
            upload(endpoint, path, content)
            right = [hashlib.sha256(content[segment.start : segment.end]).digest() for segment in segments]
            found = endpoint.inner.hashing and endpoint.ability("hashing").digests_at_site(path, segments, size)
            assert found == (None if declines else right)


@pytest.mark.parametrize("kind", [*MEMORY, *STORES, *WEBDAV])
def test_an_outdated_version_is_neither_read_nor_removed(endpoint, kind, top):
    if kind in WEBDAV:
        require_unix("a WsgiDAV whose versions show a change within one second")
    old = upload(endpoint, top + b"/f", b"old")
    upload(endpoint, top + b"/f", b"new", old)
    with pytest.raises(SourceChanged):
        Blocking(endpoint.run, endpoint.open_reader(top + b"/f", 3, old.version)).read(0, 3)
    with pytest.raises(FileError):
        endpoint.remove(top + b"/f", old.version)
    assert read(endpoint, top + b"/f") == b"new"


class TestAbilities:
    @ON_ALL_WITH_RENAME
    def test_only_an_empty_folder_is_removed_and_no_name_is_made_twice(self, endpoint, top):
        folders = endpoint.ability("folders")
        folders.make_folder(top + b"/sub")
        upload(endpoint, top + b"/sub/f")
        with pytest.raises(NameTaken):
            folders.make_folder(top + b"/sub/f")
        with pytest.raises(FileError):
            folders.remove_folder(top + b"/sub")
        endpoint.remove(top + b"/sub/f")
        assert names(endpoint, top) == [b"sub"]
        folders.remove_folder(top + b"/sub")
        assert names(endpoint, top) == []

    @ON_ALL_WITH_FOLDERS
    @pytest.mark.needs_unix("links for ordinary users")
    def test_only_resolving_follows_a_link(self, endpoint, top):
        make_folder(endpoint, top + b"/real")
        upload(endpoint, top + b"/real/f")
        endpoint.ability("links").make_link(top + b"/link", b"real")
        with pytest.raises(NameTaken):
            endpoint.ability("links").make_link(top + b"/link", b"elsewhere")
        assert endpoint.read_link(top + b"/link") == b"real"
        assert endpoint.resolve(top + b"/link") == top + (b"/real" if endpoint.inner.traits.follows_links else b"/link")
        assert endpoint.stat(top + b"/link").kind is Kind.LINK
        endpoint.run(remove_trees(endpoint.inner, [top + b"/link"]))
        assert names(endpoint, top + b"/real") == [b"f"]

    @ON_ALL_WITH_FOLDERS
    @pytest.mark.needs_unix("permission bits")
    def test_time_and_mode_are_set(self, endpoint, top):
        upload(endpoint, top + b"/f")
        endpoint.ability("attributes").set_attributes(top + b"/f", 0o751, 1234)
        entry = endpoint.stat(top + b"/f")
        assert (entry.mode, entry.mtime) == (0o751, 1234)

    @ON_ALL_WITH_RENAME
    def test_a_rename_never_replaces(self, endpoint, top):
        upload(endpoint, top + b"/old", b"1")
        upload(endpoint, top + b"/taken", b"2")
        renaming = endpoint.ability("renaming")
        with pytest.raises(NameTaken):
            renaming.rename_to_free_name(top + b"/old", top + b"/taken")
        renaming.rename_to_free_name(top + b"/old", top + b"/free")
        contents = {name: read(endpoint, top + b"/" + name) for name in names(endpoint, top)}
        assert contents == {b"free": b"1", b"taken": b"2"}
