"""Working with a group: the permissions of copies, owners in listings, and changing the group."""

import os
import re
import stat

import pytest

from hpcferry.model.errors import BadInput
from hpcferry.model.events import Compared, Notice
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.permissions import CopyModes
from hpcferry.model.jobs.comparison import Change
from hpcferry.model.jobs.request import Action
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import MIB, noise, snapshot, write

PROJECT = 4242


def make_private_run(top):
    for number in range(30):
        write(top / f"run/out/{number}", mode=0o600)
    write(top / "run/large", noise(17 * MIB), mode=0o600)
    write(top / "run/job.sh", mode=0o700)
    for folder in ("run", "run/out"):
        (top / folder).chmod(0o700)


def modes(run):
    return [stat.S_IMODE((run / name).stat().st_mode) for name in ("", "out", "out/7", "large", "job.sh")]


@BOTH_ROUTES
def test_copies_take_the_permissions_and_the_group_of_a_project_folder(ferry, a, b):
    make_private_run(a.root)
    os.chown(b.root, -1, PROJECT)
    b.root.chmod(0o2770)
    before = snapshot(a.root)
    assert ferry.copy(a.at("run"), b.at(), chmod="destination").files_copied == 32
    assert modes(b.root / "run") == [0o2770, 0o2770, 0o660, 0o660, 0o770]
    assert {path.stat().st_gid for path in b.root.rglob("*")} == {PROJECT}
    assert (snapshot(a.root), ferry.seen(Notice)) == (before, [])


@pytest.mark.needs_unix("permission bits")
def test_a_sync_changes_the_permissions_of_earlier_copies_once(ferry, tmp_path):
    make_private_run(tmp_path / "from")
    places = tmp_path / "from/run", tmp_path / "to"
    ferry.copy(*places)
    for differences in (32, 0):
        assert ferry.copy(*places, action=Action.SYNC, chmod="g+rX").bytes_sent == 0
        assert ferry.seen(Compared)[-1].comparison.files[Change.ATTRIBUTES] == differences
        assert modes(tmp_path / "to/run") == [0o750, 0o750, 0o640, 0o640, 0o750]


@pytest.mark.parametrize(
    ("text", "folder_mode", "expected"),
    [
        (" Destination ", 0o755, (0o644, 0o755)),
        ("destination", 0o1777, (0o644, 0o755)),
        ("destination", 0o777, (0o664, 0o775)),
        ("640", None, (0o640, 0o750)),
        ("D770, F0660", None, (0o660, 0o770)),
        ("g+rwX,Fg-w", None, (0o640, 0o770)),
        ("a=", None, (0o400, 0o500)),
    ],
)
def test_the_permissions_of_a_private_file_and_folder_become(text, folder_mode, expected):
    entries = Entry(b"file", Kind.FILE, 0, 0, 0o600), Entry(b"folder", Kind.FOLDER, 0, 0, 0o700)
    assert tuple(CopyModes.parse(text, folder_mode).applied_to(entry).mode for entry in entries) == expected


@pytest.mark.parametrize("text", ["g+s", "D2775", "group", "g+r,", "999"])
def test_other_permissions_are_refused(text):
    with pytest.raises(BadInput, match="which permissions the copies get"):
        CopyModes.parse(text, None)


@pytest.mark.parametrize("site", ["a", None], ids=["site", "this computer"])
def test_the_group_is_listed_and_changed_but_not_behind_links(command, a, site):
    outside = write(a.root / "outside")
    write(a.root / "run/out/file")
    (a.root / "run/link").symlink_to(outside)
    run = a.at("run") if site else a.root / "run"
    assert command("chgrp", "-R", "--for-new-files", PROJECT, run).returncode == 0
    assert write(a.root / "run/out/later").stat().st_gid == (a.root / "run/out/file").stat().st_gid == PROJECT
    assert outside.stat().st_gid != PROJECT
    link, out = command("ls", "--json", run).events
    assert out["group"] == ("project" if site else str(PROJECT))  # only the center has a name for it
    assert not out["owner"].isdecimal() and not link["group"].isdecimal()

    refusal = command("chgrp", "no-such-group", run)
    assert refusal.returncode == 1
    own_group = re.search(r"Choose one of ([^,]+),", refusal.stderr)[1]
    assert command("chgrp", own_group, run).returncode == 0
    assert [(a.root / name).stat().st_gid for name in ("run", "run/out")] == [os.getgid(), PROJECT]
