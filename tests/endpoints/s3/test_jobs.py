"""Copies, moves, syncs and pipes between a real store and other sites."""

import io
import os
import subprocess

import pytest

from hpcferry.model.errors import FileError
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from tests.rig.buckets import save_site
from tests.rig.center import program
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.store_servers import KEYS
from tests.rig.trees import LONG_AGO, MIB, names, noise, snapshot, write

SYNC = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE}
ODD_NAMES = ("a b+c%20d", "it's & <x>?#=", "é", "e\u0301", "line\nbreak\r", "tab\t\x01", "-n", "$HOME", "a\\b", "~")


@pytest.fixture
def tree(run):
    write(run / "private", mode=0o600, mtime=-86_400)
    write(run / "tool", mode=0o755)
    write(run / "empty file", b"")
    for name in ODD_NAMES:
        write(run / "odd" / name / name, name.encode())
    (run / "empty folder").mkdir(mode=0o700)
    (run / "link").symlink_to("sub/other")
    os.utime(run / "sub", (LONG_AGO, LONG_AGO))
    return run


@BOTH_ROUTES
def test_times_modes_links_and_empty_folders_survive_a_move_there_and_back(ferry, bucket, tree, tmp_path):
    before = snapshot(tree)
    assert ferry.move(tree, bucket.at()).status.outcome == "16 files moved and verified"
    assert not tree.exists()
    assert ferry.move(bucket.at("run"), tmp_path).status.outcome == "16 files moved and verified"
    assert (snapshot(tree), bucket.keys(), bucket.uploads()) == (before, [], {})
    assert [event for event in ferry.events if "could not be kept" in str(event)] == []


def test_a_large_file_goes_from_a_center_to_a_store_and_on_within_it(ferry, bucket, a):
    write(a.root / "big", noise(17 * MIB))
    assert ferry.copy(a.at("big"), bucket.at("first")).status.outcome == "1 file copied and verified"
    assert ferry.move(bucket.at("first/big"), bucket.at("second")).status.state is JobState.DONE
    assert bucket.contents() == {"second/big": noise(17 * MIB)}
    assert bucket.metadata("second/big") == {"mode": "100644", "mtime": str(LONG_AGO)}


@BOTH_ROUTES
def test_a_second_copy_sends_nothing_and_a_sync_brings_only_the_changes(ferry, bucket, run):
    (run / "link").symlink_to("small")
    write(run / "becomes a link")
    ferry.copy(run, bucket.at())
    assert ferry.copy(run, bucket.at()).status.outcome == "No files copied, 4 already there"
    for name in ("link", "becomes a link"):
        (run / name).unlink()
    write(run / "link", b"now a file")
    (run / "becomes a link").symlink_to("small")
    bucket.put("run/old/deep/extra")
    ended = ferry.copy(run, bucket.at(), **SYNC, delete_extras=True)
    assert (ended.status.state, ended.bytes_sent) == (JobState.DONE, len(b"now a file"))
    assert bucket.keys() == [
        *("run/", "run/becomes a link.rclonelink", "run/link", "run/small", "run/sub/", "run/sub/other")
    ]


def test_verify_reads_the_objects_and_finds_one_that_differs(command, bucket, run):
    assert command("copy", run, bucket.at()).returncode == 0
    bucket.put("run/small", b"SMALL", Metadata=bucket.metadata("run/small"))
    result = command("verify", run, bucket.at())
    assert result.returncode != 0 and "run/small" in result.stderr and "1 the same" in result.stdout


def test_a_move_takes_folders_that_exist_only_as_the_beginning_of_keys(ferry, bucket, tmp_path):
    bucket.put("run/sub/deep/f")
    bucket.put("run/g")
    assert ferry.move(bucket.at("run"), tmp_path).status.outcome == "2 files moved and verified"
    assert (bucket.keys(), names(tmp_path / "run")) == ([], ["g", "sub"])
    assert (tmp_path / "run/sub").stat().st_mtime > LONG_AGO


