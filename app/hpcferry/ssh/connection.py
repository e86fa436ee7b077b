"""The interface of both transports: one login, and byte streams that run over it."""

import abc
import enum
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from hpcferry.agent.guard import Guard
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


class Connection(abc.ABC):
    """One SSH login. It must be created and used on the engine's loop."""

    transport: str  # a description of the transport for the user

    def __init__(self, host: HostConfig, prompter: Prompter) -> None:
        self.host = host
        self.prompter = prompter
        self.on_close: Callable[[], None] = lambda: None
        self.closed = False
        # Fingerprints of the keys that the server accepted, or None if unknown.
        self.accepted_keys: set[str] | None = None
        self._hop = host.hops[0]  # the host whose login is in progress

    async def log_in(self, first: Service) -> None:
        """Logs in to the host. `first` is the service that the caller will open first."""
        try:
            await self._log_in(first)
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
    def forwarding(self, guard: Guard) -> AbstractAsyncContextManager[ByteStream | None]:
        """Opens a shell that has `guard` as its SSH agent."""
