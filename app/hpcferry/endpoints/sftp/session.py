"""The channels to one site: one for browsing, several for data, shells, and one that compresses.

Their number stays within the limits of the site's settings and of the server.
"""

import asyncio
import contextlib
import dataclasses
import math
import time
from collections.abc import Callable

from hpcferry.endpoints.base import Capacity
from hpcferry.endpoints.sftp.client import SftpClient, SftpDidNotStart
from hpcferry.endpoints.sftp.compression import Compressors
from hpcferry.endpoints.sftp.more_logins import FAR_SECONDS, add_logins_that_gain
from hpcferry.endpoints.sftp.owners import KnownOwners
from hpcferry.endpoints.sftp.window import Window, Windows
from hpcferry.model.errors import ConnectError, KeyChanged, LinkLost, LoginFailed, TurnedAway, Unreachable
from hpcferry.model.events import Notice
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.ssh import MOST_CHANNELS, SshSite
from hpcferry.ssh import batches
from hpcferry.ssh.config import HostConfig, resolve
from hpcferry.ssh.connect import connect
from hpcferry.ssh.connection import Connection, Service
from hpcferry.ssh.idle_channels import ReopeningStream
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.refused_sessions import raise_reason_for_refusal
from hpcferry.ssh.sftp_packets import PacketType, string
from hpcferry.ssh.sharing.logins import SharedLogins
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import SharedTask, all_of, both, in_thread

# OpenSSH accepts 2 MiB per round trip on each channel. Four channels fill a gigabit link with a 30 ms round trip.
_DATA_CHANNELS = 4
_CHANNELS_PER_EXTRA_LOGIN = 2  # two channels fill one TCP window
_SECONDS_BETWEEN_LOGINS = 0.5  # centers block many logins in quick succession
_SECONDS_FOR_OTHER_VPN = 3
_THROTTLE_SECONDS = 3
QUICK_LOGIN_SECONDS = 1.5