def test_a_folder_cannot_be_moved_into_itself_under_another_name_of_the_store(ferry, bucket, home):
    save_site(home, "twin", type="s3", url=bucket.server.url)
    bucket.put("run/f")
    assert "same" in str(ferry.move(bucket.at("run"), bucket.at(site="twin")).error)
    assert bucket.keys() == ["run/f"]


def test_a_copy_makes_no_bucket_but_the_user_can(ferry, bucket, run):
    new = f"{bucket.name}-new"
    assert "no such bucket" in str(ferry.copy(run, f"s3:/{new}/in").error)
    assert "Choose a bucket" in str(ferry.copy(run / "small", "s3:/").error)
    ferry.engine.changes.make_folder(Location("s3", b"/"), new.encode()).result()
    assert ferry.copy(run, f"s3:/{new}/in").status.state is JobState.DONE
    ferry.engine.changes.delete_permanently(Location("s3", b"/"), [new.encode()]).result()
    assert new.encode() not in [entry.name for entry in ferry.list("s3:/").entries]


def test_names_that_a_store_cannot_hold_are_reported_and_a_move_keeps_them(ferry, bucket, tmp_path):
    too_long = "/".join(["d" * 200] * 4) + "/" + "f" * 240
    for name in (os.fsdecode(b"caf\xe9"), "x.rclonelink", too_long, "fine"):
        write(tmp_path / "run" / name)
    reasons = ferry.reasons(ferry.move(tmp_path / "run", bucket.at()))
    assert "UTF-8" in reasons[b"caf\xe9"] and "link" in reasons[b"x.rclonelink"] and "1,024" in reasons[b"f" * 240]
    assert (list(bucket.contents()), len(names(tmp_path / "run"))) == (["run/fine"], 3)


@pytest.mark.parametrize("size", [0, 100, 6 * MIB, 13 * MIB])
def test_a_pipe_is_stored_whole(ferry, bucket, monkeypatch, size):
    monkeypatch.setattr("hpcferry.browse.pipes.PIECE", 6 * MIB)
    place, read_back = Location.parse(bucket.at("f")), io.BytesIO()
    ferry.engine.files.put(place, io.BytesIO(noise(size)).read, None, overwrite=False).result()
    ferry.engine.files.read_to_stream(place, read_back.write, None).result()
    assert (bucket.contents(), bucket.uploads(), read_back.getvalue()) == ({"f": noise(size)}, {}, noise(size))


