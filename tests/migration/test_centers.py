"""Presets, storage areas, free space and the speed test."""

import time

import pytest

from hpcferry.model.events import Notice
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.advice import propose
from hpcferry.model.migration.plan import Part
from hpcferry.model.sites.speed import Measurement, SpeedResults
from hpcferry.model.sites.storage import Area, AreaKind, AreaRule
from hpcferry.system.shipped import resource
from tests.rig.center import USER, eventually
from tests.rig.direct import Cluster, save_sites
from tests.rig.trees import names, write

WS_LIST = """#!/bin/sh
cat <<END
id: climate
     workspace directory  : {0}
     remaining time       : 6 days 23 hours
     expiration date      : Fri Mar  5 09:30:00 2100
END"""


def test_every_center_has_a_preset_and_a_user_can_add_one(command, home):
    write(
        home / "centers/mine.toml", b'[center]\ntitle = "Mine"\npage = "https://x.example"\n[site]\nhost = "x.example"'
    )
    listed = command("presets")
    keys = "cscs cscs-s3 darmstadt dkrz dresden dresden-s3 fau gwdg jasmin jasmin-s3 jsc kit lumi lumi-o mine nersc pc2"
    keys += " rwth zib"
    assert " ".join(sorted(line.split()[0] for line in listed.stdout.splitlines())) == keys
    assert "not been tried" in listed.stderr and listed.stdout.count("https://") == 19
    assert command("sites", "add", "new", "--preset", "mine", "--user", "me").returncode == 0
    assert 'host = "x.example"' in (home / "sites.toml").read_text()


@pytest.mark.parametrize(("shell", "start_up"), [("sh", ".profile"), ("tcsh", ".login")])
def test_areas_are_found_through_the_login_shell(command, centers, shell, start_up):
    a = centers.start("a", kind=Cluster, shell=shell)
    for name in ("scratch", "tape", "ws"):
        (a.root / name).mkdir()
    line = "setenv {} {}\n" if shell == "tcsh" else "export {}={}\n"
    variables = {"SCRATCH": a.root / "scratch", "ARCHIVE": a.root / "tape", "PATH": f"{a.bin}:/usr/bin:/bin"}
    write(a.home / start_up, "".join(line.format(*variable) for variable in variables.items()).encode())
    write(a.bin / "ws_list", WS_LIST.format(a.root / "ws").encode(), mode=0o755)
    found = command("areas", "a", "--json").events
    assert [area["kind"] for area in found] == ["home", "workspace", "tape", "scratch"]
    assert time.localtime(found[1]["expires"])[:3] == (2100, 3, 5)


def test_a_large_drag_is_warned_of_quota_and_purge(ferry, centers, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.space_warning.LARGE_BYTES", 1000)
    a = centers.start("a", faults={"hold": ["read"]})
    b = centers.start("b", kind=Cluster)
    write(b.home / ".profile", f"export SCRATCH={b.root}".encode())
    write(b.bin / "lfs", b"#!/bin/sh\necho ' /lustre 1 2 0 - 5 0 0 -'", mode=0o755)
    write(a.root / "big", b"x" * 5000)
    ferry.start(a.at("big"), b.at())
    message = eventually(lambda: ferry.seen(Notice))[0].message
    assert "5.0 kB will not fit" in message and "Scratch is purged" in message


def test_with_no_shell_the_speed_test_measures_the_disk_and_cleans_up(command, centers):
    a = centers.start("a", sshd="ForceCommand internal-sftp")
    events = command("speedtest", a.at(), a.at(), "--json").events
    kinds = [(event["upload"], event["to_disk"], event["streams"] > 1) for event in events if event["event"] == "speed"]
    assert sorted(kinds) == [(upload, True, several) for upload in (False, True) for several in (False, True)]
    assert "bottleneck" in events[-1]["message"]
    assert names(a.root) == []


@pytest.mark.parametrize(
    ("memory", "other", "cause"),
    [(90, 90, "the disk at b"), (10, 11, "its upload speed"), (10, 90, "the network to b")],
)
def test_the_bottleneck_is_named(memory, other, cause):
    rates = [("a", False, True, 99), ("a", True, True, other), ("b", True, True, 10), ("b", True, False, memory)]
    speeds = SpeedResults(("a", "b"), [Measurement(*rate[:3], 4, rate[3]) for rate in rates])
    assert speeds.findings[0].endswith(f"{cause}.")


def test_purged_storage_is_never_proposed_and_old_times_are_warned_of():
    scratch = Area(Location("b", b"/s"), AreaRule("Scratch", "", AreaKind.SCRATCH, purge_by_time=True))
    work = Area(Location("b", b"/w"), AreaRule("Work", "", AreaKind.WORK))
    part = Part("old", Location("a", b"/s"), AreaKind.SCRATCH)
    assert propose(part, [scratch], is_home=False).destination is None
    assert propose(part, [scratch, work], is_home=False).destination == Location("b", b"/w/from-old")
    assert [len(scratch.warnings(oldest)) for oldest in (time.time(), 0)] == [1, 2]


def test_a_preset_can_name_an_area_by_the_first_letter_of_the_user_name(command, centers, home):
    a = centers.start("a", kind=Cluster)
    scratch = a.root / USER[0] / USER
    scratch.mkdir(parents=True)
    preset = resource("centers/dkrz.toml").read_text().replace('"/scratch/', f'"{a.root}/')
    write(home / "centers/near.toml", preset.replace("levante.dkrz.de", "127.0.0.1").encode())
    save_sites(home, '[sites.a]\npreset = "near"')
    found = command("areas", "a", "--json").events
    assert [(area["kind"], area["path"]) for area in found][1:] == [("scratch", str(scratch))]
