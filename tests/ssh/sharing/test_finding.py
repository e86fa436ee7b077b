"""Which logins a program uses, and who can reach them."""

import contextlib
import json
import shutil
import socket
import struct
from pathlib import Path

import pytest

from hpcferry.model.errors import LoginFailed
from hpcferry.model.events import Notice
from hpcferry.model.sites.logins import LoginState
from hpcferry.model.sites.ssh import SshSite, Transport
from tests.rig.center import PASSWORD, USER, eventually
from tests.rig.ferry import Ferry
from tests.rig.logins import records
from tests.rig.trees import write


def warnings(ferry):
    return " ".join(notice.message for notice in ferry.seen(Notice))


def test_another_name_for_the_same_account_uses_the_login(window, ferry, a):
    window.list(a.at())
    ferry.list(f"{USER}@127.0.0.1:{a.port}:{a.root}")
    assert a.logins == 1


@pytest.mark.parametrize(
    "difference",
    ["User stranger", "HostKeyAlias another", "IdentityFile /another/key", "UserKnownHostsFile /another/file"],
)
def test_the_same_name_with_other_settings_does_not_use_the_login(window, ferry, centers, a, difference):
    window.list(a.at())
    centers.configure(difference)
    with contextlib.suppress(LoginFailed):
        ferry.list(a.at())
    assert [login.users for login in window.engine.logins.all().result()] == [0]
    assert ferry.engine.logins.serving("a").result() == []


def test_the_same_address_behind_another_vpn_does_not_use_the_login(window, ferry, a):
    window.list(a.at())
    ferry.engine.save_site(SshSite("elsewhere", host="a", vpn="Other")).result()
    ferry.list("elsewhere:")
    assert a.logins == 2


def test_another_ssh_config_does_not_use_the_login(window, centers, a, home, tmp_path):
    window.list(a.at())
    shutil.copy(centers.ssh_config, tmp_path / "other")
    other = Ferry(tmp_path / "other", home)
    with contextlib.closing(other.engine):
        other.list(a.at())
    assert a.logins == 2


def test_the_window_really_tests_a_transport_that_was_just_chosen(window, a):
    window.list(a.at())
    findings = window.engine.check(SshSite("a", transport=Transport.OPENSSH)).result()
    assert f"Logged in as {USER}, with OpenSSH." in [finding.text for finding in findings]


def test_a_command_offers_no_login_and_leaves_nothing(ferry, new_ferry, a, home):
    ferry.list(a.at())
    new_ferry().list(a.at())
    assert a.logins == 2
    assert not (home / "logins").exists()


def test_the_shell_host_is_shared_too(window, ferry, centers, home, tmp_path):
    data = centers.start("data", sshd="ForceCommand internal-sftp")
    node = centers.start("node")
    home.mkdir(exist_ok=True)
    (home / "sites.toml").write_text('version = 1\n[sites.data]\nshell_host = "node"\n')
    for program, name in ((window, "first"), (ferry, "second")):
        assert program.copy(write(tmp_path / name), data.at()).files_copied == 1
    assert (data.logins, node.logins, warnings(ferry)) == (1, 1, "")
    logins = ferry.engine.logins.all().result()
    assert sorted((login.title, login.users) for login in logins) == [("data", 1), ("data's shell host", 1)]


def test_a_guest_never_gets_the_password(window, ferry, centers, home, monkeypatch):
    center = centers.start("a", sshd="PasswordAuthentication yes\nPubkeyAuthentication no")
    window.answers = [PASSWORD]
    window.list(center.at())
    sent = []
    dumps = json.dumps
    monkeypatch.setattr("json.dumps", lambda *values, **options: sent.append(dumps(*values, **options)) or sent[-1])
    center.drop_connections()
    ferry.list(center.at())
    assert (center.logins, ferry.questions) == (2, [])
    assert any("has_asked" in message for message in sent)
    assert not any("correct horse" in text for text in (*sent, str(records(home))))


def test_only_the_user_can_reach_the_login(window, a, home):
    window.list(a.at())
    [record] = records(home)
    for folder in (home / "logins", Path(record["listens_at"]).parent):
        assert folder.stat().st_mode & 0o777 == 0o700
    hello = json.dumps({"call": 1, "name": "hello", "arguments": {"word": "wrong"}}).encode()
    log_out = json.dumps({"call": 1, "name": "log_out", "arguments": {}}).encode()
    for message in (hello, log_out, b"no JSON"):
        with socket.socket(socket.AF_UNIX) as caller:
            caller.connect(record["listens_at"])
            caller.sendall(struct.pack(">II", 0, len(message)) + message)
            assert caller.recv(100) == b""
    assert [login.state for login in window.engine.logins.all().result()] == [LoginState.CONNECTED]


def test_records_that_others_could_have_written_are_not_used(window, ferry, a, home):
    window.list(a.at())
    (home / "logins").chmod(0o777)
    ferry.list(a.at())
    assert a.logins == 2


def test_damaged_records_are_ignored(window, ferry, a, home):
    window.list(a.at())
    for number, text in enumerate(["", "[]", '{"version": 1}', json.dumps(records(home)[0] | {"listens_at": 7})]):
        (home / f"logins/{number}.json").write_text(text)
    ferry.list(a.at())
    assert a.logins == 1


def test_a_login_of_another_version_is_not_used_but_can_be_ended(window, ferry, a, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hpcferry.ssh.sharing.messages.VERSION", 0)
        window.list(a.at())
    ferry.list(a.at())
    assert a.logins == 2
    assert "another version of HPC Ferry. To share a login, restart the window." in warnings(ferry)
    assert [login.state for login in ferry.engine.logins.log_out("a").result()] == [LoginState.OTHER_VERSION]
    eventually(lambda: not records(home))
