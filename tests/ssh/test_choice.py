"""The `auto` transport uses the system's ssh when a site needs it."""

import base64
import os
import subprocess

import pytest

from hpcferry.agent.key_format import string
from hpcferry.model.errors import LoginFailed
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import Confirm
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.ssh import SshSite, Transport
from tests.rig.center import PASSWORD, USER, eventually
from tests.rig.servers import REALM, start_kdc
from tests.rig.trees import MIB, noise, snapshot, write

BY_PASSWORD = "PasswordAuthentication yes\nPubkeyAuthentication no"


def login_text(ferry, name):
    return next(result.text for result in ferry.engine.check(SshSite(name)).result() if result.step is Step.LOGIN)


def test_an_ordinary_site_gets_the_builtin_client_even_where_kerberos_is_on_for_all(ferry, centers, a):
    centers.configure("GSSAPIAuthentication yes")
    assert "builtin" in login_text(ferry, "a")


def test_kerberos(ferry, centers, b, stack, tmp_path, monkeypatch):
    for name, value in start_kdc(stack, tmp_path / "realm").items():
        monkeypatch.setenv(name, value)
    sshd = "GSSAPIAuthentication yes\nGSSAPIStrictAcceptorCheck no\nPubkeyAuthentication no"
    a = centers.start("a", sshd=sshd, ssh="GSSAPIAuthentication yes")
    write(a.home / ".k5login", f"{USER}@{REALM}\n".encode())
    write(a.root / "f", noise(3 * MIB))
    with pytest.raises(LoginFailed, match="kinit"):
        ferry.list(a.at())
    subprocess.run(["kinit", "-k", "-t", tmp_path / "realm/keytab", USER], check=True)
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    assert "OpenSSH, chosen for Kerberos" in login_text(ferry, "a")
    assert (a.log.count("Accepted gssapi"), ferry.questions) == (1, [])


@pytest.mark.parametrize("role", ["the host", "its jump host"])
def test_a_running_controlmaster_is_used_and_left_running(ferry, centers, b, stack, tmp_path, role):
    gate = centers.start("gate", ssh=f"ControlPath {tmp_path}/m-%n")
    a = gate if role == "the host" else centers.start("a", ssh="ProxyJump gate")
    master = stack.enter_context(subprocess.Popen(["ssh", "-F", centers.ssh_config, "-M", "-N", "gate"]))
    stack.callback(master.terminate)
    eventually((tmp_path / "m-gate").exists)
    gate.authorized_keys.write_text("")  # as if a second login would need a code
    write(a.root / "f", noise(3 * MIB))
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    assert "ControlMaster" in login_text(ferry, a.name)
    ferry.engine.close()
    assert (gate.logins, master.poll()) == (1, None)
    assert snapshot(b.root / "f") == snapshot(a.root / "f")


def test_a_security_key_file(ferry, centers, a, tmp_path):
    kind = "sk-ssh-ed25519@openssh.com"
    blob = base64.b64encode(string(kind) + string(noise(32)) + string("ssh:")).decode()
    (tmp_path / "token.pub").write_text(f"{kind} {blob}\n")
    centers.configure(f"IdentityFile {tmp_path}/token")
    assert "chosen for a security key" in login_text(ferry, "a")


def test_a_cipher_that_only_openssh_has(ferry, centers):
    centers.start("a", sshd="Ciphers chacha20-poly1305@openssh.com")
    assert "chosen for its encryption" in login_text(ferry, "a")


def test_the_prompts_of_an_ssh_in_the_proxycommand_reach_the_user(ferry, centers):
    centers.start("gate", sshd=BY_PASSWORD)
    a = centers.start("a", ssh=f"ProxyCommand ssh -F {centers.ssh_config} -W %h:%p gate")
    ferry.answers = [PASSWORD]
    assert ferry.list(a.at()).entries == []


def test_a_request_to_touch_a_key_is_shown_until_ssh_takes_it_back(ferry, centers, tmp_path):
    touch = f"SSH_ASKPASS_PROMPT=none $SSH_ASKPASS 'Confirm user presence' >/dev/null; exec ssh -F {centers.ssh_config}"
    centers.start("gate")
    a = centers.start("a", ssh=f'ProxyCommand sh -c "{touch} -W %h:%p gate"')
    ferry.answers = [True]
    ferry.list(a.at())
    assert ferry.questions == [Confirm("a", "Confirm user presence", only_tells=True)]


def test_with_no_ssh_the_builtin_client_reads_the_config_itself(new_ferry, centers, monkeypatch, tmp_path):
    centers.start("gate")
    a = centers.start("a", ssh="ProxyJump gate")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert new_ferry().list(a.at()).entries == []
        with pytest.raises(LoginFailed, match="needs the program ssh"):
            new_ferry(transport=Transport.OPENSSH).list(a.at())


def test_no_ssh_outlives_a_killed_program(command, centers, b):
    a = centers.start("a", faults={"hold": ["read"]})
    write(a.root / "f")
    process = command.start("--transport", "openssh", "copy", a.at("f"), b.at(), env=os.environ)
    eventually(lambda: "read" in dict(a.requests))
    process.kill()
    command.finish(process)
    a.set_faults()
    eventually(lambda: all("Disconnected from user" in center.log for center in (a, b)))


def test_a_second_factor_that_also_says_password_is_no_rejection(ferry, centers):
    a = centers.start("a", sshd="PubkeyAuthentication no", pam=["password", "password"])
    ferry.answers = [PASSWORD, PASSWORD]
    ferry.list(a.at())
    assert [(question.problem, question.keeping.name) for question in ferry.questions] == [
        ("", "UNTIL_QUIT"),
        ("", "NEVER"),
    ]


def test_a_key_file_in_a_cipher_that_only_openssh_has(ferry, centers, a):
    line = ["ssh-keygen", "-q", "-p", "-N", "open sesame", "-Z", "chacha20-poly1305@openssh.com", "-f", centers.key]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    ferry.answers = ["open sesame"]
    assert "chosen for the cipher of a key file" in login_text(ferry, "a")


@pytest.mark.parametrize("role", ["the host", "its jump host"])
def test_a_controlmaster_whose_link_has_died_is_passed_over(ferry, centers, stack, tmp_path, monkeypatch, role):
    monkeypatch.setattr("hpcferry.ssh.openssh.masters.ANSWER_SECONDS", 1)
    gate = centers.start("gate", ssh=f"ControlPath {tmp_path}/m-%n")
    a = gate if role == "the host" else centers.start("a", ssh="ProxyJump gate")
    master = stack.enter_context(subprocess.Popen(["ssh", "-F", centers.ssh_config, "-M", "-N", "gate"]))
    stack.callback(master.terminate)
    eventually((tmp_path / "m-gate").exists)
    gate.freeze_connections()
    assert ferry.list(a.at()).entries == []
    assert (gate.logins, master.poll()) == (2, None)
