"""An SSH server on loopback that accepts one user key and offers SFTP. It never runs a command."""

import contextlib
import socket
import threading
from pathlib import Path

import paramiko
from paramiko.common import AUTH_FAILED, AUTH_SUCCESSFUL, OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED, OPEN_SUCCEEDED

from hpcferry.demo.agent_requests import play_requests
from hpcferry.demo.sftp_server import SftpServer
from hpcferry.ssh.builtin.wire import BROKEN
from hpcferry.ssh.sftp_packets import Framer, Malformed


class SshServer:
    def __init__(
        self, root: Path, home: bytes, host_key: paramiko.PKey, user_key: paramiko.PKey, other_key: paramiko.PKey
    ) -> None:
        """`other_key` is the host key of the center that this one pretends to log in to."""
        self._host_key = host_key
        self._policy = _ServerPolicy(root, home, user_key, other_key)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._transports: list[paramiko.Transport] = []
        self._closing = self._out_of_reach = False
        self._acceptor = threading.Thread(target=self._accept, name="demo-accept", daemon=True)
        self._acceptor.start()

    def _accept(self) -> None:
        with self._listener:
            while not self._closing:
                connection, _ = self._listener.accept()
                if self._out_of_reach:
                    connection.close()
                    continue
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transport = paramiko.Transport(connection)
                transport.add_server_key(self._host_key)
                transport.start_server(threading.Event(), self._policy)
                self._transports.append(transport)

    def set_reachable(self, reachable: bool) -> None:
        self._out_of_reach = not reachable
        while self._transports and not reachable:
            self._transports.pop().close()

    def close(self) -> None:
        self._closing = True
        # A new connection is the only way to wake the thread in `accept` that works on every operating system.
        socket.create_connection(("127.0.0.1", self.port)).close()
        self._acceptor.join()
        for transport in self._transports:
            transport.close()
        for session in self._policy.sessions:
            session.join(5)  # no session may still be writing when the folders are removed


class _ServerPolicy(paramiko.ServerInterface):
    def __init__(self, root: Path, home: bytes, user_key: paramiko.PKey, other_key: paramiko.PKey) -> None:
        self._root = root
        self._home = home
        self._user_key = user_key
        self._other_key = other_key
        self._forwarded: set[paramiko.Channel] = set()
        self.sessions: list[threading.Thread] = []

    def get_allowed_auths(self, username: str) -> str:
        return "publickey"

    def check_auth_publickey(self, username: str, key: paramiko.PKey) -> int:
        return AUTH_SUCCESSFUL if key == self._user_key else AUTH_FAILED

    def check_channel_request(self, kind: str, chanid: int) -> int:
        return OPEN_SUCCEEDED if kind == "session" else OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

    def check_channel_subsystem_request(self, channel: paramiko.Channel, name: str) -> bool:
        if name == "sftp":
            session = threading.Thread(target=self._serve, args=(channel,), name="demo-sftp", daemon=True)
            session.start()
            self.sessions.append(session)
        return name == "sftp"

    def check_channel_forward_agent_request(self, channel: paramiko.Channel) -> bool:
        self._forwarded.add(channel)
        return True

    def check_channel_exec_request(self, channel: paramiko.Channel, command: bytes) -> bool:
        if channel not in self._forwarded:
            return False
        self._forwarded.remove(channel)
        threading.Thread(target=play_requests, args=(channel, self._other_key), name="demo-agent", daemon=True).start()
        return True

    def _serve(self, channel: paramiko.Channel) -> None:
        framer = Framer()
        server = SftpServer(self._root, self._home)
        with contextlib.suppress(*BROKEN, Malformed), contextlib.closing(server), channel:
            while data := channel.recv(1 << 24):
                for request in framer.feed(data):
                    channel.sendall(server.answer(request))
