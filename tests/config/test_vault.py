"""Secrets are saved in a real Secret Service keyring, and nowhere else."""

import os
import subprocess
import sys

import pytest

from tests.rig.center import PASSWORD, USER
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.secret_service import use_keyring
from tests.rig.terminal import Terminal
from tests.rig.trees import write

BY_PASSWORD = "PasswordAuthentication yes\nPubkeyAuthentication no"


@pytest.fixture
def kept(stack, tmp_path, monkeypatch):
    return use_keyring(stack, tmp_path, monkeypatch)


def typing(command, arguments, *answers):
    """Runs a command on a terminal, types the answers to its questions, and returns all that it printed."""
    with Terminal([*command.start_of_line, *arguments]) as terminal:
        for question, reply in answers:
            terminal.answer(question, reply)
        assert terminal.status() == 0
        return terminal.text


@BOTH_TRANSPORTS
def test_a_password_and_a_passphrase_are_kept_only_when_asked_and_a_code_never(command, centers, kept, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "open sesame", "-f", centers.key], check=True, stdout=-3)
    a = centers.start("a", sshd="AuthenticationMethods publickey,keyboard-interactive", pam=["password", "code"])
    secrets = [("Passphrase for", "open sesame"), ("Password:", PASSWORD)]
    typing(command, ["check", "a"], *secrets, ("One-time", a.next_code()))
    assert kept() == []
    typing(command, ["check", "a", "--remember"], *secrets, ("One-time", a.next_code()))
    assert kept() == [PASSWORD, "open sesame"]
    assert "Pass" not in typing(command, ["ls", a.at()], ("One-time", a.next_code()))
    ours = [path for top in ("ferry", "user") for path in (tmp_path / top).rglob("*") if path.is_file()]
    assert not any(b"sesame" in path.read_bytes() or PASSWORD.encode() in path.read_bytes() for path in ours)
    assert "Forgot 2 secrets" in command("sites", "forget", "a").stderr
    assert kept() == []


@BOTH_TRANSPORTS
def test_a_kept_password_that_is_rejected_is_tried_once_and_dropped(command, centers, kept):
    a = centers.start("a", sshd=BY_PASSWORD)
    name = f"password for {USER}@127.0.0.1:{a.port}"
    subprocess.run([sys.executable, "-m", "keyring", "set", "hpcferry", name], input=b"outdated", check=True)
    assert [command("ls", a.at()).returncode for _ in range(2)] == [3, 3]
    assert (a.log.count("Failed password"), kept()) == (1, [])


def test_a_backend_that_is_no_real_keyring_gets_nothing(command, centers, tmp_path, monkeypatch):
    centers.start("a", sshd=BY_PASSWORD)
    backend = f"""
import keyring.backend
class Plain(keyring.backend.KeyringBackend):
    priority = 9
    def get_password(self, *names): return None
    def set_password(self, *names): open("{tmp_path}/leak", "w")
"""
    write(tmp_path / "lib/plain.py", backend.encode())
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "plain.Plain")
    assert "has no keyring" in typing(command, ["check", "a", "--remember"], ("Password for", PASSWORD))
    assert not os.path.exists(tmp_path / "leak")
