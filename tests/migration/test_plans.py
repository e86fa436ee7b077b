"""Running a migration plan without the window."""

import os
import tarfile
import time

import pytest

from hpcferry.config import table_edits
from hpcferry.model.errors import NoRoom, Refused
from hpcferry.model.jobs.status import JobState
from tests.rig.account import ODD_NAME, checked_by_manifest, fill_account, report_of
from tests.rig.direct import Cluster
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import LONG_AGO, drafts, names, snapshot, write


@pytest.fixture
def a(centers):
    center = centers.start("a", kind=Cluster)
    fill_account(center)
    return center


@pytest.fixture
def b(centers):
    return centers.start("b", kind=Cluster)


@pytest.fixture
def plan(tmp_path, a, b):
    def make(more=""):
        text = f'[areas.work]\nsource = "{a.at()}"\ndestination = "{b.at("work")}"\n{more}'
        return write(tmp_path / "plan.toml", text.encode())

    return make


def test_a_home_arrives_without_its_keys_and_replaces_nothing_of_the_new_account(command, plan, a, b):
    mine = [write(b.home / name, b"# new\n") for name in (".bashrc", ".ssh/config")]
    file = plan(f'[areas.home]\nsource = "a:~"\ndestination = "b:{b.home}"\nleave_out = [".cache"]')
    before = snapshot(a.root)
    result = command("migrate", file, "--json")
    assert (result.returncode, result.events[-1]["safe"]) == (0, True)
    assert snapshot(b.root / "work") == before == snapshot(a.root)
    assert [path.read_bytes() for path in mine] == [b"# new\n"] * 2
    assert names(b.home / "old-dotfiles") == [".bashrc", ".profile", ".ssh"]
    assert names(b.home / "old-dotfiles/.ssh") == ["config", "id_ed25519.pub"]
    assert (b.home / "deploy.pub").exists() and not (b.home / "deploy").exists()
    assert (b.home / "paper" / ODD_NAME).exists() and len(checked_by_manifest(b)) == 213
    for text in ("Safe to leave", "/nonexistent/lustre/input", f"cd {a.root}/run", ".cache", "Possible private key"):
        assert text in report_of(file)
    assert drafts(a.root) == drafts(b.root) == drafts(b.home) == []


def test_a_catch_up_replaces_only_what_is_as_it_was_delivered(command, plan, a, b):
    for name in ("theirs", "ours", "both", "gone"):
        write(a.root / name)
    assert command("migrate", plan(), "--no-proof").returncode == 0
    (a.root / "gone").unlink()
    for name in ("theirs", "both", "new", "<b>taken"):
        write(a.root / name, b"from the old center")
    for name in ("ours", "both", "<b>taken"):
        write(b.root / "work" / name, b"edited", mtime=LONG_AGO + 60)
    result = command("migrate", plan())
    found = {name: (b.root / "work" / name).read_bytes()[:4] for name in ("theirs", "new", "ours", "both", "gone")}
    assert found == {"theirs": b"from", "new": b"from", "ours": b"edit", "both": b"edit", "gone": b"data"}
    assert result.returncode == 1
    assert "Not safe to leave yet: 2 items missing" in result.stdout
    assert "&lt;b&gt;taken" in report_of(plan()) and "<b>" not in report_of(plan())


def test_a_copy_that_rots_or_a_folder_that_cannot_be_read_is_not_safe(command, plan, a, b):
    write(a.root / "result", b"1111")
    write(a.root / "locked/file").parent.chmod(0)
    command("migrate", plan(), "--no-proof")
    write(b.root / "work/result", b"1112")
    doubts = command("migrate", plan(), "--json").events[-1]["doubts"]
    (a.root / "locked").chmod(0o700)
    assert doubts == ["1 item missing or different at the destination", "1 item could not be inspected"]


def test_what_appears_while_the_checksums_are_made_is_found_by_the_last_rescan(command, plan, a):
    assert command("migrate", plan(), "--no-proof").returncode == 0
    a.wrap("openssl", f'case "$*" in *stations*) touch {a.root}/late;; esac; exec "$real" "$@"')
    result = command("migrate", plan(), "--json")
    assert result.returncode == 1
    assert result.events[-1]["doubts"] == ["1 item new or changed at the source since the check began"]


