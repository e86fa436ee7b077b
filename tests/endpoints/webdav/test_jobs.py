"""Whole jobs and pipes, to and from each kind of WebDAV server."""

import io
import os
import subprocess

import pytest

from hpcferry.model.errors import FileError
from hpcferry.model.events import Notice
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from tests.rig.buckets import save_site
from tests.rig.center import program
from tests.rig.trees import LONG_AGO, MIB, names, noise, write
from tests.rig.webdav_faults import SYNC, contents

ON_EACH = pytest.mark.parametrize("kind", ["apache", "wsgidav", "rclone", "nextcloud", "dcache"])
ON_EACH_WAY_TO_UPLOAD = pytest.mark.parametrize("kind", ["apache", "wsgidav", "nextcloud"])


def warnings(ferry):
    return [notice.message for notice in ferry.seen(Notice) if notice.job]


@ON_EACH
def test_a_tree_moves_there_and_back_and_leaves_nothing_behind(kind, new_dav, ferry, run, tmp_path):
    dav, before = new_dav(kind), contents(run)
    assert ferry.move(run, "dav:/").status.outcome == "3 files moved and verified"
    assert (contents(dav.files / "run"), names(dav.files), run.exists()) == (before, ["run"], False)
    assert ferry.move("dav:/run", tmp_path).status.outcome == "3 files moved and verified"
    assert (contents(run), names(dav.files)) == (before, [])


@ON_EACH_WAY_TO_UPLOAD
def test_a_second_copy_sync_or_verify_finds_nothing_to_do_and_warns_of_nothing(kind, new_dav, ferry, run):
    new_dav(kind)
    first = ferry.copy(run, "dav:/").status
    lost_times = ["Some times could not be kept on dav. The contents are not affected."]
    expected = [] if kind == "nextcloud" else lost_times
    assert warnings(ferry) == expected
    for options in ({}, SYNC):
        ended = ferry.copy(run, "dav:/", **options)
        assert (ended.status.outcome, ended.bytes_sent) == ("No files copied, 3 already there", 0)
    ferry.engine.verify(first.id).result()
    assert (ferry.end().status.state, warnings(ferry)) == (JobState.DONE, expected)


def test_a_second_download_sends_nothing(new_dav, ferry, run, tmp_path):
    new_dav("apache")
    ferry.copy(run, "dav:/")
    before = warnings(ferry)
    ferry.copy("dav:/run", tmp_path / "back")
    assert warnings(ferry) == before
    for options in ({}, SYNC):
        assert ferry.copy("dav:/run", tmp_path / "back", **options).status.outcome == "No files copied, 3 already there"


def test_a_move_after_a_copy_sends_nothing_and_verify_sees_damage(new_dav, ferry, run):
    dav = new_dav("wsgidav")
    job = ferry.copy(run, "dav:/").status.id
    copy = dav.files / "run/small"
    write(copy, b"SMALL", mtime=copy.stat().st_mtime)
    ferry.engine.verify(job).result()
    assert list(ferry.reasons(ferry.end())) == [b"small"]
    ended = ferry.move(run, "dav:/")
    assert (ended.bytes_sent, contents(run)) == (0, {"small": b"small"})


def test_nextcloud_keeps_the_times_that_it_can_keep(new_dav, ferry, run):
    dav = new_dav("nextcloud")
    write(run / "ancient", mtime=1)
    os.utime(run / "sub", (LONG_AGO, LONG_AGO))
    assert ferry.copy(run, "dav:/").status.state is JobState.DONE
    assert [(dav.files / "run" / name).stat().st_mtime for name in ("small", "sub", "sub/big")] == [LONG_AGO] * 3
    assert ferry.copy(run, "dav:/").bytes_sent == 0


