"""The practice centers are real servers that reach nothing outside their folders."""

import os
import signal
import subprocess

import pytest

from hpcferry.demo.centers import practice_centers
from hpcferry.model.errors import FileError
from hpcferry.model.jobs.status import JobState
from tests.rig.center import USER, eventually, keygen
from tests.rig.ferry import Ferry
from tests.rig.trees import names, snapshot, write


@pytest.fixture
def demo():
    with practice_centers() as started:
        yield started


@pytest.fixture
def ferry(demo):
    started = Ferry(demo.ssh_config, demo.home)
    yield started
    started.engine.close()


def test_a_folder_moves_between_the_practice_centers(demo, ferry):
    source = demo.home.parent / "lakeside/lustre/ocean/demo/many"
    for number in range(80):
        write(source / f"{number}.csv", b"%d" % number)
    before = snapshot(source)
    assert ferry.move("lakeside:many", "hilltop:in").status.state is JobState.DONE
    assert snapshot(demo.home.parent / "hilltop/data/workspaces/demo/in/many") == before
    assert not ferry.questions


def test_a_practice_center_has_a_trash(ferry):
    home = ferry.list("lakeside:~").location
    ferry.engine.changes.move_to_trash(home, [b"README.txt"]).result()
    assert [item.name for item in ferry.engine.changes.trash_contents(home).result().items] == [b"README.txt"]


def test_a_center_is_confined_to_its_folder(demo, ferry, tmp_path):
    write(tmp_path / "outside/secret")
    (demo.home.parent / "hilltop/way-out").symlink_to(tmp_path / "outside")
    for place in ("/../..", "/way-out", tmp_path / "outside"):
        with pytest.raises(FileError):
            ferry.list(f"hilltop:{place}")
    assert ferry.copy(tmp_path / "outside", "hilltop:/way-out/in").status.state is JobState.FAILED
    assert names(tmp_path / "outside") == ["secret"]


@pytest.mark.needs_unix("OpenSSH's programs for Unix")
def test_openssh_can_log_in_with_this_runs_key_and_no_other(demo, tmp_path):
    def sftp():
        line = ["sftp", "-F", demo.ssh_config, "-b", "-", "lakeside"]
        return subprocess.run(line, input="pwd", capture_output=True, text=True)

    assert "/lustre/ocean/demo" in sftp().stdout
    keygen(tmp_path / USER)
    (tmp_path / USER).replace(demo.home.parent / "laptop")
    assert "Permission denied" in sftp().stderr


@pytest.mark.needs_unix("a signal that asks a program to end")
def test_the_demo_leaves_nothing_behind_and_the_users_settings_alone(command, home, tmp_path):
    (tmp_path / "temp").mkdir()
    process = command.start("demo", env=os.environ | {"TMPDIR": str(tmp_path / "temp")})
    eventually(lambda: list(tmp_path.glob("temp/hpcferry-demo-*/settings/journal.sqlite-wal")))
    process.send_signal(signal.SIGTERM)
    assert command.finish(process).returncode in (0, 130)  # 130 if the window was not up yet
    assert not home.exists() and not list(tmp_path.glob("temp/hpcferry*"))
