"""Host keys are always checked, and known_hosts is only ever appended to."""

import base64
import subprocess

import pytest

from hpcferry.model.errors import LoginFailed
from hpcferry.model.sites.ssh import Transport
from tests.rig.center import PASSWORD, keygen, openssh_version
from tests.rig.certificates import certify
from tests.rig.ferry import BOTH_TRANSPORTS

pytestmark = BOTH_TRANSPORTS


@pytest.fixture
def a(centers):
    return centers.start("a", known=False, sshd="PasswordAuthentication yes\nPubkeyAuthentication no")


def assert_stopped(ferry, a, words):
    ferry.answers = [True, PASSWORD]
    with pytest.raises(LoginFailed, match=words):
        ferry.list(a.at())
    assert not ferry.questions and "researcher" not in a.log


@pytest.mark.parametrize("hashed", ["no", "yes"])
def test_a_new_key_is_shown_by_its_fingerprint_and_appended(new_ferry, centers, a, hashed):
    before = "# my hosts\r\ndamaged line\nother ssh-ed25519 AAAA"
    centers.known_hosts.write_bytes(before.encode())
    centers.configure(f"HashKnownHosts {hashed}\nUpdateHostKeys yes")
    first, second = new_ferry(), new_ferry()
    first.answers = [True, PASSWORD]
    second.answers = [PASSWORD]
    first.list(a.at())
    second.list(a.at())
    assert first.questions[0].fingerprint in subprocess.check_output(["ssh-keygen", "-lf", a.host_key_file], text=True)
    assert centers.known_hosts.read_bytes().startswith(before.encode() + b"\n")
    assert ("127.0.0.1" in centers.known_hosts.read_text()) == (hashed == "no")
    subprocess.run(
        ["ssh-keygen", "-F", f"[127.0.0.1]:{a.port}", "-f", centers.known_hosts], check=True, stdout=subprocess.DEVNULL
    )


@pytest.mark.parametrize("where", ["the host", "its jump host"])
def test_an_unknown_key_is_refused_whatever_the_config_says(ferry, centers, a, where):
    behind = centers.start("behind", ssh="ProxyJump a")
    before = centers.known_hosts.read_text()
    centers.configure("StrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes")
    with pytest.raises(LoginFailed, match="key of a is not known yet"):
        ferry.list((a if where == "the host" else behind).at())
    assert centers.known_hosts.read_text() == before and "researcher" not in a.log


@pytest.mark.parametrize("pattern", ["[127.0.0.?]:*", "x,[*]:{port},![127.0.0.2]:*", "127.0.0.1", "the-alias"])
def test_wildcards_lists_and_aliases_name_a_host(ferry, centers, a, pattern):
    centers.known_hosts.write_text(f"{pattern.format(port=a.port)} {a.host_key}")
    centers.configure("HostKeyAlias the-alias" if pattern == "the-alias" else "")
    ferry.answers = [PASSWORD]
    assert ferry.list(a.at()).entries == []


def test_of_several_keys_the_one_on_record_is_asked_for(ferry, centers, tmp_path):
    rsa = keygen(tmp_path / "rsa", "rsa")
    both = centers.start("both", known=False, sshd=f"HostKey {tmp_path}/rsa")
    centers.known_hosts.write_text(f"[127.0.0.1]:{both.port} {rsa}")
    ferry.list(both.at())
    assert not ferry.questions


def test_a_changed_key_stops_the_login_and_names_the_line(ferry, centers, a, tmp_path):
    centers.known_hosts.write_text(f"# first\n[127.0.0.1]:{a.port} {keygen(tmp_path / 'old')}")
    centers.configure("StrictHostKeyChecking no")
    assert_stopped(ferry, a, rf"has changed.*new key SHA256:\S{{43}}, delete line 2 of {centers.known_hosts} ")


def test_a_revoked_key_stops_the_login(ferry, centers, a):
    centers.known_hosts.write_text(f"[127.0.0.1]:{a.port} {a.host_key}@revoked * {a.host_key}")
    assert_stopped(ferry, a, "revoked")


