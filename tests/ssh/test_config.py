"""Our own reader of SSH configs agrees with `ssh -G`."""

import dataclasses
import random
import subprocess

import pytest

from hpcferry.model.errors import LoginFailed
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh import config_keywords
from hpcferry.ssh.builtin.algorithms import Usable
from hpcferry.ssh.config import resolve
from hpcferry.ssh.config_file import host_names
from hpcferry.ssh.connect import why_openssh
from tests.rig.center import openssh_version
from tests.rig.trees import write

CONFIG = """\
Include {top}/parts/*.conf
Host=gate   # the way in
    HostName gate.example.test
    User = guard
Host node* !node9
    HostName %h.cluster.test
    User alice
    ProxyJump gate,inner@second.test:2200
    IdentityFile "{top}/my keys/%r@%h"
    CertificateFile {top}/%n-cert.pub
Match host *.cluster.test user alice
    Port 2022
    HostKeyAlias cluster
Match originalhost tunnel exec "test %h = tunnel"
    ProxyCommand nc -x socks:1080 %h %p
    IdentityAgent {top}/agent-%r
Match exec false
    Port 1
Host *
    User alice
    IdentitiesOnly yes
    IdentityFile {top}/id
    UserKnownHostsFile {top}/known-%k {top}/more
    GlobalKnownHostsFile /dev/null
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.conf").write_text("Host included\n  HostName inc.test\n  PasswordAuthentication no\n")
    (tmp_path / "config").write_text(CONFIG.format(top=tmp_path))
    return tmp_path / "config"


def comparable(host):
    """Leaves out what differs between versions of OpenSSH: its default keys, and its default algorithms' order."""

    def plain(hop):
        allowed = hop.algorithms
        lists = [*dataclasses.astuple(Usable.among(allowed)), allowed.user_keys, allowed.authority_signatures]
        newer = ("mlkem", "webauthn", "sk-", "ssh-dss", "ssh-mldsa")
        names = [{name for name in names if not name.startswith(newer)} for names in lists]
        keys = hop.identity_files if hop.keys_are_chosen else ()
        return vars(hop) | {"jump": None, "algorithms": (names, allowed.rsa_bits), "identity_files": keys}

    return list(map(plain, host.hops))


@pytest.mark.parametrize("name", ["gate", "node1", "node9", "bob@node1", "tunnel", "included", "u@other.test:99"])
def test_both_readers_agree(config, monkeypatch, name):
    by_ssh = resolve(SshSite(name), config)
    monkeypatch.setattr("shutil.which", lambda program: None)
    assert comparable(resolve(SshSite(name), config)) == comparable(by_ssh)


def test_jumps_matches_and_tokens(config, tmp_path):
    host = resolve(SshSite("node1"), config)
    addresses = ["guard@gate.example.test:22", "inner@second.test:2200", "alice@node1.cluster.test:2022"]
    assert [hop.address for hop in host.hops] == addresses
    assert host.identity_files == (tmp_path / "my keys/alice@node1.cluster.test", tmp_path / "id")
    assert (host.known_as, host.certificate_files) == ("cluster", (tmp_path / "node1-cert.pub",))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(config, encoding):
    expected = resolve(SshSite("node1"), config)
    config.write_text(config.read_text(), encoding, newline="\r\n")
    assert comparable(resolve(SshSite("node1"), config)) == comparable(expected)
    assert host_names(config) == ["included", "gate"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("Prot 22", "line 1"), ("Host a\nProxyJump b\nHost b\nProxyJump a", "jump"), ("Include {top}/config", "nclude")],
)
@pytest.mark.needs_unix("OpenSSH's programs for Unix")
def test_a_broken_config_is_explained(config, tmp_path, text, words):
    config.write_text(text.format(top=tmp_path))
    with pytest.raises(LoginFailed, match=words):
        resolve(SshSite("a"), config)


def test_a_sites_user_and_key_serve_its_jump_host_too(tmp_path):
    (tmp_path / "empty").touch()
    host = resolve(SshSite("c", host="inner.test", user="u123", jump="gate.test", key="/k"), tmp_path / "empty")
    assert [(hop.address, hop.identity_files[0].as_posix()) for hop in host.hops] == [
        ("u123@gate.test:22", "/k"),
        ("u123@inner.test:22", "/k"),
    ]


