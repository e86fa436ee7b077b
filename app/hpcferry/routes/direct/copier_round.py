"""Prepares a round for rsync or sftp, which send whole files. They serve where the mover cannot run."""

import dataclasses

from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.endpoints.attributes import set_what_is_possible
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.files import paths
from hpcferry.model.jobs.direct import Tool, share_out
from hpcferry.routes.direct.direct_log import DirectFile, DirectLog, by_hard_link
from hpcferry.routes.direct.leftovers import Leftovers, is_resumable
from hpcferry.routes.direct.setup import StarterSetup
from hpcferry.ssh.direct import scripts
from hpcferry.ssh.direct.scripts import Batch, Lanes, SftpUnit
from hpcferry.system.tasks import in_thread


class CopierRound:
    def __init__(self, setup: StarterSetup, log: DirectLog, files: list[DirectFile], tag: str) -> None:
        self._record = setup.record
        self._destination = setup.pair.destination.files
        self._log = log
        self._files = files
        self._tag = tag

    async def lane_files(self, tool: Tool, how: Lanes, most_lanes: int, limit: float) -> tuple[int, dict[bytes, bytes]]:
        """Returns the number of lanes, and their scripts and lists by name."""
        files = [file for file in self._files if tool is Tool.RSYNC or scripts.sftp_can_name(file.source, file.target)]
        lanes = await self._share_out(files, most_lanes)
        how = dataclasses.replace(how, limit=limit / len(lanes))
        self._record.targets = [] if tool is Tool.RSYNC else ["/"]
        contents: dict[bytes, bytes] = {}
        for lane, lane_files in enumerate(lanes):
            if tool is Tool.RSYNC:
                contents |= how.rsync(lane, self._batches(lane_files))
            else:
                contents |= how.sftp(lane, await self._parcels(lane_files))
        return len(lanes), contents

    async def time_at_destination(self) -> int:
        destination = self._destination
        folder = paths.parent(self._files[0].target)
        marker = paths.join(folder, temporary_name(self._tag))
        await SpaceCheck(destination, self._tag).guard(folder, lambda: destination.write_small(marker, b""))
        now = (await destination.stat(marker)).mtime
        await discard(destination, marker)
        return now

    async def _share_out(self, files: list[DirectFile], count: int) -> list[list[DirectFile]]:
        """The names of one file stay in one lane, so that rsync can link them."""
        groups = by_hard_link(files)
        chosen = await in_thread(lambda: share_out([first.entry.size for first, *_ in groups], count))
        lanes: list[list[DirectFile]] = [[] for _ in range(max(chosen, default=0) + 1)]
        for group, lane in zip(groups, chosen, strict=True):
            lanes[lane] += group
        self._log.assign((file, lane) for lane, lane_files in enumerate(lanes) for file in lane_files)
        return lanes

    def _batches(self, files: list[DirectFile]) -> list[Batch]:
        """Groups a lane's files into batches, with one run of rsync for each batch.

        A resumable batch gives its files their final names only when it ends, so it contains just one file.
        """
        names: dict[tuple[bytes, bytes, bool, bytes], list[bytes]] = {}
        for file in files:
            source = top_of(file.source, file.depth)
            target = top_of(file.target, file.depth)
            resumable_source = (file.same_file_as or file.source) if is_resumable(file) else b""
            below = names.setdefault((source, target, bool(file.old), resumable_source), [])
            if file.depth:
                below.append(file.source[len(source) :].lstrip(b"/"))
        targets = self._record.targets
        batches = []
        for (source, target, replaces, resumable_source), below in names.items():
            batches.append(Batch(len(targets), source, target, below, replaces, bool(resumable_source)))
            targets.append((paths.join(target, b"") if below else target).decode("latin-1"))
        return batches

    async def _parcels(self, files: list[DirectFile]) -> list[SftpUnit]:
        destination = self._destination
        parcels = []
        names = Leftovers(destination, self._tag)
        for file in files:
            draft = names.draft_of(file.target)
            begun = await destination.find(draft) if file.lane is not None else None
            if begun:  # the draft may have the source's read-only mode
                await set_what_is_possible(destination, draft, mode=0o600)
            parcels.append(SftpUnit(file.source, draft, file.target, file.entry.size, begun.size if begun else 0))
        return parcels


def top_of(path: bytes, depth: int) -> bytes:
    """Returns the path without its last `depth` names."""
    return path.rsplit(b"/", depth)[0] or b"/"
