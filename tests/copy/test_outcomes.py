"""Every source entry ends with one stored outcome, and all that a job reports is computed from these outcomes."""

import sqlite3
from contextlib import closing

import pytest

from hpcferry.model.events import Notice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.filters import Rules
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.direct import Cluster, direct
from tests.rig.disks import out_of_reach
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import LONG_AGO, MIB, names, noise, write

SYNC = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE}


def fill(a, b):
    for name in ("new", "same", "taken", "x.tmp", "cache/one", "cache/two"):
        write(a.root / "run" / name)
    write(a.root / "run/closed", mode=0)
    write(b.root / "run/same")
    write(b.root / "run/taken", b"theirs")


@pytest.mark.parametrize("route", [Route.STREAM, Route.HOP, Route.DIRECT], ids=lambda member: member.value)
@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE, Action.SYNC], ids=lambda member: member.value)
def test_each_entry_has_one_outcome_also_after_a_retry(ferry, centers, route, action):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    fill(a, b)
    ferry.engine.routine.save_filter("lean", Rules(("*.tmp", "cache/"))).result()
    options = {"action": action, "on_conflict": OnConflict.SKIP, "filter_sets": ("lean",)}
    if route is Route.DIRECT:
        ended = direct(ferry, a.at("run"), b.at(), **options)
    else:
        ended = ferry.copy(a.at("run"), b.at(), **options)
    left_out = dict.fromkeys(("taken", "x.tmp", "cache"), "left out")
    assert ferry.outcomes(ended) == {"new": "copied", "same": "already there", "closed": "failed", **left_out}
    assert ended.status.outcome.endswith(
        ", 1 already there, 1 file and 1 folder left out by the filter lean, 1 left out because a different "
        "item has the same name, "
        "1 failed"
    )
    (a.root / "run/closed").chmod(0o600)
    ferry.engine.resume(ended.status.id, stream=True).result()
    again = ferry.end()
    assert ferry.outcomes(again) == {"new": "copied", "same": "already there", "closed": "copied", **left_out}
    skipped_in_this_run = 2 if action is Action.MOVE else 3  # a move no longer finds what it has moved
    assert (again.status.state, again.files_copied, again.files_skipped) == (JobState.DONE, 1, skipped_in_this_run)


def test_the_command_lists_the_outcomes(command, a, b):
    fill(a, b)
    write(a.root / "run/caf\udce9\n")
    copied = command("copy", a.at("run"), b.at(), "--exclude", "*.tmp", "--on-conflict", "skip", "--json")
    assert copied.events[-1]["outcomes"] == {"copied": 4, "already_there": 1, "left_out": 2, "failed": 1}
    listed = {entry["path"].rpartition("/")[2]: entry for entry in command("jobs", 1, "--files", "--json").events}
    assert len(listed) == 8 and "path_base64" in listed["caf\\xe9\n"]
    assert listed["new"].items() >= {"outcome": "copied", "checked": "checksum", "source_deleted": False}.items()
    assert listed["same"].items() >= {"outcome": "already_there", "checked": None}.items()
    assert command("jobs", 1, "--files", "--outcome", "left-out").stdout.splitlines() == [
        f"left out      {a.root}/run/taken  (because a different item has the same name)",
        f"left out      {a.root}/run/x.tmp  (by the pattern *.tmp)",
    ]
    wrong = command("jobs", 1, "--files", "--outcome", "lost")
    assert wrong.returncode == 2
    assert "already-there" in wrong.stderr
    assert command("jobs", 9, "--files").returncode == 1


def test_outcomes_come_page_by_page(ferry, tmp_path):
    for name in ("a", "a b/c", "a-b", "d/e", "d/f"):
        write(tmp_path / "run" / name)
    job = ferry.copy(tmp_path / "run", tmp_path / "to").status.id
    paths = [b""]
    while page := ferry.engine.outcomes(job, after=paths[-1], most=2).result():
        paths += [entry.path for entry in page]
    assert len(paths[1:]) == len(set(paths[1:])) == 5


