"""The verdict “Safe to leave” needs evidence. These tests cover vanished sources and changed copies."""

import dataclasses
import json
import os
import shutil

import pytest

from hpcferry.migration.running import run_to_end
from hpcferry.model.errors import Refused
from hpcferry.model.jobs.outcomes import Outcomes
from tests.rig.account import report_of
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import LONG_AGO, write

EMPTY = "1 area with no files to copy"
GONE = "1 folder whose files are gone from the source"
CHANGED = "1 copy changed at the new center, and not confirmed"


def unmount(folder, small):
    """Leaves an empty mount point. Returns the function that mounts the disk again."""
    away = folder.rename(small.path.with_name(f"away-{folder.name}"))
    folder.mkdir()

    def mount():
        shutil.rmtree(folder)
        away.rename(folder)

    return mount


def replace_outcomes(monkeypatch, outcomes):
    async def with_outcomes(*arguments, **options):
        return [dataclasses.replace(job, outcomes=outcomes) for job in await run_to_end(*arguments, **options)]

    monkeypatch.setattr("hpcferry.migration.proof.run_to_end", with_outcomes)


def fill(folder, files):
    for number in range(files):
        write(folder / f"{number}.dat")


@BOTH_ROUTES
@pytest.mark.parametrize("mount_point", ["", "two"])
def test_an_unmounted_disk_fails_every_catch_up_and_proof_until_it_is_back(small, mount_point, route, quick_probes):
    small.plan(f'[migration]\nroute = "{route.value}"')
    assert small.run() == []
    mount = unmount(small.a.root / mount_point, small)
    assert (small.prove(), small.run(), small.prove()) == ([GONE], ["work"], [GONE])
    assert f"{small.a.root / mount_point}</td>" in report_of(small.path)
    mount()
    assert (small.run(), small.prove()) == ([], [])


def test_files_that_were_surveyed_but_never_sent_are_missed_too(small):
    small.plan()
    small.survey()
    mount = unmount(small.a.root, small)
    small.a.root.rmdir()
    assert small.run() == ["work"]
    small.a.root.mkdir()
    mount()
    unmount(small.a.root / "two", small)
    assert (small.run(), small.prove()) == (["work"], [GONE])


def test_a_disk_that_goes_while_a_run_is_stopped_fails_that_run(small):
    small.plan()
    small.stop(small.run)
    unmount(small.a.root, small)
    assert small.run() == ["work"]


@pytest.mark.parametrize("mount_point", ["", "two"])
def test_other_files_below_the_mount_point_do_not_hide_that_the_disk_is_gone(small, mount_point):
    write(small.a.root / "two/second")
    small.plan()
    small.run()
    unmount(small.a.root / mount_point, small)
    fill(small.a.root / mount_point, 5)
    assert (small.run(), small.prove()) == (["work"], [GONE])


def test_a_large_folder_that_has_vanished_is_a_doubt_but_everyday_deleting_is_not(small):
    fill(small.a.root / "kept", 40)
    fill(small.a.root / "automount", 25)
    fill(small.a.root / "__pycache__", 1)
    fill(small.a.root / "junk", 100)
    small.plan()
    small.run()
    small.plan('leave_out = ["junk"]')
    for name in ("one", "junk"):
        shutil.rmtree(small.a.root / name)
    for name in ("kept/0.dat", "__pycache__/0.dat"):
        (small.a.root / name).unlink()
    assert (small.run(), small.prove()) == ([], [])
    shutil.rmtree(small.a.root / "automount")
    assert small.prove() == [GONE]


def test_the_archive_of_an_unmounted_folder_is_not_replaced_by_an_empty_one(small):
    small.plan('archives = ["one"]')
    small.run()
    before = (small.copy / "one.tar").read_bytes()
    unmount(small.a.root / "one", small)
    assert small.run() == ["work"]
    assert (small.copy / "one.tar").read_bytes() == before
    assert GONE in small.prove()


def test_a_confirmed_deletion_is_not_asked_again_but_the_next_loss_is(small):
    fill(small.a.root / "old", 30)
    small.plan()
    small.run()
    (small.a.root / "two/file").unlink()
    shutil.rmtree(small.a.root / "old")
    assert small.prove() == [GONE]
    small.engine.confirm_losses(small.progress.losses(small.current_plan)).result(60)
    assert small.progress.verdict.safe
    assert "You confirmed" in report_of(small.path)
    assert (small.run(), small.prove()) == ([], [])
    unmount(small.a.root, small)
    assert small.prove() == [GONE]


def test_a_confirmation_does_not_cover_files_that_vanish_after_it(small):
    fill(small.a.root / "old", 30)
    small.plan()
    small.run()
    for number in range(25):
        (small.a.root / f"old/{number}.dat").unlink()
    small.survey()
    small.engine.confirm_losses(small.progress.losses(small.current_plan)).result(60)
    unmount(small.a.root / "old", small)
    assert small.run() == ["work"]


def test_a_disk_that_comes_back_does_not_make_an_earlier_check_safe(small):
    small.plan()
    small.run()
    mount = unmount(small.a.root, small)
    small.prove()
    mount()
    small.survey()
    assert small.progress.verdict is None


