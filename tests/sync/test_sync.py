"""Comparing, syncing and verifying."""

import itertools
import os
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.model.events import Compared, Deleted, NeedNetwork, Notice
from hpcferry.model.jobs.comparison import Change, SyncChoice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.filters import Rules
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.direct import AHEAD, Cluster
from tests.rig.ferry import BOTH_ROUTES, NOBODY_THERE
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

SYNC = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE}


def sync(ferry, *places, **options):
    return ferry.copy(*places, **SYNC | options)


def found(ferry):
    return {
        os.fsdecode(difference.path): difference.change
        for difference in ferry.seen(Compared)[-1].comparison.differences
    }


@pytest.fixture
def trees(a, b):
    for root in (a.root, b.root):
        write(root / "run/same")
        write(root / "run/deep/same")
        (root / "run/link").symlink_to("same")
    write(a.root / "run/new/one")
    write(a.root / "run/new/two")
    write(b.root / "run/extra/sub/x")
    write(a.root / "run/deep/grown", b"longer")
    write(b.root / "run/deep/grown", b"long")
    write(a.root / "run/twin", b"1111")
    write(b.root / "run/twin", b"2222")
    write(a.root / "run/touched", mtime=LONG_AGO + 1)
    write(b.root / "run/touched")
    write(a.root / "run/tool", mode=0o755)
    write(b.root / "run/tool")


@pytest.mark.parametrize("by_checksum", [False, True])
@BOTH_ROUTES
def test_a_comparison_sorts_every_file_and_changes_nothing(ferry, a, b, trees, by_checksum):
    before = snapshot(a.root), snapshot(b.root)
    ended = ferry.copy(a.at("run"), b.at(), action=Action.COMPARE, by_checksum=by_checksum)
    assert found(ferry) == {
        **dict.fromkeys(("run/same", "run/deep/same", "run/link"), Change.SAME),
        "run/new": Change.NEW,
        "run/extra": Change.EXTRA,
        "run/deep/grown": Change.CHANGED,
        "run/tool": Change.ATTRIBUTES,
        "run/twin": Change.CHANGED if by_checksum else Change.SAME,
        "run/touched": Change.ATTRIBUTES if by_checksum else Change.CHANGED,
    }
    assert (ended.status.state, ended.status.outcome.startswith("2 new (8 B), 2 changed")) == (JobState.DONE, True)
    assert (snapshot(a.root), snapshot(b.root)) == before


@BOTH_ROUTES
def test_extras_are_deleted_only_when_that_is_chosen(ferry, a, b, trees):
    ended = sync(ferry, a.at("run"), b.at(), by_checksum=True)
    assert (ended.status.outcome, ended.bytes_sent) == ("4 files copied and verified, 5 already there", 18)
    assert (b.root / "run/extra/sub/x").exists()
    ended = sync(ferry, a.at("run"), b.at(), delete_extras=True)
    assert (ended.status.outcome, ended.bytes_sent) == ("No files copied, 9 already there, 1 deleted", 0)
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


def test_a_sync_works_on_the_direct_route(ferry, centers):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    write(a.root / "run/twin", b"1111")
    write(b.root / "copy/twin", b"2222")
    write(b.root / "copy/extra")
    write(a.root / "run/was a file/f")
    write(b.root / "copy/was a file")
    ferry.answers.append(AHEAD)
    options = {"route": Route.DIRECT, "by_checksum": True, "delete_extras": True, "target_name": b"copy"}
    assert (sync(ferry, a.at("run"), b.at(), **options).files_copied, ferry.seen(Notice)) == (2, [])
    assert snapshot(b.root / "copy") == snapshot(a.root / "run")


def test_nothing_happens_before_the_preview_is_agreed_to_and_only_what_it_showed(ferry, a, b, trees):
    before = snapshot(b.root)
    assert sync(ferry, a.at("run"), b.at(), preview=True, delete_extras=True).status.state is JobState.CANCELLED
    assert snapshot(b.root) == before
    write(b.root / "run/edited")
    write(b.root / "run/appears")

    def meanwhile(question):
        write(b.root / "run/later")
        write(b.root / "run/extra/later")
        write(b.root / "run/edited", b"since")
        write(a.root / "run/appears", b"since")
        return SyncChoice(delete_extras=True)

    ferry.answers.append(meanwhile)
    assert sync(ferry, a.at("run"), b.at(), action=Action.COMPARE, preview=True).status.state is JobState.DONE
    assert [event.path for event in ferry.seen(Deleted)] == [bytes(b.root / "run/extra/sub/x")]
    assert {"later", "edited", "appears"} < set(names(b.root / "run")) and names(b.root / "run/extra") == ["later"]


