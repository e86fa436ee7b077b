"""The portable archive, the .deb, and the typical problems of a frozen program."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import click

from hpcferry.cli.commands import _hpcferry
from installers.packager.product import IDENTIFIER, ROOT, VERSION
from tests.installers.demo_window import open_demo
from tests.installers.installs import run
from tests.rig.center import eventually, program
from tests.rig.terminal import Terminal
from tests.rig.trees import MIB, names, noise, write


def test_the_window_uses_nothing_of_the_checkout_and_no_python_but_its_own(frozen):
    with open_demo(frozen) as process:
        loaded = set(re.findall(r" (/.*)", Path(f"/proc/{process.pid}/maps").read_text()))
    foreign = [path for path in loaded if not Path(path).is_relative_to(frozen.path.parent)]
    assert any("/libqsvg" in path for path in loaded)  # for the window's icon
    assert not [path for path in foreign if re.search(r"libpython|cpython|libQt", path) or path.startswith(f"{ROOT}/")]


def test_the_command_line_does_not_load_qt(frozen):
    frozen("jobs", LD_DEBUG="files")
    assert "libpython" in frozen.errors and "libQt" not in frozen.errors


def test_a_users_command_gets_the_users_environment_and_can_run_hpcferry(frozen, tmp_path):
    frozen("hooks", "set", "failed", f"export -p >seen; {shlex.quote(str(frozen.path))} jobs && echo ran >>seen")
    frozen("hooks", "try", "failed")
    seen = (tmp_path / "seen").read_text()
    assert seen.endswith("ran\n") and "_internal" not in seen and "_PYI_" not in seen
    frozen("hooks", "try", "failed", LD_LIBRARY_PATH="/opt/theirs")
    assert re.search(r"""LD_LIBRARY_PATH=['"]/opt/theirs['"]\n""", (tmp_path / "seen").read_text())


def test_progress_shows_on_a_terminal(frozen, centers, tmp_path):
    a = centers.start("a", faults={"hold_reads_from": MIB})
    write(a.root / "海洋.nc", noise(2 * MIB))
    with Terminal([frozen.path, "-F", centers.ssh_config, "copy", a.at("海洋.nc"), tmp_path / "here"]) as terminal:
        eventually(lambda: "━" in terminal.text)
        a.set_faults()
        assert terminal.status() == 0


def test_a_migration_finds_its_template_and_the_libraries_that_load_late(frozen, centers, a, b, tmp_path):
    write(a.root / "results")
    plan = f'[areas.work]\nsource = "{a.at()}"\ndestination = "{b.at("work")}"\n'
    frozen("-F", centers.ssh_config, "migrate", write(tmp_path / "plan.toml", plan.encode()))
    assert "Safe to leave" in (tmp_path / "plan-report.html").read_text()


def test_the_deb_gives_a_command_that_finds_its_askpass_program(packages, without_python, centers, a):
    write(a.root / "results")
    command = without_python(packages / "root/usr/bin/hpcferry")
    assert "results" in command("-F", centers.ssh_config, "--transport", "openssh", "ls", a.at())


def test_the_deb_depends_on_packages_that_exist_and_not_on_python(packages):
    (deb,) = packages.glob("*.deb")
    assert run("dpkg-deb", "--field", deb, "Version").strip() == VERSION
    depends = {dependency.split()[0] for dependency in run("dpkg-deb", "--field", deb, "Depends").split(",")}
    present = run("dpkg-query", "--show", "--showformat=${Package} ${Provides} ").replace(",", " ").split()
    assert {"libc6", "libegl1"} <= depends <= set(present)
    assert not any("python" in name for name in depends)


def test_the_desktop_entry_and_the_appstream_data_are_valid(packages):
    share = packages / "root/usr/share"
    assert run("desktop-file-validate", share / "applications/hpcferry.desktop") == ""
    run("appstreamcli", "validate", "--no-net", share / f"metainfo/{IDENTIFIER}.metainfo.xml")
    assert (share / "icons/hicolor/256x256/apps/hpcferry.png").read_bytes().startswith(b"\x89PNG")


def test_the_man_page_has_every_command_and_option_and_shows_without_warnings(packages):
    page = packages / "root/usr/share/man/man1/hpcferry.1.gz"
    variables = os.environ | {"LC_ALL": "C.UTF-8", "MANWIDTH": "120"}
    shown = subprocess.run([program("man"), "--warnings", "-l", page], capture_output=True, text=True, env=variables)
    assert (shown.returncode, shown.stderr) == (0, "")
    sections = dict(re.findall(r"^   hpcferry (.+)\n((?:\n| {4}.*\n)*)", shown.stdout, re.MULTILINE))
    for name, command in _hpcferry.commands.items():
        options = [option for option in command.params if isinstance(option, click.Option) and not option.hidden]
        assert command.hidden or all(flag in sections[name] for option in options for flag in option.opts)
    assert "--type" in sections["sites add"]
    assert "hpcferry check fau\n" in shown.stdout


def test_the_portable_folder_adds_itself_to_the_menu_and_takes_that_back(frozen):
    script = frozen.path.with_name("add-to-menu")
    user = Path.home()
    entry = Path(os.environ["XDG_DATA_HOME"], "applications/hpcferry.desktop")
    run(script)
    assert run("desktop-file-validate", entry) == "" and f'Exec="{frozen.path}" demo' in entry.read_text()
    assert VERSION in run(user / ".local/bin/hpcferry", "--version")
    assert (entry.parents[1] / "man/man1/hpcferry.1.gz").is_file()
    run(script, "--remove")
    assert not [path for path in user.rglob("*") if not path.is_dir()]


def test_the_notices_of_qt_are_shipped_and_cover_each_library_of_qt(frozen):
    folder = frozen.path.parent
    notices = (folder / "licences/Qt-third-party.txt").read_text()
    assert all(name in notices for name in ("PCRE2", "HarfBuzz", "Independent JPEG Group", "XSVG", "Wayland Protocol"))
    libraries = {path.name.removeprefix("libQt6").partition(".")[0] for path in folder.rglob("libQt6*")}
    assert {"Core"} < libraries <= {"Core", "Gui", "Widgets", "DBus", "Svg", "XcbQpa", "WaylandClient"}


def test_licences_are_shipped_and_unused_parts_are_not(frozen):
    folder = frozen.path.parent
    assert {"LGPL-3.txt", "cryptography", "paramiko", "python", "qtawesome"} <= set(names(folder / "licences"))
    assert {"aiohttp", "botocore", "truststore", "yarl"} <= set(names(folder / "licences"))
    assert not (folder / "_internal/botocore").exists()  # its descriptions of all of Amazon's services
    assert "LESSER GENERAL PUBLIC" in (folder / "licences/paramiko/LICENSE").read_text()
    assert len(list(folder.rglob("*.ttf"))) == 1
    assert not [path for path in folder.rglob("*") if re.search(r"Qml|Quick|Pdf|readline|libgtk", path.name)]
    # The compressed download is less than a third of this size.
    assert sum(path.lstat().st_size for path in folder.rglob("*")) < 200e6
