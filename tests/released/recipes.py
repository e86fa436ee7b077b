"""What a user does to leave each fixture behind. make.py runs this file with the code of a release."""

import contextlib
import dataclasses
import datetime
import json
import lzma
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

import hpcferry
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.window import Window
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.plan import Part
from hpcferry.model.settings import OnClose, Theme
from hpcferry.model.sites.ssh import Transport
from hpcferry.model.sites.storage import AreaKind
from tests.released.stage import HOME, ORIGINAL, TOP, empty_stage
from tests.rig.center import USER, eventually
from tests.rig.ferry import Command, Ferry, checkpointed
from tests.rig.trees import LONG_AGO, MIB, noise, write
from tests.rig.user import User

RECIPES = {}
PRESET = """version = 1

[center]
title = "Our institute"
page = "https://hpc.example.org/transfers"
checklist = ["Upload your public key in the portal."]
workspace_days = 45
workspace_filesystem = "fast"

[site]
host = "data.example.org"

[areas.Scratch]
path = "/scratch/$USER"
kind = "scratch"
purge = "Files are deleted after 90 days."
purge_days = 90
purge_by_time = true

[reference_mbit]
upload = [400, 900]
"""


def recipe(function):
    RECIPES[function.__name__.replace("_", "-")] = function
    return function


