"""Both transports can log in wherever ssh can."""

import os
import subprocess

import pytest

from hpcferry.model.errors import LoginFailed, Unanswered
from hpcferry.model.events import NeedLogin, NeedNetwork, SiteChanged, SiteState, Withdrawn
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import Secrets, SecretStorage
from tests.rig.center import PASSWORD, eventually, keygen
from tests.rig.ferry import BOTH_TRANSPORTS, NOBODY_THERE, checkpointed
from tests.rig.servers import Dropbear, Proftpd, start_agent
from tests.rig.trees import MIB, names, noise, snapshot, write

pytestmark = BOTH_TRANSPORTS

BY_PASSWORD = "PasswordAuthentication yes\nPubkeyAuthentication no"
KEY_AND_CODE = {"sshd": "AuthenticationMethods publickey,keyboard-interactive", "pam": ["code"]}


def drop(ferry, center):
    seen = len(ferry.events)
    center.drop_connections()
    eventually(lambda: SiteChanged(center.name, SiteState.DISCONNECTED) in ferry.events[seen:])


def prompts(ferry):
    return [prompt.text for question in ferry.questions for prompt in question.prompts]


@pytest.fixture
def agent(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(start_agent(stack, tmp_path)))
    return lambda *arguments: subprocess.run(["ssh-add", "-q", *arguments], check=True)


@pytest.mark.parametrize(("kind", "form"), [("rsa", "RFC4716"), ("rsa", "PEM"), ("ecdsa", "PKCS8"), ("ed25519", "")])
def test_a_locked_key_asks_again_after_a_wrong_passphrase_and_then_never(ferry, centers, a, tmp_path, kind, form):
    key = tmp_path / "locked"
    format_options = ["-m", form] if form else []
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "open sesame", "-f", key, *format_options], check=True)
    a.authorized_keys.write_text((tmp_path / "locked.pub").read_text())
    (tmp_path / "locked.pub").unlink()
    centers.configure(f"IdentityFile {key}")
    ferry.answers = ["wrong", "open sesame"]
    ferry.list(a.at())
    drop(ferry, a)
    ferry.list(a.at())
    assert [question.problem for question in ferry.questions] == ["", "That was not accepted."]
    assert a.logins == 2


def test_no_passphrase_is_asked_for_a_key_that_the_server_does_not_want(ferry, centers, a, tmp_path):
    keygen(tmp_path / "other", passphrase="secret")
    centers.configure(f"IdentityFile {tmp_path}/other")
    ferry.list(a.at())
    assert not ferry.questions


@pytest.mark.parametrize("kind", ["ed25519", "rsa", "ecdsa"])
def test_a_key_in_the_agent_that_identityagent_names(ferry, centers, a, agent, tmp_path, monkeypatch, kind):
    a.authorized_keys.write_text(keygen(tmp_path / "held", kind))
    agent(tmp_path / "held")
    centers.configure(f"IdentityAgent {os.environ['SSH_AUTH_SOCK']}\nIdentitiesOnly no")
    monkeypatch.delenv("SSH_AUTH_SOCK")
    assert ferry.list(a.at()).entries == []


def test_identitiesonly_keeps_the_agents_other_keys_back(ferry, a, agent, tmp_path):
    a.authorized_keys.write_text(keygen(tmp_path / "held"))
    agent(tmp_path / "held")
    with pytest.raises(LoginFailed, match=r"did not accept the login as researcher.*from="):
        ferry.list(a.at())


def test_a_key_that_the_agent_ties_to_this_host(ferry, centers, a, agent, tmp_path):
    a.authorized_keys.write_text(keygen(tmp_path / "held"))
    (tmp_path / "hosts").write_text(f"center {a.host_key}")
    agent("-H", tmp_path / "hosts", "-h", "center", tmp_path / "held")
    centers.configure("IdentitiesOnly no")
    assert ferry.list(a.at()).entries == []


def test_the_configured_key_goes_before_eight_in_the_agent_and_a_code_follows(ferry, centers, agent, tmp_path):
    sshd = KEY_AND_CODE["sshd"] + "\nMaxAuthTries 3"
    a = centers.start("a", sshd=sshd, pam=["message", "code"], ssh="IdentitiesOnly no")
    for number in range(8):
        keygen(tmp_path / f"k{number}")
        agent(tmp_path / f"k{number}")
    agent(centers.key)
    ferry.answers = [a.next_code()]
    ferry.list(a.at())
    [question] = ferry.questions
    assert "Have your token ready" in question.instructions + question.prompts[0].text