class Session:
    def __init__(
        self,
        settings: SshSite,
        services: LoginServices,
        connection: Connection,
        first: SftpClient,
        shared: SharedLogins,
    ) -> None:
        self.site = settings.name
        self.address = connection.host.identity
        self.connection = self.shell_connection = connection
        self.browsing = first
        self.data = [first]
        self.all_clients = [first]
        self.owners = KnownOwners()
        self.windows = Windows(Window(), Window())
        self.nobody_browses = asyncio.Event()  # work on many small files waits for this, since it keeps the loop busy
        self.nobody_browses.set()
        self._data_connections = [connection]
        self.compressors = Compressors(self._data_connections, self._can_compress)
        self.on_close: Callable[[], None] = lambda: None
        self.link_target_first: bool | None = None  # found out when the first link is made
        self.shell_failure: ConnectError | None = None
        self.may_ask_for_shell = True
        self._shell_in_doubt_until = 0.0
        self.shell_is_elsewhere = bool(settings.shell_host)
        self._settings = settings
        self._services = services
        self._extra_connections: list[Connection] = []
        self._widened: SharedTask[Capacity] | None = None
        self._shell: SharedTask[Shell | None] | None = None
        self._gnu_shell: SharedTask[Shell | None] | None = None
        self._second_shell: SharedTask[Shell | None] | None = None
        self._adding_logins: SharedTask[None] | None = None
        self._shared = shared
        first.on_end = connection.close
        connection.on_close = self._ended

    @staticmethod
    async def open(settings: SshSite, host: HostConfig, services: LoginServices, shared: SharedLogins) -> "Session":
        connection = await shared.connect(settings, host, services, Service.SFTP)
        name = settings.name
        try:
            if not (first := await _open_client(connection)):
                raise LoginFailed(
                    name, f"The login to {name} worked, but it offers no SFTP.", "Use the center's transfer host."
                )
        except BaseException as error:
            with contextlib.closing(connection):
                if isinstance(error, SftpDidNotStart):
                    await raise_reason_for_refusal(settings, connection, services)
            if isinstance(error, ConnectError):
                error.step = Step.SFTP
            raise
        return Session(settings, services, connection, first, shared)

    @property
    def closed(self) -> bool:
        return self.connection.closed

    @property
    def is_openssh(self) -> bool:
        return self.browsing.is_openssh

    @property
    def shell_costs_nothing(self) -> bool:
        return self.is_openssh and not self.shell_is_elsewhere

    @property
    def round_trip(self) -> float:
        return min(client.quickest_reply for client in self.all_clients)

    @property
    def just_asked_for_shell(self) -> bool:
        """True while a request for a shell is pending, or has just failed. Some SFTP-only servers then hang up."""
        return time.monotonic() < self._shell_in_doubt_until

    @property
    def silent_seconds(self) -> float:
        return max(self.compressors.silent_seconds, *(client.silent_seconds for client in self.all_clients))

    def ask_about(self, path: bytes) -> None:
        """Sends a request that needs the server's disk, unless a request is already pending.

        The reply is ignored. Only `silent_seconds` shows whether it has arrived.
        """
        if not (self.data[0].ended or self.data[0].unanswered):
            self.data[0].request(PacketType.LSTAT, string(path))

    async def answers_within(self, seconds: float) -> bool:
        """Tests whether the server answers in time. If not, the session is closed unless other requests are pending.

        A change of network breaks a connection long before the break is noticed.
        """
        try:
            await asyncio.wait_for(self.browsing.request(PacketType.REALPATH, string(b"."), urgent=True), seconds)
        except TimeoutError:
            if sum(client.unanswered for client in self.all_clients) <= 1:
                self.close()
            return False
        except LinkLost:
            return False
        return True

    async def make_way(self) -> None:
        """Keeps less data under way for a few seconds, or until cancelled, so that a listing gets through quickly.

        This is needed because all channels queue in one TCP stream.
        """
        try:
            for window in self.windows.both:
                window.listings += 1
            self.nobody_browses.clear()
            await asyncio.sleep(_THROTTLE_SECONDS)
        finally:
            for window in self.windows.both:
                window.listings -= 1
            if not self.windows.reading.listings:
                self.nobody_browses.set()

    def close(self) -> None:
        self.connection.close()

    def _ended(self) -> None:
        if self._adding_logins:
            self._adding_logins.task.cancel()
        self.compressors.close()
        for client in self.all_clients:
            client.close()
        for connection in self._extra_connections:
            connection.close()
        self.on_close()

    async def _log_in_again(self, host: HostConfig, first: Service, *, silent: bool) -> Connection:
        if silent:  # a login that adds speed needs a TCP connection of its own
            connection = await connect(self._settings, host, self._services, first, silent=True)
        else:
            connection = await self._shared.connect(self._settings, host, self._services, first)
        self._extra_connections.append(connection)
        if self.closed:
            connection.close()
            raise LinkLost(self.site)
        return connection

    @property
    def _room_for_shell(self) -> bool:
        """True if a channel of this login is set aside for a shell.

        Without a shell, every byte is read back to verify it. That costs more time than one more data channel saves.
        """
        return self._settings.max_channels >= 3 and not self.shell_is_elsewhere

    def open_data_channels(self) -> SharedTask[Capacity]:
        """Opens the data channels on the first call. Until they are open, the first channel carries the data."""
        self._widened = self._widened or SharedTask(self._open_data_channels())
        return self._widened

    async def _add_channels(self, connection: Connection, count: int, *, use_for_data: bool = False) -> None:
        async def add() -> None:
            # The server may limit the number of channels or processes. The channels that are open still work.
            with contextlib.suppress(LoginFailed):
                if client := await _open_client(connection):
                    client.on_end = self.close
                    client.channels_in_window = count
                    self.all_clients.append(client)
                    if use_for_data:
                        self.data.append(client)

        await all_of(add() for _ in range(count))

    async def _open_data_channels(self) -> Capacity:
        # ProFTPD parses all channels of a login in one buffer, and mixes up writes that arrive interleaved.
        limit = self._settings.max_channels if self.browsing.is_openssh else 1
        first = self.connection
        reserved = 2 if self._room_for_shell else 1  # for browsing, and perhaps for the shell
        channels = min(_DATA_CHANNELS, limit - reserved)
        await both(self._add_channels(first, channels), self._time_round_trip())
        if self.closed:
            raise LinkLost(self.site)
        # The browsing channel also carries data only if there are fewer than two other channels.
        self.data = self.all_clients[1:] if len(self.all_clients) > 2 else list(self.all_clients)
        # A login counts as unattended only if it was quick. A slow one has waited for a tap on a security key or phone.
        unattended = not first.prompter.has_asked and first.login_seconds < QUICK_LOGIN_SECONDS + 25 * self.round_trip
        if unattended:
            self._adding_logins = SharedTask(self._add_logins_that_gain(min(_CHANNELS_PER_EXTRA_LOGIN, limit)))
        # A copy within one site needs two handles for each file, and folders need some too.
        files = max(1, min(256, (await self.browsing.limits.result()).handles // 3))
        return Capacity(files * len(self.data), self.round_trip > FAR_SECONDS)

    async def _time_round_trip(self) -> None:
        for _ in range(2):
            with contextlib.suppress(LinkLost):  # the server may have closed only this channel
                await self.browsing.request(PacketType.REALPATH, string(b"."), urgent=True)
        for window in self.windows.both:
            window.note_round_trip(self.round_trip)

    async def _add_logins_that_gain(self, channels: int) -> None:
        async def put_to_work(connection: Connection) -> None:
            await self._add_channels(connection, channels, use_for_data=True)
            self._data_connections.append(connection)
            for window in self.windows.both:
                window.logins = len(self._data_connections)

        async def add_logins(count: int) -> None:
            opening = []
            next_login_time = 0.0
            for _ in range(count):
                await asyncio.sleep(next_login_time - time.monotonic())
                next_login_time = time.monotonic() + _SECONDS_BETWEEN_LOGINS
                connection = await self._log_in_again(self.connection.host, Service.SFTP, silent=True)
                opening.append(SharedTask(put_to_work(connection)))
            await all_of(task.result() for task in opening)

        with contextlib.suppress(ConnectError):  # after one refusal, no more logins are tried
            most_logins = self._settings.max_connections
            await add_logins_that_gain(self.windows, most_logins, lambda: self.round_trip, add_logins)

    async def _can_compress(self) -> bool:
        has_room = self._settings.max_channels >= MOST_CHANNELS - 1
        return has_room and self.is_openssh and await self.gnu_shell() is not None

    async def gnu_shell(self) -> Shell | None:
        """Returns a shell on the transfer host itself, if that host has GNU's tools.

        A shell on another host would need another login, and would see changes to files only after a delay.
        """

        async def find() -> Shell | None:
            shell = None if self.shell_is_elsewhere else await self.shell()
            return shell if shell and await batches.has_gnu_tools(shell) else None

        self._gnu_shell = self._gnu_shell or SharedTask(find())
        return await self._gnu_shell.result()

    def second_shell(self) -> Shell | None:
        """Returns another shell beside the GNU shell, if it is ready. The first call begins to open it."""

        async def open_shell() -> Shell | None:
            with contextlib.suppress(LinkLost):
                return await Shell.open(self.connection)
            return None

        if self._settings.max_channels < MOST_CHANNELS:
            return None
        self._second_shell = self._second_shell or SharedTask(open_shell())
        shell = self._second_shell.task.result() if self._second_shell.task.done() else None
        return None if not shell or shell.has_ended else shell

    async def settle_shell(self) -> None:
        if self._second_shell and (second := await self._second_shell.result()):
            await second.run(b":")
        await self.compressors.settle()
        if self._gnu_shell and (shell := await self.gnu_shell()):  # only the GNU shell writes files
            await shell.run(b":")

    async def shell(self) -> Shell | None:
        self._shell = self._shell or SharedTask(self._open_shell())
        return await self._shell.result()

    async def _open_shell(self) -> Shell | None:
        if not self.shell_is_elsewhere:
            if not (self._room_for_shell and self.may_ask_for_shell):
                return None
            self._shell_in_doubt_until = math.inf
            shell = await Shell.open(self.connection)
            self._shell_in_doubt_until = 0 if shell else time.monotonic() + 3
            return shell
        try:
            host = await in_thread(lambda: resolve(self._settings.shell_site, self.connection.host.config))
            host = dataclasses.replace(host, site=f"{self.site}'s shell host")
            if self._settings.shell_vpn:
                host = host.with_probe_timeout(_SECONDS_FOR_OTHER_VPN)
            self.shell_connection = await self._log_in_again(host, Service.SHELL, silent=False)
            return await Shell.open(self.shell_connection)
        except ConnectError as error:
            may_be_off_vpn = isinstance(error, Unreachable | KeyChanged) and not isinstance(error, TurnedAway)
            if (vpn := self._settings.shell_vpn) and may_be_off_vpn:
                error = ConnectError(self.site, f"{self.site}'s shell host needs the {vpn} VPN.", detail=str(error))
            self.shell_failure = error
            self._services.emit(
                Notice(
                    None,
                    f"{error.message} Copies to {self.site} are verified by downloading them again, "
                    "which takes longer.",
                )
            )
            return None


async def _open_client(connection: Connection) -> SftpClient | None:
    if not (channel := await connection.open(Service.SFTP)):
        return None
    stream = ReopeningStream(connection, Service.SFTP, channel)
    client = SftpClient(connection.host.site, stream)
    stream.keep_alive = client.keep_alive
    stream.start_over = client.start_over
    try:
        await client.start()
    except LoginFailed as error:
        if not connection.alive:
            raise LinkLost(client.site) from error
        raise
    if client.ended:
        raise LinkLost(client.site)
    return client
