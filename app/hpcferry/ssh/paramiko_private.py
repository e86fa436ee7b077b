"""Every use of paramiko's private parts. A test fails for each if paramiko changes."""

import contextlib
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import paramiko
from paramiko.agent import AgentSSH
from paramiko.common import cMSG_CHANNEL_WINDOW_ADJUST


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


class _Inlet:
    """Stands in for a channel's input buffer."""

    def __init__(self, channel: paramiko.Channel, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        self._channel, self._on_data, self.close = channel, on_data, on_end

    def feed(self, data: bytes) -> None:
        self._on_data(data)
        channel: Any = self._channel
        if credit := channel._check_add_window(len(data)):
            message = paramiko.Message()
            message.add_byte(cMSG_CHANNEL_WINDOW_ADJUST)
            message.add_int(channel.remote_chanid)
            message.add_int(credit)
            channel.transport._send_user_message(message)


def divert_input(channel: paramiko.Channel, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
    """Have the reader thread pass a channel's data straight on.

    Through `recv`, each packet is copied three more times and wakes one more thread.
    """
    channel.in_buffer = _Inlet(channel, on_data, on_end)  # type: ignore[assignment]
