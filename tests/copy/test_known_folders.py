"""A job pauses when a folder that it knows is gone or replaced, and continues when the folder is back."""

import os
import shutil

import pytest

from hpcferry.model.jobs.comparison import SyncChoice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from tests.rig.center import SFTP_ONLY_WITH_FAULTS, eventually
from tests.rig.disks import Disk
from tests.rig.ferry import BOTH_ROUTES, checkpointed
from tests.rig.trees import MIB, drafts, names, noise, snapshot, write

SHELL_OR_NOT = pytest.mark.parametrize("sshd", ["", SFTP_ONLY_WITH_FAULTS], ids=["shell", "SFTP only"])


@pytest.fixture
def sshd():
    return ""


@pytest.fixture
def a(centers, sshd):
    return centers.start("a", faults={}, sshd=sshd)


@pytest.fixture
def b(centers, sshd):
    return centers.start("b", faults={}, sshd=sshd)


def fill(folder):
    write(folder / "sub/big", noise(6 * MIB))
    for number in range(6):
        write(folder / f"f{number}", noise(3000, number))
    return snapshot(folder)


def stop_inside_the_big_file(ferry, a, b, source, destination, **options):
    b.set_faults(hold_writes_from=2 * MIB)
    job = ferry.start(a.at(source), b.at(destination), **options)
    eventually(lambda: checkpointed(ferry.home) >= MIB)
    ferry.pause(job)
    b.drop_connections()
    b.set_faults()
    return job


def assert_paused(ended):
    assert ended.status.state == JobState.PAUSED
    assert "may not be mounted" in ended.status.message


@BOTH_ROUTES
@pytest.mark.parametrize(
    ("mount_point", "action", "sshd"),
    [
        ("disk", Action.MOVE, ""),
        ("disk/run", Action.MOVE, SFTP_ONLY_WITH_FAULTS),
        ("disk/run", Action.COPY, ""),
        ("disk/run", Action.SYNC, ""),
    ],
    ids=["above a move", "a move with no shell", "a copy", "a sync"],
)
def test_an_unmounted_source_pauses_the_job_which_keeps_its_checkpoints(
    ferry, a, b, stack, tmp_path, mount_point, action, route
):
    disk = Disk(stack, a.root / mount_point, tmp_path)
    before = fill(a.root / "disk/run")
    job = stop_inside_the_big_file(ferry, a, b, "disk/run", "", action=action)
    disk.unmount()
    for _ in range(2):
        assert_paused(ferry.resume(job))
    held = checkpointed(ferry.home)
    disk.mount()
    ended = ferry.resume(job)
    assert held >= MIB and ended.bytes_sent <= 6 * MIB - held + 6 * 3000
    assert (snapshot(b.root / "run"), drafts(b.root)) == (before, [])
    is_mount_point = action is Action.MOVE and mount_point == "disk/run"  # a mount point cannot be removed
    assert (ended.status.outcomes.copied, ended.status.outcomes.failed) == (7, is_mount_point), ferry.outcomes(ended)


@SHELL_OR_NOT
def test_an_unmounted_disk_inside_the_source_pauses_the_job(ferry, a, b, stack, tmp_path):
    disk = Disk(stack, a.root / "run/sub", tmp_path)
    before = fill(a.root / "run")
    job = stop_inside_the_big_file(ferry, a, b, "run", "")
    disk.unmount()
    assert_paused(ferry.resume(job))
    disk.mount()
    assert ferry.resume(job).status.state is JobState.DONE
    assert snapshot(b.root / "run") == before


@pytest.mark.parametrize("names_inside", ["the same", "others"])
def test_another_folder_under_the_same_path_is_not_taken_for_the_source(ferry, a, b, names_inside):
    fill(a.root / "run")
    job = stop_inside_the_big_file(ferry, a, b, "run", "", action=Action.MOVE)
    (a.root / "run").rename(a.root / "away")
    for name in ["sub/big", "f0"] if names_inside == "the same" else ["other"]:
        write(a.root / "run" / name, b"of another experiment")
    before = snapshot(a.root / "run")
    ended = ferry.resume(job)
    assert_paused(ended)
    assert "is another folder" in ended.status.message
    assert snapshot(a.root / "run") == before


@BOTH_ROUTES
@SHELL_OR_NOT
@pytest.mark.parametrize("folder", ["disk", "disk/new/er"])
def test_the_mount_point_of_an_unmounted_destination_is_not_filled(ferry, a, b, stack, tmp_path, folder):
    disk = Disk(stack, b.root / "disk", tmp_path)
    before = fill(a.root / "run")
    job = stop_inside_the_big_file(ferry, a, b, "run", folder, action=Action.MOVE)
    disk.unmount()
    assert_paused(ferry.resume(job))
    assert names(disk.path) == []
    disk.mount()
    assert ferry.resume(job).status.state is JobState.DONE
    assert (snapshot(b.root / folder / "run"), names(a.root), drafts(b.root)) == (before, [], [])