@pytest.mark.parametrize(
    ("limits", "said"), [("1000 2000 0 - 5 0 0 -", "only 1.0 MB is left"), ("1 0 0 - 5 100 200 -", "only 95 more")]
)
def test_a_destination_that_is_too_small_is_caught_before_anything_is_copied(command, plan, b, limits, said):
    write(b.bin / "lfs", f"#!/bin/sh\necho '  /lustre {limits}'".encode(), mode=0o755)
    result = command("migrate", plan())
    assert result.returncode == 1
    assert said in result.stderr
    assert names(b.root) == []
    assert command("migrate", plan(), "--regardless", "--no-proof").returncode == 0


def test_a_folder_travels_as_one_archive_and_again_when_it_changes(command, plan, a, b):
    for files in (100, 101):
        assert command("migrate", plan('archives = ["stations"]')).returncode == 0
        with tarfile.open(b.root / "work/stations.tar") as archive:
            assert sum(member.isfile() for member in archive) == files
        assert (names(b.root / "work"), drafts(a.root)) == (["run", "stations.tar", "thesis"], [])
        assert f"{b.root}/work/stations.tar: OK" in checked_by_manifest(b)
        write(a.root / "stations/one-more")


def test_a_stopped_run_or_proof_begins_anew_when_the_plan_has_changed(small):
    small.plan()
    small.stop(small.run)
    small.plan('leave_out = ["two"]\narchives = ["one"]')
    assert (small.run(), names(small.copy), small.states[0]) == ([], ["one.tar"], JobState.CANCELLED)
    small.stop(small.prove)
    small.plan('archives = ["one"]')
    assert small.prove() == ["2 items missing or different at the destination"]
    assert not any(state.unfinished for state in small.states)
    assert drafts(small.a.root) == drafts(small.b.root) == []
    small.plan()
    assert small.progress.verdict is None


def test_a_folder_that_is_no_longer_an_area_of_its_own_is_not_taken_as_moved(small):
    small.plan(f'[areas.inner]\nsource = "{small.a.at("two")}"\nskip = true')
    small.run()
    small.plan()
    assert small.prove() == ["2 items new or changed at the source since the check began"]


def test_an_archive_follows_renames_is_sent_again_if_lost_and_hides_nothing_unreadable(small):
    small.plan('archives = ["one"]')
    small.run()
    (small.a.root / "one/file").rename(small.a.root / "one/renamed")
    (small.copy / "one.tar").unlink()
    locked = small.a.root / "one/locked"
    locked.mkdir(0)
    assert small.prove() == [
        "1 item missing or different at the destination",
        "1 item new or changed at the source since the check began",
        "1 item could not be inspected",
    ]
    locked.rmdir()
    small.run()
    stamp = next(iter(small.progress.archives.values())).stamp
    write(small.a.root / "one/renamed", b"DATA", mtime=LONG_AGO - 1)
    small.engine.survey(find=False, again=True).result(60)
    assert small.progress.surveys["work"].stamps[b"one"] != stamp
    with tarfile.open(small.copy / "one.tar") as archive:
        assert archive.getnames() == ["./one", "./one/renamed"]


def test_a_copy_that_was_cut_short_is_not_taken_for_an_edit(small):
    small.plan()
    small.run()
    cut = small.copy / "one/file"
    write(cut, b"da")
    assert (small.run(), cut.read_bytes()) == (["work"], b"da")
    assert small.prove() == ["1 item missing or different at the destination"]
    assert "may be damaged" in report_of(small.path)
    cut.unlink()
    assert (small.run(), cut.read_bytes()) == ([], b"data")


@pytest.mark.parametrize("source", ["", "two/.ssh"])
def test_a_key_that_is_made_after_the_survey_stays_and_is_named(small, source):
    ssh = small.a.root / "two/.ssh"
    harmless = ["authorized_keys2", "config", "github.pub", "known_hosts.old"]
    for name in harmless:
        write(ssh / name)
    small.a.root /= source
    small.plan()
    small.stop(small.run)
    for name in ("github", "keys/deploy", "known_hosts.d/key"):
        write(ssh / name)
    assert (small.run(), small.prove()) == ([], [])
    assert sorted(path.name for path in small.copy.rglob("*") if path.is_file() and path.name != "file") == harmless
    assert all(f"{name}</td><td>It is in .ssh" in report_of(small.path) for name in ("github", "keys", "d/key"))


