"""Finding out whether one center can start a transfer with the other, and in which ways. No key is used for that."""

import dataclasses
import posixpath
import re
import secrets
from dataclasses import dataclass

from hpcferry.copy.items import Run
from hpcferry.copy.one_pass import resolve_request
from hpcferry.endpoints.temporary import discard, write_small
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import SiteName
from hpcferry.model.jobs.direct import DirectOffer, Way
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown
from hpcferry.routes.direct import issued_keys
from hpcferry.routes.direct.direct_log import DirectLog, Round
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.direct.pair import Pair, Unsuitable, work_folder, work_folder_name
from hpcferry.ssh.direct import logs
from hpcferry.ssh.direct.scripts import Lanes, Peer
from hpcferry.ssh.direct.starter import Equipment, WorkFolder, equipment
from hpcferry.ssh.known_hosts import HostTrust
from hpcferry.system.tasks import all_of, in_batches, in_thread


@dataclass
class StarterSetup:
    pair: Pair
    site: SshSite  # the starter
    record: Round
    folder: WorkFolder
    has: Equipment
    trust: HostTrust
    lanes: Lanes
    most_lanes: int

    async def write(self, files: dict[bytes, bytes]) -> None:
        async def one(name: bytes) -> None:
            await discard(self.pair.starter, path := paths.join(self.folder.path, name))
            await write_small(self.pair.starter, path, files[name])

        try:
            await in_batches(one, list(files), 16)
        except FileError as error:
            raise Unsuitable(f"{self.site.name} cannot keep the transfer's lists. {error.message}") from error

    async def configure(self, way: Way) -> None:
        own = paths.join(self.has.home, b".ssh/config") if way is Way.SLURM else None
        await self.write({b"config": self.lanes.peer.config(own), b"known_hosts": self.trust.as_file()})


async def examine_starter(run: Run, pair: Pair) -> StarterSetup:
    """Raises `Unsuitable`. Nothing is made at the starter yet."""
    site, other = await all_of(run.services.sites.named(side.label) for side in (pair.starter, pair.other))
    if not site.outgoing_ssh:
        raise Unsuitable(f"{site.name} allows no outgoing SSH, according to its settings.")
    if other.vpn and other.vpn.casefold() != site.vpn.casefold():
        raise Unsuitable(f"{other.name} is behind the {other.vpn} VPN, so {site.name} cannot reach it.")
    if not (shell := await pair.starter.session.shell()):
        raise Unsuitable(f"{site.name} has no shell to start a transfer from.")
    has = await equipment(shell)
    if "ssh" not in has.programs or has.programs.isdisjoint(("rsync", "sftp")) or not has.home.startswith(b"/"):
        raise Unsuitable(f"{site.name} lacks ssh, a home folder, or both rsync and sftp.")
    host = pair.other.session.connection.host
    trust = await in_thread(lambda: HostTrust(host))
    if not (trust.keys or trust.authorities):
        raise Unsuitable(f"The host key of {other.name} is not in known_hosts, so {site.name} cannot be told it.")
    there = SiteName.parse(other.direct_host) if other.direct_host else SiteName(host.hostname, port=host.port)
    peer = Peer(there.host, there.port or 22, there.user or host.user, trust.principal)
    if re.search(r'["\s]|^-', peer.hostname + peer.user + peer.key_alias):
        raise Unsuitable(f"The address of {other.name} cannot be written into an SSH config.")
    folder = paths.join(has.home, work_folder_name(run.tag))
    record = Round(pair.pushes, folder.decode("latin-1"), f"/tmp/hpcferry-{secrets.token_hex(8)}/s")
    socket = record.socket.encode()
    lanes = Lanes(peer, pair.pushes, socket, has.rsync_quotes, b"", Leftovers(run.destination, run.tag).old_suffix)
    most = other.max_channels if pair.other.session.browsing.is_openssh else 1
    return StarterSetup(pair, site, record, await work_folder(pair.starter, record), has, trust, lanes, most)


