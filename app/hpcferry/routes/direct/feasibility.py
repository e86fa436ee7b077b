"""Finding out whether one center can start a transfer with the other, and in which ways. No key is used for that."""

import dataclasses
import posixpath
import re
import secrets
from dataclasses import dataclass

from hpcferry.copy.one_pass import PassSteps
from hpcferry.endpoints.temporary import discard
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import SiteName
from hpcferry.model.jobs.direct import DirectOffer, Way
from hpcferry.model.text import shown
from hpcferry.routes.direct import issued_keys
from hpcferry.routes.direct.direct_log import DirectLog
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.direct.pair import Pair
from hpcferry.routes.rounds.record import Round
from hpcferry.routes.rounds.starter import Unsuitable, work_folder, work_folder_name
from hpcferry.ssh.direct import logs
from hpcferry.ssh.direct.scripts import Lanes, Peer
from hpcferry.ssh.direct.starter import InstalledTools, WorkFolder, installed_tools
from hpcferry.ssh.known_hosts import HostTrust
from hpcferry.system.tasks import all_of, in_batches, in_thread


@dataclass
class StarterSetup:
    """What is known about the starter, and the round that is being set up there."""

    pair: Pair
    record: Round
    folder: WorkFolder
    installed_tools: InstalledTools
    trust: HostTrust  # the trusted host keys of the other center
    lanes: Lanes

    async def write(self, contents: dict[bytes, bytes]) -> None:
        """Writes files into the work folder."""
        starter = self.pair.starter

        async def write_one(name: bytes) -> None:
            path = paths.join(self.folder.path, name)
            await discard(starter.files, path)
            await starter.files.write_small(path, contents[name])

        try:
            await in_batches(write_one, list(contents), 16)
        except FileError as error:
            raise Unsuitable(f"{starter.name} cannot keep the transfer's lists. {error.message}") from error

    async def write_ssh_config(self, way: Way) -> None:
        users_config = paths.join(self.installed_tools.home, b".ssh/config") if way is Way.SLURM else None
        await self.write({b"config": self.lanes.peer.config(users_config), b"known_hosts": self.trust.as_file()})


async def examine_starter(pair: Pair, tag: str) -> StarterSetup:
    """Checks that the starter has what a round needs, and returns the setup.

    Raises `Unsuitable`. Nothing is created at the starter yet.
    """
    starter, other = pair.starter, pair.other
    if not starter.site.outgoing_ssh:
        raise Unsuitable(f"{starter.name} allows no outgoing SSH, according to its settings.")
    if other.site.vpn and other.site.vpn.casefold() != starter.site.vpn.casefold():
        raise Unsuitable(f"{other.name} is behind the {other.site.vpn} VPN, so {starter.name} cannot reach it.")
    if not (shell := await starter.ssh.shell()):
        raise Unsuitable(f"{starter.name} has no shell to start a transfer from.")
    found = await installed_tools(shell)
    if "ssh" not in found.programs or found.programs.isdisjoint(("rsync", "sftp")) or not found.home.startswith(b"/"):
        raise Unsuitable(f"{starter.name} lacks ssh, a home folder, or both rsync and sftp.")
    host = other.ssh.connection.host
    trust = await in_thread(lambda: HostTrust(host))
    if not (trust.keys or trust.authorities):
        raise Unsuitable(f"The host key of {other.name} is not in known_hosts, so {starter.name} cannot be told it.")
    direct_host = other.site.direct_host
    address = SiteName.parse(direct_host) if direct_host else SiteName(host.hostname, port=host.port)
    peer = Peer(address.host, address.port or 22, address.user or host.user, trust.principal)
    if re.search(r'["\s]|^-', peer.hostname + peer.user + peer.key_alias):
        raise Unsuitable(f"The address of {other.name} cannot be written into an SSH config.")
    folder = paths.join(found.home, work_folder_name(tag))
    record = Round(pair.pushes, folder.decode("latin-1"), f"/tmp/hpcferry-{secrets.token_hex(8)}/s")
    old_suffix = Leftovers(pair.destination.files, tag).old_suffix
    lanes = Lanes(peer, pair.pushes, record.socket.encode(), found.rsync_quotes, b"", old_suffix)
    return StarterSetup(pair, record, await work_folder(starter.files, record), found, trust, lanes)


async def open_work_folder(setup: StarterSetup, log: DirectLog, last: Round | None) -> None:
    """Saves the new round's record, and creates its work folder at the starter.

    Until the new round begins, the record has the tool and the start time of the last round.
    """
    if last:
        setup.record = dataclasses.replace(setup.record, tool=last.tool, since=last.since)
    await log.save(setup.record)
    if not await setup.folder.make():
        raise Unsuitable(f"No folder can be made in your home at {setup.pair.starter.name}.")


