"""The frozen build, the wheel and a git URL each give a whole program, with no Python on the PATH."""

import json
import os
import subprocess
import sys

import pytest

from tests.installers.demo_window import open_demo
from tests.installers.installs import run
from tests.rig.center import eventually, program
from tests.rig.servers import start_keyring
from tests.rig.trees import MIB, noise, snapshot, write

BY_PASSWORD = "PasswordAuthentication yes\nPubkeyAuthentication no"
PASSWORD = "sesame"  # for non-ASCII letters, xdotool changes the keyboard layout, and Qt may notice that too late
KEPT = """
import secretstorage
for item in secretstorage.search_items(secretstorage.dbus_init(), {"service": "hpcferry"}):
    print(item.get_secret().decode())
"""


@pytest.fixture
def screen():
    """Starts an X server for this test, and yields the environment variables that select it."""
    line = [program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "1280x800x24"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield {"DISPLAY": f":{int(server.stdout.readline())}", "QT_QPA_PLATFORM": "xcb"}
        finally:
            server.terminate()


def find_window(title, screen):
    search = [program("xdotool"), "search", "--onlyvisible", "--name", title]
    windows = eventually(
        lambda: subprocess.run(search, env=os.environ | screen, capture_output=True).stdout.split(), 90
    )
    return windows[0]


def test_the_demo_opens_and_ends_cleanly(installed, screen):
    with open_demo(installed, **screen) as process:
        find_window(r"HPC Ferry \(demo\)", screen)
        process.terminate()
        assert process.wait() == 0


def test_both_transports_copy_between_real_servers(installed, centers, a, b):
    write(a.root / "run/large", noise(3 * MIB))
    write(a.root / "run/deep/ü", mode=0o750)
    for transport in ("builtin", "openssh"):
        installed("-F", centers.ssh_config, "--transport", transport, "copy", a.at("run"), b.at(transport))
        assert snapshot(b.root / transport / "run") == snapshot(a.root / "run")


def test_the_window_asks_for_a_password_and_the_keyring_keeps_it(installed, centers, screen, stack, home, monkeypatch):
    """The system's ssh asks, so the question passes through the askpass program."""
    monkeypatch.setattr("tests.rig.center.PASSWORD", PASSWORD)
    a = centers.start("a", sshd=BY_PASSWORD)
    write(a.root / "results")
    write(home / "window.json", json.dumps({"version": 1, "left": {"site": "a", "path": "/", "sort": 0}}).encode())
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", start_keyring(stack, centers.top / "bus"))
    monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
    with installed.running("-F", centers.ssh_config, "--transport", "openssh", **screen):
        dialog = find_window("Log in", screen).decode()
        keys = ["key", *PASSWORD, "Tab", "space", "Return"]
        run("xdotool", "windowfocus", "--sync", dialog, *keys, env=os.environ | screen)
        eventually(lambda: run(sys.executable, "-c", KEPT).splitlines() == [PASSWORD])
    assert "results" in installed("-F", centers.ssh_config, "--transport", "builtin", "ls", a.at())
