"""Deleting, restoring and renaming at an SSH site, and what jobs do with a trash."""

import json
import os
import shutil
import subprocess

import pytest

from hpcferry.model.errors import FerryError
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from tests.rig.center import USER
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.terminal import Terminal
from tests.rig.trees import drafts, names, snapshot, write

TRASH = f".hpcferry-trash-{USER}"


def at_a(path):
    return Location("a", os.fsencode(path))


def delete(ferry, path):
    return ferry.engine.changes.move_to_trash(at_a(path.parent), [os.fsencode(path.name)]).result()


def contents(ferry):
    return ferry.engine.changes.trash_contents(Location("a", b"/")).result()


def test_rm_counts_uses_the_trash_and_is_undone_and_logged(command, a, home):
    write(a.root / "run/deep" / os.fsdecode(b"caf\xe9"), bytes(1000))
    (a.root / "run/link").symlink_to(write(a.root / "keep", bytes(5000)))
    before = snapshot(a.root / "run")
    assert "add -r" in command("rm", a.at("keep"), a.at("run")).stderr
    assert names(a.root) == ["keep", "run"]
    removed = command("rm", "-r", a.at("run"), a.at("run/deep"))
    assert removed.stdout == f"Moved to the trash: {a.at('run')} (2 files, 1.0 kB)\n"
    assert "quota" in removed.stderr
    assert names(a.root) == [TRASH, "keep"]
    (item,) = command("trash", "list", "a", "--json").events
    assert (item["path"], item["files"], item["size"]) == (str(a.root / "run"), 2, 1000)
    assert command("trash", "restore", a.at("run")).returncode == 0
    assert (snapshot(a.root / "run"), drafts(a.root)) == (before, [])
    log = (home / "hpcferry.log").read_text()
    assert f"Moved to the trash: {a.at('run')}" in log and f"Restored from the trash: {a.at('run')}" in log


def test_final_deletions_ask_first_and_empty_only_what_was_named(command, ferry, a):
    for name in ("one/f", "two/f"):
        delete(ferry, write(a.root / name))
    assert command("trash", "empty", "a").returncode == 2
    assert command("trash", "empty", a.at("one"), "--yes").returncode == 0
    assert [item.origin for item in contents(ferry).items] == [at_a(a.root / "two/f")]
    assert names(a.root / "one") == []
    with Terminal([*command.start_of_line, "rm", "-r", "--permanent", a.at("two")]) as terminal:
        terminal.answer("permanently?", "")
        assert terminal.status() == 1
    assert (a.root / "two").exists()


def test_mkdir_makes_parents_and_rename_prints_its_undo(command, a):
    assert command("mkdir", "-p", a.at("x/it's"), a.at("x")).returncode == 0
    undo = command("rename", a.at("x/it's"), "new").stderr.partition("To undo it: hpcferry")[2]
    assert names(a.root / "x") == ["new"]
    subprocess.run(["sh", "-c", f'"$@" {undo}', "sh", *command.start_of_line], check=True, capture_output=True)
    assert names(a.root / "x") == ["it's"]


def test_the_home_folder_and_a_link_with_a_slash_are_refused(ferry, a):
    (a.root / "link").symlink_to(a.home)
    for path in (b"", b"~", b"/", b"..", bytes(a.home), bytes(a.home.parent), bytes(a.root) + b"/link/"):
        with pytest.raises(FerryError, match=r"not name a file|home folder|is a link"):
            ferry.engine.changes.locate(Location("a", path)).result()


def test_the_trash_is_in_the_users_own_folder_and_on_the_same_disk(ferry, a, stack):
    disk = a.home / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
    places = {a.home / "x/f": a.home, a.root / f"{USER}-ws/x/f": a.root / f"{USER}-ws", disk / "x/f": disk / "x"}
    for file, folder in places.items():
        inode = write(file).stat().st_ino
        (item,) = delete(ferry, file).items
        assert (item.trash, os.stat(item.place.path).st_ino) == (bytes(folder / TRASH), inode)
    assert {item.origin for item in contents(ferry).items} == set(map(at_a, places))


@pytest.mark.parametrize("planted", ["link", "open folder", "foreign folder"])
def test_a_trash_that_others_could_read_gets_nothing(ferry, a, planted):
    file = write(a.root / "shared/secret")
    target = a.root / "elsewhere" if planted == "link" else file.with_name(TRASH)
    target.mkdir()
    target.chmod(0o777 if planted == "open folder" else 0o700)
    if planted == "link":
        file.with_name(TRASH).symlink_to(target)
    elif planted == "foreign folder":
        os.chown(target, 4242, 4242)
    trashed = delete(ferry, file)
    assert "not a private folder" in str(trashed.failure)
    assert (trashed.items, file.exists(), names(target)) == ((), True, [])


