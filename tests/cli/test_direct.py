"""The direct route on the command line."""

import pytest

from tests.rig.direct import Cluster
from tests.rig.terminal import Terminal
from tests.rig.trees import names, write


@pytest.fixture
def copy(centers):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    write(a.root / "f")
    return a, b, ["copy", a.at("f"), b.at(), "--route", "direct"]


def test_with_no_terminal_the_login_is_denied_unless_it_is_approved_ahead(command, copy):
    _, b, line = copy
    denied = command(*line)
    assert (denied.returncode, "--allow-login" in denied.stderr, names(b.root)) == (1, True, [])
    allowed = command("resume", 1, "--allow-login", "--json")
    told = [event for event in allowed.events if event["event"] != "progress"]
    assert [event["event"] for event in told] == ["agent_request", "detached", "finished"]
    assert (allowed.returncode, told[0]["answer"], told[2]["files_copied"]) == (0, "approved ahead", 1)


def test_a_terminal_is_asked_and_then_warned_and_offered_to_disconnect(command, copy):
    a, _, line = copy
    a.around_login(after="ssh-add -D")
    a.hold_rsync()
    with Terminal([*command.start_of_line, *line]) as terminal:
        terminal.wait_for(
            "a asks to log in to b as user researcher, with the key “id”. The transfer f needs this login."
        )
        terminal.answer("denies it:", "allow")
        terminal.wait_for("\x1b[31mRefused: a asks to remove keys")
        terminal.answer("Cut the connection to a?", "y")
        assert terminal.status() == 4


def test_where_the_direct_route_cannot_work_a_terminal_is_offered_the_stream_route(command, copy):
    _, b, line = copy
    for name in "ab":
        assert command("sites", "add", name, "--no-outgoing-ssh").returncode == 0
    refused = command(*line)
    assert (refused.returncode, "--route stream" in refused.stderr) == (1, True)
    with Terminal([*command.start_of_line, *line]) as terminal:
        terminal.wait_for("b allows no outgoing SSH")
        terminal.answer("instead?", "y")
        assert (terminal.status(), names(b.root)) == (0, ["f"])


@pytest.mark.parametrize("options", [["--slurm"], ["--detach"], ["--route=direct", "--slurm", "--single-purpose-key"]])
def test_options_that_do_not_go_together_are_wrong_usage(command, options):
    assert command("copy", "x", "y", *options).returncode == 2
