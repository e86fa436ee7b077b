"""Managing and testing sites from the command line."""

import subprocess

from tests.rig.center import USER, free_port
from tests.rig.terminal import Terminal


def test_add_list_use_and_remove(command, a):
    assert command("sites", "add", "mine", f"{USER}@127.0.0.1:{a.port}", "--max-channels", " 2").returncode == 0
    assert command("sites", "--json").events == [
        {"event": "site", "name": "mine", "saved": True, "host": f"{USER}@127.0.0.1:{a.port}", "max_channels": 2},
        {"event": "site", "name": "a", "saved": False},
    ]
    assert command("ls", "mine:").returncode == 0
    assert "already" in command("sites", "add", "mine", "other").stderr
    assert "[sites.mine]" in subprocess.check_output(["cat", command("sites", "file").stdout.strip()], text=True)
    assert [command("sites", "remove", "mine").returncode for _ in range(2)] == [0, 1]
    assert "mine" not in command("sites", "list").stdout


def test_a_name_with_a_space_is_refused_and_a_valid_name_is_suggested(command):
    result = command("sites", "add", "TU Dresden", "host")
    assert result.returncode == 2 and "TU-Dresden" in result.stderr


def test_check_reports_each_step_and_exits_with_3_if_a_step_fails(command, a):
    result = command("check", "a")
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 7)
    result = command("check", "--json", f"127.0.0.1:{free_port()}")
    assert [(event["step"], event["result"]) for event in result.events[:2]] == [("name", "ok"), ("port", "failed")]
    assert result.returncode == 3


def test_a_new_key_logs_in_once_its_public_half_is_registered(command, a, tmp_path):
    line = ["sites", "new-key", "a", "--folder", tmp_path / "keys"]
    assert command(*line).returncode == 2
    first = command(*line, "--no-passphrase").stdout
    with Terminal([*command.start_of_line, *line]) as terminal:
        terminal.answer("Passphrase", "open sesame")
        terminal.answer("Once more", "open sesame")
        assert terminal.status() == 0
    key = tmp_path / "keys/id_ed25519_a_2"
    assert (tmp_path / "keys/id_ed25519_a.pub").read_text() == first
    a.authorized_keys.write_bytes(subprocess.check_output(["ssh-keygen", "-y", "-P", "open sesame", "-f", key]))
    with Terminal([*command.start_of_line, "check", "a"]) as terminal:
        terminal.answer(f"Passphrase for the key {key}", "open sesame")
        assert terminal.status() == 0
