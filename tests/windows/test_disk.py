"""Copies to and from a disk of Windows. The other side is a site in memory, which can hold any name."""

import contextlib
import os

import pytest

from hpcferry.endpoints.local import windows
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from hpcferry.system.local_paths import expand_local, for_other_programs
from tests.rig.memory_site import Store, add_memory_sites
from tests.rig.trees import names, write


@pytest.fixture
def ferry(new_ferry, home, monkeypatch):
    add_memory_sites(monkeypatch, home, {"far": Store(is_object_store=False)})
    return new_ferry()


def listed(ferry, place):
    return sorted(entry.name for entry in ferry.list(place).entries)


def literally(path):
    return rf"\\?\{path}"


def test_substitutes_are_uploaded_under_their_true_names_and_come_back(ferry, tmp_path):
    stored = ["12\uf03a00", "a\uf05cb", "aux\uf000.h", "caf\uf0e9", "etc\uf02e"]
    for name in stored:
        write(tmp_path / "run" / name / name, name.encode())
    assert ferry.move(tmp_path / "run", "far:/").status.state is JobState.DONE
    assert listed(ferry, "far:/run") == [b"12:00", b"a\\b", b"aux.h", b"caf\xe9", b"etc."]
    assert not (tmp_path / "run").exists()

    ferry.answers = [True]
    assert ferry.copy("far:/run", tmp_path).status.state is JobState.DONE
    assert {(tmp_path / "run" / name / name).read_text("utf-8") for name in names(tmp_path / "run")} == set(stored)
    again = ferry.copy("far:/run", tmp_path, action=Action.SYNC, delete_extras=True)
    assert (again.status.outcomes.already_there, again.status.progress.files_deleted) == (5, 0)
    assert len(ferry.questions) == 1


def test_a_dragged_path_and_its_true_name_lead_to_each_other(tmp_path):
    dragged = tmp_path / "12\uf03a00"
    place = Location.local(dragged)
    assert place.path.endswith(b"/12:00") and for_other_programs(place.path) == dragged
    assert str(for_other_programs(b"//nas/group/a:b")) == "\\\\nas\\group\\a\uf03ab"
    assert expand_local(b"~/a\\b") == Location.local(tmp_path / "user").path + b"/a\\b"


def test_a_name_that_another_program_has_forced_onto_the_disk_is_not_mixed_up_with_its_substitute(ferry, tmp_path):
    write(tmp_path / "run/etc\uf02e", b"substitute")
    forced = literally(tmp_path / "run") + "\\etc."
    with open(forced, "wb") as file:
        file.write(b"forced")
    ended = ferry.move(tmp_path / "run", "far:/")
    assert ended.status.outcomes.copied == 2
    sizes = {entry.name: entry.size for entry in ferry.list("far:/run").entries}
    assert sizes == {b"etc.": len("forced"), "etc\uf02e".encode(): len("substitute")}


@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
def test_paths_longer_than_260_characters_work(ferry, tmp_path, action):
    deep = "\\".join(["a folder with a long name " * 3 + "x"] * 6)
    write(literally(tmp_path / "run" / deep / "f"), b"deep")
    assert ferry.copy(tmp_path / "run", tmp_path / "copy", action=action).status.state is JobState.DONE
    with open(literally(tmp_path / "copy/run" / deep / "f"), "rb") as file:
        assert file.read() == b"deep"
    assert ferry.copy(tmp_path / "copy/run", "far:/", action=action).status.state is JobState.DONE


def test_read_only_files_are_replaced_and_moved(ferry, tmp_path):
    write(tmp_path / "run/f", b"newer", mode=0o444)
    (tmp_path / "run").chmod(0o555)
    copy = write(tmp_path / "copy/run/f", b"old", mode=0o444)
    ended = ferry.move(tmp_path / "run", tmp_path / "copy", on_conflict=OnConflict.OVERWRITE)
    assert ended.status.state is JobState.DONE and not (tmp_path / "run").exists()
    assert copy.read_bytes() == b"newer" and not copy.stat().st_mode & 0o200


def test_a_file_that_another_program_has_open_is_kept_and_the_message_says_why(ferry, tmp_path):
    source = write(tmp_path / "f", mode=0o444)
    with source.open("rb"):
        ended = ferry.move(source, "far:/")
    assert "has it open" in ferry.reasons(ended)[b"f"]
    assert not source.stat().st_mode & 0o200


@pytest.mark.parametrize("writes", [False, True])
def test_a_file_that_is_open_for_a_moment_is_deleted_unless_it_was_written(tmp_path, writes):
    path = write(tmp_path / "f")
    other_program = path.open("ab")
    tries = []

    def delete():
        tries.append(path)
        try:
            os.unlink(path)
        finally:
            if len(tries) == 2:
                other_program.write(b"more" if writes else b"")
                other_program.close()

    with contextlib.suppress(PermissionError):
        windows.change(delete, os.fsencode(path))
    assert path.exists() == writes
