"""Making and checking SSH signatures (RFC 4253, 5656, 8332 and 8709)."""

import base64

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

from hpcferry.agent.key_format import Fields, kind_of, plain_key, string

_HASHES: dict[str, hashes.HashAlgorithm] = {
    "ssh-rsa": hashes.SHA1(),
    "rsa-sha2-256": hashes.SHA256(),
    "rsa-sha2-512": hashes.SHA512(),
    "ecdsa-sha2-nistp256": hashes.SHA256(),
    "ecdsa-sha2-nistp384": hashes.SHA384(),
    "ecdsa-sha2-nistp521": hashes.SHA512(),
}
_PRIVATE_FIELDS = {"ssh-ed25519": 2, "ssh-rsa": 6}  # ECDSA has three
_KINDS = ("ssh-ed25519", "ssh-rsa", *(name for name in _HASHES if name.startswith("ecdsa")))

_Private = ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


class Locked(Exception):
    """The key needs a passphrase."""


def verifies(blob: bytes, data: bytes, signature: bytes) -> bool:
    """Returns whether `signature` is a valid signature of `data`.

    `blob` is a public key or a certificate. Signatures that use SHA-1 are rejected.
    """
    blob = plain_key(blob)
    fields = Fields(signature)
    try:
        algorithm = fields.text()
        value = fields.string()
        if fields.rest or (kind := kind_of(blob)) not in _KINDS:
            return False
        key = formats.load_ssh_public_key(kind.encode() + b" " + base64.b64encode(blob))
        if isinstance(key, rsa.RSAPublicKey) and algorithm.startswith("rsa-"):
            key.verify(value.rjust((key.key_size + 7) // 8, b"\0"), data, padding.PKCS1v15(), _HASHES[algorithm])
        elif isinstance(key, ec.EllipticCurvePublicKey) and algorithm == kind:
            pair = Fields(value)
            encoded = utils.encode_dss_signature(int.from_bytes(pair.string()), int.from_bytes(pair.string()))
            key.verify(encoded, data, ec.ECDSA(_HASHES[kind]))
        elif isinstance(key, ed25519.Ed25519PublicKey) and algorithm == kind:
            key.verify(value, data)
        else:
            return False
    except (ValueError, KeyError, NotImplementedError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


class PrivateKey:
    """A private key that can sign. If `key` is not given, a new Ed25519 key is generated."""

    def __init__(self, key: _Private | None = None) -> None:
        self._key = key or ed25519.Ed25519PrivateKey.generate()
        self.public_line = self._key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
        self.blob = base64.b64decode(self.public_line.split()[1])

    @staticmethod
    def parse(text: str, passphrase: str | None) -> "PrivateKey | None":
        """Parses the text of a key file. Returns None if that fails, and raises `Locked` if a passphrase is needed."""
        load = formats.load_ssh_private_key if "BEGIN OPENSSH" in text else formats.load_pem_private_key
        try:
            key = load(text.encode(), passphrase.encode("utf-8", "surrogateescape") if passphrase else None)
            return PrivateKey(key) if isinstance(key, _Private) else None
        except TypeError as error:  # cryptography raises this when a passphrase is needed
            raise Locked from error
        except (ValueError, UnsupportedAlgorithm):
            return None

    def sign(self, data: bytes, algorithm: str) -> bytes | None:
        if isinstance(self._key, ed25519.Ed25519PrivateKey):
            value = self._key.sign(data)
        elif algorithm not in _HASHES:
            return None
        elif isinstance(self._key, rsa.RSAPrivateKey):
            value = self._key.sign(data, padding.PKCS1v15(), _HASHES[algorithm])
        else:
            pair = utils.decode_dss_signature(self._key.sign(data, ec.ECDSA(_HASHES[algorithm])))
            value = b"".join(string(number.to_bytes(number.bit_length() // 8 + 1)) for number in pair)
        return string(algorithm) + string(value)

    def for_agent(self) -> bytes:
        """Returns the key in the form that an agent accepts, which is the form used inside an OpenSSH key file."""
        file = self._key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption())
        outer = Fields(base64.b64decode(file.split(b"-----")[2]).removeprefix(b"openssh-key-v1\0"))
        outer.string()  # the cipher
        outer.string()  # the key derivation function
        outer.string()  # the options of that function
        outer.number()  # the number of keys
        outer.string()  # the public key
        inner = Fields(outer.string()[8:])
        return b"".join(string(inner.string()) for _ in range(1 + _PRIVATE_FIELDS.get(kind_of(self.blob), 3)))
