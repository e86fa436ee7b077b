"""The real ssh, used in the way that the ssh of Windows or of macOS must be used."""

import shutil

import pytest

from hpcferry.model.errors import KeyChanged, LoginFailed, Unreachable
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.ssh.config import resolve
from hpcferry.ssh.connect import why_openssh
from tests.rig.center import PASSWORD, free_port, keygen
from tests.rig.trees import MIB, noise, snapshot, write

BY_PASSWORD = "PasswordAuthentication yes\nPubkeyAuthentication no"


@pytest.fixture
def as_on_windows(new_ferry, monkeypatch):
    """An engine that reads no log file of ssh, and has no ControlMaster."""
    monkeypatch.setattr("hpcferry.ssh.openssh.command.CAN_READ_LOG_FILES", False)
    monkeypatch.setattr("hpcferry.ssh.openssh.command.CAN_MULTIPLEX", False)
    return new_ferry(transport=Transport.OPENSSH)


def test_without_a_log_file_each_prompt_is_shown_for_its_own_host(as_on_windows, centers, b, tmp_path):
    ferry = as_on_windows
    centers.start("gate", sshd=f"{BY_PASSWORD}\nBanner {write(tmp_path / 'banner', b'Welcome to the gate')}")
    a = centers.start("a", ssh="ProxyJump gate", pam=["code"], sshd="PubkeyAuthentication no")
    write(a.root / "f", noise(3 * MIB))
    ferry.answers = [PASSWORD, a.next_code()]
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    assert [(asked.site, asked.instructions) for asked in ferry.questions] == [
        ("gate", "Welcome to the gate"),
        ("a", ""),
    ]
    assert snapshot(b.root / "f") == snapshot(a.root / "f")


def test_without_a_log_file_failures_are_still_explained(as_on_windows, centers, a, b, tmp_path):
    centers.configure(f"Host beyond\nProxyJump a\nHostName 127.0.0.1\nPort {free_port()}")
    with pytest.raises(Unreachable, match=r"The jump host cannot reach .*Connection refused"):
        as_on_windows.list("beyond:")
    a.authorized_keys.write_text("")
    with pytest.raises(LoginFailed, match="Check that your key is registered"):
        as_on_windows.list(a.at())
    centers.known_hosts.write_text(f"[127.0.0.1]:{b.port} {keygen(tmp_path / 'other')}")
    with pytest.raises(KeyChanged):
        as_on_windows.list(b.at())


@pytest.mark.needs_unix("Apple's kind of ssh")
def test_apples_ssh_is_chosen_for_a_key_whose_passphrase_is_in_the_keychain(centers, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.ssh.config._APPLE_SSH", shutil.which("ssh"))
    keygen(tmp_path / "locked", passphrase="secret")
    write(tmp_path / "part", b"Host locked open\nUseKeychain yes\n")
    centers.configure(
        f"IgnoreUnknown UseKeychain\nInclude {tmp_path}/part\nHost locked other\nIdentityFile {tmp_path}/locked"
    )

    def reasons():
        return [why_openssh(resolve(SshSite(name), centers.ssh_config)) for name in ("locked", "open", "other")]

    assert reasons() == ["a passphrase in the keychain", None, None]
    monkeypatch.setattr("hpcferry.ssh.config._APPLE_SSH", "/another/ssh")
    assert reasons() == [None, None, None]
