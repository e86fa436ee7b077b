"""Speaking the agent protocol, as a center would."""

import socket

from hpcferry.agent.key_format import kind_of, string
from hpcferry.agent.signatures import PrivateKey
from hpcferry.agent.wire import Bind

FAILURE = 5
SUCCESS = 6
SIGNATURE = 14


def key_in(file):
    return PrivateKey.parse(file.read_text(), None)


def bind_to(host, session, *, forwarding=False):
    return Bind(host.blob, session, host.sign(session, "ssh-ed25519"), forwarding)


def login_data(key, session, user, host):
    method = "publickey" if host is None else "publickey-hostbound-v00@openssh.com"
    rest = string(kind_of(key)) + string(key) + (b"" if host is None else string(host))
    return string(session) + b"\x32" + string(user) + string("ssh-connection") + string(method) + b"\1" + rest


def sign_request(key, data):
    return b"\x0d" + string(key) + string(data) + bytes(4)


class Caller(socket.socket):
    def __init__(self, path):
        super().__init__(socket.AF_UNIX)
        self.settimeout(45)
        self.connect(str(path))

    def reply(self):
        """Reads a reply and returns its message type, or None if the guard has hung up."""
        size = int.from_bytes(self.recv(4, socket.MSG_WAITALL))
        return self.recv(size, socket.MSG_WAITALL)[0] if size else None

    def call(self, message):
        self.sendall(string(message))
        return self.reply()

    def ask_for_login(self, key, host, user, session=b"session"):
        """Sends a request to sign a login, and does not wait for the answer."""
        assert self.call(bind_to(host, session).encode()) == SUCCESS
        self.sendall(string(sign_request(key.blob, login_data(key.blob, session, user, host.blob))))
