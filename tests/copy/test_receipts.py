"""A move deletes a source only while its copy is known to be there."""

import ast
import errno
import os
import shutil
import sys
from pathlib import Path

import pytest

import hpcferry
from hpcferry.model.events import NeedNetwork, Notice
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.networks import Networks
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

CURRENT_SECONDS = "hpcferry.copy.gate.receipts.CURRENT_SECONDS"


def fill(folder, count=6):
    for number in range(count):
        write(folder / f"f{number}", noise(5000, number))
    (folder / "link").symlink_to("f0")
    return snapshot(folder)


def deliver_a_move(ferry, net):
    """Starts a move, and returns the job once all files have arrived and the job asks for the source's network."""
    net.switch("a")
    job = ferry.start(net.a.at("run"), net.b.at(), action=Action.MOVE)
    net.switch(net.next_need(ferry).site)
    assert "can now be deleted" in net.next_need(ferry).message
    return job


def test_a_half_made_copy_that_the_user_deletes_is_carried_again(ferry, centers, home, quick_probes):
    net = Networks(centers, home, b={"faults": {"hold_writes_from": MIB}})
    write(net.a.root / "run/big", noise(2 * MIB))
    before = fill(net.a.root / "run", 40)
    net.switch("ab")
    job = ferry.start(net.a.at("run"), net.b.at(), action=Action.MOVE, route=Route.HOP)
    eventually(lambda: len(list(net.b.root.glob("run/f*"))) >= 10)
    ferry.pause(job)
    net.b.drop_connections()
    net.b.set_faults()
    shutil.rmtree(net.b.root / "run")
    ended = ferry.resume(job)
    assert (ended.status.state, ended.status.outcome) == (JobState.DONE, "42 files moved and verified")
    assert (snapshot(net.b.root / "run"), names(net.a.root)) == (before, [])


@pytest.mark.parametrize("gap", ["pause", "long wait"])
def test_copies_are_looked_at_again_after_a_gap(ferry, net, monkeypatch, gap):
    before = fill(net.a.root / "run")
    job = deliver_a_move(ferry, net)
    net.switch("")
    (net.b.root / "run/f1").unlink()
    (net.b.root / "run/link").unlink()
    write(net.b.root / "run/f2", noise(5000, 99))  # the same size and time
    if gap == "pause":
        ferry.pause(job)
        ferry.engine.resume(job).result()
    else:
        monkeypatch.setattr(CURRENT_SECONDS, 0)
    need = net.next_need(ferry)
    assert need.site == "b"
    assert "must be checked before any original is deleted" in need.message
    monkeypatch.setattr(CURRENT_SECONDS, 1800)
    net.switch("b")
    ended = net.switch_until_done(ferry)
    assert (list(ferry.reasons(ended)), names(net.a.root / "run")) == ([b"f2"], ["f2"])
    assert snapshot(net.b.root / "run/f1")[b""] == before[b"/f1"] and (net.b.root / "run/link").is_symlink()
    assert (net.a.root / "run/f2").read_bytes() == noise(5000, 2)


def test_the_last_check_notices_a_copy_that_is_deleted_during_the_visit(ferry, centers, home, quick_probes):
    net = Networks(centers, home, b={"faults": {"hold_writes_from": MIB}})
    write(net.a.root / "run/big", noise(2 * MIB))
    before = fill(net.a.root / "run", 40)
    net.switch("a")
    ferry.start(net.a.at("run"), net.b.at(), action=Action.MOVE)
    net.switch(net.next_need(ferry).site)
    eventually(lambda: list(net.b.root.glob("run/f*")))[0].unlink()
    net.b.set_faults()
    ended = net.switch_until_done(ferry)
    if ended.status.state is JobState.INCOMPLETE:  # the copy was deleted before it was flushed
        ferry.engine.resume(ended.status.id).result()
        net.switch_until_done(ferry)
    assert (snapshot(net.b.root / "run").keys(), names(net.a.root)) == (before.keys(), [])


