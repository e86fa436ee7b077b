"""Shows a job's source as if each link in it were the file or folder that the link leads to."""

import contextlib
import dataclasses
import posixpath
import time
from collections.abc import Awaitable, Callable, Container, Sequence

from hpcferry.endpoints.abilities import BatchFile
from hpcferry.endpoints.base import Capacity, Endpoint, Reader, TrialResult
from hpcferry.endpoints.temporary import is_temporary_of_job
from hpcferry.endpoints.upload import Upload, UploadRules
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Followed, Kind, Unreadable
from hpcferry.model.files.manners import Clock
from hpcferry.model.files.segments import Segment
from hpcferry.model.jobs.request import Request
from hpcferry.model.text import shown
from hpcferry.system.tasks import SharedLookup, all_of, both, in_batches

_LINKS_AT_ONCE = 128


class FollowingLinks(Endpoint):
    """Follows the links below the job's sources when it lists, examines or reads. It changes nothing through them.

    `request` returns the job's request, whose paths are resolved only after the site is connected. `tag` is the
    one in the names of the job's markers, and `created` is the time from which its filter counts ages.
    """

    def __init__(
        self, site: Endpoint, request: Callable[[], Request], warn: Callable[[str], None], tag: str, created: float
    ) -> None:
        self._site = site
        self._tag = tag
        self._created = created
        self._shows_marker = SharedLookup(self._look_for_marker)
        self._request = request
        self._warn = warn
        self._roots: _Roots | None = None
        self.label = site.label
        self.traits = dataclasses.replace(site.traits, shows_link_targets=True)
        self.folders = site.folders
        self.links = site.links
        self.hard_links = site.hard_links
        self.attributes = site.attributes
        self.renaming = site.renaming
        self.ssh = site.ssh
        self.hashing = self if site.hashing else None
        self.sees_same_files = bool(site.hashing and site.hashing.sees_same_files)
        self.batch_reading = self if site.batch_reading else None
        self.compression = self if site.compression else None

    # Deciding what a link stands for

    def _roots_now(self) -> "_Roots":
        request = self._request()
        if not self._roots or self._roots.request is not request:
            self._roots = _Roots(request, self._created)
        return self._roots

    async def _followed(self, path: bytes, entry: Entry) -> Entry:
        """Returns what the entry leads to. A link that cannot be followed is returned as it is, or as `Unreadable`."""
        roots = self._roots_now()
        if entry.kind is not Kind.LINK or not (above := roots.folders_above(path)):
            return entry
        try:
            real = await self._site.resolve(path)
            target = await self._site.stat(real)
            real_above = await all_of(map(self._site.resolve, above)) if target.kind is Kind.FOLDER else []
        except FileError as error:
            return await self._leading_nowhere(path, entry, error)
        if any(real in paths.lineage(folder) for folder in real_above):
            self._warn(f"{shown(path)} leads back to a folder that holds it, so it is copied as a link.")
            return entry
        if roots.is_moved(real) and not roots.is_left_out(real, target):
            return entry
        if await self._is_among_copies(real, target.kind):
            reason = f"This link leads to {shown(real)}, which is where its own copy goes. Leave the link out."
            return Unreadable.named(entry.name, reason)
        if roots.request.is_move:
            self._warn("What a link leads to is copied and not moved. The link and its data stay at the source.")
        facts = target.kind, target.size, target.mtime, target.mode, target.nanoseconds
        return Followed(entry.name, *facts, leads_to=real)

    async def _is_among_copies(self, real: bytes, kind: Kind) -> bool:
        """Whether a path lies in one of the job's copies. A job that followed a link to it would copy its copy."""
        roots = self._roots_now()
        holders = roots.possible_destinations_above(real)
        if any(map(roots.is_destination, holders)):
            return True
        # The source may see the destination's disk under another path. Only a folder can make a copy without end.
        return kind is Kind.FOLDER and any(await all_of(map(self._shows_marker, holders)))

    async def _look_for_marker(self, folder: bytes) -> bool:
        with contextlib.suppress(FileError):
            return any(is_temporary_of_job(entry.name, self._tag) for entry in await self._site.list_folder(folder))
        return False

    async def _leading_nowhere(self, path: bytes, link: Entry, error: FileError) -> Entry:
        try:
            text, folder = await both(self._site.read_link(path), self._site.resolve(paths.parent(path)))
        except FileError as unreadable:
            return Unreadable.named(link.name, unreadable.reason_and_advice)
        if self._roots_now().is_moved(posixpath.normpath(posixpath.join(folder, text))):
            return link  # this very job may have moved its target
        what = "does not exist, or is another link that leads back" if isinstance(error, NotFound) else "cannot be read"
        return Unreadable.named(link.name, f"This link leads to {shown(text)}, which {what}.")

    async def _all_followed(self, folder: bytes, entries: list[Entry]) -> list[Entry]:
        async def follow(index: int) -> None:
            entries[index] = await self._followed(paths.join(folder, entries[index].name), entries[index])

        links = [index for index, entry in enumerate(entries) if entry.kind is Kind.LINK]
        await in_batches(follow, links, _LINKS_AT_ONCE)
        return entries

    # Looking

    async def stat(self, path: bytes) -> Entry:
        entry = await self._followed(path, await self._site.stat(path))
        if isinstance(entry, Unreadable):
            raise FileError(path, entry.reason)
        return entry

    async def list_folder(self, path: bytes) -> list[Entry]:
        return await self._all_followed(path, await self._site.list_folder(path))

    async def list_completely(self, path: bytes) -> list[Entry]:
        return await self._all_followed(path, await self._site.list_completely(path))

    async def list_roughly(self, path: bytes, exact: Container[bytes] = ()) -> list[Entry]:
        return await self.list_folder(path)

    # Reading. The site refuses a link in place of a file, so it gets the real path.

    async def open_reader(self, path: bytes, size: int, version: bytes = b"") -> Reader:
        return await self._site.open_reader(await self._site.resolve(path), size, version)

    async def open_compressing_reader(
        self, path: bytes, entry: Entry, size: int, shell_sees_same_files: Callable[[], Awaitable[bool]]
    ) -> Reader:
        assert self._site.compression
        real = await self._site.resolve(path)
        return await self._site.compression.open_compressing_reader(real, entry, size, shell_sees_same_files)

    async def digests_at_site(self, path: bytes, segments: Sequence[Segment], size: int) -> list[bytes] | None:
        assert self._site.hashing
        return await self._site.hashing.digests_at_site(await self._site.resolve(path), segments, size)

    async def can_batch(self) -> bool:
        assert self._site.batch_reading
        return await self._site.batch_reading.can_batch()

    async def read_batch(self, files: Sequence[BatchFile]) -> list[memoryview] | None:
        def real(path: bytes, entry: Entry) -> BatchFile:
            if not entry.real_path:
                return path, entry
            return entry.real_path, dataclasses.replace(entry, name=paths.basename(entry.real_path))

        assert self._site.batch_reading
        return await self._site.batch_reading.read_batch([real(*file) for file in files])

    # All else is left to the site.

    async def capacity(self) -> Capacity:
        return await self._site.capacity()

    async def resolve(self, path: bytes) -> bytes:
        return await self._site.resolve(path)

    async def expand(self, path: bytes) -> bytes:
        return await self._site.expand(path)

    async def read_link(self, path: bytes) -> bytes:
        return await self._site.read_link(path)

    def begin(self, target: bytes, rules: UploadRules, token: bytes | None = None) -> Upload:
        return self._site.begin(target, rules, token)

    async def discard_upload(self, target: bytes, token: bytes) -> None:
        await self._site.discard_upload(target, token)

    async def write_small(self, path: bytes, content: bytes) -> None:
        await self._site.write_small(path, content)

    async def remove(self, path: bytes, version: bytes = b"") -> None:
        await self._site.remove(path, version)

    async def clock(self) -> Clock:
        return await self._site.clock()

    async def try_out(self, folder: bytes, tag: str) -> TrialResult | None:
        return await self._site.try_out(folder, tag)

    async def can_check_listings(self) -> bool:
        return await self._site.can_check_listings()

    async def inode_of(self, folder: bytes) -> bytes | None:
        return await self._site.inode_of(folder)

    async def free_space(self, path: bytes) -> int | None:
        return await self._site.free_space(path)

    async def settle(self) -> None:
        await self._site.settle()

    def overtaking(self) -> Endpoint:
        return FollowingLinks(self._site.overtaking(), self._request, self._warn, self._tag, self._created)

    async def is_data_queueing(self) -> bool | None:
        return await self._site.is_data_queueing()


