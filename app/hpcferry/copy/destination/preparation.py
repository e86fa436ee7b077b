"""Getting the destination ready for a pass: recognizing it, making it, marking it, and trying it out."""

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Mapping, Sequence

from hpcferry.copy.destination.destination import Destination
from hpcferry.copy.destination.folders import list_copy
from hpcferry.copy.destination.leftovers import clean_up
from hpcferry.copy.gate.remove_at_destination import remove_if_empty
from hpcferry.copy.gate.replacing import recover_asides
from hpcferry.copy.source.base import PassSource
from hpcferry.journal.job_log import FolderRecord
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import Declined, Denied, FileError, FolderGone, NameTaken, OutOfSpace, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Request
from hpcferry.model.questions import Asker, UpdateEarlierCopy, WriteInPlace
from hpcferry.system.tasks import SharedTask, all_of, both


class Preparation:
    """Prepares the destination for one pass. `named` has the job's sources that are to be sent, by path."""

    def __init__(
        self, job: StoredJob, source: PassSource, destination: Destination, named: Mapping[bytes, Entry], asker: Asker
    ) -> None:
        self._job = job
        self._log = job.log
        self._folder = job.request.destination.path
        self._source = source
        self._destination = destination
        self._endpoint = destination.endpoint
        self._named = named
        self._asker = asker

    @contextlib.asynccontextmanager
    async def writing(self, missing: list[bytes]) -> AsyncIterator[dict[bytes, Entry]]:
        """Prepares the destination folder, and yields its listing. If the job is refused, removes what it has made."""
        destination = self._destination
        await destination.known_folder.recognize(self._job.request, missing)
        if missing and await self._has_moved_files_there():
            raise FolderGone(self._endpoint.label, self._folder, "has gone, with files that were moved there")
        if destination.is_resumed:
            await self._endpoint.settle()
            await recover_asides(self._endpoint, self._log)
        to_make = missing if self._named else []
        self._job.mark_begun()
        try:
            earlier = self._log.folders.get(self._folder)
            is_accepted = bool(missing and earlier and earlier.accepted and self._endpoint.traits.implies_folders)
            await destination.note_open(self._folder, FolderRecord(made=False, mtime=0, accepted=is_accepted))
            yield await self._get_ready(to_make) if self._named else {}
            await destination.known_folder.remove_marker()
        except OutOfSpace:
            await destination.space.finish_trials()
            raise
        except (Refused, Declined, FileError):
            await clean_up(self._endpoint, self._log, destination.tag)
            for made in reversed(to_make):
                await remove_if_empty(self._endpoint, made)
            self._log.known.forget_destination()
            raise

    async def _has_moved_files_there(self) -> bool:
        earlier = self._log.folders.get(self._folder)
        files_moved, _ = await self._log.outcomes.moved_so_far()
        return earlier is not None and not earlier.accepted and files_moved > 0

    async def _get_ready(self, missing: list[bytes]) -> dict[bytes, Entry]:
        """Makes, marks and tries out the destination folder, and returns its listing.

        Independent steps run at the same time, because each step costs round trips.
        """
        destination = self._destination
        nearest = paths.parent(missing[0]) if missing else self._folder
        forbidden, merged_into = await both(
            self._endpoint.forbidden_in(nearest, destination.tag), self._only_folder_merged_into(missing)
        )
        await self._require_allowed(forbidden)
        await self._make_folders(missing)
        # The trials run in a separate task that is not cancelled, so that they can always remove their files.
        trials = SharedTask(self._try_out([] if "deleting" in forbidden else [*merged_into, self._folder]))
        present: dict[bytes, Entry] = {}
        try:
            if missing or destination.is_resumed:
                marker = await self._put_marker()
            else:
                marker, present = await both(self._put_marker(), self._list())
        except (Refused, FileError, OutOfSpace):
            await trials.result()
            raise
        await self._require_allowed(await trials.result())
        destination.rules = dataclasses.replace(destination.rules, in_place=self._job.request.in_place)
        if destination.is_resumed and not missing:  # this listing removes leftovers, so the trials must be over
            present = await self._list(keep=paths.basename(marker))
        # A marker is required unless every source is merged into an existing folder, which gets its own marker.
        if not marker and len(self._merged_names(present)) < len(self._named):
            raise Refused(f"You may not write to {self._job.request.destination}.", "Choose another folder.")
        await self._offer_update(present)
        return present

    async def _make_folders(self, missing: list[bytes]) -> None:
        if not (folders := self._endpoint.folders):
            return
        for path in missing:
            try:
                await self._destination.space.guard(paths.parent(path), functools.partial(folders.make_folder, path))
            except NameTaken:  # another job may have been faster
                if (await self._endpoint.stat(path)).kind is not Kind.FOLDER:
                    raise

    async def _put_marker(self) -> bytes:
        """Puts a marker file into the destination folder. Returns its path, or b"" if writing there is denied.

        The marker remains during the walk. The walk stops if it finds the marker at the source, or if the marker
        vanishes.
        """
        try:
            marker = await self._destination.overlap_proof(self._source.files).for_destination_folder(self._named)
        except Denied:
            marker = b""
        self._destination.known_folder.watch(marker)
        return marker

    async def _list(self, keep: bytes = b"") -> dict[bytes, Entry]:
        return await list_destination_folder(self._job.request, self._named, self._source, self._destination, keep)

    # Trying it out

    async def _only_folder_merged_into(self, missing: list[bytes]) -> list[bytes]:
        """Returns a list with the path of the source's copy, if the only source is a folder whose copy exists.

        Otherwise, returns an empty list. The trials should run in that copy, because it may be on a separate disk, such
        as a memory stick.
        """
        if missing or len(self._named) != 1:
            return []
        [(path, entry)] = self._named.items()
        target = self._job.request.target_of(path)
        with contextlib.suppress(FileError):
            if entry.kind is Kind.FOLDER and (await self._endpoint.stat(target)).kind is Kind.FOLDER:
                return [target]
        return []

    async def _try_out(self, folders: list[bytes]) -> Sequence[str]:
        """Finds the manners of the first folder that can be written to. Returns what turned out to be forbidden."""
        destination = self._destination
        for folder in folders:
            if result := await self._endpoint.try_out(folder, destination.tag):
                destination.rules = dataclasses.replace(destination.rules, manners=result.manners)
                destination.times.note_manners(self._folder, result.manners)
                return result.forbidden
        return ()

    async def _require_allowed(self, forbidden: Sequence[str]) -> None:
        if not forbidden:
            return
        request = self._job.request
        reason = f"{self._endpoint.label} does not allow {' or '.join(forbidden)} files."
        if not request.in_place:
            if not (request.may_offer_in_place and await self._asker.ask(WriteInPlace(reason))):
                raise Refused(
                    f"{reason} HPC Ferry needs that to give each file its name only when it is complete. "
                    "Nothing was sent.",
                    "You can copy with --in-place. An interrupted file then lies incomplete under its final name.",
                )
            self._job.store_answer(in_place=True)
        if "deleting" in forbidden:
            self._destination.warn(f"{reason} A few tiny files named .hpcferry-… therefore stay there.")

    # Folders that are there already

    def _merged_names(self, present: dict[bytes, Entry]) -> tuple[bytes, ...]:
        name_of = self._job.request.name_of
        names = (name_of(path) for path, entry in self._named.items() if entry.kind is Kind.FOLDER)
        return tuple(name for name in names if name in present and present[name].kind is Kind.FOLDER)

    async def _offer_update(self, present: dict[bytes, Entry]) -> None:
        request = self._job.request
        if not request.offer_update:
            return
        policy: OnConflict | None = request.on_conflict
        if merged := self._merged_names(present):
            policy = await self._asker.ask(UpdateEarlierCopy(merged, request.destination))
        if not policy:
            raise Declined
        self._job.store_answer(on_conflict=policy, offer_update=False)


async def list_destination_folder(
    request: Request, named: Mapping[bytes, Entry], source: PassSource, destination: Destination, keep: bytes = b""
) -> dict[bytes, Entry]:
    """Returns the entries of the destination folder. If listing is denied, looks up each source's name instead.

    A listing is better, because only a listing distinguishes `Run.log` from `run.log` on a disk that ignores case.
    """
    # A conflict that is settled by another name compares the source with the files that have such names.
    wanted = None if request.on_conflict is OnConflict.RENAME else set(map(request.name_of, named))
    try:
        return await list_copy(request.destination.path, source, destination, keep, wanted=wanted)
    except Denied:  # a drop box may be written to, but not listed
        found = await all_of(destination.endpoint.find(request.target_of(path)) for path in named)
        return {entry.name: entry for entry in found if entry}
