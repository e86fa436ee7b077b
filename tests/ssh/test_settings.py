"""The settings of the SSH config have the same effect as in `ssh`."""

import subprocess

import pytest

from hpcferry.model.errors import LoginFailed
from hpcferry.model.events import Notice
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.ssh.config import resolve
from hpcferry.ssh.sharing.matching import login_key
from tests.rig.center import eventually, keygen, sftp_server
from tests.rig.direct import Cluster, direct
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.servers import start_agent
from tests.rig.trees import MIB, noise, snapshot, write

WEAK = "Ciphers 3des-cbc\nMACs hmac-md5"


def recording_variables(file):
    """Returns settings for a server that writes two variables of each session into a file."""
    return (
        f"AcceptEnv PROJECT GROUP_*\nSubsystem sftp {sftp_server()}\n"
        f'ForceCommand echo "$PROJECT, $GROUP_NAME" >>{file}; eval "$SSH_ORIGINAL_COMMAND"'
    )


def findings(ferry, name):
    return {finding.step: finding.text for finding in ferry.engine.check(SshSite(name)).result()}


@BOTH_TRANSPORTS
def test_variables_reach_every_channel(ferry, centers, tmp_path, monkeypatch):
    monkeypatch.setenv("GROUP_NAME", "ocean")
    a = centers.start("a", sshd=recording_variables(tmp_path / "seen"), ssh='SetEnv PROJECT="p 1"\nSendEnv GROUP_*')
    assert ferry.copy(write(tmp_path / "f", noise(2 * MIB)), a.at()).status.state is JobState.DONE
    seen = (tmp_path / "seen").read_text().splitlines()
    assert len(seen) > 2 and set(seen) == {"p 1, ocean"}


def test_a_login_with_other_variables_is_not_shared(centers, a, monkeypatch):
    centers.configure("SendEnv PROJECT LANG")

    def key_with(name, value):
        monkeypatch.setenv(name, value)
        return login_key(resolve(SshSite("a"), centers.ssh_config))

    assert key_with("PROJECT", "p1") == key_with("LANG", "de_DE.UTF-8") != key_with("PROJECT", "p2")


def test_variables_reach_the_destination_of_a_direct_transfer(ferry, centers, tmp_path):
    a = centers.start("a", kind=Cluster)
    b = centers.start("b", kind=Cluster, sshd=recording_variables(tmp_path / "seen"), ssh='SetEnv PROJECT="p 1"')
    write(a.root / "f")
    assert direct(ferry, a.at("f"), b.at()).status.state is JobState.DONE
    assert b.logins > 1 and set((tmp_path / "seen").read_text().splitlines()) == {"p 1, "}


@BOTH_TRANSPORTS
def test_weak_algorithms_are_refused_until_the_config_allows_them(ferry, centers):
    a = centers.start("a", sshd=WEAK)
    with pytest.raises(LoginFailed, match="no kind of encryption that is allowed"):
        ferry.list(a.at())
    assert not a.logins
    centers.configure("Ciphers +3des-cbc\nMACs +hmac-md5")
    assert ferry.list(a.at()).entries == []


@BOTH_TRANSPORTS
def test_the_config_chooses_the_algorithms(ferry, centers, tmp_path):
    chosen = {"KexAlgorithms": "curve25519-sha256", "Ciphers": "aes192-ctr", "MACs": "hmac-sha2-512"}
    chosen["HostKeyAlgorithms"] = "ecdsa-sha2-nistp256"
    second_key = keygen(tmp_path / "second", "ecdsa")
    settings = "".join(f"{keyword} {name}\n" for keyword, name in chosen.items()) + "Compression yes"
    a = centers.start("a", sshd=f"LogLevel DEBUG\nHostKey {tmp_path}/second", ssh=settings)
    with centers.known_hosts.open("a") as file:
        file.write(f"[127.0.0.1]:{a.port} {second_key}")
    assert ferry.copy(write(tmp_path / "f", noise(100_000)), a.at()).status.state is JobState.DONE
    assert "kex: algorithm: curve25519-sha256 " in a.log and "host key algorithm: ecdsa-sha2-nistp256" in a.log
    assert "cipher: aes192-ctr MAC: hmac-sha2-512 compression: zlib@openssh.com" in a.log


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("Ciphers chacha20-poly1305@openssh.com", "Ciphers"), ("BindAddress 127.0.0.1", "BindAddress")],
)
def test_what_only_openssh_can_do_selects_it(ferry, centers, setting, reason):
    a = centers.start("a", ssh=setting)
    assert f"OpenSSH, chosen for {reason}" in findings(ferry, "a")[Step.LOGIN]
    assert "[preauth]" not in a.log