def test_what_cannot_go_to_the_trash_stays(ferry, centers):
    a = centers.start("a", faults={})
    file = write(a.root / "f")
    for refused in ("mkdir", "write", "rename"):
        a.set_faults(refuse=[refused])
        assert "was not deleted" in str(delete(ferry, file).failure)
        assert names(a.root) == ["f"]


def test_restoring_copes_with_a_world_that_has_changed(ferry, a):
    files = [write(a.home / name, b"old") for name in ("taken", "gone/deep/f", "swapped/f", "purged")]
    items = [delete(ferry, file).items[0] for file in files]
    write(a.home / "taken", b"new")
    shutil.rmtree(a.home / "gone")
    (a.home / "swapped").rmdir()
    (a.home / "swapped").symlink_to(a.root)
    os.unlink(items[3].place.path)
    assert len(contents(ferry).items) == 3
    restored = ferry.engine.changes.restore("a", items).result()
    assert "2 items could not be restored" in str(restored.failure)
    kept = [(a.home / name).read_bytes() for name in ("taken", "taken (2)", "gone/deep/f")]
    assert (kept, names(a.root), contents(ferry).items) == ([b"new", b"old", b"old"], [], (items[2],))


def test_a_damaged_record_never_leads_out_of_the_folder(ferry, a):
    (item,) = delete(ferry, write(a.home / "x/f")).items
    for record in (json.dumps({"version": 1, "folder": "../a", "deleted": 1}), "{", ""):
        write(os.fsdecode(item.slot + b".json"), record.encode())
        (listed,) = contents(ferry).items
        assert (listed.came_from, listed.origin) == (None, at_a(a.home / "f"))


def test_emptying_spares_what_was_deleted_meanwhile(ferry, a):
    delete(ferry, write(a.home / "seen"))
    seen = contents(ferry).items
    later = delete(ferry, write(a.home / "later")).items
    ferry.engine.changes.remove_from_trash("a", seen).result()
    assert contents(ferry).items == later


@BOTH_ROUTES
def test_jobs_leave_a_trash_alone_on_both_sides(ferry, a, b):
    write(a.root / "run/f")
    items = delete(ferry, write(a.root / "run/old")).items
    theirs = [write(b.root / folder / TRASH / "slot/kept") for folder in ("run", "run/extra")]
    synced = ferry.copy(a.at("run"), b.at(), action=Action.SYNC, on_conflict=OnConflict.OVERWRITE, delete_extras=True)
    assert "1 folder left out as the trash" in synced.result
    assert all(file.exists() for file in theirs) and names(b.root / "run" / TRASH) == ["slot"]
    assert "1 folder left out as the trash" in ferry.move(a.at("run"), b.at("moved")).result
    assert (names(b.root / "moved/run"), contents(ferry).items) == (["f"], items)


def test_opening_a_folder_to_a_group_leaves_its_trash_private(command, ferry, a):
    delete(ferry, write(a.root / "secret", mode=0o600))
    kept = write(a.root / "run/kept", mode=0o600)
    before = snapshot(a.root / TRASH)
    assert command("chmod", "-R", "g+rX", a.at()).returncode == 0
    assert command("chgrp", "-R", "--for-new-files", 4242, a.at()).returncode == 0
    assert (kept.stat().st_mode & 0o777, kept.stat().st_gid) == (0o640, 4242)
    assert (snapshot(a.root / TRASH), (a.root / TRASH).stat().st_gid) == (before, os.getgid())
    assert [item.name for item in contents(ferry).items] == [b"secret"]


def test_a_wildcard_matches_a_trash_only_if_it_spells_out_that_name(ferry, a, tmp_path):
    delete(ferry, write(a.root / "old"))
    write(a.root / ".profile")
    ferry.move(a.at(".*"), tmp_path / "to", has_wildcards=True)
    assert (names(tmp_path / "to"), len(contents(ferry).items)) == ([".profile"], 1)
    ferry.copy(a.at(".hpcferry-trash-*"), tmp_path / "to", has_wildcards=True)
    assert names(tmp_path / "to") == [TRASH, ".profile"]
