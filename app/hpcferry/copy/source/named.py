"""Resolves the sources that the user has named to absolute paths, and decides which links among them to follow."""

import contextlib
import dataclasses

from hpcferry.copy.destination.resolve import resolve_as_far_as_it_exists
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.wildcards import matches_of
from hpcferry.model.errors import Declined, FileError, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action, FollowedLink, Request
from hpcferry.model.questions import Asker, FollowLinks
from hpcferry.model.text import shown
from hpcferry.system.tasks import all_of, both

_MOST_WARNINGS = 3


async def resolve_sources(source: Endpoint, request: Request, asker: Asker, tally: Tally) -> Request:
    """Returns the request with its paths resolved at the source. Resolving the result again changes nothing."""
    if request.has_wildcards:
        request = await _with_wildcards_expanded(source, request, tally)
    parents: dict[bytes, bytes] = {}
    expanded = [await source.expand(path) for path in request.sources]

    async def make_absolute() -> dict[bytes, bytes]:
        pairs = zip(expanded, request.sources, strict=True)
        return {await _absolute(source, path, parents): as_typed for path, as_typed in pairs}

    typed, maybe_links = await both(
        make_absolute(), all_of(_may_be_link(source, path) for path in expanded if not request.links_settled)
    )
    request = dataclasses.replace(request, sources=tuple(typed), links_settled=not any(maybe_links))
    if not request.links_settled:
        to_follow = {path for path in typed if typed[path].endswith(b"/") or request.follow_links}
        request = await _settle_links(source, request, to_follow, asker, tally)
    if request.goes_by_age and request.source_clock_ahead is None:
        request = dataclasses.replace(request, source_clock_ahead=(await source.clock()).ahead_of_ours)
    _require_distinct_names(request)
    return request


async def _with_wildcards_expanded(source: Endpoint, request: Request, tally: Tally) -> Request:
    found = await all_of(
        matches_of(source, Location(request.source_site, path), tally.warn) for path in request.sources
    )
    sources = tuple(path for matches in found for path in matches)
    if request.watch and sources != request.sources:
        raise Refused(
            "A sync that watches takes no wildcards, because it would miss the files that match later.",
            "Name the folder, and use --include.",
        )
    request = dataclasses.replace(request, sources=sources, has_wildcards=False, typed_sources=request.sources)
    request.require_one_source_for_list()
    return request


def has_own_name(path: bytes) -> bool:
    """Tests whether the path ends in the entry's real name.

    For `.`, `~` or `$SCRATCH`, only the source site knows the name.
    """
    bare = path.rstrip(b"/")
    return paths.is_plain_name(paths.basename(path)) and bare not in (b"~", paths.shorthand_in(path))


async def _may_be_link(source: Endpoint, path: bytes) -> bool:
    """Returns True if the path is a link, or cannot be examined.

    This runs while the path is still being resolved, which saves most jobs a round trip.
    """
    try:
        return (await source.stat(path.rstrip(b"/"))).kind is Kind.LINK
    except FileError:
        return True


async def _absolute(source: Endpoint, path: bytes, parents: dict[bytes, bytes]) -> bytes:
    """Returns the absolute path, without following a link at its end. `parents` caches the resolved folders."""
    parent, name = paths.split(path)
    if name in (b"", b".", b"..") or path.rstrip(b"/") == b"~":
        parent, name = paths.split(await source.resolve(path))
    if not name:
        raise Refused(f"{shown(path)} is the top of the file system.", "Name the folders inside it.")
    if parent not in parents:
        parents[parent] = (await resolve_as_far_as_it_exists(source, parent))[0]
    return paths.join(parents[parent], name)


async def _settle_links(
    source: Endpoint, request: Request, to_follow: set[bytes], asker: Asker, tally: Tally
) -> Request:
    """Decides which links among the sources to follow, and returns the request with their real paths.

    As with `cp`, a slash after a link means the folder that the link leads to.
    """
    links = [link for link in await all_of(_link_to_data(source, path) for path in request.sources) if link]
    followed = [link for link in links if link.link in to_follow]
    if followed and request.action is Action.MOVE:
        link_location, real = (Location(request.source_site, path) for path in (followed[0].link, followed[0].real))
        raise Refused(
            f"{link_location} is a link to {real}, so nothing was moved.", f"To move the data, name {real} itself."
        )
    others = [link for link in links if link.link not in to_follow]
    if others and request.offer_update and request.action is Action.COPY:
        if (follow := await asker.ask(FollowLinks(tuple(others)))) is None:
            raise Declined
        if follow:
            followed += others
    else:
        for link in others[:_MOST_WARNINGS]:
            tally.warn(
                f"{shown(link.link)} is a link, and only the link is taken. "
                f"The data is in {shown(link.real)}; name that path to take the data."
            )
    real_paths = {link.link: link.real for link in followed}
    sources = tuple(real_paths.get(path, path) for path in request.sources)
    if len(set(sources)) < len(sources):
        raise Refused("Two of the sources lead to the same data.", "Name it only once.")
    return dataclasses.replace(request, sources=sources, followed_links=tuple(followed), links_settled=True)


async def _link_to_data(source: Endpoint, path: bytes) -> FollowedLink | None:
    with contextlib.suppress(FileError):
        if (await source.stat(path)).kind is Kind.LINK:
            real = await source.resolve(path)
            if paths.basename(real) and (await source.stat(real)).kind in (Kind.FILE, Kind.FOLDER):
                return FollowedLink(path, real)
    return None


def _require_distinct_names(request: Request) -> None:
    by_name: dict[bytes, bytes] = {}
    for path in request.sources:
        if (first := by_name.setdefault(request.name_of(path), path)) != path:
            raise Refused(
                f"{shown(first)} and {shown(path)} would get the same name at the destination.",
                "Send them to different folders, or keep their folders with --include."
                if request.typed_sources
                else "Send them to different folders.",
            )
