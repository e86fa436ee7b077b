"""Started from the Finder, the program finds the same ssh and agent as the user's terminal."""

import os
from pathlib import Path

import pytest

from hpcferry.system.login_shell import adopt_shell_variables
from tests.rig.center import program
from tests.rig.trees import write

pytestmark = pytest.mark.needs_unix("login shells")

EXPORTS = "echo Welcome\nexport PATH=/opt/homebrew/bin:$PATH SSH_AUTH_SOCK='/my agent' OTHER=1\n"
START_UP_FILES = {
    "zsh": (".zshrc", EXPORTS),
    "bash": (".bash_profile", EXPORTS),
    "tcsh": (".tcshrc", "setenv PATH /opt/homebrew/bin:$PATH\nsetenv SSH_AUTH_SOCK '/my agent'\n"),
}


@pytest.fixture(params=START_UP_FILES)
def from_finder(request, monkeypatch):
    name, text = START_UP_FILES[request.param]
    shell = program(request.param)
    monkeypatch.setenv("SHELL", shell)
    for changed, value in {"SHLVL": "", "SSH_AUTH_SOCK": "/apple", "PATH": "/usr/bin:/bin"}.items():
        monkeypatch.setenv(changed, value)
    monkeypatch.delenv("SHLVL")
    return write(Path.home() / name, text.encode())


def test_the_path_and_the_agent_come_from_the_users_shell(from_finder):
    adopt_shell_variables()
    assert os.environ["PATH"].startswith("/opt/homebrew/bin:")
    assert os.environ["SSH_AUTH_SOCK"] == "/my agent" and "OTHER" not in os.environ


def test_a_start_from_a_terminal_keeps_its_variables(from_finder, monkeypatch):
    monkeypatch.setenv("SHLVL", "1")
    adopt_shell_variables()
    assert (os.environ["PATH"], os.environ["SSH_AUTH_SOCK"]) == ("/usr/bin:/bin", "/apple")


def test_a_shell_that_hangs_changes_nothing(from_finder, monkeypatch):
    monkeypatch.setattr("hpcferry.system.login_shell._SECONDS", 0.2)
    from_finder.write_text("exec sleep 60\n")
    adopt_shell_variables()
    assert os.environ["PATH"] == "/usr/bin:/bin"