@pytest.mark.parametrize("mode", [0, 0o444, 0o111])
@BOTH_ROUTES
def test_an_unreadable_source_folder_deletes_nothing(ferry, a, b, mode):
    write(a.root / "run/locked/f")
    write(b.root / "run/locked/g")
    write(b.root / "run/extra")
    write(a.root / "run/new")
    (a.root / "run/locked").chmod(mode)
    ended = sync(ferry, a.at("run"), b.at(), delete_extras=True)
    assert (ended.status.state, list(ferry.reasons(ended))) == (JobState.INCOMPLETE, [b"locked"])
    assert (names(b.root / "run"), names(b.root / "run/locked")) == (["extra", "locked", "new"], ["g"])
    assert "Nothing is deleted" in ferry.seen(Notice)[0].message


def test_a_missing_source_deletes_nothing(ferry, a, b):
    write(b.root / "run/f")
    assert sync(ferry, a.at("run"), b.at(), delete_extras=True).status.state is JobState.INCOMPLETE
    assert names(b.root / "run") == ["f"]


def test_a_name_that_a_listing_leaves_out_is_not_deleted(ferry, centers, b, monkeypatch):
    a = centers.start("a", sshd="ForceCommand internal-sftp")  # a shell would find the name

    async def forgetful(self, path, real=SftpEndpoint.list_folder):
        return [entry for entry in await real(self, path) if (self.label, entry.name) != ("a", b"precious")]

    monkeypatch.setattr(SftpEndpoint, "list_folder", forgetful)
    write(a.root / "run/precious")
    write(b.root / "run/precious")
    write(b.root / "run/extra")
    assert sync(ferry, a.at("run"), b.at(), delete_extras=True, allow_empty_source=True).status.state is JobState.DONE
    assert (found(ferry)["run/precious"], names(b.root / "run")) == (Change.EXTRA, ["precious"])


@BOTH_ROUTES
def test_a_filtered_name_is_never_deleted(ferry, a, b):
    for name in ("x.log", "old/y.log", "old/z", "cache/c", ".hpcferry-0123-456.part", "too big at the source"):
        write(b.root / "run" / name)
    write(b.root / "run/big", noise(2000))
    write(a.root / "run/too big at the source", noise(2000))
    sync(ferry, a.at("run"), b.at(), delete_extras=True, excludes=("*.log", "cache/"), rules=Rules(larger_than="1 kB"))
    assert [event.path for event in ferry.seen(Deleted)] == [bytes(b.root / "run/old/z")]
    assert (len(names(b.root / "run")), (b.root / "run/too big at the source").read_bytes()) == (6, b"data")


def test_deleting_follows_no_link(ferry, a, b):
    write(a.root / "run/sub/f")
    write(b.root / "run/sub/extra")
    write(b.root / "keep/extra")
    (b.root / "run/out").symlink_to("../keep")

    def swap(question):
        os.rename(b.root / "run/sub", b.root / "aside")
        (b.root / "run/sub").symlink_to("../keep")
        return SyncChoice(delete_extras=True)

    ferry.answers.append(swap)
    sync(ferry, a.at("run"), b.at(), preview=True, on_conflict=OnConflict.SKIP)
    assert (names(b.root / "keep"), names(b.root / "run")) == (["extra"], ["sub"])


@BOTH_ROUTES
def test_a_source_that_lies_among_the_extras_on_a_shared_disk_is_refused(ferry, a, b):
    write(a.root / "run/inner/run/f")
    before = set(snapshot(a.root))
    ended = sync(ferry, a.at("run/inner/run"), f"b:{a.root}", delete_extras=True)
    assert (ended.status.state, set(snapshot(a.root))) == (JobState.FAILED, before)


def test_a_folder_is_synced_to_one_beside_it(ferry, a):
    write(a.root / "run/f")
    assert sync(ferry, a.at("run"), a.at(), target_name=b"backup").status.state is JobState.DONE
    assert snapshot(a.root / "backup") == snapshot(a.root / "run")


