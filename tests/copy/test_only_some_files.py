"""Jobs that take only some files: by include patterns, by a list, or by wildcards in a source."""

import pytest

from hpcferry.model.errors import BadInput
from hpcferry.model.events import NeedNetwork, Notice, RunEnded
from hpcferry.model.jobs.file_lists import paths_in_list
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.saved import SavedJob, saved_job_from
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_ROUTES, request
from tests.rig.trees import all_below, names, write


@pytest.fixture
def source(tmp_path):
    top = tmp_path / "from/run"
    for name in ("a.nc", "a.log", "out/b.nc", "out/deep/c.nc", "logs/old/x.log"):
        write(top / name)
    (top / "empty").mkdir()
    return top


@pytest.fixture
def target(tmp_path):
    return tmp_path / "to"


@BOTH_ROUTES
def test_a_move_with_a_pattern_makes_no_empty_folder_and_removes_none(ferry, source, target):
    ended = ferry.move(source, target, includes=("*.nc",))
    assert ended.status.outcome == "3 files moved and verified, 1 file and 2 folders left out as not included"
    assert all_below(target / "run") == ["a.nc", "out/", "out/b.nc", "out/deep/", "out/deep/c.nc"]
    assert all_below(source) == ["a.log", "empty/", "logs/", "logs/old/", "logs/old/x.log", "out/", "out/deep/"]


@BOTH_ROUTES
def test_a_move_takes_what_a_list_names_and_fails_what_is_missing_or_behind_a_link(ferry, source, target):
    (source / "latest").symlink_to("out")
    ended = ferry.move(source, target, listed=(b"out/deep", b"empty", b"logs/old/x.log", b"typo", b"latest/b.nc"))
    assert all_below(target / "run") == [
        *("empty/", "logs/", "logs/old/", "logs/old/x.log", "out/", "out/deep/", "out/deep/c.nc")
    ]
    assert all_below(source) == ["a.log", "a.nc", "latest@", "logs/", "logs/old/", "out/", "out/b.nc"]
    reasons = ferry.reasons(ended)
    assert sorted(reasons) == [b"latest", b"typo"]
    assert "does not have it" in reasons[b"typo"]

    write(source / "typo")
    assert list(ferry.reasons(ferry.resume(ended.status.id))) == [b"latest"]
    assert (target / "run/typo").exists()


@BOTH_ROUTES
@pytest.mark.parametrize("action", [Action.MOVE, Action.SYNC])
def test_a_job_that_matches_nothing_says_so_and_changes_nothing(ferry, source, target, action):
    write(target / "run/x.grib")
    before = all_below(source)
    ended = ferry.copy(source, target, action=action, includes=("*.grib",), delete_extras=action is Action.SYNC)
    assert (ended.status.state, ended.error.message) == (
        JobState.FAILED,
        "No file in run matches *.grib, so nothing was done.",
    )
    assert (all_below(source), all_below(target)) == (before, ["run/", "run/x.grib"])


@BOTH_ROUTES
def test_a_sync_deletes_only_the_extras_that_match(ferry, source, target):
    for name in ("old.nc", "notes", "logs/old.nc", "gone/g.nc", "mixed/m.nc", "mixed/notes", "mine/notes"):
        write(target / "run" / name)
    (target / "run/mine/empty").mkdir()
    (target / "run/unused").mkdir()
    (source / "out/nothing").mkdir()
    ended = ferry.copy(source, target, action=Action.SYNC, includes=("*.nc",), delete_extras=True)
    assert (ended.status.state, ended.status.progress.files_deleted) == (JobState.DONE, 4)
    assert all_below(target / "run") == [
        *("a.nc", "logs/", "mine/", "mine/empty/", "mine/notes", "mixed/", "mixed/notes", "notes"),
        *("out/", "out/b.nc", "out/deep/", "out/deep/c.nc", "unused/"),
    ]
    assert {group.rule for group in ended.status.outcomes.left_out_by} == {"as not included"}


@BOTH_ROUTES
def test_a_sync_with_a_list_deletes_only_in_listed_folders_and_never_a_missing_path(ferry, source, target):
    for name in ("typo", "out/extra", "out/deep/extra"):
        write(target / "run" / name)
    options = {"action": Action.SYNC, "delete_extras": True}
    ended = ferry.copy(source, target, listed=(b"out/deep", b"typo"), **options)
    assert (list(ferry.reasons(ended)), ended.status.progress.files_deleted) == ([b"typo"], 0)
    assert ferry.copy(source, target, listed=(b"out/deep",), **options).status.state is JobState.DONE
    assert all_below(target / "run") == ["out/", "out/deep/", "out/deep/c.nc", "out/extra", "typo"]


def test_patterns_take_folders_and_give_way_to_exceptions_and_excludes(ferry, source, target):
    ferry.copy(source, target, includes=("./out", "*.log", "!deep/"), excludes=("old",))
    assert all_below(target / "run") == ["a.log", "out/", "out/b.nc"]