def test_a_password_is_asked_again_when_wrong_and_brings_a_lost_link_back(ferry, centers):
    a = centers.start("a", sshd=BY_PASSWORD)
    ferry.answers = ["wrong", PASSWORD]
    ferry.list(a.at())
    drop(ferry, a)
    ferry.list(a.at())
    assert [(question.problem, question.keeping) for question in ferry.questions] == [
        ("", SecretStorage.UNTIL_QUIT),
        ("That was not accepted.", SecretStorage.UNTIL_QUIT),
    ]
    assert (a.log.count("Failed password"), a.logins) == (1, 2)


def test_a_password_that_may_hold_a_code_is_not_sent_a_second_time(ferry, centers):
    a = centers.start("a", sshd=BY_PASSWORD, pam=["code"], ssh="PreferredAuthentications password")
    ferry.answers = [a.next_code(), a.next_code()]
    ferry.list(a.at())
    drop(ferry, a)
    ferry.list(a.at())
    assert len(ferry.questions) == 2 and "Failed password" not in a.log


@pytest.mark.parametrize("server", [{"sshd": BY_PASSWORD}, KEY_AND_CODE], ids=["password", "code"])
def test_declining_sends_no_empty_answer(ferry, centers, server):
    a = centers.start("a", **server)
    with pytest.raises(LoginFailed, match="none was given"):
        ferry.list(a.at())
    eventually(lambda: "[preauth]" in a.log.splitlines()[-1] and "Postponed" not in a.log.splitlines()[-1])
    assert len(ferry.questions) == 1 and "Failed" not in a.log


def test_the_servers_banner_and_prompts_are_shown_as_text_and_only_the_password_is_kept(ferry, centers, tmp_path):
    (tmp_path / "banner").write_text("Maintenance on Monday \x1b[2J\n")
    a = centers.start("a", sshd=f"PubkeyAuthentication no\nBanner {tmp_path}/banner", pam=["password", "code"])
    ferry.answers = [PASSWORD, a.next_code(), a.next_code()]
    ferry.list(a.at())
    drop(ferry, a)
    ferry.list(a.at())
    assert prompts(ferry) == ["Password:", *["One-time password (OATH) for `researcher':"] * 2]
    assert [question.keeping for question in ferry.questions] == [
        SecretStorage.UNTIL_QUIT,
        SecretStorage.NEVER,
        SecretStorage.NEVER,
    ]
    assert "Maintenance on Monday" in ferry.questions[0].instructions and "\x1b" not in ferry.questions[0].instructions


@pytest.mark.parametrize("limits", ["", "MaxSessions 2\nMaxStartups 2"], ids=["usual", "few channels"])
def test_one_code_serves_browsing_and_parallel_copies(ferry, centers, b, limits):
    a = centers.start("a", sshd=f"{KEY_AND_CODE['sshd']}\n{limits}", pam=["code"])
    for number in range(50):
        write(a.root / f"run/{number}", noise(1000, number))
    write(a.root / "run/big", noise(9 * MIB))
    ferry.answers = [a.next_code()]
    ferry.start(a.at("run"), b.at("one"))
    ferry.start(a.at("run"), b.at("two"))
    assert len(ferry.list(a.at("run")).entries) == 51
    assert ferry.end().status.state is ferry.end().status.state is JobState.DONE
    assert ferry.move(b.at("two/run"), a.at("back")).status.state is JobState.DONE
    assert snapshot(b.root / "one/run") == snapshot(a.root / "back/run") == snapshot(a.root / "run")
    assert (len(ferry.questions), a.logins) == (1, 1)


