"""The algorithms that the builtin transport has, and that the SSH config allows."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.agent.key_format import CERTIFICATE_SUFFIX, kind_of, plain_key
from hpcferry.ssh.builtin.paramiko_private import ClientTransport
from hpcferry.ssh.config_algorithms import Algorithms

_RSA_SIGNATURES = ("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa")


@dataclass(frozen=True)
class Usable:
    ciphers: tuple[str, ...]
    macs: tuple[str, ...]
    key_exchanges: tuple[str, ...]
    host_keys: tuple[str, ...]

    @staticmethod
    def among(allowed: Algorithms) -> "Usable":
        wanted = (allowed.ciphers, allowed.macs, allowed.key_exchanges, allowed.host_keys)
        pairs = zip(wanted, ClientTransport.algorithms(), strict=True)
        return Usable(*(tuple(name for name in names if name in present) for names, present in pairs))

    @property
    def unmet_keyword(self) -> str | None:
        """The keyword of the SSH config that allows nothing which the builtin transport has."""
        lists = {
            "Ciphers": self.ciphers,
            "MACs": self.macs,
            "KexAlgorithms": self.key_exchanges,
            "HostKeyAlgorithms": self.host_keys,
        }
        return next((keyword for keyword, names in lists.items() if not names), None)


def signature_for(blob: bytes, allowed: Algorithms, at_server: Sequence[str]) -> tuple[str, str] | None:
    """Returns the signature algorithm for a user's key, and the name to put in the request.

    Returns None if the SSH config does not allow the key. `at_server` are the algorithms that the server has announced.
    """
    if (kind := kind_of(plain_key(blob))) != "ssh-rsa":
        return (kind, kind_of(blob)) if kind_of(blob) in allowed.user_keys else None
    suffix = "" if kind_of(blob) == kind else CERTIFICATE_SUFFIX
    signatures = {signature + suffix: signature for signature in _RSA_SIGNATURES}
    choices = [(signatures[name], name) for name in allowed.user_keys if name in signatures]
    if not choices or allowed.is_too_short(blob):
        return None
    # A server that announces nothing is old. It knows SHA-1, and perhaps SHA-256.
    return min(
        choices, key=lambda choice: (choice[0] not in (at_server or ["ssh-rsa"]), not at_server and "512" in choice[0])
    )
