"""Prepares a round for the mover: cuts the files into ranges, and puts the program and its plan at both sides."""

import functools
from collections.abc import Sequence

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.files.entries import Kind
from hpcferry.model.jobs.direct import share_out_in_ranges
from hpcferry.model.jobs.hop import Side
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog, by_hard_link
from hpcferry.routes.direct.leftovers import Leftovers
from hpcferry.routes.direct.setup import MoverPlace, StarterSetup, write_files
from hpcferry.routes.rounds.record import Round
from hpcferry.routes.rounds.starter import Unsuitable, needing_shell
from hpcferry.routes.sides import Sides
from hpcferry.ssh.direct import mover, scripts
from hpcferry.ssh.direct.starter import ShellGone, WorkFolder
from hpcferry.ssh.shell import quote
from hpcferry.system.shipped import resource
from hpcferry.system.tasks import all_of, in_thread

WORTH_COMPARING_BYTES = 1 << 20  # for a smaller file, asking what the destination has takes longer than sending it


class MoverRound:
    def __init__(self, setup: StarterSetup, log: DirectLog, files: list[DirectFile], most_lanes: int, tag: str) -> None:
        self._setup = setup
        self._log = log
        self._names = Leftovers(setup.pair.destination.files, tag)
        self._groups = by_hard_link(files)
        self._shares = share_out_in_ranges([first.entry.size for first, *_ in self._groups], most_lanes)
        self.lanes = 1 + max(max(share.lanes) for share in self._shares)

    async def write_to_both_sides(self, limit: float) -> None:
        setup = self._setup
        setup.record.side_folders = {side.value: place.folder.decode("latin-1") for side, place in setup.movers.items()}
        await self._log.save(setup.record)
        program, (for_sender, for_receiver) = await in_thread(
            lambda: (resource("mover.py").read_bytes(), self._plans())
        )
        contents = {
            Side.SOURCE: {mover.PROGRAM: program, mover.PLAN: for_sender, mover.LIMIT: b"%d" % limit},
            Side.DESTINATION: {mover.PROGRAM: program, mover.PLAN: for_receiver},
        }
        await all_of(self._write(place, contents[side]) for side, place in setup.movers.items())

    def _plans(self) -> tuple[bytes, bytes]:
        planned = []
        for group, share in zip(self._groups, self._shares, strict=True):
            first = group[0]
            names = [mover.Name(file.target, self._names.ranges_draft_of(file.target), file.old) for file in group]
            has_old_data = first.old is not None and first.old.kind is Kind.FILE and first.old.size > 0
            has_basis = first.entry.size >= WORTH_COMPARING_BYTES and (has_old_data or first.has_draft)
            planned.append(mover.PlannedFile(first.source, first.entry, names, has_basis, share))
        return mover.plans(planned, self.lanes, self._setup.old_suffix, follows_links=self._setup.follows_links)

    async def _write(self, place: MoverPlace, contents: dict[bytes, bytes]) -> None:
        with needing_shell(place.center.files):
            folder = await _folder_at(place.center.files, place.folder)
            if not await folder.make():
                raise Unsuitable(f"No folder can be made in your home folder at {place.center.name}.")
            await write_files(place.center, folder, contents)

    def lane_scripts(self, sockets: Sequence[Sequence[bytes]], *, is_forced: bool) -> dict[bytes, bytes]:
        """`sockets` has the logins of each target, if there are any. A forced command is told only the lane."""
        setup = self._setup

        def command(side: Side, lane: int) -> bytes:
            place = setup.movers[side]
            line = b"%s %d" % (place.command, lane)
            for target, logins in zip(setup.targets, sockets, strict=True):
                if target.center is place.center:
                    ssh = scripts.ssh_to(target.peer, logins[lane % len(logins)] if logins else b"")
                    return b"%s %s" % (ssh, b"%d" % lane if is_forced else quote(line))
            return line

        return {
            b"lane-%d" % lane: mover.lane_script(lane, command(Side.SOURCE, lane), command(Side.DESTINATION, lane))
            for lane in range(self.lanes)
        }


async def _folder_at(endpoint: Endpoint, path: bytes) -> WorkFolder:
    if not (endpoint.ssh and (shell := await endpoint.ssh.shell())):
        raise ShellGone
    return WorkFolder(shell, path, b"")


async def tell_limit(source: Endpoint, record: Round, limit: float) -> None:
    """Changes the speed limit of a running round."""
    with needing_shell(source):
        if path := record.side_folders.get(Side.SOURCE.value):
            await (await _folder_at(source, path.encode("latin-1"))).write({mover.LIMIT: b"%d" % limit})


async def remove_side_folder(record: Round, side: Side, endpoint: Endpoint) -> None:
    """Removes the mover from one side, if it is there. Lanes that are still running then stop."""
    if path := record.side_folders.get(side.value):
        with needing_shell(endpoint):
            await (await _folder_at(endpoint, path.encode("latin-1"))).remove()
        del record.side_folders[side.value]


async def remove_side_folders(sides: Sides, log: DirectLog, record: Round | None, *, log_in: bool) -> list[str]:
    """Removes the mover from both sides. Returns the names of the sites that were not reached."""
    if not (record and record.side_folders):
        return []

    async def remove_at(side: Side) -> list[str]:
        return await sides.if_in_reach(side, functools.partial(remove_side_folder, record, side), log_in=log_in)

    not_reached = await all_of(remove_at(Side(side)) for side in list(record.side_folders))
    await log.save(record)
    return [name for names in not_reached for name in names]