SECTIONS = [
    *("Host a", "Host a b", "Host *", "Host * !a", "Host ?", 'Host "b" # a', "Host A", "Host *.test", "host=a.test"),
    *("Match all", "Match host a", "Match host A.test,b", "Match !host *.test", "Match originalhost a user ann"),
    *(
        "Match user bob,!ann",
        "Match final",
        "Match final host *.test",
        "Match canonical all",
        "Match !localuser nobody",
    ),
    *('Match exec "test %h = a.test"', "Match !exec true", 'Match exec "test %p = 22" host b'),
]
SETTINGS = [
    *("HostName %h.test", "HostName A.Test", "hostname=b", "Port 2201", "Port = 2202", "User ann", "User\t'bob' # me"),
    *("IdentityFile /k/%r@%h", 'IdentityFile "/my keys/id"', r"IdentityFile /my\ key", "IdentityFile2 /k/old"),
    *("CertificateFile /c/%n", "IdentitiesOnly yes", "IdentityAgent none", "IdentityAgent /agent/%p"),
    *("ProxyJump gate", "ProxyJump u@gate:23,gate # two", "ProxyJump none", "ProxyCommand nc '%h' %p # stays"),
    *("ProxyCommand none", "HostKeyAlias Cluster", "HashKnownHosts yes", "UserKnownHostsFile /h/%h /h/more"),
    *("StrictHostKeyChecking yes", "StrictHostKeyChecking accept-new", "ControlPath /m/%r-%h-%p", "ControlMaster ask"),
    *("Ciphers aes256-ctr,aes128-gcm@openssh.com", "Ciphers +3des-cbc", "Ciphers -aes*-ctr", "Ciphers ^aes128-cbc"),
    *("MACs -*sha1*", "MACs +hmac-md5", "KexAlgorithms curve25519-sha256", "KexAlgorithms -diffie-*,ecdh-*"),
    *("HostKeyAlgorithms +ssh-rsa", "HostKeyAlgorithms ecdsa-*", "PubkeyAcceptedKeyTypes -rsa-*"),
    *("CASignatureAlgorithms ssh-ed25519", "RequiredRSASize 3072", "Compression yes", "RekeyLimit 1.5G 1h30m"),
    *("SendEnv LANG LC_*", "SendEnv -LC_*", "SendEnv P?", 'SetEnv A=1 B="two words" A=3', r'SetEnv C="a\"b"'),
    *("ConnectTimeout 1m", "ConnectionAttempts 3", "NumberOfPasswordPrompts 1", "KbdInteractiveDevices pam"),
    *("ChallengeResponseAuthentication no", "PasswordAuthentication no", "PreferredAuthentications password,publickey"),
    *("AddKeysToAgent yes", "AddKeysToAgent confirm 5m", "AddKeysToAgent 1h", "AddKeysToAgent ask", "ForwardAgent yes"),
    *("AddressFamily inet", "BindAddress 127.0.0.1", "PubkeyAuthentication host-bound", "GSSAPIAuthentication yes"),
    *("CanonicalizeHostname yes", "Protocol 2", "Include {top}/part", "UseSomethingNew yes"),
]
if openssh_version() >= (10, 0):
    SECTIONS += ["Match tagged hpc", "Match sessiontype subsystem", "Match command sftp", "Match host=a"]
    SECTIONS += ["Match localnetwork 127.0.0.0/8"]
    SETTINGS += ["Tag hpc", "SetEnv WHERE=%h", "User %n", "ControlPath /m/%C", "Include {top}/part-%n"]


def generated_config(chance, top):
    def lines(count, settings):
        return [chance.choice(SECTIONS if chance.random() < 0.25 else settings) for _ in range(count)]

    without_include = [setting for setting in SETTINGS if not setting.startswith("Include")]
    for name in ("part", "part-a"):
        (top / name).write_text("\n".join(lines(5, without_include)))
    start = ["IgnoreUnknown UseSomething*", "GlobalKnownHostsFile /dev/null", "Host gate", "ProxyCommand none"]
    start += ["HostName gate.example", "Host *"]
    return "\n".join([*start, *lines(30, SETTINGS), "Match all", "UserKnownHostsFile /dev/null"]).format(top=top)