def test_after_a_drop_with_nobody_there_one_prompt_waits_and_then_a_button(new_ferry, centers, b, monkeypatch):
    a = centers.start("a", **KEY_AND_CODE, faults={"hold_reads_from": 2 * MIB})
    ferry = new_ferry(wait_forever=True)
    write(a.root / "f", noise(4 * MIB))
    ferry.answers = [a.next_code(), NOBODY_THERE, a.next_code()]
    job = ferry.start(a.at("f"), b.at("one"))
    ferry.start(a.at("f"), b.at("two"))
    eventually(lambda: checkpointed(ferry.home) and len(names(b.root)) == 2)
    monkeypatch.setattr("hpcferry.ssh.prompter.ANSWER_SECONDS", 0.3)
    a.drop_connections()
    a.set_faults()
    eventually(lambda: len(ferry.seen(NeedLogin)) == 2)
    assert all(isinstance(need.error, Unanswered) for need in ferry.seen(NeedLogin))
    assert (len(ferry.questions), len(ferry.seen(Withdrawn))) == (2, 1)
    ferry.engine.resume(job).result()
    assert ferry.end().status.state is ferry.end().status.state is JobState.DONE
    assert (len(ferry.questions), a.logins) == (3, 2) and "Failed" not in a.log


def test_a_site_that_is_down_does_not_make_the_other_ask_again_and_again(new_ferry, centers, monkeypatch):
    a = centers.start("a", faults={"hold_reads_from": 2 * MIB})
    b = centers.start("b", **KEY_AND_CODE)
    ferry = new_ferry(wait_forever=True)
    write(a.root / "f", noise(4 * MIB))
    ferry.answers = [b.next_code(), b.next_code()]
    ferry.start(a.at("f"), b.at())
    eventually(lambda: checkpointed(ferry.home))
    monkeypatch.setattr("hpcferry.jobs.retries.LONGEST_RETRY_SECONDS", 0.05)
    drop(ferry, b)
    a.stop()
    eventually(lambda: len(ferry.seen(NeedNetwork)) > 5)
    assert (len(ferry.questions), b.logins) == (2, 2)


def test_two_jump_hosts_one_of_them_with_a_code(ferry, centers, b):
    first = centers.start("first", **KEY_AND_CODE)
    second = centers.start("second", known=False)
    a = centers.start("a", ssh="ProxyJump first,second", sshd=BY_PASSWORD)
    write(a.root / "f", noise(5 * MIB))
    ferry.answers = [first.next_code(), True, PASSWORD]
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    assert [question.site for question in ferry.questions] == ["first", "second", "a"]
    assert (first.logins, second.logins, a.logins) == (1, 1, 1)
    assert snapshot(b.root / "f") == snapshot(a.root / "f")


@pytest.mark.needs_unix("OpenSSH's programs for Unix")
def test_one_passphrase_serves_a_jump_host_and_the_host_behind_it(ferry, centers):
    subprocess.run(
        ["ssh-keygen", "-q", "-p", "-N", "open sesame", "-f", centers.key], check=True, stdout=subprocess.DEVNULL
    )
    centers.start("gate")
    a = centers.start("a", ssh="ProxyJump gate")
    ferry.answers = ["open sesame"]
    ferry.list(a.at())
    assert len(ferry.questions) == 1


def test_a_proxycommand_with_tokens(ferry, centers):
    gate = centers.start("gate")
    a = centers.start("a", ssh=f"ProxyCommand ssh -F {centers.ssh_config} -W %h:%p gate")
    ferry.list(a.at())
    assert gate.logins == 1


def test_nothing_is_forwarded_or_run_whatever_the_config_says(ferry, centers, agent, tmp_path):
    a = centers.start("a", sshd=f"ForceCommand env > {tmp_path}/seen; exec /usr/lib/openssh/sftp-server")
    centers.configure(
        f"ForwardAgent yes\nPermitLocalCommand yes\nLocalCommand touch {tmp_path}/ran\nRemoteCommand tmux\n"
        f"RequestTTY force\nLocalForward {tmp_path}/forwarded 127.0.0.1:{a.port}\nBatchMode yes\nLogLevel QUIET\n"
        f"ControlMaster auto\nControlPath {tmp_path}/master\nControlPersist yes\nForkAfterAuthentication yes"
    )
    ferry.list(a.at())
    assert "SSH_AUTH_SOCK" not in (tmp_path / "seen").read_text()
    assert not any((tmp_path / name).exists() for name in ("ran", "forwarded", "master"))


def test_a_host_without_sftp_is_named_as_such(ferry, centers):
    a = centers.start("a", sshd="Subsystem other /bin/false")
    with pytest.raises(LoginFailed, match="login to a worked, but"):
        ferry.list(a.at())