@pytest.mark.parametrize("kind", ["apache", "rclone", "nextcloud"])
def test_a_sync_replaces_changed_files_and_deletes_extras(kind, new_dav, ferry, run):
    dav = new_dav(kind)
    ferry.copy(run, "dav:/")
    write(run / "small", b"SMALL", mtime=LONG_AGO + 10)
    write(dav.files / "run/old/extra")
    dav.hand_over()
    ended = ferry.copy(run, "dav:/", **SYNC, delete_extras=True)
    assert (ended.status.state, ended.bytes_sent) == (JobState.DONE, 5)
    assert contents(dav.files / "run") == contents(run)


@pytest.mark.parametrize("kind", ["apache", "nextcloud"])
def test_a_hop_carries_a_file_in_several_loads_and_a_second_hop_sends_nothing(kind, new_dav, ferry, big):
    dav, hop = new_dav(kind), {"route": Route.HOP, "cache_limit": 3 * MIB}
    ended = ferry.copy(big, "dav:/", **hop)
    assert (ended.status.state, contents(dav.files)) == (JobState.DONE, {"big": big.read_bytes()})
    assert ferry.copy(big, "dav:/", **hop).status.outcome == "No files copied, 1 already there"


def test_a_hop_moves_from_one_server_to_another(new_dav, ferry, run):
    source, destination = new_dav("nextcloud"), new_dav("apache", "other")
    ferry.copy(run, "dav:/")
    assert ferry.move("dav:/run", "other:/", route=Route.HOP, cache_limit=MIB).status.state is JobState.DONE
    assert (contents(destination.files / "run"), names(source.files)) == (contents(run), [])


def test_a_hop_says_that_a_server_without_parts_needs_a_larger_cache(new_dav, ferry, big):
    dav = new_dav("wsgidav")
    ended = ferry.copy(big, "dav:/", route=Route.HOP, cache_limit=3 * MIB)
    assert "Make the cache larger" in ferry.reasons(ended)[b"big"]
    assert names(dav.files) == []


def test_one_folder_under_two_site_names_is_not_moved_onto_itself(new_dav, ferry, home, run):
    dav = new_dav("wsgidav")
    save_site(home, "twin", type="webdav", url=f"{dav.url}/run")
    ferry.copy(run, "dav:/")
    assert "same folder" in str(ferry.move("dav:/run/sub", "twin:/").error)
    assert contents(dav.files / "run") == contents(run)


def test_many_large_files_are_copied_within_one_server_that_has_few_workers(new_dav, ferry):
    dav = new_dav("wsgidav")
    for number in range(14):
        write(dav.files / f"from/{number}", noise(MIB + 1, number))
    assert ferry.copy("dav:/from", "dav:/to").status.outcome == "14 files copied and verified"
    assert contents(dav.files / "to/from") == contents(dav.files / "from")


@ON_EACH_WAY_TO_UPLOAD
def test_a_pipe_goes_there_and_back(kind, new_dav, ferry, monkeypatch):
    monkeypatch.setattr("hpcferry.browse.pipes.PIECE", MIB)
    dav, files = new_dav(kind), ferry.engine.files
    expected = {"empty": b"", "long": noise(2 * MIB + 3)}
    for name, data in expected.items():
        place, back = Location("dav", b"/" + name.encode()), io.BytesIO()
        files.put(place, io.BytesIO(data).read, None, overwrite=False).result()
        files.read_to_stream(place, back.write, None).result()
        assert back.getvalue() == data
    with pytest.raises(FileError, match="use “hpcferry copy”"):
        files.put(place, io.BytesIO(b"other").read, None, overwrite=True).result()
    assert contents(dav.files) == expected


def test_an_edited_file_is_saved(new_dav, ferry):
    dav = new_dav("nextcloud")
    write(dav.files / "notes.txt", b"old")
    copy = ferry.engine.files.begin_edit(Location("dav", b"/notes.txt"), watch=False).result()
    copy.write_bytes(b"edited")
    assert ferry.engine.files.send_edit(copy).result()
    assert contents(dav.files) == {"notes.txt": b"edited"}