async def offer_for(setup: StarterSetup, job: StoredJob, steps: PassSteps) -> DirectOffer:
    """Tests the connection from the starter to the other center, and returns which ways work. Raises `Unsuitable`."""
    pair, wanted = setup.pair, job.request.way
    obstacles = {}
    if (problem := await _slurm_obstacle(setup, wanted)) is not None:
        obstacles[Way.SLURM] = problem
    if wanted is not Way.SLURM and (problem := await _forwarding_obstacle(setup)):
        obstacles |= dict.fromkeys((Way.OWN_KEY, Way.SINGLE_PURPOSE_KEY), problem)
    if pair.other.ssh.connection.accepted_keys == set():
        obstacles.setdefault(Way.OWN_KEY, f"{pair.other.name} takes no key of yours, but a password or code.")
    may_want_new_key = Way.SINGLE_PURPOSE_KEY not in obstacles and wanted in (None, Way.SINGLE_PURPOSE_KEY)
    if may_want_new_key and (problem := await _new_key_obstacle(setup, job, steps)):
        obstacles[Way.SINGLE_PURPOSE_KEY] = problem
    if wanted in obstacles or len(obstacles) == len(Way):
        lead = "There can be no single-purpose key. " if wanted is Way.SINGLE_PURPOSE_KEY else ""
        raise Unsuitable(lead + obstacles[wanted or Way.OWN_KEY])
    if wanted:
        obstacles = {way: "Another way was chosen for this transfer." for way in Way if way is not wanted}
    without_shell = [center.name for center in (pair.starter, pair.other) if not await center.ssh.shell()]
    read_back = tuple(without_shell) if job.request.checksums else ()
    user = shown(setup.lanes.peer.user)
    return DirectOffer(pair.starter.name, pair.other.name, user, pair.pushes, obstacles, read_back)


async def _forwarding_obstacle(setup: StarterSetup) -> str:
    starter, other, peer = setup.pair.starter.name, setup.pair.other.name, setup.lanes.peer
    if not setup.pair.starter.site.agent_forwarding:
        return f"{starter} allows no agent forwarding, according to its settings."
    await setup.write_ssh_config(Way.OWN_KEY)
    attempt = await setup.folder.probe_peer(peer)
    methods = logs.methods_wanted(attempt.output)
    if attempt.worked or "publickey" in (methods or ()):
        return ""
    if methods is not None:
        return f"{other} wants a password or code from {starter}, and those never go to another center."
    if b"Host key verification failed" in attempt.output:
        return f"What answers {starter} at {shown(peer.hostname)} does not have the host key of {other}."
    return f"{starter} cannot reach {other}. {logs.error_summary(attempt.output)}"


async def _slurm_obstacle(setup: StarterSetup, wanted: Way | None) -> str | None:
    """Returns why Slurm cannot be used, or None if it can.

    The text is empty if Slurm was not tried because another way is wanted.
    """
    starter, other = setup.pair.starter, setup.pair.other
    if not starter.site.slurm_partition:
        return f"{starter.name} has no slurm_partition in its settings."
    if wanted not in (None, Way.SLURM):
        return ""
    if not setup.installed_tools.programs >= {"sbatch", "rsync"}:
        return f"{starter.name} has no sbatch, or no rsync."
    await setup.write_ssh_config(Way.SLURM)
    home = await other.files.resolve(b"~")
    attempt = await setup.folder.try_rsync(dataclasses.replace(setup.lanes, socket=b""), home)
    if not attempt.worked:
        return f"{starter.name} cannot run rsync at {other.name} by itself. {logs.error_summary(attempt.output, 3)}"
    return None


async def _new_key_obstacle(setup: StarterSetup, job: StoredJob, steps: PassSteps) -> str | None:
    """Returns why no single-purpose key can be used, or None if one can.

    The key would be confined to the folder at the other center that contains all of the job's files.
    """
    pair = setup.pair
    if "rsync" not in setup.installed_tools.programs:
        return f"{pair.starter.name} has no rsync."
    await steps.resolve(pair.source.files, pair.destination.files)
    request, folders = job.request, []
    entries = await all_of(map(pair.source.files.find, request.sources))
    for source, entry in zip(request.sources, entries, strict=True):
        path = request.target_of(source) if pair.pushes else source
        folders.append(path if entry and entry.kind is Kind.FOLDER else paths.parent(path))
    return await issued_keys.why_key_cannot_be_confined(pair.other, posixpath.commonpath(folders))