@pytest.mark.parametrize("side", ["a", "b"])
def test_a_disk_that_goes_while_the_job_runs_pauses_it_too(ferry, a, b, stack, tmp_path, side):
    disk = Disk(stack, (a if side == "a" else b).root / "disk", tmp_path)
    before = fill(a.root / "disk/run")
    b.set_faults(hold_writes_from=2 * MIB)
    job = ferry.start(a.at("disk/run"), b.at("disk"), action=Action.MOVE)
    eventually(lambda: checkpointed(ferry.home) >= MIB)
    disk.unmount()
    b.set_faults()
    assert_paused(ferry.end())
    disk.mount()
    assert ferry.resume(job).status.state is JobState.DONE
    assert (snapshot(b.root / "disk/run"), names(a.root / "disk")) == (before, [])


@SHELL_OR_NOT
def test_a_half_made_copy_that_the_user_deletes_is_made_again(ferry, a, b):
    before = fill(a.root / "run")
    job = stop_inside_the_big_file(ferry, a, b, "run", "")
    shutil.rmtree(b.root / "run")
    assert ferry.resume(job).status.outcome == "7 files copied and verified"
    assert snapshot(b.root / "run") == before


def test_a_move_tells_when_the_files_that_it_had_moved_are_gone(ferry, a, b):
    fill(a.root / "run")
    b.set_faults(hold_writes_from=5 * MIB)
    job = ferry.start(a.at("run"), b.at(), action=Action.MOVE)
    eventually(lambda: len(names(a.root / "run")) < 7)
    ferry.pause(job)
    b.drop_connections()
    b.set_faults()
    shutil.rmtree(b.root / "run")
    ended = ferry.resume(job)
    assert_paused(ended)
    assert "with files that had arrived" in ended.status.message
    assert ferry.resume(job, regardless=True).status.state is JobState.DONE
    assert names(b.root / "run/sub") == ["big"]


def test_another_folder_with_most_of_the_same_files_is_noticed_through_the_shell(ferry, a, b):
    fill(a.root / "run")
    job = stop_inside_the_big_file(ferry, a, b, "run", "")
    shutil.copytree((a.root / "run").rename(a.root / "real"), a.root / "run", ignore=shutil.ignore_patterns("f3"))
    assert_paused(ferry.resume(job))


@SHELL_OR_NOT
def test_a_move_notices_another_destination_that_holds_one_of_its_copies(ferry, a, b):
    fill(a.root / "run")
    (b.root / "disk").mkdir()
    b.set_faults(hold_writes_from=2 * MIB)
    job = ferry.start(a.at("run"), b.at("disk"), action=Action.MOVE)
    eventually(lambda: not list(a.root.glob("run/f*")))
    ferry.pause(job)
    b.drop_connections()
    b.set_faults()
    (b.root / "disk").rename(b.root / "hidden")
    (b.root / "disk/run").mkdir(parents=True)
    shutil.copy2(b.root / "hidden/run/f0", b.root / "disk/run")
    assert_paused(ferry.resume(job))


def test_the_user_can_resume_regardless_and_sees_what_was_left_out(ferry, command, a, b):
    fill(a.root / "run")
    job = stop_inside_the_big_file(ferry, a, b, "run", "")
    shutil.rmtree(a.root / "run/sub")
    paused = command("resume", job)
    assert paused.returncode == 4
    assert f"hpcferry resume {job} --regardless" in paused.stderr
    done = command("resume", job, "--regardless")
    assert (done.returncode, drafts(b.root)) == (0, [])
    assert done.stdout.startswith("6 files copied and verified, 1 left out because the source is gone;")


@BOTH_ROUTES
def test_a_source_that_goes_after_a_syncs_preview_is_noticed(ferry, a, b, stack, tmp_path):
    disk = Disk(stack, a.root / "run", tmp_path)
    write(a.root / "run/old")
    write(b.root / "run/old")
    write(a.root / "run/new")

    def unmount_and_agree(question):
        disk.unmount()
        return SyncChoice(False)

    ferry.answers.append(unmount_and_agree)
    ended = ferry.copy(a.at("run"), b.at(), action=Action.SYNC, preview=True)
    assert_paused(ended)
    disk.mount()
    assert ferry.resume(ended.status.id).status.outcome == "1 file copied and verified, 1 already there"


def test_a_resumed_sync_reports_a_copy_that_was_removed_after_the_comparison(ferry, a, b):
    fill(a.root / "run")
    for name in ("kept", "removed"):
        write(a.root / "run" / name)
        write(b.root / "run" / name)
    job = stop_inside_the_big_file(ferry, a, b, "run", "", action=Action.SYNC)
    (b.root / "run/removed").unlink()
    ended = ferry.resume(job)
    assert "removed or changed since" in ferry.reasons(ended)[b"removed"]
    assert ferry.resume(job).status.outcome == "8 files copied and verified, 1 already there"


