"""`hpcferry login` keeps a login in the background, and `hpcferry logout` ends it."""

import os
import shutil
import signal
import time

import pytest

from hpcferry.model.errors import LinkLost, LoginFailed, Refused
from hpcferry.model.events import Notice
from hpcferry.model.sites.logins import LoginState, parse_span
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.logins import KEY_AND_CODE, as_from_cron, has_ended, no_holder_left, records, with_code
from tests.rig.terminal import Terminal
from tests.rig.trees import write


@pytest.fixture(autouse=True)
def tidy(home):
    with no_holder_left(home):
        yield


def holder_of(home):
    [record] = records(home)
    return record["process"]


@BOTH_TRANSPORTS
def test_one_code_on_a_terminal_serves_commands_until_the_logout(command, centers, home):
    center = centers.start("a", known=False, **KEY_AND_CODE)
    write(center.root / "f")
    with Terminal([*command.start_of_line, "login", "a", "--for", "1,5 h"]) as terminal:
        terminal.answer("Trust this host?", "yes")
        terminal.answer("(OATH)", "000000")
        terminal.wait_for("That was not accepted.")
        terminal.answer("(OATH)", center.next_code())
        terminal.wait_for("a: logged in until")
        assert terminal.status() == 0
    holder = holder_of(home)
    listed = command("ls", center.at(), env=as_from_cron())
    assert (listed.returncode, listed.stdout.split()[-1], center.logins) == (0, "f", 1)
    [login] = [event for event in command("sites", "--json").events if event["event"] == "login"]
    assert (login["site"], login["state"], login["held_by"]) == ("a", "connected", "background")
    assert login["until"] == pytest.approx(time.time() + 5400, abs=180)
    assert command("logout", "a").stderr == "Logged out of a.\n"
    eventually(lambda: has_ended(holder))
    assert list((home / "logins").iterdir()) == []


def test_after_a_lost_link_the_next_command_restores_the_login_for_all(command, ferry, centers, tmp_path):
    center = centers.start("a", **KEY_AND_CODE)
    assert command("login", "a", env=with_code(center, tmp_path)).returncode == 0
    center.drop_connections()
    eventually(lambda: ferry.engine.logins.all().result()[0].state is LoginState.LOST)
    assert "connection lost" in command("sites").stdout
    unattended = command("ls", center.at(), env=as_from_cron())
    assert (unattended.returncode, "hpcferry login" in unattended.stderr) == (3, True)
    assert command("ls", center.at(), env=with_code(center, tmp_path)).returncode == 0
    ferry.list(center.at())
    assert (center.logins, ferry.questions) == (2, [])


def test_a_login_that_fails_leaves_nothing_running(command, centers, home):
    centers.start("a", **KEY_AND_CODE)
    result = command("login", "a")
    assert (result.returncode, "asks for a password or code" in result.stderr) == (3, True)
    eventually(lambda: "the login in the background has ended" in (home / "hpcferry.log").read_text())
    assert records(home) == []


def test_a_login_that_is_of_no_use_is_not_kept(ferry, centers, home):
    centers.start("a", sshd="ForceCommand echo Your password has expired >&2")
    with pytest.raises(LoginFailed, match="Your password has expired"):
        ferry.engine.logins.keep("a", 3600).result()
    eventually(lambda: not records(home))


def test_a_program_stops_waiting_for_a_holder_that_hangs(ferry, a, home, monkeypatch):
    ferry.engine.logins.keep("a", 3600).result()
    ferry.list(a.at())
    os.kill(holder_of(home), signal.SIGSTOP)
    monkeypatch.setattr("hpcferry.ssh.connection.DEAD_AFTER_SECONDS", 1)
    with pytest.raises(LinkLost):
        ferry.list(a.at())
    assert "has stopped working" in ferry.seen(Notice)[0].message


def test_a_second_login_only_changes_the_time_and_the_login_ends_then(ferry, a, home):
    ferry.engine.logins.keep("a", 3600).result()
    holder = holder_of(home)
    ferry.list(a.at())
    ferry.engine.logins.keep("a", 1).result()
    eventually(lambda: has_ended(holder))
    assert "has ended, because its time is up" in eventually(lambda: ferry.seen(Notice))[0].message
    assert (a.logins, records(home)) == (1, [])


def test_a_holder_that_hangs_or_dies_is_done_without(new_ferry, a, home, monkeypatch):
    guest, late = new_ferry(), new_ferry()
    guest.engine.logins.keep("a", 3600).result()
    holder = holder_of(home)
    guest.list(a.at())
    os.kill(holder, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr("hpcferry.ssh.sharing.contact.ANSWER_SECONDS", 0.2)
        late.list(a.at())
        with pytest.raises(Refused, match=f"End the process {holder}"):
            late.engine.logins.log_out(None).result()
    assert f"(process {holder}) does not answer" in late.seen(Notice)[0].message
    os.kill(holder, signal.SIGKILL)
    assert "has stopped working" in eventually(lambda: guest.seen(Notice))[0].message
    eventually(lambda: has_ended(holder))
    guest.list(a.at())
    assert (a.logins, list((home / "logins").iterdir())) == (3, [])


def test_the_shell_host_is_logged_in_to_as_well_and_holders_end_with_their_folder(ferry, centers, home, tmp_path):
    data = centers.start("data", sshd="ForceCommand internal-sftp")
    node = centers.start("node", **KEY_AND_CODE)
    (home / "sites.toml").write_text('version = 1\n[sites.data]\nshell_host = "node"\n')
    ferry.answers = [node.next_code()]
    kept = ferry.engine.logins.keep("data", 3600).result()
    assert [login.title for login in kept] == ["data", "data's shell host"]
    assert ferry.copy(write(tmp_path / "f"), data.at()).files_copied == 1
    assert (data.logins, node.logins, ferry.seen(Notice)) == (1, 1, [])
    shutil.rmtree(home / "logins")
    eventually(lambda: all(has_ended(login.process) for login in kept))


@pytest.mark.parametrize(("text", "seconds"), [("8h", 28_800), ("8 h", 28_800), ("1,5 h", 5400), (" 2 Days", 172_800)])
def test_the_time_can_be_typed_in_many_ways(text, seconds):
    assert parse_span(text) == seconds


def test_wrong_input_says_what_to_do_instead(command, home):
    home.mkdir()
    (home / "sites.toml").write_text('version = 1\n[sites.store]\ntype = "s3"\nurl = "https://127.0.0.1:1"\n')
    for arguments, advice in (
        (["store"], "hpcferry check store --remember"),
        (["store", "--for", "8"], "Write it like 30 min, 8 h"),
        (["store", "--for", "1 year"], "30 days at most"),
    ):
        result = command("login", *arguments)
        assert (result.returncode, advice in result.stderr) == (2, True)