def test_a_rename_keeps_the_metadata_and_refuses_a_full_folder(ferry, bucket, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.s3.copying.LARGEST_SINGLE_COPY", 6 * MIB)
    monkeypatch.setattr("hpcferry.endpoints.s3.copying.COPY_PART", 5 * MIB)
    bucket.put("big", noise(7 * MIB), Metadata={"mtime": "1500000000.25", "project": "ocean"})
    bucket.put("folder/f")
    top = Location.parse(bucket.at().rstrip("/"))
    ferry.engine.changes.rename(top, b"big", "grand é".encode()).result()
    with pytest.raises(FileError, match="move the contents"):
        ferry.engine.changes.rename(top, b"folder", b"other").result()
    assert bucket.contents() == {"grand é": noise(7 * MIB), "folder/f": b"data"}
    assert bucket.metadata("grand é") == {"mtime": "1500000000.25", "project": "ocean"}


def test_a_sync_never_copies_a_large_or_foreign_object_onto_itself(ferry, bucket, proxy, run):
    write(run / "big", noise(5 * MIB))
    ferry.copy(run, bucket.at())
    bucket.put("run/sub/other", noise(3000), Metadata={"mtime": str(LONG_AGO)})
    for name in ("small", "big", "sub/other"):
        (run / name).chmod(0o600)
    assert ferry.copy(run, bucket.at(), **SYNC).status.state is JobState.DONE
    copied = [
        request.path.partition("/run/")[2] for request in proxy.requests if "x-amz-copy-source" in request.headers
    ]
    assert (copied, bucket.metadata("run/small")["mode"]) == (["small"], "100600")


def test_a_file_is_added_to_a_folder_without_a_request_for_each_neighbor(ferry, bucket, proxy, run, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.s3.endpoint._FIRST_ENTRIES", 2)
    for number in range(20):
        bucket.put(f"in/neighbor-{number}")
    assert ferry.copy(run / "small", bucket.at("in")).status.state is JobState.DONE
    assert len([request for request in proxy.requests if "neighbor" in request.path]) <= 2


# Other tools


def rclone(bucket, *arguments):
    settings = {"TYPE": "s3", "PROVIDER": "Ceph", "ENDPOINT": bucket.server.url}
    settings |= {"ACCESS_KEY_ID": KEYS[0], "SECRET_ACCESS_KEY": KEYS[1]}
    environment = os.environ | {f"RCLONE_CONFIG_S3_{name}": value for name, value in settings.items()}
    line = [program("rclone"), "--config", os.devnull, "--links", "--metadata", *map(str, arguments)]
    subprocess.run(line, env=environment, check=True, capture_output=True)


def files_in(top):
    return {path: facts for path, facts in snapshot(top).items() if not facts[0].startswith("d")}


@pytest.fixture
def for_rclone(run):
    write(run / "tool", mode=0o750)
    write(run / "big", noise(9 * MIB), mode=0o600)
    (run / "link").symlink_to("small")
    return run


def test_rclone_reads_what_we_wrote(ferry, bucket, for_rclone, tmp_path):
    ferry.copy(for_rclone, bucket.at())
    rclone(bucket, "copy", f"s3:{bucket.name}/run", tmp_path / "back", "--exclude", "*.rclonelink")
    rclone(bucket, "copy", f"s3:{bucket.name}/run", tmp_path / "back", "--metadata=false")
    assert files_in(tmp_path / "back") == files_in(for_rclone)


def test_we_read_what_rclone_wrote(ferry, bucket, for_rclone, tmp_path):
    os.utime(for_rclone / "small", (LONG_AGO, LONG_AGO + 0.75))
    rclone(bucket, "copy", for_rclone, f"s3:{bucket.name}/run", "--s3-upload-cutoff", "5M")
    assert ferry.copy(bucket.at("run"), tmp_path / "back").status.state is JobState.DONE
    assert files_in(tmp_path / "back/run") == files_in(for_rclone)
    assert ferry.copy(for_rclone, bucket.at()).status.outcome == "No files copied, 5 already there"


def test_we_read_the_metadata_of_mc_s3cmd_and_s3fs(ferry, bucket, tmp_path):
    bucket.put(
        "run/mc", Metadata={"mc-attrs": "atime:1#2/gid:0/gname:root/mode:33184/mtime:1500000000#250000000/uid:0"}
    )
    bucket.put("run/s3cmd", Metadata={"s3cmd-attrs": "atime:1/md5:8d777f/mode:33184/mtime:1500000000/uid:0"})
    bucket.put("run/s3fs", Metadata={"mode": "33184", "mtime": "1500000000.250000000"})
    bucket.put("run/link", b"s3fs", Metadata={"mode": "41471"})
    if bucket.server.kind == "ceph":  # MinIO would hide all keys below it
        bucket.put("run/folder", b"", ContentType="application/x-directory")
    bucket.put("run/folder/nonsense", Metadata={"mode": "many", "mtime": "1e999"})
    assert ferry.copy(bucket.at("run"), tmp_path).status.outcome == "5 files copied and verified"
    found = snapshot(tmp_path / "run")
    assert {found[name][:2] for name in (b"/mc", b"/s3cmd", b"/s3fs")} == {("-rw-r-----", 1_500_000_000)}
    assert (found[b"/link"], found[b"/folder/nonsense"][0]) == (("link", b"s3fs"), "-rw-r--r--")