def certified_host(centers, tmp_path, *options, kind="ed25519", authority_kind="ed25519"):
    authority = keygen(tmp_path / "ca", authority_kind)
    keygen(tmp_path / "host", kind)
    certificate = certify(tmp_path / "ca", tmp_path / "host", "-h", *options)
    centers.known_hosts.write_text(f"@cert-authority 127.0.0.*,[127.0.0.*]:* {authority}")
    return centers.start("c", known=False, sshd=f"HostKey {tmp_path}/host\nHostCertificate {certificate}")


@pytest.mark.parametrize(("kind", "authority"), [("ed25519", "rsa"), ("rsa", "ecdsa"), ("ecdsa", "ed25519")])
def test_a_host_certificate_of_a_known_authority_needs_no_question(ferry, centers, tmp_path, kind, authority):
    ferry.list(certified_host(centers, tmp_path, "-n", "127.0.0.1", kind=kind, authority_kind=authority).at())
    assert not ferry.questions


@pytest.mark.parametrize(
    "options",
    [("-n", "elsewhere"), ("-n", "127.0.0.1", "-V", "-2d:-1d"), ("-n", "127.0.0.1", "-V", "+1d:+2d")],
    ids=["another name", "expired", "not yet valid"],
)
def test_a_certificate_that_does_not_hold_counts_for_nothing(ferry, centers, tmp_path, options):
    with pytest.raises(LoginFailed, match=r"not known yet.*[Ii]ts certificate"):
        ferry.list(certified_host(centers, tmp_path, *options).at())


def test_a_certificate_that_names_no_host_counts_for_nothing(new_ferry, centers, tmp_path, transport):
    """An older ssh accepts such a certificate, and the openssh transport leaves the decision to it."""
    ferry = new_ferry(transport=transport if openssh_version() >= (10, 3) else Transport.BUILTIN)
    with pytest.raises(LoginFailed, match=r"not known yet.*(names no host|lacks principal list)"):
        ferry.list(certified_host(centers, tmp_path).at())


def test_a_certificate_with_a_signature_that_the_config_forbids_counts_for_nothing(ferry, centers, tmp_path):
    center = certified_host(centers, tmp_path, "-n", "127.0.0.1")
    centers.configure("CASignatureAlgorithms rsa-sha2-512")
    with pytest.raises(LoginFailed, match=r"not known yet.*signed with"):
        ferry.list(center.at())


def test_damaged_lines_are_no_keys_and_raise_no_alarm(ferry, centers, a, tmp_path):
    kind, text, _ = keygen(tmp_path / "old").split()
    blob = base64.b64decode(text)
    curve, point, _ = keygen(tmp_path / "curve", "ecdsa").split()
    off_the_curve = base64.b64decode(point)[:-8] + bytes(8)
    damaged = [f"{kind} {text[:40]}", f"ssh-rsa {text}", f"ssh-new {text}", f"{kind} AAAA", f"{kind} {text[1:]}"]
    damaged += [
        f"{kind} {base64.b64encode(blob + b'x').decode()}",
        f"{curve} {base64.b64encode(off_the_curve).decode()}",
    ]
    centers.known_hosts.write_text("".join(f"[127.0.0.1]:{a.port} {key}\n" for key in damaged))
    ferry.answers = [True, PASSWORD]
    ferry.list(a.at())
    assert a.host_key.split()[1] in centers.known_hosts.read_text()


def test_with_strict_checking_a_new_key_is_not_even_offered(ferry, centers, a):
    centers.configure("StrictHostKeyChecking yes")
    assert_stopped(ferry, a, "accepts no new key")


@pytest.mark.parametrize("revoked", ["ca", "host"])
def test_revoking_an_authority_or_a_certified_key_stops_the_login(ferry, centers, tmp_path, revoked):
    center = certified_host(centers, tmp_path, "-n", "127.0.0.1")
    with centers.known_hosts.open("a") as file:
        file.write(f"@revoked * {(tmp_path / f'{revoked}.pub').read_text()}")
    assert_stopped(ferry, center, "revoked")
