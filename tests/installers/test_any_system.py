"""What a package must do on Linux, macOS and Windows alike. The only servers are the demo's."""

import hashlib
import json
import sys

import pytest

from hpcferry.demo.centers import practice_centers
from installers.packager.product import VERSION
from tests.installers.demo_window import open_demo
from tests.rig.trees import MIB, names, noise, write


@pytest.fixture(scope="module")
def demo():
    with practice_centers() as started:
        yield started


@pytest.fixture
def run(demo, tmp_path):
    """Makes a folder at the center lakeside. Returns its path on this disk, and its location as a user types it."""
    folder = demo.home.parent / "lakeside" / tmp_path.name / "run"
    write(folder / "output/ocean ü.nc", noise(5 * MIB))
    write(folder / "lines.txt", b"one\ntwo\r\n\x1a")
    write(folder / "empty", b"")
    demo.networks["Both at once"]()
    return folder, f"lakeside:/{tmp_path.name}/run"


def contents(top):
    files = (path for path in top.rglob("*") if path.is_file())
    return {
        path.relative_to(top): (int(path.stat().st_mtime), hashlib.sha256(path.read_bytes()).digest()) for path in files
    }


def test_it_knows_its_version_and_its_presets(program):
    assert VERSION in program("--version")
    assert "Cisco" in program("vpns", "presets")


def test_a_stream_arrives(program, demo, run):
    source, place = run
    *_, end = program.events("-F", demo.ssh_config, "copy", place, "hilltop:/streamed", "--route", "stream")
    assert (end["state"], end["files_copied"]) == ("done", 3)
    assert contents(demo.home.parent / "hilltop/streamed/run") == contents(source)


def test_a_hop_arrives_in_loads_with_one_center_in_reach_at_a_time(program, demo, run, tmp_path):
    source, place = run
    into = f"hilltop:/{tmp_path.name}"
    line = ["-F", demo.ssh_config, "copy", place, into, "--route", "hop", "--cache-limit", "3MiB"]
    visits = []
    demo.networks["Lakeside only"]()
    with program.running(*line, "--json", HPCFERRY_HOME=demo.home) as process:
        for event in map(json.loads, process.stdout):
            if event["event"] == "need_network" and event["site"] not in visits[-1:]:
                visits.append(event["site"])
                demo.networks[f"{event['site'].title()} only"]()
        assert process.wait() == 0, program.errors
    assert visits.count("hilltop") >= 2
    assert contents(demo.home.parent / "hilltop" / tmp_path.name / "run") == contents(source)


def test_a_folder_comes_to_this_computer_and_moves_on(program, demo, run, tmp_path):
    source, place = run
    write(source / "left-out.tmp")
    program("-F", demo.ssh_config, "copy", place, tmp_path / "here", "--exclude", "*.tmp")
    program("-F", demo.ssh_config, "move", tmp_path / "here/run", "hilltop:/moved")
    (source / "left-out.tmp").unlink()
    assert contents(demo.home.parent / "hilltop/moved/run") == contents(source)
    assert names(tmp_path / "here") == []


def test_a_folder_goes_to_the_practice_store_and_back(program, demo, run, tmp_path):
    source, _ = run
    (secret_key,) = demo.secrets.values()
    keys = {"AWS_ACCESS_KEY_ID": "PRACTICEKEY", "AWS_SECRET_ACCESS_KEY": secret_key, "HPCFERRY_HOME": demo.home}
    program("copy", source, "harbor:/ocean-archive", **keys)
    program("copy", "harbor:/ocean-archive/run", tmp_path / "back", **keys)
    assert contents(tmp_path / "back/run") == contents(source)


def test_a_login_in_the_background_serves_later_commands(program, demo, run):
    _, place = run
    config = "-F", demo.ssh_config
    try:
        [login] = program.events(*config, "login", "lakeside", "--for", "5 min")
        assert login["state"] == "connected"
        assert "lines.txt" in program(*config, "ls", place)
        assert "on the login of" in program(*config, "check", "lakeside")
    finally:
        program("logout")
    assert "logged in" not in program(*config, "sites")


def test_the_window_opens_on_the_demo(program):
    screen = {"win32": "windows", "darwin": "cocoa"}.get(sys.platform, "offscreen")
    with open_demo(program, QT_QPA_PLATFORM=screen) as process:
        assert process.poll() is None
