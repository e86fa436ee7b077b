"""Centers with single-use codes, and commands that share a login to them."""

import contextlib
import json
import os
import signal

from tests.rig.center import eventually, is_running

KEY_AND_CODE = {"sshd": "AuthenticationMethods publickey,keyboard-interactive", "pam": ["code"]}


def with_code(center, folder):
    """Returns an environment in which a command gets the center's next code when it asks for one."""
    askpass = folder / "askpass"
    askpass.write_text(f"#!/bin/sh\necho {center.next_code()}\n")
    askpass.chmod(0o700)
    return os.environ | {"SSH_ASKPASS": str(askpass)}


def as_from_cron():
    """Returns an environment with no desktop, no agent, and no programs on the PATH, not even `ssh`."""
    needed = ("HOME", "HPCFERRY_HOME", "PYTHONPATH", "PYTHON_KEYRING_BACKEND")
    return {name: os.environ[name] for name in needed if name in os.environ} | {"PATH": "/nowhere"}


def records(home):
    return [json.loads(file.read_text()) for file in sorted(home.glob("logins/*.json"))]


def has_ended(process):
    return not is_running(process)


@contextlib.contextmanager
def no_holder_left(home):
    """Afterwards ends the programs in the background that a test has left running."""
    try:
        yield
    finally:
        for record in records(home):
            if record["in_background"] and not has_ended(record["process"]):
                os.kill(record["process"], signal.SIGTERM)
                os.kill(record["process"], signal.SIGCONT)
                eventually(lambda record=record: has_ended(record["process"]))
