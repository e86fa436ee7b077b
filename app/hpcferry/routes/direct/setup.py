"""What is known about the sites of a round while it is being set up. The *targets* are where the starter logs in."""

import dataclasses
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpcferry.endpoints.temporary import discard
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.locations import SiteName
from hpcferry.model.jobs.direct import MOST_LOGINS, Way
from hpcferry.model.jobs.hop import Side
from hpcferry.model.sites.ssh import USUAL_CONNECTIONS
from hpcferry.routes.direct.direct_log import DirectLog
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.direct.pair import Center, Pair
from hpcferry.routes.rounds.record import Round
from hpcferry.routes.rounds.starter import Unsuitable, work_folder, work_folder_name
from hpcferry.ssh.direct import mover
from hpcferry.ssh.direct.scripts import Lanes, Peer
from hpcferry.ssh.direct.starter import Attempt, InstalledTools, WorkFolder, installed_tools
from hpcferry.ssh.known_hosts import HostTrust
from hpcferry.system.tasks import all_of, both, in_batches, in_thread

_MOST_BYTES_THROUGH_THE_SHELL = 128 << 10


@dataclass
class Target:
    center: Center
    peer: Peer
    trust: HostTrust
    probe_seconds: float = 0.0  # how long the starter took to get as far as the login

    @property
    def most_logins(self) -> int:
        """A site whose limit has been lowered keeps that limit."""
        allowed = self.center.site.max_connections
        return allowed if allowed < USUAL_CONNECTIONS else MOST_LOGINS


@dataclass(frozen=True)
class MoverPlace:
    """Where the mover runs at one side."""

    center: Center
    python: mover.Python
    folder: bytes

    @property
    def command(self) -> bytes:
        return mover.command(self.python, self.folder)


@dataclass
class StarterSetup:
    pair: Pair
    record: Round
    folder: WorkFolder
    installed_tools: InstalledTools
    targets: list[Target]
    movers: Mapping[Side, MoverPlace]  # empty unless both sides have Python
    old_suffix: bytes
    command_seconds: float = 0.0  # how long a trivial command at the starter takes
    slurm_runs_movers: bool = False
    _config_is_for_slurm: bool | None = None

    @property
    def can_confine_to_movers(self) -> bool:
        """A key's forced command cannot be tried beforehand, so Python must have been seen on the very host."""
        return bool(self.movers) and not any(target.center.ssh.shell_is_elsewhere for target in self.targets)

    @property
    def follows_links(self) -> bool:
        return self.pair.source.files.traits.shows_link_targets

    def sockets(self, target: Target, count: int) -> list[bytes]:
        """Returns the control socket of each login at a target. All begin with the socket in the round's record."""
        first = self.record.socket.encode() + target.peer.suffix
        return [first + b".%d" % number if number else first for number in range(count)]

    def lanes(self, sockets: Sequence[bytes], confined_to: bytes = b"") -> Lanes:
        quotes = self.installed_tools.rsync_quotes
        peer, pushes = self.targets[0].peer, self.pair.pushes
        follows_links = self.follows_links and (pushes or not confined_to)  # rrsync refuses to follow links
        return Lanes(peer, pushes, sockets, quotes, confined_to, self.old_suffix, follows_links=follows_links)

    async def write(self, contents: Mapping[bytes, bytes]) -> None:
        await write_files(self.pair.starter, self.folder, contents)

    async def write_ssh_config(self, way: Way) -> None:
        if self._config_is_for_slurm == (way is Way.SLURM):
            return
        users_config = paths.join(self.installed_tools.home, b".ssh/config") if way is Way.SLURM else None
        contents: dict[bytes, bytes] = {}
        for target in self.targets:
            peer = target.peer
            contents |= {peer.config_name: peer.config(users_config), peer.known_hosts_name: target.trust.as_file()}
        await self.write(contents)
        self._config_is_for_slurm = way is Way.SLURM

    async def try_movers(self, folder: WorkFolder, *, with_logins: bool) -> Attempt:
        """Tests whether the starter can run Python at each target. A transfer host may allow only rsync or sftp."""
        attempt = Attempt(False, b"")
        for target in self.targets if self.movers else ():
            python = next(place.python for place in self.movers.values() if place.center is target.center)
            socket = self.sockets(target, 1)[0] if with_logins else b""
            if not (attempt := await folder.try_python(target.peer, socket, python.path)).worked:
                break
        return attempt


