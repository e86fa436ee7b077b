"""The interface of both transports: one login, and byte streams that run over it."""

import abc
import enum
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from hpcferry.agent.wire import Bind
from hpcferry.model.errors import ConnectError
from hpcferry.model.sites.checks import Step
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.failures import LoginRefused
from hpcferry.ssh.prompter import Prompter, password_name
from hpcferry.system.streams import ByteStream

PROBE_AFTER_SECONDS = 5
DEAD_AFTER_SECONDS = 15
# A login can take a long time, because the server may wait for the user to confirm on their phone.
DEAD_IN_LOGIN_SECONDS = 120


class Service(enum.Enum):
    SFTP = "sftp"
    SHELL = "sh"


class AgentServer(Protocol):
    """Answers a center's requests for the agent: a guard, or what passes the requests on to a guard."""

    def serve(self, stream: ByteStream, first: Bind | None = None) -> None: ...


class Connection(abc.ABC):
    """One SSH login. It must be created and used on the engine's loop."""

    transport: str  # a description of the transport for the user

    def __init__(self, host: HostConfig, prompter: Prompter) -> None:
        self.host = host
        self.prompter = prompter
        self.on_close: Callable[[], None] = lambda: None
        self.closed = False
        self.login_seconds = 0.0
        # Fingerprints of the keys that the server accepted, or None if unknown.
        self.accepted_keys: set[str] | None = None
        self._hop = host.hops[0]  # the host whose login is in progress

    async def log_in(self, first: Service) -> None:
        """Logs in to the host. `first` is the service that the caller will open first."""
        start = time.monotonic()
        try:
            await self._log_in(first)
            self.login_seconds = time.monotonic() - start
            await self.prompter.succeeded()
        except BaseException as error:
            self.close()
            if isinstance(error, ConnectError):
                error.site = self.host.site  # name the site even if a jump host failed
                failed_to_reach = error.step in (Step.NAME, Step.PORT)
                if (failed_to_reach and self._hop.jump) or (not failed_to_reach and self._hop is not self.host):
                    error.step = Step.JUMP
            if isinstance(error, LoginRefused):
                await self.prompter.rejected(password_name(self._hop))
            raise

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._hang_up()
            self.on_close()

    @abc.abstractmethod
    async def _log_in(self, first: Service) -> None: ...

    @abc.abstractmethod
    def _hang_up(self) -> None: ...

    @property
    @abc.abstractmethod
    def alive(self) -> bool:
        """False if the connection was lost or closed. It stays true if the server only ended a stream."""

    @abc.abstractmethod
    async def open(self, service: Service) -> ByteStream | None:
        """Opens a stream to a service. If the server refuses, returns None or a stream that ends at once."""

    @property
    def forwards_over_a_new_login(self) -> bool:
        return False

    @abc.abstractmethod
    def forwarding(self, guard: AgentServer) -> AbstractAsyncContextManager[ByteStream | None]:
        """Opens a shell that has `guard` as its SSH agent."""
