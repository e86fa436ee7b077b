"""The shared logins, as one program sees them: it finds, uses, offers, lists and ends them."""

import contextlib
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from hpcferry.model.errors import LinkLost, LoginFailed, Refused
from hpcferry.model.events import Notice
from hpcferry.model.sites.logins import HeldBy, LoginState, SharedLogin
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown
from hpcferry.ssh.certificates import renew_if_needed
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.connect import connect
from hpcferry.ssh.connection import Connection, Service
from hpcferry.ssh.prompter import LoginServices, Prompter
from hpcferry.ssh.refused_sessions import raise_reason_for_refusal
from hpcferry.ssh.sharing import background, messages
from hpcferry.ssh.sharing.connections import GuestConnection, HeldConnection, SharedConnection
from hpcferry.ssh.sharing.contact import Contact, contact_all
from hpcferry.ssh.sharing.holder import Holder
from hpcferry.ssh.sharing.link import LinkClosed
from hpcferry.ssh.sharing.matching import login_key
from hpcferry.ssh.sharing.messages import Farewell
from hpcferry.ssh.sharing.reception import Reception
from hpcferry.ssh.sharing.records import Record, Records
from hpcferry.system.tasks import all_of, in_thread


class SharedLogins:
    """With `offers_logins`, other programs can use the logins that this program makes. Only the window does that."""

    def __init__(self, home: Path, *, offers_logins: bool = False) -> None:
        self._home = home
        self._records = Records(home)
        self._offers_logins = offers_logins
        self._receptions: dict[tuple[object, ...], Reception] = {}
        self._connections: weakref.WeakSet[SharedConnection] = weakref.WeakSet()
        self._warnings: set[str] = set()

    async def connect(self, site: SshSite, host: HostConfig, services: LoginServices, first: Service) -> Connection:
        """Returns a connection on a shared login if there is one for the host. Otherwise it logs in."""
        records = await in_thread(self._records.all)
        if not (records or self._offers_logins):
            return await connect(site, host, services, first)
        key = await in_thread(lambda: login_key(host))
        own = self._receptions.get(_own_key(key, site))
        if not (own and own.holder.is_connected):
            foreign = [record for record in records if not self._is_own(record)]
            if guest := await self._join_best(foreign, key, site, host, services, first):
                return guest
        if self._offers_logins:
            return await self._hold(key, site, host, services, first)
        return await connect(site, host, services, first)

    def _is_own(self, record: Record) -> bool:
        return any(reception.record == record for reception in self._receptions.values())

    def _warn_once(self, services: LoginServices, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            services.emit(Notice(None, message))

    # Using the logins of other programs

    async def _join_best(
        self, records: list[Record], key: str, site: SshSite, host: HostConfig, services: LoginServices, first: Service
    ) -> GuestConnection | None:
        """Prefers a login that is connected. Next it prefers one in the background, which outlasts the window."""
        fitting = [
            record
            for record in records
            if record.key == key or (record.version != messages.VERSION and record.address == host.address)
        ]
        async with contact_all(fitting, self._records) as contacts:
            usable = [answer for answer in contacts if answer.is_usable]
            usable.sort(key=lambda answer: (answer.state is LoginState.LOST, not answer.record.in_background))
            for answer in usable:
                with contextlib.suppress(LinkClosed):
                    guest = await self._join(answer, site, host, services, first)
                    contacts.remove(answer)
                    return guest
            for answer in contacts:
                if not answer.is_usable:
                    self._warn_once(services, f"{answer.obstacle} So this program logs in by itself.")
        return None

    async def _join(
        self, answer: Contact, site: SshSite, host: HostConfig, services: LoginServices, first: Service
    ) -> GuestConnection:
        if site.renew_command and answer.state is LoginState.LOST:
            await renew_if_needed(host, site.renew_command, Prompter(site.name, services))
        guest = GuestConnection(site.name, host, services, answer.link, answer.record)
        await guest.log_in(first)
        self._connections.add(guest)
        return guest

    def cut(self, site: str) -> None:
        """Closes the connections that this program uses for a site, also for the other programs that use them."""
        for connection in list(self._connections):
            if connection.site == site and not connection.closed:
                connection.cut()

    # Offering logins

    async def _hold(
        self, key: str, site: SshSite, host: HostConfig, services: LoginServices, first: Service
    ) -> Connection:
        reception = self._receptions.get(_own_key(key, site))
        if not reception or reception.closed.is_set():
            reception = Reception(Holder(site, host, services), self._records, HeldBy.WINDOW)
            self._receptions[_own_key(key, site)] = reception
        reception.holder.site = site
        reception.holder.host = host
        connection = HeldConnection(site.name, host, services, reception.holder)
        await connection.log_in(first)
        self._connections.add(connection)
        try:
            await reception.open(key)
            connection.record = reception.record
        except OSError as error:
            self._warn_once(
                services,
                f"Commands cannot use the window's logins: {shown(error.strerror or str(error))}. "
                "Set HPCFERRY_HOME to a private folder on this computer's own disk.",
            )
        except BaseException:
            connection.close()
            raise
        return connection

    async def keep(
        self, site: SshSite, host: HostConfig, services: LoginServices, first: Service, seconds: int
    ) -> SharedLogin:
        """Has a program in the background hold a login for so many seconds from now. It starts one if there is none."""
        key = await in_thread(lambda: login_key(host))

        def is_wanted(record: Record) -> bool:
            return record.key == key and record.in_background and record.version == messages.VERSION

        async def find() -> Contact | None:
            async with contact_all(await self._read(is_wanted), self._records) as contacts:
                if answer := next((answer for answer in contacts if answer.is_usable), None):
                    contacts.remove(answer)
                return answer

        answer = await find() or await background.start(self._home, site, host, find)
        try:
            with contextlib.closing(await self._join(answer, site, host, services, first)) as guest:
                if answer.until is None:
                    await _require_service(site, guest, services, first)
                until = time.time() + seconds
                await guest.keep_until(until)
        except LinkClosed:
            raise LinkLost(host.site, "The program in the background has ended.") from None
        finally:
            answer.link.close()
        return self._describe(Contact(answer.record, answer.link, LoginState.CONNECTED, until))

    # Listing and ending logins

    async def _read(self, is_meant: Callable[[Record], bool]) -> list[Record]:
        return [record for record in await in_thread(self._records.all) if is_meant(record)]

    def _using(self, record: Record) -> list[SharedConnection]:
        return [connection for connection in self._connections if connection.record == record and not connection.closed]

    async def find(self, is_meant: Callable[[Record], bool]) -> list[SharedLogin]:
        """Returns the logins that are meant, if they exist or will be made again."""
        async with contact_all(await self._read(is_meant), self._records) as contacts:
            return [self._describe(answer) for answer in contacts if answer.is_worth_listing]

    def _describe(self, answer: Contact) -> SharedLogin:
        record = answer.record
        return SharedLogin(
            id=record.id,
            site=shown(record.site),
            is_shell_host=record.is_shell_host,
            address=shown(record.address),
            held_by=record.held_by,
            process=record.process,
            state=answer.state,
            until=answer.until,
            users=answer.users,
            is_held_here=self._is_own(record),
            used_here_for=tuple(sorted(connection.site for connection in self._using(record))),
        )

    async def log_out(self, is_meant: Callable[[Record], bool]) -> list[SharedLogin]:
        """Ends the logins that are meant, and returns them. Raises `Refused` if a holder does not answer."""
        ended = []
        stuck = []
        async with contact_all(await self._read(is_meant), self._records) as contacts:
            for answer in contacts:
                login = self._describe(answer)
                for connection in self._using(answer.record):
                    if isinstance(connection, GuestConnection):
                        connection.expects_end = True
                if not await answer.log_out():
                    stuck.append(answer.record)
                elif answer.is_worth_listing:
                    ended.append(login)
        if stuck:
            raise Refused(
                f"The login to {shown(stuck[0].site)} was not ended, because its program does not answer.",
                f"End the process {stuck[0].process}.",
            )
        return ended

    async def close(self) -> None:
        for reception in self._receptions.values():
            reception.close(Farewell.QUIT)
        await all_of(reception.wait_until_told() for reception in self._receptions.values())


async def _require_service(site: SshSite, guest: GuestConnection, services: LoginServices, service: Service) -> None:
    """Raises `LoginFailed` if a new login is of no use, as when the account's password has expired."""
    stream = await guest.open(service)
    if stream and not stream.ended:
        return
    if service is Service.SFTP:
        await raise_reason_for_refusal(site, guest, services)
    lacking = "SFTP" if service is Service.SFTP else "shell"
    message = f"The login to {guest.host.site} worked, but it offers no {lacking}."
    raise LoginFailed(site.name, message, f"To find out why, run: hpcferry check {site.name}")


def _own_key(key: str, site: SshSite) -> tuple[object, ...]:
    """The window logs in anew after a change to these settings, so that the change takes effect and can be tested."""
    return key, site.transport, site.max_channels
