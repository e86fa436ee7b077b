"""From an open wire to an encrypted session with a host whose key is trusted."""

import threading
from collections.abc import Callable

import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from hpcferry.core.errors import BadInput, LoginFailed, Unreachable
from hpcferry.core.questions import TrustHostKey
from hpcferry.core.text import shown
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.known_hosts import KnownHosts, Trust, fingerprint
from hpcferry.ssh.paramiko_private import RekeySafeTransport
from hpcferry.ssh.wire import BROKEN, CONNECT_SECONDS, Wire

_WINDOW = 16 << 20
_PACKET = 128 << 10
# Two logins that ask about the same new host would add it twice.
_known_hosts_lock = threading.Lock()

Trusts = Callable[[TrustHostKey], bool | None]


def new_transport(wire: Wire) -> paramiko.Transport:
    transport = RekeySafeTransport(wire, _WINDOW, _PACKET)
    transport.packetizer.REKEY_BYTES = 1 << 32  # each new key stalls the line; OpenSSH waits for 16 times as much
    transport.banner_timeout = transport.handshake_timeout = CONNECT_SECONDS
    transport.auth_timeout = None  # type: ignore[assignment]  # it would count the user's typing
    return transport


def shake_hands(transport: paramiko.Transport, wire: Wire, host: HostConfig, trusts: Trusts) -> None:
    known = _read_known_hosts(host)
    options = transport.get_security_options()
    options.ciphers = sorted(options.ciphers, key=lambda cipher: "gcm" not in cipher)
    # A host has several keys. Ask for a kind that is on record, or it would look changed.
    recorded = {key.key_type for key in known.keys}
    options.key_types = sorted(
        options.key_types, key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in recorded
    )
    try:
        transport.start_client(timeout=CONNECT_SECONDS)
        key = transport.get_remote_server_key()
    except IncompatiblePeer as error:
        raise LoginFailed(
            host.site, f"{host.site} offers no encryption that is safe to use.", "Tell the center.", shown(str(error))
        ) from error
    except BROKEN as error:
        raise Unreachable(
            host.site,
            f"{host.site} does not answer as an SSH server. {wire.complaint()}".strip(),
            "Check the port, your network, and whether this site needs its VPN.",
            shown(str(error)),
        ) from error
    _check_key(host, known, key.get_name(), key.asbytes(), trusts)


def _read_known_hosts(host: HostConfig) -> KnownHosts:
    try:
        return KnownHosts(host.known_hosts, host.known_as)
    except BadInput as error:
        raise LoginFailed(host.site, error.message, error.advice) from error


def _check_key(host: HostConfig, known: KnownHosts, key_type: str, blob: bytes, trusts: Trusts) -> None:
    trust, seen = known.judge(blob), fingerprint(blob)
    if trust is Trust.KNOWN:
        return
    if trust is Trust.REVOKED:
        raise LoginFailed(
            host.site,
            f"The host key of {host.site} is marked as revoked, so nothing was sent.",
            f"Tell the center that it presents {seen}.",
        )
    if trust is Trust.CHANGED:
        old = known.keys[0]
        raise LoginFailed(
            host.site,
            f"The host key of {host.site} has changed, so nothing was sent. Someone may be listening in.",
            f"If the center confirms the new key {seen}, delete line {old.line} of {shown(str(old.file))} "
            "and connect again.",
        )
    if not trusts(TrustHostKey(host.site, shown(host.known_as), key_type, seen)):
        raise LoginFailed(
            host.site,
            f"The host key of {host.site} is not known yet, and was not accepted.",
            f"Compare {seen} with the one that the center publishes, then accept it in a terminal or in the window.",
        )
    try:
        with _known_hosts_lock:
            if (known := _read_known_hosts(host)).judge(blob) is Trust.NEW:
                known.add(key_type, blob, hashed=host.hash_known_hosts)
    except OSError as error:
        raise LoginFailed(
            host.site,
            f"The host key cannot be saved in {shown(str(host.known_hosts[0]))}: {error.strerror}.",
            "Make that file writable.",
        ) from error
