"""The installed program for Windows, under Wine, against real servers on Linux. installers/test-windows runs this.

The tests share one installation, which the last test removes.
"""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from installers.packager import product, windows
from tests.installers.demo_window import open_demo
from tests.installers.program import Program
from tests.rig.buckets import save_site
from tests.rig.center import PASSWORD, USER, eventually
from tests.rig.logins import KEY_AND_CODE
from tests.rig.store_servers import KEYS
from tests.rig.trees import MIB, names, noise, write

pytestmark = pytest.mark.timeout(900)

WINE = product.INSTALLERS / "windows/wine"
TOP = product.ROOT / "build/windows"
USERS_FILES = TOP / "prefix/drive_c/users/root/AppData"
INSTALLED = USERS_FILES / "Local/Programs/hpcferry"
DISPLAY = os.environ["DISPLAY"]
AWKWARD = ["wrfout_d01_2026-01-31_12:00:00", "what?", "a\\b", "NUL", "aux.h", "etc.", "caf\udce9", "结果 ü.nc"]


def wine(*line):
    """Runs a program of Windows, and returns its output."""
    options = {"stdin": subprocess.PIPE, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    return subprocess.run([WINE, *line], env=os.environ | {"DISPLAY": DISPLAY}, **options).stdout


def on_z(path):
    """Returns a path of Linux as Windows' programs see it."""
    return "Z:" + str(path).replace("/", "\\")


def contents(top):
    files = (path for path in top.rglob("*") if path.is_file())
    return {path.relative_to(top): (int(path.stat().st_mtime), path.read_bytes()) for path in files}


def listed(program, place):
    return [line.split(maxsplit=4)[-1] for line in program("ls", place).splitlines()]


def installed(folder, name, *arguments, **variables):
    """Returns one of the installed programs."""
    line = shlex.join([str(WINE), str(INSTALLED / name), *arguments])
    script = write(folder / "start", f'#!/bin/sh\nexec {line} "$@"\n'.encode(), mode=0o755)
    return Program(script, folder, DISPLAY=DISPLAY, **variables)


@pytest.fixture(scope="module")
def installation():
    (installer,) = windows.pack(TOP / "frozen", TOP, quick=False)
    wine(installer, "/S")
    assert (INSTALLED / "hpcferry.exe").exists()


@pytest.fixture
def program(installation, centers, tmp_path, home):
    return installed(tmp_path, "hpcferry.exe", "-F", on_z(centers.ssh_config), HPCFERRY_HOME=on_z(home))


@pytest.fixture
def fau(centers):
    """A site needs a name of more than one letter, because "a:" is a drive."""
    fau = centers.start("fau", link=(1, 1000))
    write(fau.root / "run/output/ocean.nc", noise(8 * MIB))
    write(fau.root / "run/lines.txt", b"one\ntwo\r\n\x1a")
    write(fau.root / "run/empty", b"")
    return fau


@pytest.fixture
def dresden(centers):
    return centers.start("dresden", link=(1, 1000))


def answering(tmp_path, secret):
    """Returns the variable that answers every prompt of the command with `secret`."""
    write(tmp_path / "secret", secret.encode())
    return {"SSH_ASKPASS": on_z(write(tmp_path / "askpass.bat", f"@type {on_z(tmp_path / 'secret')}".encode()))}


def test_the_installer_adds_the_command_the_menu_entry_and_the_entry_for_removal(program):
    assert product.VERSION in program("--version")
    assert r"Programs\hpcferry" in wine("reg", "query", r"HKCU\Environment", "/v", "Path")
    assert "HPC Ferry" in wine("reg", "query", r"HKCU\Software\Microsoft\Windows\CurrentVersion\Uninstall\hpcferry")
    assert list(USERS_FILES.rglob("HPC Ferry.lnk"))


def test_a_stream(program, fau, dresden):
    *_, end = program.events("copy", fau.at("run"), dresden.at(), "--route", "stream")
    assert (end["state"], end["files_copied"]) == ("done", 3)
    assert contents(dresden.root) == contents(fau.root)


def test_a_hop_with_one_center_in_reach_at_a_time(program, fau, dresden):
    visits = []
    dresden.cut_off(True)
    line = ["copy", fau.at("run"), dresden.at(), "--route", "hop", "--cache-limit", "3MiB", "--json"]
    with program.running(*line) as process:
        for event in map(json.loads, process.stdout):
            if event["event"] == "need_network" and event["site"] not in visits[-1:]:
                visits.append(event["site"])
                for center in (fau, dresden):
                    center.cut_off(center.name != event["site"])
        assert process.wait() == 0, program.errors
    assert visits.count("dresden") >= 3
    assert contents(dresden.root) == contents(fau.root)


def test_awkward_names_are_downloaded_and_uploaded_unchanged(program, fau, dresden, tmp_path):
    for name in AWKWARD:
        write(fau.root / "run" / name / name, name.encode(errors="replace"), mode=0o444)
    write(fau.root / "run" / "/".join(["long" * 20] * 4))
    with program.running("copy", fau.at("run"), "here") as refused:
        assert refused.wait() == 1
    assert "--substitute-names" in program.errors
    program("copy", fau.at("run"), "here", "--substitute-names")
    assert {"what\uf03f", "结果 ü.nc"} <= set(names(tmp_path / "here/run"))
    assert {"what?/", "结果 ü.nc/"} <= set(listed(program, r"here\run"))
    program("move", on_z(tmp_path / "here/run"), dresden.at())
    assert contents(dresden.root) == contents(fau.root)
    assert names(tmp_path / "here") == []


def test_a_sync_replaces_read_only_files_leaves_out_links_and_deletes_only_extras(program, fau, tmp_path):
    (fau.root / "run/latest").symlink_to("lines.txt")
    write(fau.root / "run/12:00.nc", b"old", mode=0o444)
    sync = ["sync", fau.at("run"), "here", "--delete", "--substitute-names", "--leave-out-links"]
    program(*sync)
    write(fau.root / "run/12:00.nc", b"newer", mode=0o444)
    (fau.root / "run/empty").unlink()
    *_, end = program.events(*sync)
    assert (end["state"], end["files_copied"]) == ("done", 1)
    assert names(tmp_path / "here/run") == ["12\uf03a00.nc", "lines.txt", "output"]
    assert (tmp_path / "here/run/12\uf03a00.nc").read_bytes() == b"newer"


def test_a_copy_to_a_store_and_back(program, fau, bucket, tmp_path):
    program("copy", fau.at("run"), bucket.at())
    assert bucket.get("run/output/ocean.nc") == noise(8 * MIB)
    program("copy", bucket.at("run"), "back")
    assert contents(tmp_path / "back") == contents(fau.root)


def test_one_code_serves_later_commands(program, centers, tmp_path):
    center = centers.start("codes", **KEY_AND_CODE)
    write(center.root / "f", b"data")
    try:
        program("login", "codes", **answering(tmp_path, center.next_code()))
        assert listed(program, center.at()) == ["f"]
        program("copy", center.at("f"), ".")
    finally:
        program("logout")
    assert ((tmp_path / "f").read_bytes(), center.logins) == (b"data", 1)


def test_the_credential_store_keeps_a_secret_key(program, bucket, home, tmp_path, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "PYTHON_KEYRING_BACKEND"):
        monkeypatch.delenv(name)
    save_site(home, "s3", type="s3", url=bucket.server.url, access_key=KEYS[0])
    bucket.put("f")
    program("check", "s3", "--remember", **answering(tmp_path, KEYS[1]))
    assert listed(program, bucket.at()) == ["f"]
    assert "hpcferry" in wine("reg", "query", r"HKCU\Software\Wine\Credential Manager")
    assert not any(KEYS[1].encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_the_openssh_transport_logs_in_although_it_cannot_read_a_log_file(program, centers, tmp_path):
    center = centers.start("password", sshd="PasswordAuthentication yes")
    write(center.root / "f", noise(2 * MIB))
    stand_in = write(tmp_path / "bin/windows_ssh.py", Path(__file__).with_name("windows_ssh.py").read_bytes())
    make = "import sys; from pip._vendor.distlib.scripts import ScriptMaker as M; M('', sys.argv[1]).make(sys.argv[2])"
    wine("python", "-c", make, on_z(stand_in.parent), "ssh = windows_ssh:main")
    variables = {
        "WINEPATH": f"{on_z(stand_in.parent)};{on_z(TOP / 'python/Library/bin')}",
        **answering(tmp_path, PASSWORD),
    }
    source = f"{USER}@127.0.0.1:{center.port}:{center.root}/f"
    program("--transport", "openssh", "copy", source, ".", PYTHONPATH=on_z(stand_in.parent), **variables)
    assert (tmp_path / "f").read_bytes() == noise(2 * MIB)


def test_the_window_opens_on_the_demo(installation, tmp_path):
    temp = USERS_FILES / "Local/Temp"  # Debian's Wine crashes if TMPDIR is set
    with open_demo(installed(tmp_path, "hpcferry-window.exe"), temp) as process:
        assert process.poll() is None


def test_the_uninstaller_removes_all_that_was_installed(installation):
    wine(INSTALLED / "uninstall.exe", "/S")
    eventually(lambda: not INSTALLED.exists() and not list(USERS_FILES.rglob("HPC Ferry.lnk")), 120)
    eventually(
        lambda: "hpcferry" not in wine("reg", "query", r"HKCU\Software\Microsoft\Windows\CurrentVersion\Uninstall")
    )
    assert "hpcferry" not in wine("reg", "query", r"HKCU\Environment")