def content(size, label):
    """Returns data that compresses well, and in which no two blocks are equal."""
    blocks = (f"{label} {number}".encode().ljust(8191) + b"\n" for number in range(size // 8192 + 1))
    return b"".join(blocks)[:size]


LARGE_FILE = {"big.nc": content(3 * MIB, "big")}


def make_source(stage, more_files):
    """Makes a:run, with a few small files and with `more_files`, which maps names to contents."""
    top = stage.a.root / "run"
    write(top / "job.sh", b"#!/bin/sh\n", mode=0o755)
    write(top / os.fsdecode(b"caf\xe9.txt"), b"This name is not UTF-8.\n")
    write(top / "logs/first.log", content(3000, "log"), mode=0o640, mtime=LONG_AGO + 60)
    write(top / "logs/empty", b"")
    (top / "unused").mkdir()
    (top / "latest").symlink_to("logs/first.log")
    for name, data in more_files.items():
        write(top / name, data)
    for folder in (top, top / "logs", top / "unused"):
        os.utime(folder, (LONG_AGO, LONG_AGO))
    ORIGINAL.mkdir()
    subprocess.run(["cp", "-a", top, ORIGINAL], check=True)


def command_on(stage):
    return Command(stage.centers.ssh_config, Transport.AUTO)


def run(stage, *arguments, status=0):
    result = command_on(stage)(*arguments)
    assert result.returncode == status, result.stderr


@contextlib.contextmanager
def running(stage, *arguments, stopped_by=signal.SIGINT):
    """Runs the fixture's command, and stops it at the end of the block."""
    stage.record_command(arguments)
    process = command_on(stage).start(*arguments, "--json")
    try:
        yield process
    finally:
        process.send_signal(stopped_by)
        result = command_on(stage).finish(process)
    assert result.returncode == (130 if stopped_by == signal.SIGINT else -stopped_by), result.stderr


def stop_inside_the_large_file(stage, *arguments, stopped_by=signal.SIGINT):
    """Stops the command when 2 MiB of the large file have arrived."""
    stage.a.set_faults(hold_reads_from=2 * MIB)
    with running(stage, *arguments, stopped_by=stopped_by):
        eventually(lambda: checkpointed(HOME) == 2 * MIB)
        time.sleep(1)  # lets the small files arrive, except for those that are queued behind the large one


def stop_hop(stage, action, cache_limit, switches):
    """Switches the VPN `switches` times, and stops the command when it asks for the next switch."""
    # The cache compresses each file separately, so these three files fill it. They are almost equal, so in the
    # fixture's archive they take the space of one.
    make_source(stage, {f"out{number}.nc": b"%d" % number + noise(100_000) for number in range(3)})
    run(stage, "sites", "add", "a", "--vpn", "A")
    run(stage, "sites", "add", "b", "--vpn", "B")
    stage.switch("a")
    with running(stage, action, stage.a.at("run"), stage.b.at(), "--cache-limit", cache_limit) as process:
        needs = (event for event in map(json.loads, process.stdout) if event["event"] == "need_network")
        for _ in range(switches):
            stage.switch(next(needs)["site"])
        next(needs)


def detach(stage):
    make_source(stage, LARGE_FILE)
    stage.a.hold_rsync()
    arguments = ["copy", stage.a.at("run"), stage.b.at(), "--route=direct", "--allow-login"]
    stage.record_command(arguments)
    run(stage, *arguments, "--detach", status=4)


@recipe
def copy_paused(stage):
    make_source(stage, LARGE_FILE)
    stop_inside_the_large_file(stage, "copy", stage.a.at("run"), stage.b.at())


@recipe
def move_paused(stage):
    """Some sources are deleted, and the large file is partly sent."""
    make_source(stage, LARGE_FILE)
    stop_inside_the_large_file(stage, "move", stage.a.at("run"), stage.b.at())
    assert not (stage.a.root / "run/job.sh").exists()


@recipe
def sync_paused(stage):
    """The comparison is stored, a changed file is partly sent, and the extras are not yet deleted."""
    make_source(stage, LARGE_FILE)
    copy = stage.b.root / "run"
    write(copy / "big.nc", b"an earlier result", mtime=LONG_AGO - 60)
    write(copy / "job.sh", b"#!/bin/sh\n", mode=0o755)
    write(copy / "extra.txt")
    write(copy / "extras/old.nc")
    stop_inside_the_large_file(stage, "sync", stage.a.at("run"), stage.b.at(), "--delete")


@recipe
def copy_incomplete(stage):
    """A file and a folder could not be read. Both are readable again in the fixture."""
    make_source(stage, LARGE_FILE | {"locked.nc": content(200_000, "locked")})
    modes = {path: path.stat().st_mode for path in (stage.a.root / "run/locked.nc", stage.a.root / "run/logs")}
    for path in modes:
        path.chmod(0)
    run(stage, "copy", stage.a.at("run"), stage.b.at(), status=1)
    for path, mode in modes.items():
        path.chmod(mode)


@recipe
def hop_loaded(stage):
    """The first load has arrived, and ended inside a file. The second and last load is in the cache."""
    stop_hop(stage, "copy", "256 KiB", switches=2)


@recipe
def hop_move_delivered(stage):
    """Every file has arrived, and no source is deleted yet."""
    stop_hop(stage, "move", "4 MiB", switches=1)


@recipe
def hop_move_midway(stage):
    """The first of two loads has arrived, and its sources are not deleted yet."""
    stop_hop(stage, "move", "256 KiB", switches=1)


@recipe
def direct_running(stage):
    """The center has begun its work. An archive cannot hold processes, so only their work folder is kept."""
    detach(stage)
    (folder,) = stage.a.work_folders
    eventually((folder / "out-0").exists)
    stage.a.kill_detached()
    eventually(lambda: not stage.a.detached())
    shutil.rmtree(re.search(r"ControlPath=(\S+)/s ", (folder / "lane-0").read_text())[1])


@recipe
def direct_sent(stage):
    """The center has sent everything while the program was closed. Nothing is verified yet."""
    detach(stage)
    stage.a.release()
    eventually(lambda: list(stage.a.home.glob(".hpcferry-*/ended")))


@recipe
def migration_killed(stage):
    """The home has arrived, the work area is partly sent, and an archive waits at the source.

    The program is killed, so the journal's latest changes are still in its write-ahead log.
    """
    a = stage.a
    b = stage.b
    write(a.root / "run/stations/1.csv", content(2000, "station"))
    make_source(stage, LARGE_FILE)
    write(a.home / ".profile", b"umask 022\n")
    write(a.home / "paper/draft.tex", b"The first draft.\n")
    write(a.home / "trash/note", b"This stays behind.\n")
    parts = (
        Part(
            "home",
            source=Location.parse(f"a:{a.home}"),
            destination=Location.parse(b.at("home")),
            dotfiles=Location.parse(b.at("dotfiles")),
            kind=AreaKind.HOME,
            leave_out=(b"trash",),
        ),
        Part(
            "work",
            source=Location.parse(a.at("run")),
            destination=Location.parse(b.at("run")),
            kind=AreaKind.WORK,
            archives=(b"stations",),
        ),
    )
    chosen = {"old_sites": ("a",), "new_site": "b", "closes": datetime.date(2999, 3, 31), "parts": parts}
    with contextlib.closing(Ferry(stage.centers.ssh_config, HOME).engine) as engine:
        engine.migration.open().result()
        engine.migration.change(lambda plan: dataclasses.replace(plan, **chosen)).result()
    (plan,) = HOME.glob("migrations/plan-*.toml")
    stop_inside_the_large_file(stage, "migrate", plan, stopped_by=signal.SIGKILL)


@recipe
def settings(stage):
    """Sites, settings, saved jobs, a preset and the history. No test connects to the hosts that are named here."""
    make_source(stage, {"scratch.tmp": b"data"})
    write(HOME / "centers/institute.toml", PRESET.encode())
    (HOME / "disk").mkdir()
    run(stage, "sites", "add", "a", "--bookmark", stage.a.root / "run")
    run(
        stage,
        "sites",
        "add",
        "full",
        "--preset=institute",
        "--user=u123",
        "--port=2222",
        "--vpn=Campus",
        "--shell-host=login.example.org",
        "--shell-vpn=Inner",
        "--jump=gate.example.org",
        "--key=~/.ssh/center",
        "--transport=openssh",
        "--renew-command=echo renew",
        "--max-connections=2",
        "--max-channels=3",
        "--no-outgoing-ssh",
        "--no-agent-forwarding",
        "--direct-host=inner.example.org:2200",
        "--slurm-partition=mover",
        "--slurm-options=--account=p123",
        "--bookmark=/scratch/ü",
        "--bookmark=~/results",
    )
    run(stage, "cache", "--folder", HOME / "disk", "--limit=20 GB")
    run(stage, "limit", "200 MB/s", "--hours=weekdays 08:00-18:00")
    run(stage, "vpns", "set", "Campus", "--connect=echo up", "--disconnect=echo down", "--automatic")
    run(
        stage,
        "filters",
        "set",
        "lean",
        "--exclude=*.tmp",
        "--exclude-larger=10 GB",
        "--exclude-smaller=1 B",
        "--exclude-older=90 years",
        "--exclude-newer=10 min",
    )
    run(stage, "filters", "set", "tidy", "--exclude=*.tmp")
    for hook in ("finished", "failed", "out_of_space", "need_network"):
        run(stage, "hooks", "set", hook, f"echo {hook}")
    with contextlib.closing(Ferry(stage.centers.ssh_config, HOME).engine) as engine:
        engine.program.set_window(theme=Theme.DARK, on_close=OnClose.TRAY).result()
        engine.routine.set_editor("code --wait").result()
    places = stage.a.at("run"), stage.b.at()
    run(
        stage, "sync", *places, "--delete", "--checksum", "--filter=tidy", "--save-as=nightly", "--schedule=daily 02:00"
    )
    run(stage, "copy", stage.a.at("absent"), stage.b.at(), status=1)
    run(
        stage,
        "copy",
        *places,
        "--dry-run",
        "--save-as=every option",
        "--as=renamed",
        "--route=direct",
        "--single-purpose-key",
        "--verify=size",
        "--on-conflict=rename",
        "--filter=lean",
        "--exclude=core.*",
        "--exclude-larger=5 GB",
        "--exclude-smaller=2 B",
        "--exclude-older=80 years",
        "--exclude-newer=1 h",
        "--cache-limit=1 GB",
        "--limit=5 MB/s",
        "--priority=3",
    )


class EventLoop:
    """Stands in for pytest-qt's `qtbot`."""

    def waitUntil(self, condition, timeout):
        def is_met():
            QApplication.processEvents()
            return condition()

        eventually(is_met, timeout / 1000)


@recipe
def window(stage):
    """The left pane has two tabs, shows hidden files and sorts by size. The right pane is at a site that was typed."""
    make_source(stage, {".hidden": b"data"})
    application = QApplication([])
    places = [Location.parse(stage.a.at("run/logs")), Location.parse(f"{USER}@127.0.0.1:{stage.b.port}:{stage.b.root}")]
    user = User(EventLoop(), Window(Bridge(stage.centers.ssh_config, HOME), {}, places))
    user.until(lambda: [user.left.location, user.right.location] == places)
    user.left.tabs.open_tab(folder := Location.parse(stage.a.at("run")))
    user.until(lambda: user.left.location == folder)
    user.click(user.left.hidden_button)
    user.left.table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    user.window.resize(790, 700)
    application.processEvents()
    user.left.parent().setSizes([350, 430])
    user.window.centralWidget().setSizes([350, 320])
    user.quit()


def check_is_neutral(archive, checkout):
    """A fixture is published, so it must tell nothing about the computer that made it."""
    data = lzma.decompress(archive.read_bytes())
    for text in ("PRIVATE KEY", sys.prefix, checkout, Path(__file__).parents[2]):
        assert os.fsencode(text) not in data, f"{archive.name} contains {text}"
    # A short host name also occurs by chance in random data, so only a whole word among text counts.
    host = re.escape(socket.gethostname().encode())
    assert not re.search(rb"[\s\0@\"]%s[\s\0:\"]" % host, data), f"{archive.name} contains this computer's name"


def main(checkout, folder, names):
    assert Path(hpcferry.__file__).is_relative_to(checkout), hpcferry.__file__
    os.environ.update(
        HOME=str(TOP / "user"),
        HPCFERRY_HOME=str(HOME),
        KRB5CCNAME=f"FILE:{TOP}/no-tickets",
        PYTHON_KEYRING_BACKEND="keyring.backends.null.Keyring",
        QT_QPA_PLATFORM="offscreen",
    )
    folder.mkdir(exist_ok=True)
    for name in names or RECIPES:
        archive = folder / f"{name}.tar.xz"
        with empty_stage() as stage:
            Path.home().mkdir()
            RECIPES[name](stage)
            stage.save(archive)
        check_is_neutral(archive, checkout)
        print(f"{archive.name}: {archive.stat().st_size:,} bytes", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
