"""Divides the channels of one login among the programs that use it.

A server grants only so many channels, usually ten. All programs therefore share the same few SFTP channels, and no
program ever waits for one. A shell cannot be shared, so the other channels are kept for shells.
"""

import asyncio
import contextlib
from collections.abc import Callable

from hpcferry.model.sites.ssh import MOST_CHANNELS
from hpcferry.ssh.connection import Connection, Service
from hpcferry.ssh.sharing.sftp_channel import SftpChannel
from hpcferry.ssh.sharing.streams import Inbox
from hpcferry.system.streams import ByteStream
from hpcferry.system.tasks import SharedTask, first_of

_USUAL_LIMIT = 10  # the default of sshd's MaxSessions
_DATA_CHANNELS = 4  # more would not make one TCP connection faster
_BROWSING_CHANNELS = 2  # so that a request that hangs, such as for a file on tape, does not stop the next program
_KEPT_FOR_SHELLS = 2  # for programs that come later
_GREETING_SECONDS = 20


class _Shell(Inbox):
    def __init__(self, user: object, on_change: Callable[["_Shell"], None], *, stays_open: bool) -> None:
        super().__init__()
        self.user = user
        self._on_change = on_change
        self._stays_open = stays_open
        self._server: ByteStream | None = None

    def use(self, server: ByteStream) -> None:
        self._server = server
        server.start(self.deliver, self._end_for_all)

    def write(self, data: bytes) -> None:
        if self._server and not self.ended:
            self._server.write(data)

    def close(self) -> None:
        if self._server and not (self.ended or self._stays_open):
            self._server.close()
        self._end_for_all()

    def _end_for_all(self) -> None:
        self._on_change(self)
        self.end()


class ChannelPool:
    """A *user* is any object that stands for one program. `most_channels` is the site's setting.

    The first channel of a login is never closed, because with the openssh transport that would end the login.
    """

    def __init__(self, connection: Connection, most_channels: int) -> None:
        self.connection = connection
        self._has_low_limit = most_channels < MOST_CHANNELS
        self._limit = most_channels if self._has_low_limit else max(most_channels, _USUAL_LIMIT)
        self._sftp: list[SftpChannel] = []
        self._shells: set[_Shell] = set()
        self._first: SftpChannel | _Shell | None = None

    async def open(self, service: Service, user: object) -> ByteStream | None:
        return await (self._open_sftp(user) if service is Service.SFTP else self._open_shell(user))

    def release(self, user: object) -> None:
        """Closes all streams of a user."""
        for shell in [shell for shell in self._shells if shell.user is user]:
            shell.close()
        for stream in [stream for channel in self._sftp for stream in channel.streams if stream.user is user]:
            stream.close()

    def end(self) -> None:
        """Ends all streams, after the login has ended."""
        for shell in list(self._shells):
            shell.close()
        for channel in list(self._sftp):
            channel.end()

    async def hear_from_server(self) -> None:
        """Waits until the server has answered, or the login has ended. With no SFTP channel, it returns at once."""
        if self._sftp:
            await first_of(channel.hear_from_server() for channel in self._sftp)

    @property
    def _free(self) -> int:
        return self._limit - len(self._sftp) - len(self._shells)

    @property
    def _spare(self) -> int:
        """The number of channels that are free once all data channels are open."""
        return self._free - (_DATA_CHANNELS - sum(channel.for_data for channel in self._sftp))

    @property
    def _has_plenty(self) -> bool:
        """Whether a channel is left for something that no program really needs."""
        return not self._has_low_limit and self._spare > _KEPT_FOR_SHELLS

    async def _open_sftp(self, user: object) -> ByteStream | None:
        """Returns a stream for browsing if the user has none, and otherwise a stream for data."""
        for_data = any(not channel.for_data for channel in self._channels_of(user))
        failed = None
        may_add = True
        while channel := self._choose(user, for_data=for_data, may_add=may_add):
            stream = channel.attach(user)
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(channel.settled.wait(), _GREETING_SECONDS)
            except BaseException:
                stream.close()
                raise
            if not channel.ended:
                return stream
            may_add = False
            if channel.was_granted and not for_data:
                failed = stream  # it holds what the server printed instead of starting SFTP
        return failed

    def _channels_of(self, user: object) -> list[SftpChannel]:
        return [channel for channel in self._sftp if any(stream.user is user for stream in channel.streams)]

    def _choose(self, user: object, *, for_data: bool, may_add: bool) -> SftpChannel | None:
        """Returns an idle channel, or else a new channel, or else the channel that has the least to do."""
        of_kind = [channel for channel in self._sftp if channel.for_data == for_data]
        own = self._channels_of(user)
        others = [channel for channel in of_kind if channel not in own]
        best = min(others, key=lambda channel: (channel.unanswered > 0, len(channel.streams)), default=None)
        is_idle = best and not (best.streams or best.unanswered)
        if is_idle or not (may_add and self._has_room_for_sftp(len(of_kind), for_data=for_data)):
            return best
        channel = SftpChannel(self.connection.open(Service.SFTP), self._sftp_changed, for_data=for_data)
        self._sftp.append(channel)
        self._first = self._first or channel
        return channel

    def _has_room_for_sftp(self, open_now: int, *, for_data: bool) -> bool:
        if not self._sftp:
            return True
        # ProFTPD parses all channels of a login in one buffer, and mixes up writes that arrive interleaved.
        if not any(channel.is_openssh for channel in self._sftp):
            return False
        if for_data:
            return self._free > 0 and open_now < min(_DATA_CHANNELS, max(1, self._limit - 2))
        if not open_now:
            return True
        return open_now < _BROWSING_CHANNELS and self._has_plenty

    def _sftp_changed(self, channel: SftpChannel) -> None:
        if channel.ended:
            self._sftp.remove(channel)
            self._close_if_lost()
        elif not channel.streams and channel is not self._first:
            channel.close()

    async def _open_shell(self, user: object) -> ByteStream | None:
        if self._has_low_limit:
            may_try = self._free > 0
        else:  # a user's first shell is always tried, because the server may grant more than is usual
            own_shells = sum(shell.user is user for shell in self._shells)
            # The second may be the channel that compresses, which makes a slow line several times as fast.
            may_try = self._has_plenty or not own_shells or (own_shells == 1 and self._spare > 1)
        if not may_try:
            return None
        shell = _Shell(user, self._shell_ended, stays_open=self._first is None)
        self._shells.add(shell)
        self._first = self._first or shell
        opening = SharedTask(self.connection.open(Service.SHELL))
        try:
            server = await opening.result()
        except BaseException:
            shell.close()
            opening.task.add_done_callback(lambda _: opening.abandon(lambda server: self._discard(shell, server)))
            raise
        if not server or shell.ended:
            self._discard(shell, server)
            shell.close()
            return None
        shell.use(server)
        return shell

    def _discard(self, shell: _Shell, server: ByteStream | None) -> None:
        if server and shell is not self._first:
            server.close()

    def _shell_ended(self, shell: _Shell) -> None:
        self._shells.discard(shell)
        self._close_if_lost()

    def _close_if_lost(self) -> None:
        """Closes a lost login before its streams end, so that their users know why they have ended."""
        if not self.connection.alive:
            self.connection.close()
