"""Starts an encrypted session with a host, and checks that the host's key is trusted."""

import threading
from collections.abc import Callable

from paramiko.ssh_exception import IncompatiblePeer

from hpcferry.agent.key_format import CERTIFICATE_SUFFIX, fingerprint, kind_of, plain_key
from hpcferry.model.errors import BadInput, ConnectError, LoginFailed
from hpcferry.model.questions import TrustHostKey
from hpcferry.model.sites.checks import Step
from hpcferry.model.text import shown
from hpcferry.ssh import failures
from hpcferry.ssh.builtin.algorithms import Usable
from hpcferry.ssh.builtin.paramiko_private import ClientTransport
from hpcferry.ssh.builtin.wire import BROKEN, Wire
from hpcferry.ssh.config import CONNECT_SECONDS, HostConfig
from hpcferry.ssh.connection import DEAD_IN_LOGIN_SECONDS
from hpcferry.ssh.known_hosts import HostTrust

_WINDOW = 16 << 20
_PACKET = 128 << 10
# Two logins that ask about the same new host would add it twice.
_known_hosts_lock = threading.Lock()

Trusts = Callable[[TrustHostKey], bool | None]


def new_transport(wire: Wire) -> ClientTransport:
    transport = ClientTransport(wire, _WINDOW, _PACKET)
    # Each key exchange pauses the transfer; OpenSSH allows 16 times as many bytes.
    transport.packetizer.REKEY_BYTES = 1 << 32
    transport.handshake_timeout = CONNECT_SECONDS
    return transport


def shake_hands(transport: ClientTransport, wire: Wire, host: HostConfig, trusts: Trusts) -> None:
    known = _read_known_hosts(host)
    _offer_algorithms(transport, host, known)
    # A ProxyCommand may first ask the user for a login of its own.
    transport.banner_timeout = probe_timeout = DEAD_IN_LOGIN_SECONDS if host.proxy_command else host.probe_timeout
    try:
        transport.start_client(timeout=probe_timeout + CONNECT_SECONDS)
        transport.get_remote_server_key()
    except IncompatiblePeer as error:
        raise failures.NoCommonCipher(host, str(error)) from error
    except BROKEN as error:
        raise _why_no_session(transport, wire, host, str(error)) from error
    assert transport.first_proof
    _check_key(host, known, transport.first_proof[0], trusts)


def _offer_algorithms(transport: ClientTransport, host: HostConfig, known: HostTrust) -> None:
    usable = Usable.among(host.algorithms)
    if keyword := usable.unmet_keyword:
        raise failures.NoCommonCipher(host, f"the builtin transport has nothing that {keyword} allows")
    options = transport.get_security_options()
    options.ciphers = usable.ciphers
    options.digests = usable.macs
    options.kex = usable.key_exchanges
    recorded = {key.key_type for key in known.keys}

    def rank(name: str) -> tuple[bool, bool]:
        """A host has several keys. Ask for a type that is in known_hosts, or the key would seem to have changed."""
        kind = "ssh-rsa" if name.startswith("rsa-") else name.removesuffix(CERTIFICATE_SUFFIX)
        return name.endswith(CERTIFICATE_SUFFIX) != bool(known.authorities), kind not in recorded

    transport.host_key_types = tuple(sorted(usable.host_keys, key=rank))
    transport.use_compression(host.compression)
    if host.rekey_bytes:
        transport.packetizer.REKEY_BYTES = min(host.rekey_bytes, transport.packetizer.REKEY_BYTES)


def _why_no_session(transport: ClientTransport, wire: Wire, host: HostConfig, detail: str) -> ConnectError:
    if transport.farewell:
        return failures.turned_away(host, transport.farewell.decode(errors="replace"))
    if not transport.remote_version and (greeting := "\n".join(wire.first_lines).strip()):
        return failures.other_greeting(host, greeting)
    if transport.remote_version and not wire.ended:
        return failures.handshake_stalled(host, detail)
    return failures.no_ssh_there(host, wire.complaint(), detail)


def _read_known_hosts(host: HostConfig) -> HostTrust:
    try:
        return HostTrust(host)
    except BadInput as error:
        raise LoginFailed(host.site, error.message, error.advice, step=Step.HOST_KEY) from error


def _check_key(host: HostConfig, known: HostTrust, blob: bytes, trusts: Trusts) -> None:
    key = plain_key(blob)
    if known.is_revoked(blob):
        raise failures.key_revoked(host)
    if host.algorithms.is_too_short(blob):
        raise failures.key_too_short(host)
    if known.accepts(blob):
        return
    note = known.certificate_problem(blob)
    if known.own.keys:
        old = min(known.own.keys, key=lambda entry: entry.key_type != kind_of(key))
        raise failures.key_changed(host, fingerprint(key), str(old.file), old.line, note)
    if host.refuses_new_hosts:
        raise failures.new_key_forbidden(host, note)
    if not trusts(TrustHostKey(host.site, shown(host.known_as), shown(kind_of(key)), fingerprint(key))):
        raise failures.key_not_accepted(host, fingerprint(key), note)
    _add_key(host, key)


def _add_key(host: HostConfig, key: bytes) -> None:
    try:
        with _known_hosts_lock:
            if not (known := _read_known_hosts(host).own).keys:
                known.add(kind_of(key), key, hashed=host.hash_known_hosts)
    except OSError as error:
        raise LoginFailed(
            host.site,
            f"The host key cannot be saved in {shown(str(host.known_hosts[0]))}: {error.strerror}.",
            "Make that file writable.",
            step=Step.HOST_KEY,
        ) from error
