"""User certificates: from files and from the agent, expired, and renewed."""

import subprocess

import pytest

from hpcferry.model.errors import LoginFailed
from hpcferry.model.sites.ssh import SshSite
from tests.rig.center import USER, keygen
from tests.rig.certificates import certify
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.servers import start_agent

pytestmark = BOTH_TRANSPORTS


@pytest.fixture
def a(centers, tmp_path):
    """A center that accepts only certificates."""
    keygen(tmp_path / "ca")
    center = centers.start("a", sshd=f"TrustedUserCAKeys {tmp_path}/ca.pub")
    center.authorized_keys.write_text("")
    return center


@pytest.mark.parametrize("kind", ["ed25519", "rsa", "ecdsa"])
@pytest.mark.parametrize("place", ["beside the key", "CertificateFile", "agent", "file, with the key in the agent"])
def test_a_certificate_is_found_wherever_ssh_finds_it(ferry, centers, a, tmp_path, stack, monkeypatch, kind, place):
    key = tmp_path / "key"
    keygen(key, kind)
    certificate = certify(tmp_path / "ca", key, "-n", USER)
    settings = f"IdentityFile {key}"
    if place not in ("beside the key", "agent"):
        moved = certificate.rename(tmp_path / f"{USER}.crt")
        settings += f"\nCertificateFile {moved.with_name('%r.crt')}"
    if "agent" in place:
        monkeypatch.setenv("SSH_AUTH_SOCK", str(start_agent(stack, tmp_path)))
        subprocess.run(["ssh-add", "-q", key], check=True)
        settings = settings.replace(f"IdentityFile {key}", "IdentitiesOnly no")
    centers.configure(settings)
    ferry.list(a.at())
    assert "-CERT" in a.log


def test_an_expired_certificate_is_named_with_its_date(ferry, centers, a, tmp_path):
    certificate = certify(tmp_path / "ca", centers.key, "-n", USER, "-V", "20200101:202001021200")
    with pytest.raises(LoginFailed, match=f"certificate {certificate} expired on 2020-01-02 12:00"):
        ferry.list(a.at())


@pytest.mark.parametrize("before", ["expired", "missing"])
def test_the_renew_command_runs_when_needed_and_only_then(new_ferry, centers, a, tmp_path, before):
    if before == "expired":
        certify(tmp_path / "ca", centers.key, "-n", USER, "-V", "-2d:-1d")
    first, second = new_ferry(), new_ferry()
    renew = f"ssh-keygen -s {tmp_path}/ca -I renewed -n {USER} -V -1m:+1d {centers.key}.pub"
    first.engine.save_site(SshSite("a", renew_command=renew)).result()
    first.answers = [True]
    first.list(a.at())
    second.list(a.at())
    assert ([question.command for question in first.questions], second.questions) == ([renew], [])
    assert a.log.count("ID renewed") == 2


def test_a_renew_command_that_fails_is_quoted(ferry, a):
    ferry.engine.save_site(SshSite("a", renew_command="echo Five keys a day >&2; exit 7")).result()
    ferry.answers = [True]
    with pytest.raises(LoginFailed, match=r"status 7\. Five keys a day"):
        ferry.list(a.at())