def test_the_copies_are_watched_until_the_user_switches(ferry, net, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.hop.last_look.WATCH_SECONDS", 0.05)
    before = fill(net.a.root / "run")
    deliver_a_move(ferry, net)
    (net.b.root / "run/f1").unlink()
    eventually(lambda: "is next, from a" in ferry.seen(NeedNetwork)[-1].message)
    assert net.switch_until_done(ferry).status.state is JobState.DONE
    assert (snapshot(net.b.root / "run"), names(net.a.root)) == (before, [])


def test_a_paused_move_with_originals_to_delete_keeps_its_paths(ferry, net):
    fill(net.a.root / "run")
    job = deliver_a_move(ferry, net)
    ferry.pause(job)
    net.switch("ab")
    back = ferry.move(net.b.at("run"), net.a.at())
    assert back.status.state == JobState.PAUSED
    assert "has originals left to delete" in back.status.message
    ferry.engine.cancel(job).result()
    assert ferry.resume(back.status.id).status.state is JobState.DONE
    assert (len(names(net.a.root / "run")), names(net.b.root)) == (7, [])


@BOTH_ROUTES
@pytest.mark.parametrize("what", ["deleted", "edited"])
def test_a_copy_that_changes_while_its_source_is_hashed_keeps_the_source(ferry, centers, b, what):
    a = centers.start("a", faults={}, sshd="MaxSessions 1")
    write(a.root / "f", b"the only one")
    a.set_faults(hold_second_open=str(a.root / "f"))
    ferry.start(a.at("f"), b.at(), action=Action.MOVE)
    eventually(lambda: a.requests.count(("open", str(a.root / "f"))) == 2)
    if what == "deleted":
        (b.root / "f").unlink()
    else:
        write(b.root / "f", b"someone else", mtime=LONG_AGO + 5)
    a.set_faults()
    ferry.end()
    assert b"the only one" in [path.read_bytes() for path in (a.root / "f", b.root / "f") if path.exists()]


def test_a_stream_move_deletes_nothing_through_a_folder_that_became_a_link(ferry, centers, a):
    b = centers.start("b", faults={"hold": ["fsync"]})
    folder = write(a.root / "run/sub/f").parent
    ferry.start(a.at("run"), b.at(), action=Action.MOVE)
    eventually(lambda: "fsync" in dict(b.requests))
    shutil.rmtree(folder)
    folder.symlink_to(b.root / "run/sub")
    b.set_faults()
    assert ferry.end().status.state is JobState.INCOMPLETE
    assert (b.root / "run/sub/f").read_bytes() == b"data"


@BOTH_ROUTES
def test_a_move_empties_the_users_own_read_only_folders(ferry, a, b):
    write(a.root / "run/objects/ab/key", mode=0o444)
    write(a.root / "run/stays/x.tmp")
    write(a.root / "run/stays/goes")
    for folder in ("run/objects/ab", "run/objects", "run/stays", "run"):
        (a.root / folder).chmod(0o555)
    before = snapshot(a.root / "run/objects")
    assert ferry.move(a.at("run"), b.at(), excludes=("*.tmp",)).status.state is JobState.DONE
    assert snapshot(b.root / "run/objects") == before
    assert snapshot(a.root).keys() == {b"", b"/run", b"/run/stays", b"/run/stays/x.tmp"}
    assert [(a.root / folder).stat().st_mode & 0o777 for folder in ("run", "run/stays")] == [0o555, 0o555]


@BOTH_ROUTES
def test_the_folder_around_what_is_moved_is_never_made_writable(ferry, a, b):
    write(a.root / "closed/f").parent.chmod(0o555)
    assert "could not be deleted" in ferry.reasons(ferry.move(a.at("closed/f"), b.at()))[b"f"]
    assert (names(a.root / "closed"), drafts(a.root)) == (["f"], [])


@pytest.mark.parametrize("error", [None, errno.ENOTSUP, errno.EIO])
@pytest.mark.needs_unix("fcntl")
def test_on_macos_a_copy_is_flushed_in_full_before_its_source_goes(ferry, tmp_path, monkeypatch, error):
    source = write(tmp_path / "from/f")
    flushed = []

    def full_sync(descriptor, command):
        flushed.append((os.readlink(f"/proc/self/fd/{descriptor}"), command, source.exists()))
        if error:
            raise OSError(error, os.strerror(error))

    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", full_sync)
    monkeypatch.setattr("hpcferry.endpoints.local.disk.sys", type(sys)("sys"))
    monkeypatch.setattr("hpcferry.endpoints.local.disk.sys.platform", "darwin", raising=False)
    ferry.move(source, tmp_path / "to")
    assert flushed[0] == (str(tmp_path / "to/f"), 51, True)
    assert (source.exists(), bool(ferry.seen(Notice))) == (error == errno.EIO, error == errno.ENOTSUP)


def test_the_window_renames_nothing_onto_a_taken_name(ferry, a):
    write(a.root / "one", b"1")
    write(a.root / "two", b"2")
    assert "taken" in str(ferry.engine.changes.rename(Location.parse(a.at()), b"one", b"two").exception())
    assert (a.root / "two").read_bytes() == b"2"


def test_only_the_gate_asks_an_endpoint_to_delete_or_rename():
    top = Path(hpcferry.__file__).parent
    always_destructive = ("remove_folder", "rename_to_free_name", "put_in_place", "recover_aside")
    endpoint_names = ("endpoint", "source", "destination", "files", "starter", "other", "renaming", "upload")
    asking = set()
    for file in top.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                owner = ast.unparse(node.func.value).rpartition(".")[2].lstrip("_")
                asks_an_endpoint = node.func.attr in ("remove", "replace", "commit") and owner in endpoint_names
                if asks_an_endpoint or node.func.attr in always_destructive:
                    asking.add(file.relative_to(top).as_posix())
    outside = {name for name in asking if not name.startswith(("copy/gate/", "endpoints/"))}
    assert "copy/gate/delete_sources.py" in asking
    assert outside == {"routes/direct/issued_keys.py"}  # it takes our own line out of authorized_keys
