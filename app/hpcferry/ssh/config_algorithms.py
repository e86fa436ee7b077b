"""The algorithms that the SSH config allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpcferry.agent.key_format import CERTIFICATE_SUFFIX, Fields, kind_of, plain_key
from hpcferry.ssh.config_syntax import matches_pattern

_SIGNATURES = (
    *("ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"),
    *("sk-ssh-ed25519@openssh.com", "sk-ecdsa-sha2-nistp256@openssh.com", "rsa-sha2-512", "rsa-sha2-256"),
)
_KEYS = (*(name.removesuffix("@openssh.com") + CERTIFICATE_SUFFIX for name in _SIGNATURES), *_SIGNATURES)
_OLD_KEYS = ("ssh-rsa" + CERTIFICATE_SUFFIX, "ssh-rsa")

# For each keyword: the defaults of current OpenSSH, and the weaker algorithms that a config can add. Algorithms that
# the builtin transport lacks are left out, because these lists matter only where there is no `ssh` to ask.
_LISTS = {
    "ciphers": (
        ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes192-ctr", "aes256-ctr"),
        ("3des-cbc", "aes128-cbc", "aes192-cbc", "aes256-cbc"),
    ),
    "macs": (
        (
            *("hmac-sha2-256-etm@openssh.com", "hmac-sha2-512-etm@openssh.com"),
            *("hmac-sha2-256", "hmac-sha2-512", "hmac-sha1"),
        ),
        ("hmac-sha1-96", "hmac-md5", "hmac-md5-96"),
    ),
    "kexalgorithms": (
        (
            *("mlkem768x25519-sha256", "curve25519-sha256", "curve25519-sha256@libssh.org"),
            *("ecdh-sha2-nistp256", "ecdh-sha2-nistp384", "ecdh-sha2-nistp521"),
            *("diffie-hellman-group-exchange-sha256", "diffie-hellman-group16-sha512", "diffie-hellman-group14-sha256"),
        ),
        (),
    ),
    "hostkeyalgorithms": (_KEYS, _OLD_KEYS),
    "pubkeyacceptedalgorithms": (_KEYS, _OLD_KEYS),
    "casignaturealgorithms": (_SIGNATURES, ("ssh-rsa",)),
}
SHORTEST_RSA_BITS = 1024


@dataclass(frozen=True)
class Algorithms:
    """Each list is in order of preference."""

    ciphers: tuple[str, ...]
    macs: tuple[str, ...]
    key_exchanges: tuple[str, ...]
    host_keys: tuple[str, ...]
    user_keys: tuple[str, ...]
    authority_signatures: tuple[str, ...]
    rsa_bits: int  # the length of the shortest RSA key that may be used

    @staticmethod
    def allowed_by(options: Mapping[str, Sequence[str]], rsa_bits: int) -> "Algorithms":
        ciphers, macs, key_exchanges, host_keys, user_keys, authority_signatures = (
            _assembled(options.get(keyword, ["+"])[0], *lists) for keyword, lists in _LISTS.items()
        )
        # AES-GCM goes first, because it is several times as fast as the other ciphers.
        fastest_first = tuple(sorted(ciphers, key=lambda cipher: "gcm" not in cipher))
        return Algorithms(fastest_first, macs, key_exchanges, host_keys, user_keys, authority_signatures, rsa_bits)

    def is_too_short(self, blob: bytes) -> bool:
        """Returns whether a public key or certificate holds an RSA key that is shorter than the config allows."""
        if kind_of(key := plain_key(blob)) != "ssh-rsa":
            return False
        fields = Fields(key)
        try:
            _kind, _exponent, modulus = (fields.string() for _ in range(3))
        except ValueError:
            return True
        return int.from_bytes(modulus).bit_length() < self.rsa_bits


def _assembled(setting: str, defaults: Sequence[str], weaker: Sequence[str]) -> tuple[str, ...]:
    """Returns the list that a setting stands for. "+" adds to the defaults, "^" adds in front, and "-" removes."""
    patterns = list(filter(None, setting.lstrip("+-^").split(",")))
    if setting.startswith("-"):
        return tuple(name for name in defaults if not any(matches_pattern(name, pattern) for pattern in patterns))
    named: list[str] = []
    for pattern in patterns:
        has_wildcard = "*" in pattern or "?" in pattern
        named += (
            [name for name in (*defaults, *weaker) if matches_pattern(name, pattern)] if has_wildcard else [pattern]
        )
    whole = {"+": [*defaults, *named], "^": [*named, *defaults]}.get(setting[:1], named)
    return tuple(dict.fromkeys(whole))
