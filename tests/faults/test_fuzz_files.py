"""Whatever known_hosts or the cache contains, no wrong data is accepted, and only our own errors are raised."""

import base64
import dataclasses
import hmac

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from hypothesis import given
from hypothesis import strategies as st

from hpcferry.agent.key_format import string
from hpcferry.model.sites.ssh import SshSite
from hpcferry.routes.hop.cache import packs
from hpcferry.ssh.config import resolve
from hpcferry.ssh.known_hosts import HostTrust
from tests.faults.fuzzing import fuzz, mangled
from tests.rig.trees import noise

KEY, OTHER = (string("ssh-ed25519") + string(noise(32, seed)) for seed in (1, 2))
LINE = b" ssh-ed25519 " + base64.b64encode(KEY) + b" comment\n"
HASHED = b"|1|%s|%s" % (base64.b64encode(bytes(20)), base64.b64encode(hmac.digest(bytes(20), b"a.test", "sha1")))
LINES = [start + LINE for start in (b"a.test", b"*.test,!b.?est", HASHED, b"@revoked *", b"@cert-authority *")]
CERTIFICATE = string("ssh-ed25519-cert-v01@openssh.com") + string(b"n") + string(bytes(32)) + bytes(8)
CERTIFICATE += (2).to_bytes(4) + string(b"") * 2 + bytes(8) + b"\xff" * 8 + string(b"") * 3 + string(KEY)
CERTIFICATE += string(string("ssh-ed25519") + string(bytes(64)))


@pytest.fixture
def trust(tmp_path):
    file, config = tmp_path / "known_hosts", tmp_path / "config"
    config.write_text(f"Host *\nUserKnownHostsFile {file}\nGlobalKnownHostsFile /dev/null\n")

    def read(content, host="a.test"):
        file.write_bytes(content)
        if host not in hosts:
            hosts[host] = resolve(SshSite(host), config)
        return HostTrust(hosts[host])

    hosts = {}
    return read


def test_a_mangled_known_hosts_file_vouches_for_no_other_key(trust):
    assert [trust(line).accepts(KEY) for line in LINES] == [True, True, True, False, False]

    @fuzz(300)
    @given(mangled(*LINES, b"".join(LINES), LINES[0].decode().encode("utf-16")))
    def check(content):
        known = trust(content)
        assert not known.accepts(OTHER)
        assert known.as_file().count(b"\n") == len(known.keys) + len(known.authorities) + len(known.revoked)

    check()


def test_a_mangled_line_does_not_affect_the_next_line(trust):
    @fuzz(150)
    @given(mangled(*LINES[:3]))
    def check(content):
        assert trust(b"#\n" + content + b"\n" + LINES[0]).accepts(KEY)

    check()


def test_a_forged_certificate_is_never_accepted(trust):
    known = trust(LINES[4])

    @fuzz(200)
    @given(mangled(CERTIFICATE))
    def check(blob):
        assert not known.accepts(blob)

    check()


@pytest.mark.parametrize("gap", ["\x0b", "\x0c", "\x1c", "\x85", "\u2028"])
def test_only_a_newline_ends_a_comment_as_for_openssh(trust, gap):
    assert not trust(f"# no longer:{gap}".encode() + LINES[0]).accepts(KEY)


def test_a_pattern_of_many_stars_does_not_block_the_login(trust):
    assert not trust(b"*a" * 30 + b"b" + LINE, "a" * 60).accepts(KEY)
    assert trust(b"*a" * 30 + LINE, "a" * 60).accepts(KEY)


NUMBERS = st.integers(-2, 5000) | st.sampled_from([1 << 40, (1 << 63) - 1])


@pytest.mark.parametrize("data", [noise(3000), b"text " * 600], ids=["plain", "compressed"])
def test_a_mangled_pack_or_record_of_it_gives_the_right_bytes_or_none(tmp_path, data):
    cipher = AESGCM(bytes(32))
    pack = packs.Pack(tmp_path / "x.pack", 0)
    stored, seal = packs.seal(cipher, data, b"label")
    intact = packs.Chunk(0, len(data), "x.pack", len(packs.HEADER), len(stored), seal)
    changes = st.fixed_dictionaries(
        {}, optional={"size": NUMBERS, "offset": NUMBERS, "length": NUMBERS, "seal": mangled(seal)}
    )

    @fuzz(200)
    @given(st.just(packs.HEADER + stored) | mangled(packs.HEADER + stored), changes)
    def check(content, changed):
        pack.path.write_bytes(content)
        chunk = dataclasses.replace(intact, **changed)
        try:
            found = packs.unseal(cipher, pack.read([chunk])[0], chunk, b"label")
        except packs.Damaged:
            assert (content, chunk) != (packs.HEADER + stored, intact)
        else:
            assert (found, chunk.size) == (data, len(data))

    check()
