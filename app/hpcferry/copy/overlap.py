"""Proves that a source folder and a destination folder are not the same folder, and not nested.

Hosts that share a disk often mount it under different paths, so paths alone prove nothing. Instead, one side puts a
marker file with a random name into its folder. The other side then checks that it cannot see that marker in its own
folders. The two steps can be hours apart, so the proof also works between VPNs.
"""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hpcferry.copy.destination.space import SpaceCheck
from hpcferry.endpoints.base import Endpoint, Readable
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import Denied, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Request
from hpcferry.system.tasks import all_of


@dataclass(frozen=True)
class Overlap:
    """The relation between the folder with the marker and a folder of the other side."""

    relation: str  # the words between the two folders in a sentence
    folder: bytes


def inside(folder: bytes) -> Overlap:
    return Overlap("lies inside", folder)


def same_as(folder: bytes) -> Overlap:
    return Overlap("is the same folder as", folder)


async def find_marker(
    other_side: Readable, marker: bytes, *, not_in: Iterable[bytes] = (), not_below: Iterable[bytes] = ()
) -> Overlap | None:
    """Looks for a marker at `other_side`. Returns the overlap if the marker is found, and otherwise None.

    `marker` is the marker's path at the side that has made it. The search looks directly in the folders `not_in`. It
    also looks below the folders `not_below`, by appending each ending of the marker's path to them.
    """
    marked_folder, name = paths.split(marker)
    steps = [step for step in marked_folder.split(b"/") if step]
    endings = [b"/".join(steps[cut:]) for cut in range(len(steps) + 1)]
    places = {paths.join(folder, ending): inside(folder) for folder in not_below for ending in endings}
    places |= {paths.join(folder, b""): same_as(folder) for folder in not_in}

    async def shows_marker(place: bytes) -> bool:
        with contextlib.suppress(Denied):
            return await other_side.find(paths.join(place, name)) is not None
        return False

    sightings = await all_of(map(shows_marker, places))
    return next((found for found, is_seen in zip(places.values(), sightings, strict=True) if is_seen), None)


def refusal(request: Request, target: bytes, overlap: Overlap) -> Refused:
    here, there = Location(request.destination.site, target), Location(request.source_site, overlap.folder)
    shared = "" if here.site == there.site else ": both sides see the same disk"
    return Refused(f"{here} {overlap.relation} {there}{shared}.", "Choose a destination outside the source.")


class OverlapProof:
    """Puts a marker at the destination, and immediately looks for it at the source.

    Each method raises `Refused` if the source sees the marker.
    """

    def __init__(self, request: Request, tag: str, source: Readable, destination: Endpoint, space: SpaceCheck) -> None:
        self._request = request
        self._tag = tag
        self._source = source
        self._destination = destination
        self._space = space

    async def for_destination_folder(self, named: Mapping[bytes, Entry]) -> bytes:
        """Checks the destination folder. Returns the marker's path, and the caller must remove the marker.

        Raises `Denied` if no marker can be made.
        """
        request = self._request
        folders = [path for path, entry in named.items() if entry.kind is Kind.FOLDER]
        # A copy may be in the same folder as its source only if the copy gets another name.
        parents = {paths.parent(path) for path in request.sources if request.name_of(path) == paths.basename(path)}
        return await self._mark(request.destination.path, not_in=parents, not_below=folders)

    async def for_existing_copy(self, source: bytes, target: bytes, *, is_named: bool) -> None:
        """Checks that an existing folder at the destination is not the source folder itself.

        For a named source, also checks that neither folder contains the other.
        """
        not_in = paths.lineage(source) if is_named else [source]
        marker = await self._mark(target, not_in=not_in, not_below=[source] if is_named else [])
        await discard(self._destination, marker)

    async def _mark(self, target: bytes, *, not_in: Iterable[bytes], not_below: Iterable[bytes]) -> bytes:
        marker = paths.join(target, temporary_name(self._tag, b"probe"))  # Nextcloud refuses the ending ".part"
        await self._space.guard(target, lambda: self._destination.write_small(marker, b""))
        if overlap := await find_marker(self._source, marker, not_in=not_in, not_below=not_below):
            await discard(self._destination, marker)
            raise refusal(self._request, target, overlap)
        return marker
