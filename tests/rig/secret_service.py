"""A real keyring for the commands that one test runs."""

import subprocess
import sys

from tests.rig.servers import start_keyring

_DUMP = """
import secretstorage
for item in secretstorage.get_default_collection(secretstorage.dbus_init()).get_all_items():
    print(item.get_secret().decode())
"""


def use_keyring(stack, folder, monkeypatch):
    """Starts a keyring, and returns a function that lists the lines of all secrets in it."""
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", start_keyring(stack, folder / "bus"))
    monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
    return lambda: sorted(subprocess.check_output([sys.executable, "-c", _DUMP], text=True).splitlines())