@pytest.mark.parametrize("change", ["appended", "patched", "cut"])
@pytest.mark.parametrize("local", [False, True], ids=["to a site", "to here"])
def test_a_big_file_sends_only_the_segments_that_differ(ferry, a, b, change, local):
    old = noise(40 * MIB + 5)
    new = {"appended": old + noise(MIB, 1), "patched": old[:MIB] + b"x" + old[MIB + 1 :], "cut": old[: 30 * MIB + 7]}
    write(a.root / "f", new[change], mtime=LONG_AGO + 1)
    write(b.root / "f", old, mode=0o444)
    os.link(b.root / "f", b.root / "snapshot")
    ended = sync(ferry, a.at("f"), b.root if local else b.at())
    assert ended.files_copied == 1
    assert ended.bytes_sent <= MIB + 7
    assert drafts(b.root) == []
    assert (snapshot(b.root / "f"), (b.root / "snapshot").read_bytes()) == (snapshot(a.root / "f"), old)


def test_with_no_shell_a_big_file_is_sent_whole(ferry, centers, a):
    b = centers.start("b", sshd="ForceCommand internal-sftp")
    write(a.root / "f", noise(18 * MIB))
    write(b.root / "f", noise(17 * MIB))
    assert sync(ferry, a.at("f"), b.at()).bytes_sent == 18 * MIB


def test_verify_fails_for_each_file_that_is_missing_or_differs(ferry, a, b, trees):
    ended = ferry.copy(a.at("run"), b.at(), action=Action.VERIFY, by_checksum=True)
    assert ended.status.state == JobState.INCOMPLETE
    assert ferry.reasons(ended).keys() == {b"one", b"two", b"grown", b"twin"}
    sync(ferry, a.at("run"), b.at(), by_checksum=True)
    assert ferry.resume(ended.status.id).status.state is JobState.DONE


@pytest.mark.parametrize(("first", "visits"), [("b", "bab"), ("a", "abab")])
def test_between_vpns_only_the_differences_are_carried_and_a_restart_loses_nothing(new_ferry, net, first, visits):
    a = net.a
    b = net.b
    write(a.root / "run/same", noise(MIB))
    write(b.root / "run/same", noise(MIB))
    write(a.root / "run/new")
    write(b.root / "run/extra")
    net.switch(first)
    ferry = new_ferry()
    job = ferry.start(a.at("run"), b.at(), **SYNC, delete_extras=True, by_checksum=True)
    for site in visits[1:]:
        assert eventually(lambda: ferry.seen(NeedNetwork))[0].site == site  # noqa: B023
        ferry.engine.close()
        net.switch(site)
        ferry = new_ferry()
        ferry.engine.resume(job).result()
    ended = ferry.end()
    assert ended.status.outcome == "1 file copied and verified, 1 already there, 1 deleted"
    assert ended.bytes_sent == 4
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


def test_a_preview_that_is_left_open_comes_back_after_a_restart(new_ferry, a, b, trees):
    ferry = new_ferry()
    ferry.answers.append(NOBODY_THERE)
    job = ferry.start(a.at("run"), b.at(), **SYNC, preview=True)
    eventually(lambda: ferry.questions)
    ferry.engine.close()
    ferry = new_ferry()
    ferry.answers.append(SyncChoice(delete_extras=False))
    assert ferry.resume(job).files_copied == 4


NAMES = st.sampled_from([b"a", b"b", b"a b", b"a0", b"\xff"])
FILES = st.tuples(st.integers(0, 3), st.integers(0, 2), st.sampled_from([0o644, 0o400, 0o755]))


def folders(children):
    return st.tuples(st.dictionaries(NAMES, children, max_size=4), st.integers(0, 2), st.booleans())


TREES = folders(st.recursive(FILES | NAMES, folders, max_leaves=10))