def test_wildcards_match_as_in_a_shell_but_not_behind_links(ferry, a, target):
    for name in ("run1/a.nc", "run1/.hidden.nc", "run2/b.nc", "run2/b.log", "kept/c.nc", "odd/x[1]", "odd/x1"):
        write(a.root / name)
    (a.root / "run3").symlink_to("kept")
    assert ferry.move(a.at("run?/*.nc"), a.at("odd/x[1]"), target, has_wildcards=True).status.state is JobState.DONE
    assert (names(target), names(a.root / "kept")) == (["a.nc", "b.nc", "x[1]"], ["c.nc"])
    assert any("run3 is a link" in notice.message for notice in ferry.seen(Notice))
    assert "Nothing matches" in ferry.copy(a.at("run*/*.nc"), target, has_wildcards=True).error.message


def test_a_saved_job_expands_its_wildcards_and_reads_its_list_on_each_run(command, tmp_path, source, target):
    wanted = write(tmp_path / "wanted", b"a.log\n")
    first = command("copy", source.parent / "r*", target, "--files-from", "wanted", "--save-as", "x", cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    source.rename(source.parent / "rerun")
    wanted.write_text("out/b.nc\n")
    assert command("run", "x").returncode == 0
    assert all_below(target) == ["rerun/", "rerun/out/", "rerun/out/b.nc", "run/", "run/a.log"]
    assert command("verify", 2).returncode == 0
    listing = command("ls", source.parent / "rerun/*/*.nc").stdout
    assert listing.split()[-1] == "b.nc"


def test_saving_keeps_names_exact_and_an_empty_choice_is_not_everything():
    asked = request(Action.MOVE, "a:/x*", "/y", listed=(b" a ", b"#b"), includes=("*.nc",), saved_as="job")
    settings = SavedJob("job", asked).settings()
    assert saved_job_from("job", settings).request == asked
    for key in ("include", "files"):
        with pytest.raises(BadInput, match="is empty"):
            saved_job_from("job", settings | {key: [" "]})


@pytest.mark.parametrize(
    "data",
    [
        b'\xef\xbb\xbf# results\r\n\r\n ./a b \r\n"out//c/"\r\n',
        "a b\nout/c".encode("utf-16"),
        b"/x/run/a b\0/x/run/out/c\0",
    ],
)
def test_a_list_is_read_as_people_save_it(data):
    assert paths_in_list(data, "The list", b"/x/run/") == (b"a b", b"out/c")


@pytest.mark.parametrize("data", [b"", b"# none\n", b"../a", b"/x/run2/a", b"a\n.", "a\nb".encode("utf-16-be")])
def test_a_list_that_names_nothing_or_leaves_the_source_is_refused(data):
    with pytest.raises(BadInput, match="The list"):
        paths_in_list(data, "The list", b"/x/run")


@pytest.mark.parametrize("first", ["a", "b"])
@pytest.mark.parametrize("action", [Action.MOVE, Action.SYNC])
def test_wildcards_work_between_vpns_whichever_side_comes_first(ferry, net, first, action):
    for name in ("run1/a.nc", "run1/a.log", "run2/b.nc", "other/c.nc"):
        write(net.a.root / name)
    for name in ("run1/old.nc", "run1/notes", "run3/kept.nc"):
        write(net.b.root / name)
    net.switch(first)
    options = {"has_wildcards": True, "includes": ("*.nc",), "delete_extras": action is Action.SYNC}
    ferry.start(net.a.at("run*"), net.b.at(), action=action, **options)

    def switch_until_the_end():
        needs = [need for need in ferry.seen(NeedNetwork) if need.hop]
        if len(needs) > ferry.needs_seen:
            ferry.needs_seen = len(needs)
            net.switch(needs[-1].site)
        return ferry.seen(RunEnded)

    assert eventually(switch_until_the_end)[0].status.state is JobState.DONE
    extra = ["run1/old.nc"] if action is Action.MOVE else []
    assert all_below(net.b.root) == [
        *("run1/", "run1/a.nc", "run1/notes", *extra, "run2/", "run2/b.nc", "run3/", "run3/kept.nc")
    ]
    assert (net.a.root / "run1/a.nc").exists() == (action is Action.SYNC)
    assert (net.a.root / "run1/a.log").exists()


@BOTH_ROUTES
def test_a_folder_that_a_move_has_emptied_is_not_called_left_out_by_a_retry(ferry, source, target):
    write(target / "run/a.nc", b"another")
    job = ferry.move(source, target, includes=("*.nc",)).status.id
    ferry.resume(job)
    outcomes = ferry.outcomes(ferry.resume(job))
    assert (outcomes["c.nc"], outcomes.keys() & {"out", "deep"}) == ("copied", set())
