"""What happens when a name already exists at the destination."""

import pytest

from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import Resolution, UpdateEarlierCopy
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import LONG_AGO, drafts, names, write

pytestmark = BOTH_ROUTES


@pytest.fixture(autouse=True)
def two_conflicts(a, b):
    for name, later in (("newer.txt", 10), ("older.txt", -10)):
        write(a.root / "run" / name, b"A", mtime=LONG_AGO + later)
        write(b.root / "run" / name, b"B")


def contents(center):
    return {path.name: path.read_text() for path in (center.root / "run").iterdir()}


@pytest.mark.parametrize(
    ("policy", "expected", "failed"),
    [
        (OnConflict.ASK, {"newer.txt": "B", "older.txt": "B"}, 2),
        (OnConflict.SKIP, {"newer.txt": "B", "older.txt": "B"}, 0),
        (OnConflict.OVERWRITE, {"newer.txt": "A", "older.txt": "A"}, 0),
        (OnConflict.NEWER, {"newer.txt": "A", "older.txt": "B"}, 0),
        (OnConflict.RENAME, {"newer.txt": "B", "older.txt": "B", "newer (2).txt": "A", "older (2).txt": "A"}, 0),
    ],
)
def test_each_policy_gives_the_same_result_when_run_twice(ferry, a, b, policy, expected, failed):
    for _ in range(2):
        assert ferry.copy(a.at("run"), b.at(), on_conflict=policy).files_failed == failed
        assert contents(b) == expected


def test_an_answer_can_apply_to_all(ferry, a, b):
    ferry.answers = [Resolution(OnConflict.OVERWRITE, for_all=True)]
    ferry.copy(a.at("run"), b.at())
    assert (len(ferry.questions), set(contents(b).values())) == (1, {"A"})


def test_a_move_keeps_what_it_skipped(ferry, a, b):
    write(a.root / "run/new")
    assert ferry.move(a.at("run"), b.at(), on_conflict=OnConflict.SKIP).status.state is JobState.DONE
    assert names(a.root / "run") == ["newer.txt", "older.txt"]


def test_a_second_name_is_not_one_that_the_source_also_has(ferry, a, b):
    write(a.root / "run/newer (2).txt", b"C")
    ferry.copy(a.at("run"), b.at(), on_conflict=OnConflict.RENAME)
    assert (contents(b)["newer (2).txt"], contents(b)["newer (3).txt"]) == ("C", "A")


def test_files_and_folders_never_replace_each_other(ferry, a, b):
    write(a.root / "x/f")
    write(b.root / "x")
    write(a.root / "y")
    write(b.root / "y/f")
    ended = ferry.copy(a.at("x"), a.at("y"), b.at(), on_conflict=OnConflict.OVERWRITE)
    assert ferry.reasons(ended).keys() == {b"x", b"y"}
    assert (b.root / "x").is_file() and (b.root / "y/f").is_file()


def test_updating_an_earlier_copy_replaces_what_is_older_and_asks_about_the_rest(ferry, a, b):
    ferry.answers = [OnConflict.UPDATE, Resolution(OnConflict.SKIP)]
    ferry.copy(a.at("run"), b.at(), offer_update=True)
    offer, conflict = ferry.questions
    assert isinstance(offer, UpdateEarlierCopy) and conflict.incoming.name == b"older.txt"
    assert contents(b) == {"newer.txt": "A", "older.txt": "B"}


def test_declining_the_update_changes_nothing(ferry, a, b):
    assert ferry.copy(a.at("run"), b.at(), offer_update=True).status.state is JobState.CANCELLED
    assert (names(b.root), set(contents(b).values())) == (["run"], {"B"})


@pytest.mark.parametrize("name", ["newer.txt", "appears.txt"])
def test_a_file_that_changes_or_appears_during_the_copy_is_not_overwritten(ferry, centers, a, name):
    slow = centers.start("slow", faults={"hold": ["write"]})
    write(a.root / name, b"A" * 9)
    write(slow.root / "run/newer.txt")
    ferry.start(a.at(name), slow.at("run"), on_conflict=OnConflict.OVERWRITE)
    eventually(lambda: "write" in dict(slow.requests))
    write(slow.root / "run" / name, b"edited")
    slow.set_faults()
    assert ferry.end().files_failed == 1
    assert (contents(slow)[name], drafts(slow.root)) == ("edited", [])
