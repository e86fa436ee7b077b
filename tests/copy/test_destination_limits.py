"""The user decides once what happens to the links and names that a destination cannot hold."""

import pytest

from hpcferry.endpoints.local.endpoint import LocalEndpoint
from hpcferry.model.events import Notice
from hpcferry.model.files import windows_names
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import InsteadOfLinks
from tests.rig.disks import mount_exfat
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import MIB, all_below, names, noise, write


@pytest.fixture
def stick(stack, a, tmp_path):
    """A disk that cannot keep links. The folder "run" at a has three."""
    write(a.root / "run/output.nc", noise(5 * MIB))
    write(a.root / "input/grid.nc", b"grid")
    (a.root / "run/sub").mkdir()
    for link, target in {"latest": "output.nc", "input": "../input", "sub/grid": "../../input/grid.nc"}.items():
        (a.root / "run" / link).symlink_to(target)
    return mount_exfat(stack, tmp_path / "stick")


@BOTH_ROUTES
@pytest.mark.parametrize("action", [Action.COPY, Action.SYNC, Action.MOVE])
def test_links_are_left_out_after_one_question_and_stay_at_the_source(ferry, a, stick, action, route):
    ferry.answers = [InsteadOfLinks.LEAVE_OUT]
    ended = ferry.copy(a.at("run"), stick, action=action)
    assert ended.status.state is JobState.DONE
    assert ended.status.outcomes.left_out_texts == ["3 left out because the destination cannot keep links"]
    [question] = ferry.questions
    assert question.can_copy_data == (action is Action.COPY and route is Route.STREAM)
    assert all_below(stick) == ["run/", "run/output.nc", "run/sub/"]
    assert {"input@", "latest@", "sub/grid@"} <= set(all_below(a.root / "run"))


def test_a_copy_can_take_the_data_that_the_links_lead_to(ferry, a, stick):
    ferry.answers = [InsteadOfLinks.COPY_DATA]
    ended = ferry.copy(a.at("run"), stick)
    assert (ended.status.state, ended.status.outcomes.copied, len(ferry.questions)) == (JobState.DONE, 4, 1)
    assert names(stick) == ["run"] and names(stick / "run") == ["input", "latest", "output.nc", "sub"]
    assert (stick / "run/latest").read_bytes() == (stick / "run/output.nc").read_bytes() == noise(5 * MIB)
    assert (stick / "run/sub/grid").read_bytes() == (stick / "run/input/grid.nc").read_bytes() == b"grid"


@BOTH_ROUTES
def test_without_an_answer_links_fail_with_one_explanation_and_a_retry_asks_again(ferry, a, stick):
    ended = ferry.copy(a.at("run"), stick)
    assert ended.files_failed == 3 and all("cannot keep links" in why for why in ferry.reasons(ended).values())
    assert len([notice for notice in ferry.seen(Notice) if "--follow-links" in notice.message]) == 1
    ferry.answers = [InsteadOfLinks.LEAVE_OUT]
    assert ferry.resume(ended.status.id).status.state is JobState.DONE


def test_a_saved_job_keeps_the_choice_and_a_scheduled_run_never_asks(ferry, command, a, stick):
    assert ferry.copy(a.at("run"), stick, unattended=True).files_failed == 3
    assert not ferry.questions
    assert command("sync", a.at("run"), stick, "--leave-out-links", "--save-as", "nightly").returncode == 0
    again = command("run", "nightly")
    assert again.returncode == 0 and "3 left out" in again.stdout + again.stderr


@pytest.fixture
def like_windows(a, monkeypatch):
    """This computer refuses the names that Windows refuses. tests/windows has the real thing."""
    monkeypatch.setattr(LocalEndpoint, "name_problem", lambda self, name: windows_names.problem_with(name))
    for name in ("12:00/a:b", "NUL", "aux.txt", "..\\up", "dot.", "caf\udce9", "fine", "private\uf03a"):
        write(a.root / "run" / name)


@BOTH_ROUTES
def test_names_that_windows_cannot_hold_fail_unless_substitutes_are_allowed(ferry, a, b, like_windows):
    ended = ferry.copy(a.at("run"), b.root)
    assert ended.files_failed == 7 and all("Windows" in reason for reason in ferry.reasons(ended).values())
    assert names(b.root / "run") == ["fine"] and len(ferry.questions) == 1

    ferry.answers = [True]
    assert list(ferry.reasons(ferry.resume(ended.status.id))) == ["private\uf03a".encode()]
    assert (b.root / "run/12:00/a:b").exists() and len(ferry.questions) == 2

    write(a.root / "run/12:00/a:b", b"newer")
    ferry.copy(a.at("run"), b.root, on_conflict=OnConflict.OVERWRITE)
    assert (b.root / "run/12:00/a:b").read_bytes() == b"newer" and len(ferry.questions) == 2
