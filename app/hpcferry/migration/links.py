"""Finding where the links of an area lead. A link is copied as a link, so the data behind it is not copied."""

import collections
import posixpath
import re
from collections.abc import Collection, Sequence

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.survey import LinkTarget, Survey
from hpcferry.system.tasks import in_batches

# This is not all of /usr, because some centers keep home folders in /usr/users.
_SYSTEM = re.compile(
    rb"/|(/usr(/local)?)?/(s?bin|lib(32|64|exec)?)(/.*)?|/usr(/local)?/(include|share)(/.*)?"
    rb"|/(etc|proc|sys|dev|run/user|cvmfs)(/.*)?",
    re.DOTALL,
)


async def follow_links(
    endpoint: Endpoint,
    survey: Survey,
    part: Part,
    links: Sequence[bytes],
    other_areas: Collection[bytes],
    earlier: Sequence[LinkTarget],
) -> None:
    """Writes into `survey` where `links` lead. It asks the server only about targets that may lie outside the area."""
    by_target: dict[bytes, list[bytes]] = collections.defaultdict(list)
    top_nodes = {node.name: node for node in survey.root.children}
    inner_areas = {area for area in other_areas if area != survey.path and survey.path in paths.lineage(area)}
    outside: dict[tuple[bytes, bool], list[bytes]] = collections.defaultdict(list)
    dangling: set[bytes] = set()

    def is_harmless(target: bytes, count: int) -> bool:
        lineage = paths.lineage(target)
        if survey.path in lineage:
            return inner_areas.isdisjoint(lineage)
        if _SYSTEM.fullmatch(target):
            survey.software_links += count
            return True
        return False

    async def read(link: bytes) -> None:
        path = paths.join(survey.path, link)
        try:
            text = await endpoint.read_link(path)
        except FileError:
            return  # An unreadable link cannot be copied either, and the job reports that.
        if link in top_nodes:
            top_nodes[link].link = text
        target, is_exact = _absolute_target(paths.parent(path), text)
        if not (part.is_left_out(link) or (is_exact and is_harmless(target, 1))):
            by_target[target].append(link)

    async def follow(target: bytes) -> None:
        try:
            real = await endpoint.resolve(target)
            kind = (await endpoint.stat(real)).kind
        except NotFound:
            dangling.update(by_target[target])
            return
        except FileError:  # A target that cannot be examined may hold data.
            real = posixpath.normpath(target)
            kind = Kind.FOLDER
        if kind is not Kind.SPECIAL and not is_harmless(real, len(by_target[target])):
            outside[real, kind is Kind.FOLDER] += by_target[target]

    await in_batches(read, [link for link in links if link in top_nodes or not part.is_left_out(link)])
    await in_batches(follow, list(by_target))
    # A link that led to data before and dangles now may lead to a disk that is not mounted.
    vanished = [target for target in earlier if target.example in dangling]
    survey.link_targets = sorted([*_by_folder(outside), *vanished], key=lambda target: target.path)
    survey.dangling_links = len(dangling)


def _absolute_target(folder: bytes, text: bytes) -> tuple[bytes, bool]:
    """Returns a link's absolute target, and False if only the server can tell where a “..” in it leads."""
    joined = posixpath.join(folder, text)
    if b".." in re.sub(rb"^(\.\.?(/+|$))*", b"", text).split(b"/"):
        return joined, False
    return b"/" + posixpath.normpath(joined).lstrip(b"/"), True


def _by_folder(outside: dict[tuple[bytes, bool], list[bytes]]) -> list[LinkTarget]:
    """Builds the list of link targets. Several files in the same folder are reported as that folder."""
    files_in = collections.Counter(paths.parent(path) for path, is_folder in outside if not is_folder)
    grouped: dict[tuple[bytes, bool], list[bytes]] = collections.defaultdict(list)
    for (path, is_folder), links in outside.items():
        folder = paths.parent(path)
        has_siblings = not is_folder and files_in[folder] > 1 and folder != b"/"
        grouped[(folder, True) if has_siblings else (path, is_folder)] += links
    return [
        LinkTarget(path, is_folder, len(links), min(links), posixpath.commonpath(links))
        for (path, is_folder), links in grouped.items()
    ]