async def write_files(center: Center, folder: WorkFolder, contents: Mapping[bytes, bytes]) -> None:
    """Writes private files into a folder. Small texts go through the shell, which takes a single round trip."""
    texts = {
        name: content
        for name, content in contents.items()
        if len(content) <= _MOST_BYTES_THROUGH_THE_SHELL and b"\0" not in content
    }

    async def write_one(name: bytes) -> None:
        path = paths.join(folder.path, name)
        await discard(center.files, path)
        await center.files.write_small(path, contents[name])

    try:
        attempt, _ = await both(folder.write(texts), in_batches(write_one, list(contents.keys() - texts.keys()), 16))
    except FileError as error:
        raise Unsuitable(f"{center.name} cannot store the transfer's lists of files. {error.message}") from error
    if not attempt.worked:
        raise Unsuitable(
            f"{center.name} cannot store the transfer's lists of files. Your home folder there may be full."
        )


async def examine_starter(pair: Pair, tag: str) -> StarterSetup:
    """Checks that the starter has what a round needs, and returns the setup.

    Raises `Unsuitable`. Nothing is created at the starter yet.
    """
    starter = pair.starter
    if not starter.site.outgoing_ssh:
        raise Unsuitable(f"{starter.name} allows no outgoing SSH, according to its settings.")
    for other in () if pair.via else pair.others:  # a third site is named because it reaches both
        if other.site.vpn and other.site.vpn.casefold() != starter.site.vpn.casefold():
            raise Unsuitable(f"{other.name} is behind the {other.site.vpn} VPN, so {starter.name} cannot reach it.")
    found, (at_source, at_destination) = await both(
        _tools_at(starter), both(_python_at(pair.source), _python_at(pair.destination))
    )
    has_python = bool(at_source and at_destination)
    has_a_tool = has_python or not found.programs.isdisjoint(("rsync", "sftp"))
    if "ssh" not in found.programs or not has_a_tool or not found.home.startswith(b"/"):
        raise Unsuitable(f"{starter.name} lacks ssh, a home folder, or both rsync and sftp.")
    if pair.via and not has_python:
        lacking = pair.destination if at_source else pair.source
        raise Unsuitable(
            f"{lacking.name} has no shell with Python 3.6 or newer, which a third site needs at both sides."
        )
    targets = await all_of(_target(starter, other, number) for number, other in enumerate(pair.others))
    folder = paths.join(found.home, work_folder_name(tag))
    record = Round(pair.pushes, folder.decode("latin-1"), f"/tmp/hpcferry-{secrets.token_hex(8)}/s")
    if pair.via:
        record.via, record.via_address = starter.name, starter.ssh.address

    def place(center: Center, python: mover.Python) -> MoverPlace:
        # Each round has new folders, so that a lane or a key of an earlier round can never reach this round's plan.
        name = b"%s-%s" % (work_folder_name(tag), secrets.token_hex(6).encode())
        return MoverPlace(center, python, paths.join(python.home, name))

    movers = {}
    if at_source and at_destination:
        movers[Side.SOURCE] = place(pair.source, at_source)
        movers[Side.DESTINATION] = place(pair.destination, at_destination)
    old_suffix = Leftovers(pair.destination.files, tag).old_suffix
    return StarterSetup(pair, record, await work_folder(starter.files, record), found, targets, movers, old_suffix)


async def _tools_at(starter: Center) -> InstalledTools:
    if not (shell := await starter.ssh.shell()):
        raise Unsuitable(f"{starter.name} has no shell to start a transfer from.")
    return await installed_tools(shell)


async def _python_at(center: Center) -> mover.Python | None:
    shell = await center.ssh.shell()
    return await mover.find_python(shell) if shell else None


async def _target(starter: Center, other: Center, number: int) -> Target:
    host = other.ssh.connection.host
    trust = await in_thread(lambda: HostTrust(host))
    if not (trust.keys or trust.authorities):
        raise Unsuitable(
            f"The host key of {other.name} is not in known_hosts, so it cannot be passed to {starter.name}."
        )
    direct_host = other.site.direct_host
    address = SiteName.parse(direct_host) if direct_host else SiteName(host.hostname, port=host.port)
    suffix = b"-second" if number else b""
    variables = host.chosen_variables()
    if any("\n" in name + value for name, value in variables):
        raise Unsuitable(f"A variable that your SSH config sends to {other.name} has a line break.")
    peer = Peer(address.host, address.port or 22, address.user or host.user, trust.principal, suffix, variables)
    if re.search(r'["\s]|^-', peer.hostname + peer.user + peer.key_alias):
        raise Unsuitable(f"The address of {other.name} cannot be written into an SSH config.")
    return Target(other, peer, trust)


async def open_work_folder(setup: StarterSetup, log: DirectLog, last: Round | None) -> None:
    """Saves the new round's record, and creates its work folder at the starter.

    Until the new round begins, the record has the tool and the start time of the last round.
    """
    if last:
        setup.record = dataclasses.replace(setup.record, tool=last.tool, since=last.since)
    await log.save(setup.record)
    began = time.monotonic()
    if not await setup.folder.make():
        raise Unsuitable(f"No folder can be made in your home folder at {setup.pair.starter.name}.")
    setup.command_seconds = time.monotonic() - began
