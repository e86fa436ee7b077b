"""Finding out, while a job streams, whether one center could send to the other. No key is used, and nothing stays."""

import contextlib
from collections.abc import Sequence

from hpcferry.model.jobs.direct import LOGINS_TO_PROPOSE
from hpcferry.model.jobs.faster_route import DirectPath
from hpcferry.model.jobs.request import Request
from hpcferry.routes.direct.feasibility import login_obstacle, new_key_obstacle
from hpcferry.routes.direct.pair import Center, Pair
from hpcferry.routes.direct.setup import examine_starter
from hpcferry.routes.rounds.starter import Unsuitable
from hpcferry.ssh.direct import reach

_ROUND_TRIPS_IN_A_PROBE = 6
_FAR_SECONDS = 0.04  # from this round trip on, one login cannot fill a line of 1 Gbit/s


async def path_between_centers(
    source: Center, destination: Center, request: Request, tag: str, *, asked_for_codes: set[str]
) -> DirectPath | None:
    """Returns the path that the direct route would take, or None if it has none. May raise `ShellGone`.

    A Slurm job does not count, because only a login with the center's own key would show whether it works.
    """
    for pushes in (True, False):
        with contextlib.suppress(Unsuitable):
            return await try_pair(Pair(source, destination, pushes), [request], tag, asked_for_codes=asked_for_codes)
    return None


async def try_pair(pair: Pair, requests: Sequence[Request], tag: str, *, asked_for_codes: set[str]) -> DirectPath:
    """Returns the path from the pair's starter. Raises `Unsuitable` with the reason if there is none."""
    if not pair.starter.site.agent_forwarding:
        raise Unsuitable(f"{pair.starter.name} allows no agent forwarding, according to its settings.")
    if (other := pair.others[0]).site.name in asked_for_codes:  # It will want a code from a center too.
        raise Unsuitable(
            f"{other.name} wants a code at each login, and HPC Ferry never gives a code to another center."
        )
    setup = await examine_starter(pair, tag)
    [target] = setup.targets
    takes_no_own_key = target.center.ssh.connection.accepted_keys == set()
    for request in requests if takes_no_own_key else ():
        if obstacle := await new_key_obstacle(setup, target, request):
            raise Unsuitable(
                f"{other.name} accepts none of your keys, and a single-purpose key is not possible. {obstacle}"
            )
    shell = await pair.starter.ssh.shell()
    assert shell  # the starter has been examined through it
    reply = await reach.try_ssh(shell, target.peer, target.trust.as_file())
    if obstacle := login_obstacle(pair.starter.name, target, reply.output):
        raise Unsuitable(obstacle)
    round_trip = reply.seconds / _ROUND_TRIPS_IN_A_PROBE if reply.seconds and reply.seconds > 0 else None
    is_far = round_trip is not None and round_trip > _FAR_SECONDS
    connection = pair.starter.ssh.shell_connection
    return DirectPath(
        pair.starter.name,
        target.center.name,
        round_trip=round_trip,
        helpful_logins=min(target.most_logins, LOGINS_TO_PROPOSE) if is_far else 1,
        needs_new_login=connection.forwards_over_a_new_login and connection.prompter.has_asked,
        continues_files=bool(setup.movers),
    )