@pytest.mark.needs_unix("OpenSSH's programs for Unix")
def test_both_readers_agree_on_generated_configs(tmp_path, monkeypatch):
    config = tmp_path / "config"
    for seed in range(60):
        chance = random.Random(seed)
        config.write_text(generated_config(chance, tmp_path))
        site = SshSite(chance.choice(["a", "b", "A", "ann@a", "a.test:2203"]))
        by_ssh = resolve(site, config)
        with monkeypatch.context() as patch:
            patch.setattr("shutil.which", lambda program: None)
            assert comparable(resolve(site, config)) == comparable(by_ssh), config.read_text()


@pytest.mark.needs_unix("OpenSSH's programs for Unix")
def test_every_keyword_that_ssh_prints_is_in_exactly_one_group(tmp_path):
    printed_only_when_set = [
        *("BindAddress 127.0.0.1", "BindInterface lo", "CertificateFile /c", "ControlPath /m", "DynamicForward 1080"),
        *("HostKeyAlias x", "IdentityAgent /a", "IgnoreUnknown x", "KbdInteractiveDevices pam", "KnownHostsCommand /k"),
        *("LocalCommand true", "LocalForward 1 x:1", "RemoteForward 1 x:1", "PKCS11Provider /p", "ProxyJump j"),
        *("PreferredAuthentications password", "RemoteCommand true", "RevokedHostKeys /r", "SendEnv A", "SetEnv A=1"),
    ]
    config = write(tmp_path / "config", "\n".join(printed_only_when_set).encode())
    printed = subprocess.check_output(["ssh", "-G", "-T", "-F", config, "a"], text=True)
    keywords = {config_keywords.current_name(line.split()[0]) for line in printed.splitlines()}
    assert len(keywords) > 80 and keywords - config_keywords.KNOWN == set()
    groups = (
        config_keywords.HONORED,
        config_keywords.NEED_OPENSSH,
        config_keywords.OVERRULED,
        config_keywords.NO_BEARING,
    )
    assert sum(map(len, groups)) == len(config_keywords.KNOWN)


@pytest.mark.needs_unix("a Unix shell")
def test_a_keyword_of_a_later_openssh_selects_it_only_when_set(tmp_path, monkeypatch):
    config = write(tmp_path / "config", b"Host b\nPort 23")
    later = f"""#!/bin/sh
{subprocess.getoutput("command -v ssh")} "$@"
case "$*" in *" b sftp") echo quantumlink yes;; *) echo quantumlink no;; esac"""
    monkeypatch.setenv("PATH", str(write(tmp_path / "bin/ssh", later.encode(), mode=0o755).parent))
    assert [resolve(SshSite(name), config).beyond_builtin for name in "ab"] == [(), ("quantumlink",)]


@pytest.mark.needs_unix("stock settings that turn Kerberos on")
def test_the_settings_of_stock_systems_leave_the_builtin_transport_in_use(tmp_path):
    stock = """SendEnv LANG LC_* COLORTERM NO_COLOR
HashKnownHosts yes
GSSAPIAuthentication yes
AddKeysToAgent yes
IdentityFile /no/key
Match final all
Ciphers aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes256-ctr,aes128-gcm@openssh.com,aes128-ctr
MACs hmac-sha2-256-etm@openssh.com,hmac-sha1-etm@openssh.com,umac-128-etm@openssh.com,hmac-sha2-256,hmac-sha1
KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org,ecdh-sha2-nistp256,diffie-hellman-group18-sha512
PubkeyAcceptedAlgorithms ecdsa-sha2-nistp256,ssh-ed25519,sk-ssh-ed25519@openssh.com,rsa-sha2-256,rsa-sha2-512
CASignatureAlgorithms ecdsa-sha2-nistp256,ssh-ed25519,rsa-sha2-256,rsa-sha2-512
RequiredRSASize 2048
ForwardX11Trusted yes"""
    host = resolve(SshSite("a"), write(tmp_path / "config", stock.encode()))
    assert (why_openssh(host), host.overruled) == (None, ())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('\nUser "ann', "line 2: a quotation mark is not closed"),
        ("Match hots a", "line 1: Match does not know “hots”"),
        ("ConnectTimeout soon", "“ConnectTimeout soon”"),
        ("RefuseConnection 'use the new cluster'", "forbids this connection. It says: “use the new cluster”"),
    ],
)
def test_a_mistake_is_named_where_there_is_no_ssh(config, monkeypatch, text, words):
    config.write_text(text)
    monkeypatch.setattr("shutil.which", lambda program: None)
    with pytest.raises(LoginFailed, match=words):
        resolve(SshSite("a"), config)
