"""A move between two centers that are each behind a real WireGuard tunnel."""

import json

import pytest

from tests.rig.networks import packs
from tests.rig.trees import MIB, names, noise, snapshot, write
from tests.rig.tunnels import Tunnels


@pytest.mark.timeout(300)
@pytest.mark.parametrize("switching", ["prompted", "by itself"])
def test_a_tree_five_times_the_cache_is_moved(command, centers, stack, home, switching):
    tunnels = Tunnels(stack, centers)
    a, b = tunnels.a, tunnels.b
    write(a.root / "run/big", noise(5 * MIB))
    for number in range(10):
        write(a.root / f"run/sub/{number}", noise(500_000, number))
    before = snapshot(a.root / "run")
    command.start_of_line[:0] = ["ip", "netns", "exec", tunnels.laptop]
    for name in "ab":
        assert command("sites", "add", name, "--vpn", name).returncode == 0
        if switching == "by itself":
            up, down = (tunnels.command(name, state) for state in ("up", "down"))
            assert command("vpns", "set", name, "--connect", up, "--disconnect", down, "--automatic").returncode == 0
    tunnels.switch("a")
    asked = []
    with command.start("move", "--json", "--cache-limit", "2 MiB", a.at("run"), b.at()) as process:
        stack.callback(process.kill)
        for event in map(json.loads, process.stdout):
            if event["event"] == "need_network":
                asked.append(event["site"])
                tunnels.switch(event["site"])
    assert (process.returncode, asked) == (0, list("ba" * 5) if switching == "prompted" else [])
    assert (snapshot(b.root / "run"), names(b.root), names(a.root), packs(home)) == (before, ["run"], [], [])