class TestAnEmptySource:
    @pytest.fixture
    def synced(self, a, b):
        for number in range(20):
            for site in (a, b):
                write(site.root / f"run/data/f{number}")
        return "sync", a.at("run"), b.at(), "--delete"

    def test_a_saved_sync_stops_and_says_why(self, command, synced, a, b):
        assert command(*synced, "--save-as", "nightly").returncode == 0
        shutil.rmtree(a.root / "run/data")
        refused = command("run", "nightly")
        assert (refused.returncode, len(names(b.root / "run/data"))) == (1, 20)
        assert "holds no files, but its copy holds 20" in refused.stderr and "--allow-empty-source" in refused.stderr
        assert command(*synced, "--allow-empty-source", "--save-as", "allowed", "--dry-run").returncode == 0
        assert (command("run", "allowed").returncode, names(b.root / "run")) == (0, [])

    @pytest.mark.parametrize(("is_older", "left"), [(True, 20), (False, 0)], ids=["a mount point", "emptied"])
    def test_a_folder_inside_it_counts_if_it_is_older_than_its_copy(self, ferry, synced, a, b, is_older, left):
        write(a.root / "run/other")
        shutil.rmtree(a.root / "run/data")
        (a.root / "run/data").mkdir()
        if is_older:
            os.utime(a.root / "run/data", (1, 1))
        options = {"action": Action.SYNC, "delete_extras": True, "on_conflict": OnConflict.OVERWRITE}
        ended = ferry.copy(a.at("run"), b.at(), **options)
        assert (ended.status.state is JobState.FAILED, len(names(b.root / "run/data"))) == (is_older, left)

    @pytest.mark.parametrize("beside", [[], ["other"]], ids=["the source", "a folder inside it"])
    def test_a_temporary_file_of_another_job_does_not_count_as_content(self, command, synced, a, b, beside):
        shutil.rmtree(a.root / "run/data")
        for name in ["data/.hpcferry-12345678-abcdef.part", *beside]:
            write(a.root / "run" / name)
        assert (command(*synced).returncode, len(names(b.root / "run/data"))) == (1, 20)

    def test_a_limit_on_deleting_stops_the_sync_before_it_changes_anything(self, command, synced, a, b):
        for number in range(5):
            (a.root / f"run/data/f{number}").rename(a.root / f"run/new{number}")
        before = snapshot(b.root)
        refused = command(*synced, "--max-delete", "4", "--save-as", "careful")
        assert refused.returncode == 1
        assert "would delete 5 files" in refused.stderr
        assert snapshot(b.root) == before
        assert "would delete 5 files" in command("run", "careful").stderr
        assert (command(*synced, "--max-delete", "5").returncode, len(names(b.root / "run/data"))) == (0, 15)


@pytest.mark.parametrize("files", [3, 80], ids=["one by one", "in batches"])
def test_nothing_lands_behind_a_link_that_takes_a_folders_place(ferry, a, b, files):
    for number in range(files):
        write(a.root / f"run/sub/f{number}")
    (b.root / "outside").mkdir()
    b.set_faults(hold_first_draft_in="sub")
    ferry.start(a.at("run"), b.at(), route=Route.STREAM)
    eventually(lambda: any(name == "open" and "/sub/" in path for name, path in b.requests))
    (b.root / "run/sub").rename(b.root / "run/moved")
    (b.root / "run/sub").symlink_to("../outside")
    b.set_faults()
    ended = ferry.end()
    assert (ended.status.state, names(b.root / "outside")) == (JobState.INCOMPLETE, [])
    assert "no longer a folder" in ferry.reasons(ended)[b"f0"]


@pytest.mark.needs_unix("named pipes in folders")
def test_a_move_into_a_mount_point_pauses_when_the_disk_comes_and_hides_what_has_arrived(ferry, tmp_path):
    write(tmp_path / "from/run/moved")
    os.mkfifo(tmp_path / "from/run/fails")
    mount_point = tmp_path / "to/run"
    mount_point.mkdir(parents=True)
    job = ferry.move(tmp_path / "from/run", tmp_path / "to").status.id
    mount_point.rename(tmp_path / "hidden")
    write(mount_point / "on-the-disk")
    (tmp_path / "from/run/fails").unlink()
    write(tmp_path / "from/run/fails")
    status = ferry.resume(job).status
    assert status.state is JobState.PAUSED
    assert "no longer holds the files that had arrived" in status.message
    assert names(mount_point) == ["on-the-disk"]
    assert ferry.resume(job, regardless=True).status.state is JobState.DONE
