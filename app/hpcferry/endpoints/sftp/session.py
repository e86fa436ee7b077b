"""The channels of one login: one for browsing, several for data, and a shell, as far as the server grants them."""

from collections.abc import Callable

from hpcferry.core.errors import LinkLost, LoginFailed
from hpcferry.core.tasks import Shared, all_of
from hpcferry.endpoints.base import Capacity
from hpcferry.endpoints.sftp.client import SftpClient
from hpcferry.ssh.connection import Connection
from hpcferry.ssh.shell import Shell

# OpenSSH takes 2 MiB per round trip on each channel; four fill a gigabit at 30 ms.
_DATA_CHANNELS = 4


class Session:
    def __init__(self, connection: Connection, first: SftpClient) -> None:
        self.site, self.address = connection.host.site, connection.host.address
        self.browsing = first
        self.data = [first]
        self.on_close: Callable[[], None] = lambda: None
        self.link_target_first: bool | None = None  # learned with the first link
        self._connection = connection
        self.all_clients = [first]
        self._widened: Shared[Capacity] | None = None
        self._shell: Shared[Shell | None] | None = None
        first.on_end = connection.close
        connection.on_close = self._ended

    @staticmethod
    async def open(connection: Connection) -> "Session":
        site = connection.host.site
        try:
            if not (first := await _open_client(connection)):
                raise LoginFailed(
                    site, f"The login to {site} worked, but it offers no SFTP.", "Use the center's transfer host."
                )
        except BaseException:
            connection.close()
            raise
        return Session(connection, first)

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def close(self) -> None:
        self._connection.close()

    def _ended(self) -> None:
        for client in self.all_clients:
            client.close()
        self.on_close()

    def widen(self) -> Shared[Capacity]:
        """Open the data channels, once. Until they are open, the first channel serves."""
        self._widened = self._widened or Shared(self._open_data_channels())
        return self._widened

    async def _open_data_channels(self) -> Capacity:
        async def add() -> None:
            try:
                client = await _open_client(self._connection)
            except LoginFailed:
                return  # a limit on processes, say; the channels we have still work
            if client:
                client.on_end = self.close
                self.all_clients.append(client)

        await all_of(add() for _ in range(_DATA_CHANNELS))
        if self.closed:
            raise LinkLost(self.site)
        # Browsing keeps its channel to itself unless that would cost the copy half its speed.
        self.data = self.all_clients[1:] if len(self.all_clients) > 2 else list(self.all_clients)
        # A copy within one site holds two handles for each file, and folders need some too.
        return Capacity(sum(max(1, min(256, client.max_handles // 3)) for client in self.data))

    async def shell(self) -> Shell | None:
        self._shell = self._shell or Shared(Shell.open(self._connection))
        return await self._shell.result()


async def _open_client(connection: Connection) -> SftpClient | None:
    if not (stream := await connection.open_sftp()):
        return None
    client = SftpClient(connection.host.site, stream)
    try:
        await client.start()
    except LoginFailed as error:
        if not connection.alive:
            raise LinkLost(client.site) from error
        raise
    if client.ended:
        raise LinkLost(client.site)
    return client
