"""Finding out whether a center can start a transfer, and in which ways. No key is used for that."""

import posixpath
import time

from hpcferry.copy.one_pass import PassSteps
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.direct import LOGINS_TO_PROPOSE, DirectOffer, Way
from hpcferry.model.jobs.request import Request
from hpcferry.model.text import shown
from hpcferry.routes.direct import issued_keys
from hpcferry.routes.direct.setup import StarterSetup, Target
from hpcferry.routes.rounds.starter import Unsuitable
from hpcferry.ssh.direct import logs
from hpcferry.system.tasks import all_of, both

# A probe takes about six round trips. From 30 ms on, one login cannot fill a line of 1 Gbit/s.
_FAR_PROBE_SECONDS = 0.25


async def offer_for(setup: StarterSetup, job: StoredJob, steps: PassSteps) -> DirectOffer:
    """Tests the connections that the starter must make, and returns which ways work. Raises `Unsuitable`."""
    pair, wanted = setup.pair, job.request.way
    obstacles = {}
    if (problem := await _slurm_obstacle(setup, wanted)) is not None:
        obstacles[Way.SLURM] = problem

    async def forwarding_obstacles() -> list[str]:
        return [await _forwarding_obstacle(setup, target) for target in setup.targets if wanted is not Way.SLURM]

    async def new_key_obstacles() -> list[str | None]:
        if wanted not in (None, Way.SINGLE_PURPOSE_KEY):
            return []
        await steps.resolve(pair.source.files, pair.destination.files)
        return await all_of(new_key_obstacle(setup, target, job.request) for target in setup.targets)

    for_forwarding, for_new_key = await both(forwarding_obstacles(), new_key_obstacles())
    for problem in filter(None, for_forwarding):
        obstacles = dict.fromkeys((Way.OWN_KEY, Way.SINGLE_PURPOSE_KEY), problem) | obstacles
    for center in (target.center for target in setup.targets):
        if center.ssh.connection.accepted_keys == set():
            obstacles.setdefault(
                Way.OWN_KEY, f"{center.name} accepts none of your keys, and asks for a password or code."
            )
    for problem in filter(None, for_new_key):
        obstacles.setdefault(Way.SINGLE_PURPOSE_KEY, problem)
    if wanted in obstacles or len(obstacles) == len(Way):
        lead = "A single-purpose key is not possible. " if wanted is Way.SINGLE_PURPOSE_KEY else ""
        raise Unsuitable(lead + obstacles[wanted or Way.OWN_KEY])
    if wanted:
        obstacles = {way: "Another way to log in was chosen for this transfer." for way in Way if way is not wanted}
    without_shell = [center.name for center in (pair.source, pair.destination) if not await center.ssh.shell()]
    last = setup.targets[-1]
    most_logins = min(target.most_logins for target in setup.targets)
    is_far = any(target.probe_seconds > _FAR_PROBE_SECONDS for target in setup.targets)
    return DirectOffer(
        starter=pair.starter.name,
        other=last.center.name,
        user=shown(last.peer.user),
        pushes=pair.pushes,
        obstacles=obstacles,
        read_back=tuple(without_shell) if job.request.checksums else (),
        relays_from=pair.source.name if pair.via else "",
        most_logins=most_logins,
        helpful_logins=min(most_logins, LOGINS_TO_PROPOSE) if is_far else 1,
    )


async def _forwarding_obstacle(setup: StarterSetup, target: Target) -> str:
    starter, peer = setup.pair.starter.name, target.peer
    if not setup.pair.starter.site.agent_forwarding:
        return f"{starter} allows no agent forwarding, according to its settings."
    await setup.write_ssh_config(Way.OWN_KEY)
    began = time.monotonic()
    attempt = await setup.folder.probe_peer(peer)
    target.probe_seconds = time.monotonic() - began - setup.command_seconds
    return "" if attempt.worked else login_obstacle(starter, target, attempt.output)


def login_obstacle(starter: str, target: Target, output: bytes) -> str:
    """Returns what the output of a probe without a key shows against a login with a key, or empty text."""
    other, peer = target.center.name, target.peer
    methods = logs.methods_wanted(output)
    if "publickey" in (methods or ()):
        return ""
    if methods is not None:
        return f"{other} wants a password or code from {starter}, and HPC Ferry never gives those to another center."
    if b"Host key verification failed" in output:
        return f"The server that answers {starter} at {shown(peer.hostname)} does not have the host key of {other}."
    return f"{starter} cannot reach {other}. {logs.error_summary(output)}"


async def _slurm_obstacle(setup: StarterSetup, wanted: Way | None) -> str | None:
    """Returns why Slurm cannot be used, or None if it can.

    The text is empty if Slurm was not tried because another way is wanted.
    """
    starter, programs = setup.pair.starter, setup.installed_tools.programs
    if not starter.site.slurm_partition:
        return f"{starter.name} has no slurm_partition in its settings."
    if wanted not in (None, Way.SLURM):
        return ""
    if "sbatch" not in programs or not (setup.movers or "rsync" in programs):
        return f"{starter.name} has no sbatch, or no rsync."
    await setup.write_ssh_config(Way.SLURM)
    attempt = await setup.try_movers(setup.folder, with_logins=False)
    setup.slurm_runs_movers = attempt.worked
    other = setup.targets[0].center
    if not (attempt.worked or setup.pair.via):
        attempt = await setup.folder.try_rsync(setup.lanes(sockets=()), await other.files.resolve(b"~"))
    if not attempt.worked:
        others = " and ".join(target.center.name for target in setup.targets)
        what = "log in" if setup.pair.via else "run rsync"
        return f"{starter.name} cannot {what} at {others} by itself. {logs.error_summary(attempt.output, 3)}"
    return None


async def new_key_obstacle(setup: StarterSetup, target: Target, request: Request) -> str | None:
    """Returns why no single-purpose key can be used at the target, or None if one can.

    The key would be confined to the folder there that contains all of the job's files. The request's paths must be
    resolved.
    """
    pair = setup.pair
    if not setup.can_confine_to_movers:
        if pair.via:
            return f"{target.center.name} accepts the key on one host, but runs commands on another host."
        if "rsync" not in setup.installed_tools.programs:
            return f"{pair.starter.name} has no rsync."
    folders = []
    entries = await all_of(map(pair.source.files.find, request.sources))
    for source, entry in zip(request.sources, entries, strict=True):
        path = source if target.center is pair.source else request.target_of(source)
        folders.append(path if entry and entry.kind is Kind.FOLDER else paths.parent(path))
    folder = posixpath.commonpath(folders)
    return await issued_keys.why_key_cannot_be_confined(
        target.center, folder, needs_rrsync=not setup.can_confine_to_movers
    )