async def offer_for(run: Run, found: StarterSetup) -> DirectOffer:
    """Tries the way from the starter to the other side, in the work folder. Raises `Unsuitable`."""
    pair, wanted = found.pair, run.request.way
    obstacles = {}
    if (problem := await _slurm_obstacle(run, found, wanted)) is not None:
        obstacles[Way.SLURM] = problem
    if problem := "" if wanted is Way.SLURM else await _forwarding_obstacle(found):
        obstacles |= dict.fromkeys((Way.OWN_KEY, Way.SINGLE_PURPOSE_KEY), problem)
    if pair.other.session.connection.accepted_keys == set():
        obstacles.setdefault(Way.OWN_KEY, f"{pair.other.label} takes no key of yours, but a password or code.")
    if Way.SINGLE_PURPOSE_KEY not in obstacles and wanted in (None, Way.SINGLE_PURPOSE_KEY):
        lacking = "" if "rsync" in found.has.programs else f"{found.site.name} has no rsync."
        if problem := lacking or await issued_keys.obstacle(pair.other, await _expected_top(run, pair)):
            obstacles[Way.SINGLE_PURPOSE_KEY] = problem
    if wanted in obstacles or len(obstacles) == len(Way):
        lead = "There can be no single-purpose key. " if wanted is Way.SINGLE_PURPOSE_KEY else ""
        raise Unsuitable(lead + obstacles[wanted or Way.OWN_KEY])
    if wanted:
        obstacles = {way: "Another way was chosen for this transfer." for way in Way if way is not wanted}
    bare = [side.label for side in (pair.starter, pair.other) if not await side.session.shell()]
    user = shown(found.lanes.peer.user)
    return DirectOffer(
        found.site.name, pair.other.label, user, pair.pushes, obstacles, tuple(bare) * run.request.checksums
    )


async def open_work_folder(found: StarterSetup, log: DirectLog, last: Round | None) -> None:
    """Until the new round begins, the record still says how the last one went."""
    if last:
        found.record = dataclasses.replace(found.record, tool=last.tool, since=last.since)
    await log.save(found.record)
    if not await found.folder.make():
        raise Unsuitable(f"No folder can be made in your home at {found.site.name}.")


async def _forwarding_obstacle(found: StarterSetup) -> str:
    starter, other, peer = found.site.name, found.pair.other.label, found.lanes.peer
    if not found.site.agent_forwarding:
        return f"{starter} allows no agent forwarding, according to its settings."
    await found.configure(Way.OWN_KEY)
    attempt = await found.folder.knock(peer)
    methods = logs.methods_wanted(attempt.words)
    if attempt.worked or "publickey" in (methods or ()):
        return ""
    if methods is not None:
        return f"{other} wants a password or code from {starter}, and those never go to another center."
    if b"Host key verification failed" in attempt.words:
        return f"What answers {starter} at {shown(peer.hostname)} does not have the host key of {other}."
    return f"{starter} cannot reach {other}. {logs.last_words(attempt.words)}"


async def _slurm_obstacle(run: Run, found: StarterSetup, wanted: Way | None) -> str | None:
    starter = found.site.name
    if not found.site.slurm_partition:
        return f"{starter} has no slurm_partition in its settings."
    if wanted not in (None, Way.SLURM):
        return ""
    if not found.has.programs >= {"sbatch", "rsync"}:
        return f"{starter} has no sbatch, or no rsync."
    await found.configure(Way.SLURM)
    home = await found.pair.other.resolve(b"~")
    attempt = await found.folder.try_rsync(dataclasses.replace(found.lanes, socket=b""), home)
    if not attempt.worked:
        return f"{starter} cannot run rsync at {found.pair.other.label} by itself. {logs.last_words(attempt.words, 3)}"
    return None


async def _expected_top(run: Run, pair: Pair) -> bytes:
    """The folder at the other side that will hold all of the job's files."""
    await resolve_request(run)
    request, tops = run.request, []
    for source, entry in zip(request.sources, await all_of(map(run.source.find, request.sources)), strict=True):
        path = request.target_of(source) if pair.pushes else source
        tops.append(path if entry and entry.kind is Kind.FOLDER else paths.parent(path))
    return posixpath.commonpath(tops)
