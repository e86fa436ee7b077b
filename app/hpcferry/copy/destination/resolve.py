"""Before a job writes: resolving its paths, and proving that source and destination are different folders."""

import contextlib
from collections.abc import Iterable

from hpcferry.copy.items import Run
from hpcferry.endpoints.base import Endpoint, Source
from hpcferry.endpoints.temporary import discard, temporary_name, write_small
from hpcferry.model.errors import Denied, FileError, NameTaken, NotFound, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Request
from hpcferry.model.text import shown
from hpcferry.system.tasks import all_of, both

MOVED_FOLDER = (
    "A folder of this job has become a link to somewhere else.",
    "Put it back and resume, or cancel the job and start a new one.",
)


async def resolve_destination(endpoint: Endpoint, path: bytes) -> tuple[bytes, list[bytes]]:
    async def plainly_a_folder() -> bool:
        with contextlib.suppress(FileError):
            return path.startswith(b"/") and (await endpoint.stat(path)).kind is Kind.FOLDER
        return False

    path = await endpoint.expand(path)
    (folder, missing), plain = await both(resolve_as_far_as_it_exists(endpoint, path), plainly_a_folder())
    nearest = paths.parent(missing[0]) if missing else folder
    if not plain and (await endpoint.stat(nearest)).kind is not Kind.FOLDER:
        raise Refused(f"{shown(nearest)} on {endpoint.label} is not a folder.", "Name the folder to put things into.")
    for one in missing:
        if problem := endpoint.name_problem(paths.basename(one)):
            raise FileError(one, problem)
    return folder, missing


async def resolve_as_far_as_it_exists(endpoint: Endpoint, path: bytes) -> tuple[bytes, list[bytes]]:
    try:
        return await endpoint.resolve(path), []
    except NotFound:
        parent, name = paths.split(path)
        if name in (b"", b".."):
            raise
    folder, missing = await resolve_as_far_as_it_exists(endpoint, parent)
    if name == b".":
        return folder, missing
    return paths.join(folder, name), [*missing, paths.join(folder, name)]


async def make_destination(run: Run, missing: list[bytes]) -> None:
    for path in missing:
        try:
            await run.space.guard(paths.parent(path), lambda: run.destination.make_folder(path))  # noqa: B023
        except NameTaken:
            if (await run.destination.stat(path)).kind is not Kind.FOLDER:  # else another job was faster
                raise


async def prove_apart(run: Run, target: bytes, same_as: Iterable[bytes], inside_of: Iterable[bytes]) -> bytes:
    """Make a random marker in `target`, and refuse the job if the source side can see it.

    Hosts that share a disk often mount it under different paths, so paths alone prove nothing.
    Returns the marker's path; the caller removes it.
    """
    name = temporary_name(run.tag)
    marker = paths.join(target, name)
    await run.space.guard(target, lambda: write_small(run.destination, marker, b""))
    if seen := await where_marker_shows(run.source, name, target, same_as, inside_of):
        await discard(run.destination, marker)
        raise overlap_refusal(run, target, *seen)
    return marker


def parents_to_differ_from(request: Request) -> set[bytes]:
    """Under another name, a copy may well lie beside its source."""
    return {paths.parent(one) for one in request.sources if request.name_of(one) == paths.basename(one)}


async def where_marker_shows(
    source: Source, name: bytes, target: bytes, same_as: Iterable[bytes], inside_of: Iterable[bytes]
) -> tuple[str, bytes] | None:
    """How `target`, which holds the marker, stands to which of the source's folders."""
    parts = [part for part in target.split(b"/") if part]
    tails = [b"/".join(parts[cut:]) for cut in range(len(parts) + 1)]
    places = {paths.join(folder, tail): ("lies inside", folder) for folder in inside_of for tail in tails}
    places |= {paths.join(folder, b""): ("is the same folder as", folder) for folder in same_as}

    async def shows_marker(place: bytes) -> bool:
        with contextlib.suppress(Denied):
            return await source.find(paths.join(place, name)) is not None
        return False

    looks = await all_of(map(shows_marker, places))
    return next((found for found, seen in zip(places.values(), looks, strict=True) if seen), None)


def overlap_refusal(run: Run, target: bytes, relation: str, source: bytes) -> Refused:
    request = run.request
    here, there = Location(request.destination.site, target), Location(request.source_site, source)
    shared = "" if here.site == there.site else ": both sides see the same disk"
    return Refused(f"{here} {relation} {there}{shared}.", "Choose a destination outside the source.")
