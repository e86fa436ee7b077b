"""What both transports provide: one login, and byte streams on it."""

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
# A server may take long over a login: it can be waiting for a tap on the user's phone.
DEAD_IN_LOGIN_SECONDS = 120


class Service(enum.Enum):
    SFTP = "sftp"
    SHELL = "sh"


class Connection(abc.ABC):
    """Made and used on the engine's loop."""

    transport: str  # in words

    def __init__(self, host: HostConfig, prompter: Prompter) -> None:
        self.host = host
        self.prompter = prompter
        self.on_close: Callable[[], None] = lambda: None
        self.closed = False
        self.accepted_keys: set[str] | None = None  # the fingerprints that the login took, where that is known
        self._hop = host.hops[0]  # the one that is being logged in to

    async def log_in(self, first: Service) -> None:
        """`first` is what will be opened first."""
        try:
            await self._log_in(first)
            await self.prompter.succeeded()
        except BaseException as error:
            self.close()
            if isinstance(error, ConnectError):
                error.site = self.host.site  # also when it was a jump host that failed
                on_the_way = error.step in (Step.NAME, Step.PORT)
                if (on_the_way and self._hop.jump) or (not on_the_way and self._hop is not self.host):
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
        """False if the link was lost, as opposed to the server ending a stream."""

    @abc.abstractmethod
    async def open(self, service: Service) -> ByteStream | None:
        """If the server refuses, the result is None, or a stream that ends at once."""

    @abc.abstractmethod
    def forwarding(self, guard: Guard) -> AbstractAsyncContextManager[ByteStream | None]:
        """A shell whose agent is `guard`."""