def build(path, node):
    if isinstance(node, bytes):
        return path.symlink_to(os.fsdecode(node))
    content, age, mode = node
    if isinstance(content, int):
        return write(path, noise(content // 2 * 5000 + 1, content), mtime=LONG_AGO + age, mode=mode)
    path.mkdir(parents=True)
    for name, child in content.items():
        build(path / os.fsdecode(name), child)
    path.chmod(0o555 if mode else 0o755)
    return os.utime(path, (LONG_AGO + age,) * 2)


def remove_files_where_the_source_has_links(source, copy):
    """Removes the files that a link would replace.

    A sync refuses to replace a file with a link that may lead to that file. The tests in tests/copy cover this.
    """
    for link in filter(Path.is_symlink, source.rglob("*")):
        there = copy / link.relative_to(source)
        if there.is_file() and os.path.realpath(there) == str(there):
            there.unlink()


@BOTH_ROUTES
def test_sync_makes_random_trees_equal(ferry, a, b):
    rounds = itertools.count()

    @seed(6)
    @settings(max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(TREES, TREES)
    def check(source_tree, destination_tree):
        top = str(next(rounds))
        build(a.root / top / "tree", source_tree)
        build(b.root / top / "tree", destination_tree)
        remove_files_where_the_source_has_links(a.root / top / "tree", b.root / top / "tree")
        before = snapshot(a.root / top / "tree")
        places = (a.at(f"{top}/tree"), b.at(top))
        ended = sync(ferry, *places, delete_extras=True, by_checksum=True, allow_empty_source=True)
        assert (ended.status.state, ferry.seen(Notice)) == (JobState.DONE, []), ferry.reasons(ended)
        assert snapshot(b.root / top / "tree") == snapshot(a.root / top / "tree") == before
        again = sync(ferry, *places, delete_extras=True)
        assert again.bytes_sent == 0
        assert set(found(ferry).values()) <= {Change.SAME}

    check()


def test_a_named_link_never_takes_the_place_of_its_backup(ferry, a, b):
    write(a.root / "lustre/run/f")
    write(b.root / "run/f")
    (a.root / "run").symlink_to("lustre/run")
    ended = sync(ferry, a.at("run"), b.at(), delete_extras=True)
    assert (ended.files_failed, names(b.root / "run")) == (1, ["f"])


def test_a_folder_in_the_way_is_shown_with_its_size_and_stays_if_the_link_leads_to_it(ferry, a, b):
    write(a.root / "run/file")
    write(b.root / "run/file/1")
    write(b.root / "run/file/2")
    write(b.root / "run/out/only-copy")
    (a.root / "run/out").symlink_to(b.root / "run/out")
    sync(ferry, a.at("run"), b.at(), delete_extras=True)
    comparison = ferry.seen(Compared)[0].comparison
    assert comparison.differences[0].remark == "a folder at the destination, with 2 files of 8 B"
    assert comparison.summary.endswith("3 in the way")
    assert ((b.root / "run/file").is_file(), names(b.root / "run/out")) == (True, ["only-copy"])


@BOTH_ROUTES
def test_what_changes_at_the_destination_after_the_preview_is_left_alone(ferry, a, b):
    late = ["run/new", "run/changed", "run/folder/inside"]
    write(b.root / "run/changed", b"old")
    write(b.root / "run/as-shown", b"old")
    for name in (*late, "run/as-shown"):
        write(a.root / name)

    def write_and_agree(question):
        for name in late:
            write(b.root / name, b"precious")
        return SyncChoice(False)

    ferry.answers.append(write_and_agree)
    ended = sync(ferry, a.at("run"), b.at(), preview=True)
    assert (ended.files_copied, ended.files_failed) == (1, 3)
    assert {(b.root / name).read_bytes() for name in late} == {b"precious"}


def test_the_old_name_of_a_file_that_failed_is_not_deleted(ferry, a, b):
    write(a.root / "run/renamed", mode=0)
    write(b.root / "run/old")
    assert (sync(ferry, a.at("run"), b.at(), delete_extras=True).files_failed, names(b.root / "run")) == (1, ["old"])


def test_a_source_inside_another_arrives_twice(ferry, a, b):
    write(a.root / "run/a/f")
    write(a.root / "run/b/g")
    write(a.root / "run/h")
    assert sync(ferry, a.at("run"), a.at("run/a"), b.at()).files_copied == 4


@pytest.mark.parametrize("forgotten", [False, True])
def test_verify_measures_file_ages_from_the_time_of_the_copy(ferry, a, b, monkeypatch, forgotten):
    now = time.time()
    write(a.root / "run/f", mtime=now - 1000)
    job = ferry.copy(a.at("run"), b.at(), rules=Rules(older_than="1 h")).status.id
    (b.root / "run/f").write_text("DATA")
    if forgotten:
        ferry.engine.forget(job).result()
    monkeypatch.setattr(time, "time", lambda: now + 7200)
    ferry.engine.verify(job).result()
    assert ferry.end().files_failed == 1


def test_the_marker_of_a_declined_sync_is_announced_and_goes_at_the_next_visit(ferry, net):
    write(net.a.root / "run/f")
    write(net.b.root / "run/extra")
    net.switch("b")
    ferry.start(net.a.at("run"), net.b.at(), **SYNC, delete_extras=True, preview=True)
    assert net.switch_until_done(ferry).status.state is JobState.CANCELLED
    assert "next connection to b" in ferry.seen(Notice)[-1].message
    net.switch("b")
    ferry.list(net.b.at())
    eventually(lambda: not drafts(net.b.root))
