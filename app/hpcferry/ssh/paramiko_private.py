"""Every use of paramiko's private parts. A test fails for each if paramiko changes."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import paramiko
from paramiko.agent import AgentSSH


class RekeySafeTransport(paramiko.Transport):
    """Hands the reader thread's own replies to another thread.

    paramiko makes channel messages wait for a key exchange to end. If the reader thread itself
    answers a channel close or a keepalive then, it waits for packets that only it can read.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._replies = ThreadPoolExecutor(1, "ssh-replies")

    def _send_user_message(self, data: paramiko.Message) -> None:
        send = super()._send_user_message  # type: ignore[misc]
        if threading.current_thread() is self:
            with contextlib.suppress(RuntimeError):  # already closed
                self._replies.submit(send, data)
        else:
            send(data)

    def close(self) -> None:
        super().close()
        self._replies.shutdown(wait=False, cancel_futures=True)


class AgentAt(AgentSSH):
    """An agent at a chosen socket, for IdentityAgent. paramiko's own class knows only $SSH_AUTH_SOCK."""

    def __init__(self, path: str) -> None:
        super().__init__()
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(path)
            self._connect(connection)  # type: ignore[attr-defined]
        except BaseException:
            connection.close()
            raise

    def close(self) -> None:
        self._close()  # type: ignore[attr-defined]
