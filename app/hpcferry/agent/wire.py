"""Parses the requests to an agent (RFC 9987, and OpenSSH's PROTOCOL.agent). No input causes an exception."""

import enum
from dataclasses import dataclass

from hpcferry.agent.key_format import CERTIFICATE_SUFFIX, Fields, kind_of, string

MAX_MESSAGE = 256 << 10
_BIND = b"session-bind@openssh.com"
_USERAUTH_REQUEST = 50
_HOST_BOUND = b"publickey-hostbound-v00@openssh.com"
_RSA_ALGORITHMS = ("ssh-rsa", "rsa-sha2-256", "rsa-sha2-512")
RSA_FLAGS = {"rsa-sha2-256": 2, "rsa-sha2-512": 4}


class MessageType(enum.IntEnum):
    FAILURE = 5
    SUCCESS = 6
    LIST = 11
    KEYS = 12
    SIGN = 13
    SIGNATURE = 14
    ADD = 17
    REMOVE = 18
    ADD_CONSTRAINED = 25
    EXTENSION = 27


_FORBIDDEN = {
    **dict.fromkeys((7, 17, 24, 25), "add a key to your agent"),
    **dict.fromkeys((8, 9, 18, 19, 21), "remove keys from your agent"),
    **dict.fromkeys((20, 26), "load a library into your agent"),
    **dict.fromkeys((22, 23), "lock or unlock your agent"),
}


@dataclass(frozen=True)
class ListKeys:
    pass


@dataclass(frozen=True)
class Bind:
    """A host's signature of a session id. It proves that the session is with the owner of that host key."""

    host_key: bytes
    session_id: bytes
    signature: bytes
    forwarding: bool  # true if the session only forwards the agent, and is not the target of the login

    def encode(self) -> bytes:
        parts = (_BIND, self.host_key, self.session_id, self.signature)
        return bytes([MessageType.EXTENSION]) + b"".join(map(string, parts)) + bytes([self.forwarding])


@dataclass(frozen=True)
class SignLogin:
    key: bytes
    data: bytes
    algorithm: str  # the signature algorithm
    session_id: bytes
    user: bytes
    host_key: bytes | None  # set if the signature is valid only for this host


@dataclass(frozen=True)
class UnsupportedRequest:
    """A harmless request that the guard does not support: for the list of extensions, or for SSH 1 keys."""


@dataclass(frozen=True)
class Forbidden:
    what: str  # the words that follow "asks to" in a message


Request = ListKeys | Bind | SignLogin | UnsupportedRequest | Forbidden


def parse(message: bytes) -> Request:
    """Parses one request. `message` does not include the length prefix."""
    fields = Fields(message)
    try:
        request = _parse(fields.number(1), fields)
        if fields.rest and not isinstance(request, Forbidden | UnsupportedRequest):
            raise ValueError
    except ValueError:
        return Forbidden("do something that cannot be read")
    return request


def _parse(kind: int, fields: Fields) -> Request:
    if kind == MessageType.LIST:
        return ListKeys()
    if kind == MessageType.SIGN:
        key = fields.string()
        data = fields.string()
        fields.number()  # the flags
        return _login_in(data, key) or Forbidden("sign something that is not an SSH login")
    name = fields.string() if kind == MessageType.EXTENSION else None
    if name == _BIND:
        return Bind(fields.string(), fields.string(), fields.string(), bool(fields.number(1)))
    if name == b"query" or kind == 1:
        return UnsupportedRequest()
    return Forbidden(_FORBIDDEN.get(kind, "use your agent for something other than a login"))


def _login_in(data: bytes, key: bytes) -> SignLogin | None:
    fields = Fields(data)
    try:
        session_id = fields.string()
        kind = fields.number(1)
        user = fields.string()
        service = fields.string()
        method = fields.string()
        signed = fields.number(1)
        algorithm = fields.text()
        named_key = fields.string()
        host_key = fields.string() if method == _HOST_BOUND else None
    except ValueError:
        return None
    is_login_request = kind == _USERAUTH_REQUEST and service == b"ssh-connection" and signed == 1
    is_well_formed = is_login_request and named_key == key and not fields.rest
    algorithm = algorithm.removesuffix(CERTIFICATE_SUFFIX)
    key_kind = kind_of(key).removesuffix(CERTIFICATE_SUFFIX)
    fits_key = algorithm in _RSA_ALGORITHMS if key_kind == "ssh-rsa" else algorithm == key_kind
    if is_well_formed and fits_key and method in (b"publickey", _HOST_BOUND) and 0 < len(session_id) <= 128:
        return SignLogin(key, data, algorithm, session_id, user, host_key)
    return None
