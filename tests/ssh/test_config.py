"""Our own reader of SSH configs agrees with `ssh -G`."""

import dataclasses

import pytest

from hpcferry.model.errors import LoginFailed
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh.config import resolve
from hpcferry.ssh.config_file import host_names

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
    return [dataclasses.replace(hop, jump=None, ciphers=()) for hop in host.hops]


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
def test_a_broken_config_is_explained(config, tmp_path, text, words):
    config.write_text(text.format(top=tmp_path))
    with pytest.raises(LoginFailed, match=words):
        resolve(SshSite("a"), config)


def test_a_sites_user_and_key_serve_its_jump_host_too(tmp_path):
    (tmp_path / "empty").touch()
    host = resolve(SshSite("c", host="inner.test", user="u123", jump="gate.test", key="/k"), tmp_path / "empty")
    assert [(hop.address, str(hop.identity_files[0])) for hop in host.hops] == [
        ("u123@gate.test:22", "/k"),
        ("u123@inner.test:22", "/k"),
    ]