@pytest.mark.parametrize("kind", [Dropbear, Proftpd])
def test_other_servers_take_and_give_a_tree(ferry, centers, a, kind):
    b = centers.start("b", kind=kind, host_key_kind="ecdsa" if kind is Dropbear else "ed25519")
    write(a.root / "run/big", noise(3 * MIB + 1))
    write(a.root / "run/sub/tool", mode=0o755)
    write(a.root / "run" / os.fsdecode(b"caf\xe9"), b"")
    for name, target in {"link": "sub/tool", "up": "../elsewhere", "far": "/no/where"}.items():
        (a.root / "run" / name).symlink_to(target)
    assert ferry.reasons(ferry.copy(a.at("run"), b.at())) == {}
    assert ferry.copy(a.at("run"), b.at()).files_skipped == 6
    assert snapshot(b.root / "run") == snapshot(a.root / "run")
    assert ferry.reasons(ferry.move(b.at("run"), a.at("back"))) == {}
    assert snapshot(a.root / "back/run") == snapshot(a.root / "run")
    assert b.logins == 1


@pytest.mark.parametrize(("password", "status"), [(PASSWORD, 0), ("wrong", 3)], ids=["right", "wrong"])
def test_a_script_logs_in_through_ssh_askpass_and_tries_once(command, centers, tmp_path, password, status):
    a = centers.start("a", sshd=BY_PASSWORD)
    program = write(tmp_path / "askpass", f"#!/bin/sh\necho '{password}'\n".encode(), mode=0o755)
    assert command("ls", a.at(), env=os.environ | {"SSH_ASKPASS": str(program)}).returncode == status
    assert a.log.count("Failed password") == (1 if status else 0)


def test_a_secret_is_in_no_event(ferry, centers):
    a = centers.start("a", sshd=BY_PASSWORD)
    answer = Secrets((PASSWORD,))
    ferry.answers = [answer]
    ferry.list(a.at())
    assert PASSWORD not in repr([answer, ferry.events])


def test_a_link_that_proftpd_respells_is_still_recognised(ferry, centers, a):
    b = centers.start("b", kind=Proftpd)
    os.symlink("./sub//x/", a.root / "link")
    assert ferry.copy(a.at("link"), b.at()).files_copied == ferry.copy(a.at("link"), b.at()).files_skipped == 1
    assert os.readlink(b.root / "link") == "./sub//x/"


def test_a_server_that_hangs_up_when_asked_for_a_shell_is_not_asked_for_ever(ferry, centers, a):
    hostile = 'case "$SSH_ORIGINAL_COMMAND" in *sftp*) exec /usr/lib/openssh/sftp-server;; esac; kill -9 $PPID'
    b = centers.start("b", sshd=f"ForceCommand {hostile}")
    write(a.root / "f")
    assert ferry.copy(a.at("f"), b.at()).status.outcome == "1 file copied and verified"
    assert b.logins <= 3


def test_a_password_never_goes_to_a_namesake_behind_another_gateway(ferry, centers):
    a = centers.start("a", sshd=BY_PASSWORD)
    centers.start("north")
    centers.start("south")
    centers.configure(
        f"Host one two\nHostName 127.0.0.1\nPort {a.port}\nHost one\nProxyJump north\nHost two\nProxyJump south"
    )
    ferry.answers = [PASSWORD]
    ferry.list("one:")
    with pytest.raises(LoginFailed, match="none was given"):
        ferry.list("two:")


def test_a_rejected_password_is_not_kept_because_a_key_worked_after_it(ferry, centers):
    a = centers.start("a", sshd="PasswordAuthentication yes", ssh="PreferredAuthentications password,publickey")
    ferry.answers = ["wrong"] * 3
    ferry.list(a.at())
    drop(ferry, a)
    with pytest.raises(LoginFailed, match="none was given"):
        ferry.list(a.at())
    assert a.log.count("Failed password") == 3


def test_of_many_configured_keys_the_one_in_the_agent_goes_first(ferry, centers, a, agent, tmp_path):
    for number in range(7):
        keygen(tmp_path / f"k{number}")
    agent(centers.key)
    centers.configure("".join(f"IdentityFile {tmp_path}/k{number}\n" for number in range(7)))
    assert ferry.list(a.at()).entries == []
