"""Links that lead to data outside the areas that are copied."""

import shutil

import pytest

from hpcferry.model.migration.advice import outside_data
from tests.rig.account import report_of
from tests.rig.trees import names, write

LINKED = "1 location behind links, for which you must decide whether to copy the data"


@pytest.fixture
def scratch(small, tmp_path):
    """A folder outside the area, and a link to it."""
    folder = write(tmp_path / "lustre/<i>me/result").parent
    (small.a.root / "scratch").symlink_to(folder)
    return folder


def offered(small):
    return {target.place.path: target.links for target in outside_data(small.current_plan, small.progress)}


def test_data_behind_a_link_is_a_doubt_until_its_folder_is_moved_too(small, scratch):
    small.plan()
    assert (small.run(), small.prove()) == ([], [LINKED])
    assert "&lt;i&gt;me" in report_of(small.path) and "<i>" not in report_of(small.path)
    small.engine.add_link_targets(outside_data(small.current_plan, small.progress)).result(60)
    assert (small.run(), small.prove()) == ([], [])
    assert names(small.b.home / "from-a-i-me") == ["result"]


def test_dismissing_needs_no_new_check_and_holds_only_for_that_place(small, scratch, tmp_path):
    small.plan()
    small.run()
    small.prove()
    small.plan(f'[migration]\ndismissed_links = ["a:{scratch}/"]')
    assert small.progress.verdict.safe and "Do not copy" in report_of(small.path)
    small.plan()
    assert small.progress.verdict.doubts == [LINKED]
    small.plan(f'[migration]\ndismissed_links = ["a:{scratch}"]')
    (small.a.root / "two/more").symlink_to(write(tmp_path / "lustre/<i>me-too/file"))
    assert (small.run(), small.prove()) == ([], [LINKED])


def test_the_command_line_names_the_place_and_the_key_that_dismisses_it(small, scratch, command):
    small.plan()
    result = command("migrate", small.path)
    assert result.returncode == 1
    assert f"a:{scratch}" in result.stdout
    assert "dismissed_links" in result.stdout
    assert f"such as a:{scratch}" in command("migrate", small.path, "--no-proof").stderr
    assert command("migrate", small.path, "--json").events[-1]["links"] == [f"a:{scratch}"]


def test_harmless_links_ask_nothing_and_many_to_one_place_ask_once(small, tmp_path):
    root = small.a.root
    other = write(tmp_path / "other/file").parent
    write(root / "env/pyvenv.cfg")
    (tmp_path / "alias").symlink_to(root)
    harmless = {
        "inside": "one/file",
        "two/up": "../one",
        "by-another-name": tmp_path / "alias/one",
        "to-another-area": other / "file",
        "dangling": "/nonexistent/file",
        "circle": "circle",
        "null": "/dev/null",
        "top": "/",
        "env/bin/python": write(tmp_path / "modules/python"),
        "junk/link": tmp_path / "modules",
        **{f"tools/{number}": "/usr/bin/env" for number in range(300)},
    }
    files = {f"in/{number}": write(tmp_path / f"pool/{number}.nc") for number in range(30)}
    folders = {f"runs/{number}": write(tmp_path / f"runs/{number}/out").parent for number in range(30)}
    for name, target in (harmless | files | folders).items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).symlink_to(target)
    small.plan(f'leave_out = ["junk"]\n[areas.other]\nsource = "a:{other}"')
    small.survey()
    assert offered(small) == {bytes(tmp_path / "pool"): 30, bytes(tmp_path / "runs"): 30}
    small.plan(f'leave_out = ["junk", "in"]\n[areas.other]\nsource = "a:{other}"\nskip = true')
    assert offered(small) == {bytes(other / "file"): 1, bytes(tmp_path / "runs"): 30}


def test_a_link_that_leaves_the_area_by_dots_or_by_another_link_is_found(small, scratch, tmp_path):
    (small.a.root / "one/out").symlink_to(f"../../{write(tmp_path / 'beside/file').parent.name}")
    (small.a.root / "through").symlink_to(f"scratch/../{write(scratch.parent / 'you/file').parent.name}")
    small.plan()
    small.survey()
    assert offered(small).keys() == {bytes(scratch), bytes(tmp_path / "beside"), bytes(scratch.parent / "you")}


def test_adding_an_area_that_was_skipped_moves_that_area(small, scratch):
    small.plan(f'[areas.tape]\nsource = "a:{scratch}"\nkind = "tape"\nskip = true')
    small.survey()
    small.engine.add_link_targets(outside_data(small.current_plan, small.progress)).result(60)
    assert [(part.name, part.skip) for part in small.current_plan.parts] == [("work", False), ("tape", False)]


def test_a_link_stays_a_doubt_when_its_disk_goes_away(small, scratch):
    small.plan()
    small.run()
    shutil.rmtree(scratch)
    assert small.prove() == [LINKED]


def test_a_link_that_never_led_anywhere_is_only_noted(small):
    (small.a.root / "old").symlink_to("/nonexistent/lustre")
    small.plan()
    assert (small.run(), small.prove()) == ([], [])
    assert any("1 link leads to nothing" in note for note in small.progress.verdict.notes)