def test_a_setting_that_is_not_followed_is_named(new_ferry, centers, a):
    ferry = new_ferry(transport=Transport.BUILTIN)
    centers.configure(f"RevokedHostKeys {centers.key}.pub")
    with pytest.raises(LoginFailed, match="cannot follow RevokedHostKeys"):
        ferry.list(a.at())
    centers.configure("BindAddress 127.0.0.1\nForwardAgent yes\nStrictHostKeyChecking no")
    assert "your SSH config: ForwardAgent, StrictHostKeyChecking." in findings(ferry, "a")[Step.NAME]
    [notice] = ferry.seen(Notice)
    assert "cannot follow BindAddress" in notice.message


@BOTH_TRANSPORTS
@pytest.mark.needs_unix("OpenSSH's programs for Unix")
def test_the_config_limits_which_keys_are_used(ferry, centers, tmp_path):
    for name in ("mine", "host"):
        subprocess.run(["ssh-keygen", "-q", "-t", "rsa", "-b", "1024", "-N", "", "-f", tmp_path / name], check=True)
    sshd = f"HostKey {tmp_path}/host\nPubkeyAcceptedAlgorithms ssh-rsa,ssh-ed25519"
    a = centers.start("a", sshd=sshd)
    a.authorized_keys.write_text(a.authorized_keys.read_text() + (tmp_path / "mine.pub").read_text())
    only_sha1 = f"IdentityFile {tmp_path}/mine\nPubkeyAcceptedAlgorithms ssh-rsa\n"
    for setting, words in [
        ("PubkeyAcceptedAlgorithms -ssh-ed25519", "did not accept the login"),
        (only_sha1 + "RequiredRSASize 2048", "did not accept the login"),
        ("HostKeyAlgorithms rsa-sha2-256\nRequiredRSASize 2048", "has fewer than 2048 bits"),
    ]:
        centers.configure(setting)
        with pytest.raises(LoginFailed, match=words):
            ferry.list(a.at())
    centers.configure(only_sha1)
    ferry.list(a.at())
    assert a.logins == 1 and "ssh2: RSA" in a.log


@BOTH_TRANSPORTS
def test_the_config_limits_the_tries_of_a_password(ferry, centers):
    a = centers.start("a", sshd="PasswordAuthentication yes\nPubkeyAuthentication no", ssh="NumberOfPasswordPrompts 1")
    ferry.answers = ["wrong"] * 3
    with pytest.raises(LoginFailed, match="did not accept"):
        ferry.list(a.at())
    assert len(ferry.questions) == 1


@BOTH_TRANSPORTS
def test_a_key_is_added_to_the_agent_if_the_config_says_so(ferry, centers, a, stack, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(start_agent(stack, tmp_path)))
    centers.configure("AddKeysToAgent yes")
    ferry.list(a.at())
    assert a.authorized_keys.read_text().split()[1] in subprocess.check_output(["ssh-add", "-L"], text=True)


@pytest.mark.parametrize("limit", ["1M", "default 1s"])
def test_keys_are_renewed_as_often_as_the_config_says(ferry, centers, tmp_path, limit):
    a = centers.start("a", sshd="LogLevel DEBUG", ssh=f"RekeyLimit {limit}")
    assert ferry.copy(write(tmp_path / "f", noise(4 * MIB)), a.at()).status.state is JobState.DONE
    eventually(lambda: a.log.count("SSH2_MSG_NEWKEYS received") > 1)
    assert snapshot(a.root / "f") == snapshot(tmp_path / "f") and a.logins == 1


def test_a_connection_is_tried_as_often_as_the_config_says(ferry, centers, monkeypatch):
    a = centers.start("a", ssh="ConnectionAttempts 2\nConnectTimeout 40")
    timeouts = []

    def refuse_the_first(address, timeout):
        timeouts.append(timeout)
        monkeypatch.undo()
        raise ConnectionRefusedError

    with monkeypatch.context() as monkeypatch:
        monkeypatch.setattr("socket.create_connection", refuse_the_first)
        assert ferry.list(a.at()).entries == []
    assert timeouts == [40]