class _Roots:
    """Tells how a path lies to the sources and the copies of a request."""

    def __init__(self, request: Request, created: float) -> None:
        self.request = request
        self._filter = request.filter(created)
        self._sources = frozenset(request.sources)
        self._names_of_copies = frozenset(map(request.name_of, request.sources))
        self._touches_source = paths.overlap_test(request.sources)

    def folders_above(self, path: bytes) -> list[bytes]:
        """Returns the folders on the way from a source to the path. There are none if it is not inside a source."""
        above = paths.lineage(path)[:-1]
        return next((above[depth:] for depth, folder in enumerate(above) if folder in self._sources), [])

    def is_moved(self, real: bytes) -> bool:
        """Whether a move deletes this path or a part of it. A link to such a path is moved as a link."""
        return self.request.is_move and self._touches_source(real)

    def is_left_out(self, real: bytes, entry: Entry) -> bool:
        """Whether the path lies inside a source, and the job's filter covers it or a folder above it."""
        if not (above := self.folders_above(real)):
            return False
        steps = [(folder, Entry(paths.basename(folder), Kind.FOLDER, 0, 0, 0)) for folder in above[1:]]
        return any(self._filter.covers(path[len(above[0]) + 1 :], found) for path, found in [*steps, (real, entry)])

    def possible_destinations_above(self, real: bytes) -> list[bytes]:
        """Returns the folders in which the path goes on with the name of a copy. A path inside a source has none."""
        lineage = paths.lineage(real)
        if not self._sources.isdisjoint(lineage):
            return []
        return [paths.parent(step) for step in lineage if paths.basename(step) in self._names_of_copies]

    def is_destination(self, folder: bytes) -> bool:
        """Sites are not compared, because several host names often lead to the same disk."""
        return folder == self.request.destination.path


def as_source_of(
    site: Endpoint, request: Callable[[], Request], warn: Callable[[str], None], tag: str = "", created: float = 0
) -> Endpoint:
    """Returns the site as a job must see it to read its sources."""
    if not request().follow_links:
        return site
    if site.traits.follows_links:
        return FollowingLinks(site, request, warn, tag, created or time.time())
    if site.links:
        warn(f"{site.label} cannot follow links, so they are copied as links.")
    return site
