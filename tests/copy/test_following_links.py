"""Jobs that copy what links lead to."""

import pytest

from hpcferry.copy.gate.delete_sources import SourceGate
from hpcferry.model.events import Notice
from hpcferry.model.jobs.comparison import SyncChoice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import MIB, all_below, snapshot, text, write

ARRIVED = ["forcing/", "forcing/deep/", "forcing/deep/rain", "forcing/wind", "grid", "own"]


def make_run(top):
    write(top / "pool/grid.nc", text(5 * MIB), mode=0o640)
    write(top / "pool/forcing/wind", b"wind")
    write(top / "pool/forcing/deep/rain", b"rain")
    write(top / "run/own")
    (top / "run/grid").symlink_to("../pool/grid.nc")
    (top / "run/forcing").symlink_to(top / "pool/forcing")


@BOTH_ROUTES
@pytest.mark.parametrize("site", ["a", None], ids=["site", "this computer"])
def test_a_copy_takes_the_files_and_folders_that_links_lead_to(ferry, a, tmp_path, site):
    make_run(a.root)
    for number in range(40):
        (a.root / f"run/small{number}").symlink_to(write(a.root / f"pool/file{number}", b"%d" % number))
    ended = ferry.copy(a.at("run") if site else a.root / "run", tmp_path / "to", follow_links=True)
    assert ended.status.outcome == "44 files copied and verified"
    assert [path for path in all_below(tmp_path / "to/run") if "small" not in path] == ARRIVED
    assert snapshot(tmp_path / "to/run/grid") == snapshot(a.root / "pool/grid.nc")
    assert snapshot(tmp_path / "to/run/forcing") == snapshot(a.root / "pool/forcing")
    assert (tmp_path / "to/run/small39").read_bytes() == b"39"


@BOTH_ROUTES
def test_a_loop_stays_a_link_and_a_link_to_nothing_fails(ferry, a, tmp_path):
    make_run(a.root)
    (a.root / "run/up").symlink_to("..")
    (a.root / "pool/forcing/deep/back").symlink_to(a.root / "run")
    (a.root / "run/lost").symlink_to("nowhere")
    (a.root / "run/itself").symlink_to("itself")
    ended = ferry.copy(a.at("run"), tmp_path / "to", follow_links=True)
    assert all_below(tmp_path / "to/run") == sorted([*ARRIVED, "forcing/deep/back@", "up@"])
    assert sorted(ferry.reasons(ended)) == [b"itself", b"lost"]
    assert "leads to nowhere, which does not exist" in ferry.reasons(ended)[b"lost"]
    assert sum("leads back to a folder" in notice.message for notice in ferry.seen(Notice)) == 2


@BOTH_ROUTES
def test_a_move_deletes_nothing_through_a_link(ferry, a, tmp_path):
    make_run(a.root)
    write(a.root / "run/out/last")
    (a.root / "run/latest").symlink_to("out/last")
    pool = snapshot(a.root / "pool")
    ended = ferry.move(a.at("run"), tmp_path / "to", follow_links=True)
    assert ended.status.outcome == "6 files moved or copied and verified"
    assert snapshot(a.root / "pool") == pool
    assert all_below(a.root / "run") == ["forcing@", "grid@"]
    assert all_below(tmp_path / "to/run") == sorted([*ARRIVED, "latest@", "out/", "out/last"])
    assert ferry.move(a.at("run"), tmp_path / "to", follow_links=True).status.state is JobState.DONE
    assert snapshot(a.root / "pool") == pool


@BOTH_ROUTES
def test_a_sync_compares_what_links_lead_to_and_keeps_the_copy_of_a_broken_link(ferry, a, tmp_path):
    make_run(a.root)
    ferry.copy(a.at("run"), tmp_path / "to", follow_links=True)
    write(a.root / "pool/forcing/wind", b"more wind")
    (a.root / "pool/forcing/deep/rain").unlink()
    options = {"action": Action.SYNC, "follow_links": True, "delete_extras": True}
    write(a.root / "pool/forcing/deep/snow")
    ended = ferry.copy(a.at("run"), tmp_path / "to", on_conflict=OnConflict.OVERWRITE, **options)
    assert ended.status.outcome == "2 files copied and verified, 2 already there, 1 deleted"
    (a.root / "pool").rename(a.root / "unmounted")
    before = all_below(tmp_path / "to")
    assert ferry.copy(a.at("run"), tmp_path / "to", **options).status.state is JobState.INCOMPLETE
    assert all_below(tmp_path / "to") == before


def test_a_link_into_the_copy_is_not_followed(ferry, tmp_path):
    write(tmp_path / "to/run/data/only copy")
    write(tmp_path / "from/run/own")
    (tmp_path / "from/run/data").symlink_to(tmp_path / "to/run")
    ended = ferry.copy(
        tmp_path / "from/run", tmp_path / "to", action=Action.SYNC, follow_links=True, delete_extras=True
    )
    assert "where its own copy goes" in ferry.reasons(ended)[b"data"]
    assert all_below(tmp_path / "to/run") == ["data/", "data/only copy", "own"]


def test_the_command_follows_a_named_link_and_lists_where_links_lead(command, a, tmp_path):
    make_run(a.root)
    (a.root / "run/lost").symlink_to("nowhere")
    assert command("copy", a.at("run/grid"), tmp_path / "to", "--follow-links").returncode == 0
    assert command("verify", 1).returncode == 0
    assert all_below(tmp_path / "to") == ["grid"]
    listing = command("ls", "-l", a.at("run")).stdout
    assert "grid -> ../pool/grid.nc\n" in listing and "lost -> nowhere (not found)\n" in listing
    kinds = {event["name"]: event.get("target_kind") for event in command("ls", "--json", a.at("run")).events}
    assert kinds == {"forcing": "folder", "grid": "file", "lost": None, "own": None}


