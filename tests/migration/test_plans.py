"""Carrying a plan out with no window."""

import os
import tarfile

import pytest

from tests.rig.account import ODD_NAME, checked_by_manifest, fill_account
from tests.rig.direct import Cluster
from tests.rig.trees import drafts, names, snapshot, write


@pytest.fixture
def a(centers):
    fill_account(center := centers.start("a", kind=Cluster))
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


def report_of(plan):
    return plan.with_name("plan-report.html").read_text()


def test_a_home_arrives_without_its_keys_and_replaces_nothing_of_the_new_account(command, plan, a, b):
    mine = [write(b.home / name, b"# new\n") for name in (".bashrc", ".ssh/config")]
    file = plan(f'[areas.home]\nsource = "a:~"\ndestination = "b:{b.home}"\nleave_out = [".cache"]')
    before = snapshot(a.root)
    result = command("migrate", file, "--json")
    assert (result.returncode, result.events[-1]["safe"]) == (0, True)
    assert snapshot(b.root / "work") == before == snapshot(a.root)
    assert [one.read_bytes() for one in mine] == [b"# new\n"] * 2
    assert names(b.home / "old-dotfiles") == [".bashrc", ".profile", ".ssh"]
    assert names(b.home / "old-dotfiles/.ssh") == ["config", "id_ed25519.pub"]
    assert (b.home / "deploy.pub").exists() and not (b.home / "deploy").exists()
    assert (b.home / "paper" / ODD_NAME).exists() and len(checked_by_manifest(b)) == 213
    for text in ("Safe to leave", "/nonexistent/lustre/input", f"cd {a.root}/run", ".cache", "A private key"):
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
        write(b.root / "work" / name, b"edited")
    result = command("migrate", plan())
    found = {name: (b.root / "work" / name).read_bytes()[:4] for name in ("theirs", "new", "ours", "both", "gone")}
    assert found == {"theirs": b"from", "new": b"from", "ours": b"edit", "both": b"edit", "gone": b"data"}
    assert (result.returncode, "Not safe to leave yet: 2 items missing" in result.stdout) == (1, True)
    assert "&lt;b&gt;taken" in report_of(plan()) and "<b>" not in report_of(plan())


def test_a_copy_that_rots_or_a_folder_that_cannot_be_read_is_not_safe(command, plan, a, b):
    write(a.root / "result", b"1111"), write(a.root / "locked/file").parent.chmod(0)
    command("migrate", plan(), "--no-proof")
    write(b.root / "work/result", b"1112")
    doubts = command("migrate", plan(), "--json").events[-1]["doubts"]
    (a.root / "locked").chmod(0o700)
    assert doubts == ["1 item missing or different at the destination", "1 item could not be inspected"]


def test_what_appears_while_the_checksums_are_made_is_found_by_the_last_rescan(command, plan, a):
    assert command("migrate", plan(), "--no-proof").returncode == 0
    a.wrap("openssl", f'case "$*" in *stations*) touch {a.root}/late;; esac; exec "$real" "$@"')
    result = command("migrate", plan(), "--json")
    assert (result.returncode, result.events[-1]["doubts"]) == (
        1,
        ["1 item new or changed at the source since the check began"],
    )


@pytest.mark.parametrize(
    ("limits", "said"), [("1000 2000 0 - 5 0 0 -", "only 1.0 MB is left"), ("1 0 0 - 5 100 200 -", "only 95 more")]
)
def test_a_destination_that_is_too_small_is_caught_before_anything_is_copied(command, plan, b, limits, said):
    write(b.bin / "lfs", f"#!/bin/sh\necho '  /lustre {limits}'".encode(), mode=0o755)
    result = command("migrate", plan())
    assert (result.returncode, said in result.stderr, names(b.root)) == (1, True, [])
    assert command("migrate", plan(), "--regardless", "--no-proof").returncode == 0


def test_a_folder_travels_as_one_archive_and_again_when_it_changes(command, plan, a, b):
    for files in (100, 101):
        assert command("migrate", plan('archives = ["stations"]')).returncode == 0
        with tarfile.open(b.root / "work/stations.tar") as archive:
            assert sum(member.isfile() for member in archive) == files
        assert (names(b.root / "work"), drafts(a.root)) == (["run", "stations.tar", "thesis"], [])
        assert f"{b.root}/work/stations.tar: OK" in checked_by_manifest(b)
        write(a.root / "stations/one-more")


def test_an_archive_never_replaces_a_file_of_the_users(command, plan, b):
    mine = write(b.root / "work/stations.tar", b"mine")
    assert (command("migrate", plan('archives = ["stations"]')).returncode, mine.read_bytes()) == (1, b"mine")


def test_an_area_on_tape_is_named_in_the_report_and_a_missing_one_is_a_doubt(command, plan):
    file = plan(
        '[areas.tape]\nsource = "a:/archive"\nkind = "tape"\nskip = true\n[areas.gone]\nsource = "a:/nonexistent"'
    )
    assert command("migrate", file).returncode == 1
    assert "It is on tape" in report_of(file) and "Could not be inspected" in report_of(file)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "nothing to move"),
        ('[migration]\ncloses = "31.03.2027"', "year-month-day"),
        ('[areas.x]\nsource = "/home"', "needs its site"),
        ('[areas.x]\nsource = "a:/x"\nleave_out = ["../y"]', "not a path inside"),
        ('[areas.x]\nsorce = "a:/x"', "source"),
        ("version = 2", "Update HPC Ferry"),
    ],
)
def test_a_wrong_plan_is_explained(command, tmp_path, text, said):
    result = command("migrate", write(tmp_path / "plan.toml", os.fsencode(text)))
    assert result.returncode and said in result.stderr
