"""Links, variables and `~user` in paths mean what the user expects, and never cause a loss of data."""

import os

import pytest

from hpcferry.model.events import Notice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.saved import SavedJob
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import FollowLinks
from tests.rig.center import USER
from tests.rig.direct import Cluster, direct
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import names, snapshot, write

OVERWRITE = {"on_conflict": OnConflict.OVERWRITE}
SYNC = {"action": Action.SYNC, **OVERWRITE}


@BOTH_ROUTES
@pytest.mark.parametrize(
    "options",
    [SYNC, SYNC | {"delete_extras": True}, OVERWRITE, OVERWRITE | {"action": Action.MOVE}],
    ids=["sync", "sync with deleting", "copy", "move"],
)
@pytest.mark.parametrize("spelling", ["absolute", "by another path"])
def test_a_link_never_replaces_its_own_target(ferry, a, b, options, spelling):
    data = write(b.root / "deep/run/in.dat", b"the only copy")
    (a.root / "run").mkdir()
    (a.root / "run/in.dat").symlink_to(data if spelling == "absolute" else "../../b/deep/run/in.dat")
    ended = ferry.copy(a.at("run"), b.at("deep"), **options)
    assert (ended.status.state, data.is_symlink(), data.read_bytes()) == (JobState.INCOMPLETE, False, b"the only copy")


@BOTH_ROUTES
def test_a_sync_replaces_a_file_by_a_link_only_when_it_may_delete(ferry, a, b):
    write(a.root / "run/real")
    write(b.root / "run/real")
    write(b.root / "run/f", b"mine")
    (a.root / "run/f").symlink_to("real")
    assert "--delete" in ferry.reasons(ferry.copy(a.at("run"), b.at(), **SYNC))[b"f"]
    assert "would delete 1 file" in ferry.copy(a.at("run"), b.at(), delete_extras=True, max_delete=0, **SYNC).result
    assert (b.root / "run/f").read_bytes() == b"mine"
    assert ferry.copy(a.at("run"), b.at(), delete_extras=True, **SYNC).status.state is JobState.DONE
    assert os.readlink(b.root / "run/f") == "real"


class TestALinkAmongTheSources:
    @pytest.fixture
    def a(self, centers):
        a = centers.start("a", kind=Cluster)
        write(a.root / "lustre/u123/sub/f")
        write(a.home / "notes")
        (a.home / "scratch").symlink_to(a.root / "lustre/u123")
        return a

    @pytest.mark.parametrize("way", ["stream", "hop", "direct", "sync"])
    def test_with_a_slash_its_folder_arrives_under_the_links_name(self, ferry, a, b, way):
        places = "a:scratch/", "a:notes", b.at("x")
        options = SYNC if way == "sync" else {"route": Route(way)}
        ended = direct(ferry, *places) if way == "direct" else ferry.copy(*places, **options)
        assert (ended.status.outcome, names(b.root / "x")) == ("2 files copied and verified", ["notes", "scratch"])
        assert snapshot(b.root / "x/scratch") == snapshot(a.root / "lustre/u123")
        ferry.engine.verify(ended.status.id).result()
        assert ferry.end().status.outcome == "2 the same"
        assert SavedJob("again", ended.status.request).settings()["sources"][0] == f"a:{a.home}/scratch/"

    @BOTH_ROUTES
    def test_a_move_of_it_is_refused_and_names_the_real_path(self, ferry, a, b):
        ended = ferry.move("a:scratch/", b.at())
        assert ended.status.state == JobState.FAILED
        assert f"name {a.at('lustre/u123')} itself" in ended.result
        assert (names(a.root / "lustre/u123"), names(b.root)) == (["sub"], [])

    @BOTH_ROUTES
    def test_without_a_slash_the_link_is_copied_with_a_warning(self, ferry, a, b):
        assert ferry.copy("a:scratch", b.at()).status.state is JobState.DONE
        assert (b.root / "scratch").is_symlink()
        assert f"The data is in {a.root}/lustre/u123" in ferry.seen(Notice)[0].message

    @BOTH_ROUTES
    @pytest.mark.parametrize("follow", [True, False])
    def test_a_drag_asks_whether_to_follow_the_link(self, ferry, a, b, follow):
        ferry.answers.append(follow)
        assert ferry.copy("a:scratch", b.at(), offer_update=True).status.state is JobState.DONE
        assert [type(question) for question in ferry.questions] == [FollowLinks]
        assert ((b.root / "scratch").is_symlink(), ferry.seen(Notice)) == (not follow, [])


class TestALeadingVariableOrUser:
    @pytest.fixture
    def b(self, centers):
        b = centers.start("b", kind=Cluster)
        write(b.home / ".profile", f"export SCRATCH='{b.root}/my scratch'\n".encode())
        (b.root / "my scratch").mkdir()
        return b

    @pytest.mark.parametrize(
        ("typed", "options"),
        [("$SCRATCH/run", {}), ("${SCRATCH}/run", SYNC), ("$SCRATCH/run", {"route": Route.HOP}), (f"~{USER}/run", {})],
    )
    def test_it_is_expanded_at_the_site(self, ferry, a, b, typed, options):
        write(a.root / "f")
        assert ferry.copy(a.at("f"), f"b:{typed}", **options).status.state is JobState.DONE
        assert names((b.home if typed.startswith("~") else b.root / "my scratch") / "run") == ["f"]

    @pytest.mark.parametrize("options", [{}, SYNC], ids=["copy", "sync"])
    def test_it_is_expanded_in_a_source_too(self, ferry, a, b, options):
        write(b.root / "my scratch/f")
        assert ferry.copy("b:$SCRATCH", a.at(), **options).status.state is JobState.DONE
        assert names(a.root / "my scratch") == ["f"]

    @pytest.mark.parametrize("typed", ["b:$UNSET/run", "b:~colleague/run", "c:$HOME/run", "$UNSET/run", "~nobody9/run"])
    def test_one_that_cannot_be_expanded_is_refused(self, command, centers, b, tmp_path, typed):
        c = centers.start("c", sshd="ForceCommand internal-sftp")
        here = tmp_path / "here"
        here.mkdir()
        result = command("copy", write(tmp_path / "f"), typed, cwd=here)
        assert result.returncode == 1
        assert "Give the whole path" in result.stderr
        assert (names(b.home), names(c.home), names(here)) == ([".profile"], [], [])

    def test_a_folder_that_really_has_such_a_name_works(self, ferry, a, b):
        write(a.root / "f")
        ferry.copy(a.at("f"), "b:./$SCRATCH")
        ferry.copy(a.at("f"), "b:$SCRATCH/run")
        assert (names(b.home / "$SCRATCH"), names(b.root / "my scratch")) == (["f", "run"], [])