@BOTH_ROUTES
def test_a_destination_that_is_the_source_under_another_name_is_no_second_copy(small, route, quick_probes):
    (small.b.root / "mount").symlink_to(small.a.root.parent)
    small.a.root.chmod(0o500)
    before = snapshot(small.a.root)
    small.plan(f'[migration]\nroute = "{route.value}"', to=small.b.root / "mount/a")
    small.run()
    assert small.prove() == ["1 item with no second copy, since both centers see the same folder"]
    assert "is the same folder as" in report_of(small.path) and snapshot(small.a.root) == before
    small.stop(small.prove)
    small.a.root.chmod(0o700)
    drafts(small.a.root)[0].unlink()
    assert small.prove() == ["1 item could not be inspected"]


def test_a_very_deep_tree_is_counted_and_its_plan_opens_again(small):
    folder = small.a.root
    for _ in range(350):
        folder = folder / "d"
        folder.mkdir()
    write(folder / "pyvenv.cfg")
    small.plan()
    small.engine.survey(find=False).result(60)
    small.plan()
    deepest = small.progress.surveys["work"].root.find(b"d/" * 50)
    assert (deepest.files, deepest.size, deepest.children, deepest.hint) == (1, 4, [], None)


def test_a_survey_is_shown_only_if_watched_and_the_less_often_the_longer_that_takes(small, monkeypatch):
    def slowly(root, chosen, most=None):
        if most:
            time.sleep(0.1)
            shown.append(root)
        return root

    shown = []
    monkeypatch.setattr("hpcferry.migration.survey._TELL_SECONDS", 0)
    monkeypatch.setattr("hpcferry.migration.survey._pruned", slowly)
    small.plan()
    small.stop(small.run)
    assert not shown
    small.plan(f'[areas.more]\nsource = "{small.a.at(".")}/."')
    small.engine.survey(find=False).result(60)
    assert len(shown) == 1


def test_a_run_that_is_refused_removes_its_archives_or_says_where_they_are(small, monkeypatch):
    small.plan('archives = ["one", "absent"]')
    with pytest.raises(Refused, match="absent of work cannot be packed"):
        small.run()
    assert drafts(small.a.root) == []
    write(small.b.bin / "lfs", b"#!/bin/sh\necho ' /lustre 1000 1000 0 - 5 0 0 -'", mode=0o755)
    small.plan('archives = ["one"]\n[migration]\nroute = "hop"')
    with monkeypatch.context() as patch, pytest.raises(NoRoom) as refusal:
        patch.setattr("hpcferry.endpoints.sites.Sites.is_connected", lambda _, name: name != "a")
        small.run()
    assert f"a:{drafts(small.a.root)[0]}" in refusal.value.advice
    small.plan()
    with pytest.raises(NoRoom):
        small.run()
    assert drafts(small.a.root) == []


def test_an_archive_never_replaces_a_file_of_the_users(command, plan, b):
    mine = write(b.root / "work/stations.tar", b"mine")
    assert (command("migrate", plan('archives = ["stations"]')).returncode, mine.read_bytes()) == (1, b"mine")


def test_an_area_on_tape_is_named_in_the_report_and_a_missing_one_is_a_doubt(command, plan):
    file = plan(
        '[areas.tape]\nsource = "a:/archive"\nkind = "tape"\nskip = true\n[areas.gone]\nsource = "a:/nonexistent"'
    )
    result = command("migrate", file, "--no-proof")
    assert result.returncode == 1
    assert "Not copied completely: gone." in result.stderr
    assert command("migrate", file).returncode == 1
    assert "It is on tape" in report_of(file) and "Could not be inspected" in report_of(file)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "nothing to copy"),
        ('[migration]\ncloses = "03/04/2027"', "can mean 3 April 2027 or 4 March 2027"),
        ('[areas.x]\nsource = "/home"', "must begin with its site"),
        ('[areas.x]\nsource = "fau:/x"\nleave_out = ["../y"]', "not a path inside"),
        ('[areas.x]\nsorce = "a:/x"', "source"),
        ("version = 2", "Update HPC Ferry"),
    ],
)
def test_a_wrong_plan_is_explained(command, tmp_path, text, said):
    result = command("migrate", write(tmp_path / "plan.toml", os.fsencode(text)))
    assert result.returncode and said in result.stderr


def test_a_setting_that_was_true_can_be_taken_out_of_a_table():
    text = '[areas.tape]\nsource = "a:/archive"  # old\nskip = true\n'
    changed = table_edits.with_values(text, "areas", "tape", {"source": "a:/archive"}, lambda _, value: not value)
    assert changed == '[areas.tape]\nsource = "a:/archive"  # old\n'
