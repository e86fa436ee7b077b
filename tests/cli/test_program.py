"""Completion, help and the log."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hpcferry.system import log_file
from tests.rig.center import PASSWORD
from tests.rig.trees import write


@pytest.mark.parametrize(("typed", "offered"), [("sy", "sync"), ("copy --rou", "--route"), ("ls lak", "lakeside:")])
@pytest.mark.needs_unix("bash")
def test_bash_completes_commands_options_and_sites(command, typed, offered):
    command("sites", "add", "lakeside", "x.example")
    script = f"""eval "$(hpcferry completion bash)"; compopt() {{ :; }}; COMP_WORDS=(hpcferry {typed})
        COMP_CWORD={len(typed.split())}; _hpcferry_completion hpcferry; echo "${{COMPREPLY[@]}}" """
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=os.environ | path, text=True).strip() == offered


@pytest.mark.needs_unix("zsh")
def test_the_script_for_zsh_loads_and_the_help_has_examples(command):
    assert subprocess.run(["zsh", "-n"], input=command("completion", "zsh").stdout, text=True).returncode == 0
    assert "\n    hpcferry copy fau:" in command("--help").stdout


def test_the_log_tells_what_happened_and_holds_no_secret(ferry, command, centers, home):
    a = centers.start("a", sshd="PasswordAuthentication yes\nPubkeyAuthentication no")
    write(home / "settings.toml", b'[hooks]\nfinished = "echo token-123; exit 1"')
    ferry.answers = [PASSWORD]
    ferry.copy(write(home.parent / "file"), a.at())
    ferry.engine.close()
    text = command("diagnostics").stdout
    assert "a: connected" in text and "1 file copied" in text and "hook failed with status 1" in text
    assert "horse" not in text and "token" not in text.replace(str(home), "")


def test_the_log_rotates(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "MOST_BYTES", 1000)
    for number in range(200):
        log_file.LogFile(tmp_path).write(f"line {number} of 100%s \x1b[2J")
    assert [path.stat().st_size <= 1000 for path in tmp_path.glob("hpcferry.log*")] == [True] * 4
    assert log_file.LogFile(tmp_path).tail(1).endswith("line 199 of 100%s \\x1b[2J")