@BOTH_ROUTES
def test_a_link_to_a_folder_that_holds_the_copy_does_not_copy_the_copy(ferry, tmp_path):
    write(tmp_path / "scratch/data")
    write(tmp_path / "scratch/backup/run/earlier")
    write(tmp_path / "run/own")
    (tmp_path / "run/scratch").symlink_to(tmp_path / "scratch")
    # The filter ends the copy of the copy if the job does begin one.
    ended = ferry.copy(
        tmp_path / "run", tmp_path / "scratch/backup", follow_links=True, excludes=("/scratch/backup/run/scratch",)
    )
    assert "lies inside" in ended.error.message
    assert len(list(tmp_path.glob("scratch/**/earlier"))) == 1


def test_a_copy_is_recognized_behind_a_link_if_its_disk_has_another_path_there(ferry, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.following._Roots.is_destination", lambda *_: False)
    write(tmp_path / "scratch/backup/run/earlier")
    write(tmp_path / "run/own")
    (tmp_path / "run/link").symlink_to(tmp_path / "scratch/backup/run")
    ended = ferry.copy(tmp_path / "run", tmp_path / "scratch/backup", follow_links=True, excludes=("/link/**/link",))
    assert len(list(tmp_path.glob("scratch/**/earlier"))) == 1
    assert ended.status.state is JobState.INCOMPLETE


@BOTH_ROUTES
def test_a_sync_deletes_nothing_behind_a_link_whose_disk_went_away_during_the_preview(ferry, a, tmp_path):
    make_run(a.root)
    ferry.copy(a.at("run"), tmp_path / "to", follow_links=True)
    (a.root / "pool/forcing/wind").unlink()

    def unmount_and_agree(question):
        write(a.root / "pool/forcing/wind", b"wind")
        (a.root / "pool").rename(a.root / "unmounted")
        return SyncChoice(delete_extras=True)

    ferry.answers = [unmount_and_agree]
    ferry.copy(a.at("run"), tmp_path / "to", action=Action.SYNC, follow_links=True, delete_extras=True, preview=True)
    assert (tmp_path / "to/run/forcing/wind").exists()


@BOTH_ROUTES
@pytest.mark.needs_unix("links for ordinary users")
def test_a_move_keeps_a_link_that_took_the_place_of_a_copied_file(ferry, tmp_path, monkeypatch):
    source = write(tmp_path / "run/grid")
    delete = SourceGate.delete

    async def tidy_up_first(*arguments, **options):
        if not source.is_symlink():
            source.symlink_to(source.rename(tmp_path / "grid"))
        await delete(*arguments, **options)

    monkeypatch.setattr(SourceGate, "delete", tidy_up_first)
    ferry.move(tmp_path / "run", tmp_path / "to", follow_links=True)
    assert source.is_symlink() and source.exists()


@BOTH_ROUTES
def test_a_move_can_follow_links_take_only_some_files_and_change_their_permissions(ferry, a, b):
    make_run(a.root)
    for number in range(30):
        write(a.root / f"run/out/{number}.nc", mode=0o600)
    pool = snapshot(a.root / "pool")
    ended = ferry.move(a.at("run"), b.at(), follow_links=True, includes=("*.nc", "rain", "grid"), chmod="664")
    assert (ended.status.state, ended.files_copied) == (JobState.DONE, 32)
    assert {path.stat().st_mode & 0o777 for path in (b.root / "run").rglob("*") if path.is_file()} == {0o664}
    assert (all_below(a.root / "run"), snapshot(a.root / "pool")) == (["forcing@", "grid@", "out/", "own"], pool)


@BOTH_ROUTES
def test_a_move_fails_a_broken_link_that_lies_behind_a_link(ferry, tmp_path):
    make_run(tmp_path)
    (tmp_path / "pool/forcing/snow").symlink_to("../unmounted/snow")
    assert list(ferry.reasons(ferry.move(tmp_path / "run", tmp_path / "to", follow_links=True))) == [b"snow"]


@BOTH_ROUTES
def test_a_move_takes_the_data_of_a_link_whose_target_it_leaves_out(ferry, tmp_path):
    write(tmp_path / "run/raw/step9.bin", b"result")
    write(tmp_path / "run/raw/a.nc")
    (tmp_path / "run/final.nc").symlink_to("raw/step9.bin")
    (tmp_path / "run/first.nc").symlink_to("raw/a.nc")
    ended = ferry.move(tmp_path / "run", tmp_path / "to", follow_links=True, includes=("*.nc",))
    assert ended.status.state is JobState.DONE
    assert [(tmp_path / "to/run" / name).read_bytes() for name in ("final.nc", "first.nc")] == [b"result", b"data"]
    assert all_below(tmp_path / "run") == ["final.nc@", "raw/", "raw/step9.bin"]


@BOTH_ROUTES
def test_a_sync_keeps_a_folder_that_a_link_would_replace_and_then_lead_into(ferry, tmp_path):
    """The source cannot tell where this link leads. A store cannot tell that for any link."""
    write(tmp_path / "run/own")
    (tmp_path / "run/data").symlink_to("data/2026")
    only_copy = write(tmp_path / "to/run/data/2026/result")
    ended = ferry.copy(
        tmp_path / "run", tmp_path / "to", action=Action.SYNC, delete_extras=True, on_conflict=OnConflict.OVERWRITE
    )
    assert (only_copy.exists(), ended.status.state) == (True, JobState.INCOMPLETE)
