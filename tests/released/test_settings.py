"""Every value that a user saved with an earlier release comes back."""

import json

import pytest

from tests.gui.conftest import open_window  # noqa: F401
from tests.released.stage import HOME, TOP
from tests.rig.trees import drafts, snapshot, write
from tests.rig.user import rows

SOURCE = f"a:{TOP}/a/run"
DESTINATION = f"b:{TOP}/b"
SITES = [
    {"name": "a", "saved": True, "bookmarks": [f"{TOP}/a/run"]},
    {
        "name": "full",
        "saved": True,
        "host": "data.example.org",
        "user": "u123",
        "port": 2222,
        "vpn": "Campus",
        "shell_host": "login.example.org",
        "shell_vpn": "Inner",
        "jump": "gate.example.org",
        "key": "~/.ssh/center",
        "transport": "openssh",
        "renew_command": "echo renew",
        "max_connections": 2,
        "max_channels": 3,
        "outgoing_ssh": False,
        "agent_forwarding": False,
        "direct_host": "inner.example.org:2200",
        "slurm_partition": "mover",
        "slurm_options": "--account=p123",
        "bookmarks": ["/scratch/ü", "~/results"],
        "preset": "institute",
    },
    {"name": "b", "saved": False},
]
SAVED_JOBS = [
    {
        "name": "nightly",
        "action": "sync",
        "sources": [SOURCE],
        "destination": DESTINATION,
        "schedule": "daily 02:00",
        "checksum": True,
        "delete": True,
        "filters": ["tidy"],
        "ssh_config": f"{TOP}/ssh_config",
    },
    {
        "name": "every option",
        "action": "copy",
        "sources": [SOURCE],
        "destination": DESTINATION,
        "as": "renamed",
        "route": "direct",
        "way": "single-purpose key",
        "verify": "size",
        "on_conflict": "rename",
        "filters": ["lean"],
        "larger_than": "5 GB",
        "smaller_than": "2 B",
        "older_than": "80 years",
        "newer_than": "1 h",
        "exclude": ["core.*"],
        "cache_limit": "1000000000 B",
        "limit": "5000000 B/s",
        "priority": 3,
        "ssh_config": f"{TOP}/ssh_config",
        "last_success": None,
    },
]


def assert_lists(result, expected):
    """Checks the events of a command. They may have more fields than are expected, since releases may add some."""
    assert result.returncode == 0, result.stderr
    found = [{key: event.get(key) for key in wanted} for event, wanted in zip(result.events, expected, strict=True)]
    assert found == expected


def assert_has(value, **expected):
    assert {name: getattr(value, name) for name in expected} == expected


def test_sites_settings_and_presets_keep_their_values(restore, command, ferry):
    restore("settings")
    assert_lists(command("sites", "--json"), SITES)

    settings = ferry.engine.settings().result()
    assert_has(settings, cache_folder=f"{HOME}/disk", cache_limit="20 GB", editor="code --wait")
    assert (settings.theme.value, settings.on_close.value) == ("dark", "tray")
    assert_has(settings.bandwidth, limit="200 MB/s", hours="weekdays 08:00-18:00")
    assert_has(settings.vpns["Campus"], connect="echo up", disconnect="echo down", automatic=True)
    assert_has(settings.filters["tidy"], exclude=("*.tmp",))
    assert_has(settings.filters["lean"], exclude=("*.tmp",), larger_than="10 GB", smaller_than="1 B")
    assert_has(settings.filters["lean"], older_than="90 years", newer_than="10 min")
    hooks = {hook.value: line for hook, line in settings.hooks.items()}
    assert hooks == {name: f"echo {name}" for name in ("finished", "failed", "out_of_space", "need_network")}

    preset = ferry.engine.migration.preset_of("full").result()
    assert_has(preset, title="Our institute", page="https://hpc.example.org/transfers")
    assert_has(preset, checklist=("Upload your public key in the portal.",), site={"host": "data.example.org"})
    assert_has(preset, workspace_days=45, workspace_filesystem="fast", reference_mbit={"upload": (400, 900)})
    (area,) = preset.areas
    assert (area.title, area.path, area.kind.value) == ("Scratch", "/scratch/$USER", "scratch")
    assert_has(area, purge="Files are deleted after 90 days.", purge_days=90, purge_by_time=True)


def test_saved_jobs_and_the_history_are_kept_and_a_saved_job_runs(restore, stage, command):
    restore("settings")
    saved = command("saved", "--json")
    assert_lists(saved, SAVED_JOBS)
    history = command("history", "--json")
    sync = {"job": 1, "name": "nightly", "state": "done", "action": "sync", "sources": [SOURCE], "bytes_sent": 3034}
    failed = {"job": 2, "name": "", "state": "incomplete", "action": "copy", "destination": DESTINATION}
    assert_lists(history, [sync, failed])
    assert int(saved.events[0]["last_success"]) == history.events[0]["ended"]

    write(stage.a.root / "run/new.txt")
    write(stage.b.root / "run/extra.txt")
    result = command("run", "nightly", "--json")
    assert (result.returncode, result.events[-1]["job"]) == (0, 3)
    expected = snapshot(stage.a.root / "run")
    del expected[b"/scratch.tmp"]  # the job's filter leaves it out
    assert snapshot(stage.b.root / "run") == expected
    assert drafts(TOP) == []


def test_the_window_opens_as_it_was_left(restore, open_window):  # noqa: F811
    restore("window")
    stored = json.loads((HOME / "window.json").read_text())
    user = open_window()
    user.until(lambda: rows(user.left) and user.right.location)
    assert str(user.left.location) == SOURCE
    assert user.left.tabs.count() == 2
    assert ".hidden" in rows(user.left)
    assert (user.window.width(), user.window.height()) == (790, 700)
    assert user.left.parent().sizes() == pytest.approx([350, 430], abs=10)
    assert user.window.levels.sizes()[1] == pytest.approx(320, abs=10)
    user.until(lambda: user.window.levels.chosen_height)
    layout = user.window.saved_layout()
    assert layout["lower_height"] == pytest.approx(320, abs=10)
    assert layout["sites"] == stored["sites"]
    for side in ("left", "right"):
        assert stored[side].items() <= layout[side].items()