def test_an_area_that_truly_is_empty_is_safe_once_the_user_says_so(small, command):
    unmount(small.a.root, small)
    small.plan()
    first = command("migrate", small.path, "--confirm-deleted")
    assert first.returncode == 1
    assert EMPTY in first.stdout
    assert "--confirm-deleted" in first.stdout
    catch_up = command("migrate", small.path, "--no-proof")
    assert catch_up.returncode == 1
    assert "--confirm-deleted" in catch_up.stderr
    assert command("migrate", small.path, "--confirm-deleted").returncode == 0
    assert command("migrate", small.path).returncode == 0


def test_a_plan_that_moves_nothing_any_more_proves_nothing(small):
    small.plan()
    small.run()
    small.plan("skip = true")
    assert small.prove() == ["nothing was proven, because the plan copies no area"]


def test_a_changed_copy_is_confirmed_without_new_checksums_and_only_as_it_was(small):
    small.plan()
    small.run()
    write(small.copy / "one/file", b"mine", mtime=LONG_AGO + 60)
    assert (small.run(), small.prove()) == ([], [CHANGED])
    jobs = small.states
    listed = small.engine.changed_copies().result(60)
    small.engine.confirm_copies(listed).result(60)
    verdict = small.progress.verdict
    assert (verdict.safe, verdict.changed_copies, small.states) == (True, 1, jobs)
    assert "Safe to leave" in report_of(small.path) and "1 copy changed at the new center" in report_of(small.path)
    assert small.prove() == []
    write(small.copy / "one/file", b"rots", mtime=LONG_AGO + 60)
    assert small.prove() == [CHANGED]
    small.engine.confirm_copies(listed).result(60)
    assert not small.progress.verdict.safe


def test_copies_cut_to_nothing_fail_a_catch_up_and_are_counted_beside_the_verdict(small, command):
    small.plan()
    small.run()
    for name in ("one/file", "two/file"):
        write(small.copy / name, b"", mtime=LONG_AGO + 60)
    assert command("migrate", small.path, "--no-proof").returncode == 1
    unseen = command("migrate", small.path, "--json", "--confirm-changed")
    counts = [unseen.events[-1][key] for key in ("changed_copies", "emptied_copies", "unconfirmed_copies")]
    assert (unseen.returncode, counts) == (1, [2, 2, 2])
    confirmed = command("migrate", small.path, "--confirm-changed")
    assert confirmed.returncode == 0
    assert "2 copies changed at the new center (2 now empty)" in confirmed.stdout


def test_a_verdict_whose_findings_were_lost_cannot_be_confirmed_into_safety(small, home):
    small.plan()
    small.run()
    write(small.copy / "one/file", b"mine", mtime=LONG_AGO + 60)
    small.prove()
    listed = small.engine.changed_copies().result(60)
    next(home.glob("migrations/*.findings")).write_text("{")
    with pytest.raises(Refused, match="Check again"):
        small.engine.confirm_copies(listed).result(60)


@pytest.mark.parametrize("stored", [Outcomes(already_there=1), Outcomes(already_there=2, failed=1)])
def test_stored_outcomes_that_contradict_the_proof_are_a_doubt(small, monkeypatch, stored):
    replace_outcomes(monkeypatch, stored)
    small.plan()
    small.run()
    assert small.prove() == ["1 check whose stored outcomes do not agree with the proof"]
    assert "The proof found 2 equal and 0 different" in report_of(small.path)


@pytest.mark.parametrize("damage", ["empty", "one", "two/file", "file for folder", "folder for file", "locked"])
def test_a_real_difference_is_no_disagreement_with_the_stored_outcomes(small, damage):
    (small.a.root / "empty").mkdir()
    (small.a.root / "link").symlink_to("one")
    write(small.a.root / "one/deeper/file")
    os.link(small.a.root / "two/file", small.a.root / "two/same")
    os.mkfifo(small.a.root / "pipe")
    small.plan()
    small.run()
    victim = small.copy / {"file for folder": "one", "folder for file": "two/file", "locked": "one"}.get(damage, damage)
    if damage == "locked":
        victim.chmod(0)
    else:
        victim.rename(small.b.root / "taken")
    if damage == "file for folder":
        write(victim)
    elif damage == "folder for file":
        write(victim / "inside")
    doubts = small.prove()
    assert doubts and not any("outcomes" in doubt for doubt in doubts)


def test_a_check_that_the_first_release_finished_needs_no_stored_outcomes(small, monkeypatch):
    replace_outcomes(monkeypatch, None)
    small.plan()
    assert (small.run(), small.prove()) == ([], [])


def test_progress_of_the_first_release_opens_whole_but_its_safe_verdict_needs_a_new_check(small, home):
    small.plan()
    small.run()
    small.prove()
    (file,) = home.glob("migrations/*.json")
    stored = json.loads(file.read_text())
    assert stored["version"] == 2
    del stored["histories"]
    stored["verdict"] = {key: stored["verdict"][key] for key in ("safe", "when", "doubts", "report", "manifest")}
    survey = stored["surveys"]["work"]
    stored["surveys"]["work"] = {key: survey[key] for key in ("source", "root", "path", "finished")}
    file.write_text(json.dumps(stored | {"version": 1}))
    small.plan()
    assert (small.progress.id, small.progress.runs, small.progress.verdict) == (stored["id"], 1, None)
    unmount(small.a.root, small)
    assert small.prove() == [GONE]