@pytest.mark.parametrize("kind", ["apache", "wsgidav"])
@pytest.mark.needs_linux("a disk that can hold every name")
def test_odd_names_arrive_or_are_reported_and_never_hit_another_file(kind, new_dav, ferry, tmp_path):
    dav, top = new_dav(kind), tmp_path / "odd"
    plain = ["what", "a b", "it's", "a\\b", "-n", "$HOME", "a:b", "100%", "%41", "#1", "a+b&<c>", "é", "e\u0301", "É"]
    cut_by_wsgidav = ["what?", "what;else", "two\nlines"]
    for name in (*plain, *cut_by_wsgidav, "caf\udce9"):
        write(top / name, os.fsencode(name))
    (top / "link").symlink_to("what")
    ended = ferry.copy(top, "dav:/")
    refused = cut_by_wsgidav if kind == "wsgidav" else []
    assert set(ferry.reasons(ended)) == set(map(os.fsencode, [*refused, "caf\udce9", "link"]))
    expected = {name: os.fsencode(name) for name in (*plain, *cut_by_wsgidav) if name not in refused}
    assert (contents(dav.files / "odd"), names(dav.files)) == (expected, ["odd"])
    ferry.copy("dav:/odd", tmp_path / "back")
    assert contents(tmp_path / "back/odd") == expected


def test_a_name_that_is_not_utf8_is_downloaded_from_a_server_that_has_it(new_dav, ferry, tmp_path):
    dav = new_dav("apache")
    write(dav.files / "d/caf\udce9")
    dav.hand_over()
    assert ferry.move("dav:/d", tmp_path).status.state is JobState.DONE
    assert (contents(tmp_path / "d"), names(dav.files)) == ({"caf\udce9": b"data"}, [])


def test_nextcloud_says_why_it_refuses_a_name(new_dav, ferry, tmp_path):
    dav = new_dav("nextcloud")
    for name in ("a.part", ".htaccess"):
        write(tmp_path / "d" / name)
    reasons = ferry.reasons(ferry.copy(tmp_path / "d", "dav:/"))
    assert "ends in .part" in reasons[b"a.part"]
    assert "is a forbidden file name" in reasons[b".htaccess"]
    assert names(dav.files / "d") == []


def test_rclone_reads_what_we_wrote_and_we_read_what_rclone_wrote(new_dav, ferry, run, tmp_path):
    dav = new_dav("apache")
    write(run / "ü & 100% #1?")

    def rclone(*arguments):
        line = [program("rclone"), "--config", "", "--webdav-url", dav.url, "copy", "--create-empty-src-dirs"]
        subprocess.run([*line, *arguments], check=True, capture_output=True)

    ferry.copy(run, "dav:/ours")
    rclone(":webdav:ours/run", tmp_path / "by rclone")
    rclone(run, ":webdav:theirs")
    ferry.copy("dav:/theirs", tmp_path / "by us")
    assert contents(tmp_path / "by rclone") == contents(tmp_path / "by us/theirs") == contents(run)


def test_a_sync_by_checksum_sends_nothing_that_another_computer_has_uploaded(new_dav, ferry, tmp_path):
    dav = new_dav("wsgidav")
    write(dav.files / "d/f", mtime=LONG_AGO + 99)
    write(tmp_path / "d/f")
    ended = ferry.copy(tmp_path / "d", "dav:/", **SYNC, by_checksum=True)
    assert (ended.status.state, ended.bytes_sent, warnings(ferry)) == (JobState.DONE, 0, [])


@pytest.mark.needs_unix("permission bits")
def test_a_sync_from_a_server_leaves_the_permissions_of_unchanged_files_alone(new_dav, ferry, tmp_path):
    dav = new_dav("wsgidav")
    write(dav.files / "d/f")
    private = write(tmp_path / "d/f", mode=0o700)
    assert ferry.copy("dav:/d", tmp_path, **SYNC).status.state is JobState.DONE
    assert private.stat().st_mode & 0o777 == 0o700