@BOTH_ROUTES
@pytest.mark.parametrize("folder", ["made by the job", "there before"])
def test_a_copy_that_a_crash_kept_out_of_the_journal_still_counts_as_copied(new_ferry, centers, a, home, folder):
    b = centers.start("b", faults={"hold_writes_from": MIB})
    ferry = new_ferry()
    for number in range(40):
        write(a.root / f"run/f{number}", noise(100, number))
    write(a.root / "run/big", noise(2 * MIB))
    if folder == "there before":
        write(b.root / "run/f0", noise(100, 0))
    job = ferry.start(a.at("run"), b.at())
    eventually(lambda: len(list(b.root.glob("run/f*"))) > 5)
    ferry.engine.close()
    b.drop_connections()
    b.set_faults()
    with closing(sqlite3.connect(home / "journal.sqlite")) as journal, journal:
        journal.execute("DELETE FROM files")
    outcomes = new_ferry().resume(job).status.outcomes
    assert (outcomes.copied, outcomes.already_there) == ((40, 1) if folder == "there before" else (41, 0))


def test_a_job_whose_outcomes_do_not_add_up_is_not_done(ferry, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.journal.outcome_log.OutcomeLog.note_arrival", lambda *_, **__: None)
    ended = ferry.copy(write(tmp_path / "f"), tmp_path / "to")
    assert ended.status.state == JobState.PAUSED
    assert "only 0 of the 1 files" in ended.result


class TestEntriesThatAListingLeavesOut:
    @pytest.fixture
    def down(self, a, b, stack):
        for number in range(10):
            write(a.root / f"run/.f {number}" if number == 1 else a.root / f"run/f{number}")
        stack.enter_context(out_of_reach([a.root / "run" / name for name in (".f 1", "f2", "f3", "f4", "f5")]))
        return {b".f 1", b"f2", b"f3", b"f4", b"f5"}

    @pytest.mark.parametrize(
        "options",
        [{}, {"route": Route.HOP}, {"action": Action.MOVE}, SYNC, {"excludes": ("*.tmp",)}],
        ids=["copy", "hop", "move", "sync", "with a filter"],
    )
    def test_they_are_reported(self, ferry, a, b, down, options):
        ended = ferry.copy(a.at("run"), b.at(), **options)
        assert (ferry.reasons(ended).keys(), len(names(b.root / "run"))) == (down, 5)
        assert "cannot give its details" in ferry.reasons(ended)[b"f2"]

    def test_they_are_reported_on_this_computer_too(self, ferry, a, b, down):
        assert ferry.reasons(ferry.copy(a.root / "run", b.at())).keys() == down

    def test_verify_fails_and_a_sync_deletes_none_of_their_copies(self, command, a, b, down):
        for name in names(a.root / "run"):
            write(b.root / "run" / name, mtime=LONG_AGO)
        assert command("verify", a.at("run"), b.at()).returncode == 1
        assert (command("sync", a.at("run"), b.at(), "--delete").returncode, len(names(b.root / "run"))) == (1, 10)

    def test_with_no_shell_verify_says_what_it_could_not_check(self, ferry, centers, b):
        c = centers.start("c", sshd="ForceCommand internal-sftp")
        write(c.root / "run/f")
        write(b.root / "run/f")
        assert ferry.copy(c.at("run"), b.at(), action=Action.VERIFY, by_checksum=True).status.state is JobState.DONE
        assert "listings could not be checked" in ferry.seen(Notice)[0].message

    @pytest.mark.parametrize("shell", ["sh", "bash"])
    def test_names_that_look_like_patterns_raise_no_false_alarm(self, ferry, centers, b, shell):
        c = centers.start("c", shell=shell)
        for name in ("*/*", "*/.[!.]*", "[a]/..?*", "[a]/..x", "it's/-n", "empty\n/x"):
            write(c.root / "run" / name)
        assert ferry.copy(c.at("run"), b.at()).status.outcome == "6 files copied and verified"
