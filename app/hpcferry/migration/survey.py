"""Surveying one storage area: its size, count and age, what is rarely worth moving, and what is never copied."""

import dataclasses
import fnmatch
import heapq
import itertools
import re
import time
from collections.abc import Callable, Collection, Sequence

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.storage import shell_of
from hpcferry.endpoints.temporary import is_temporary_name
from hpcferry.endpoints.tree import Place, descend
from hpcferry.migration.links import follow_links
from hpcferry.migration.losses import Inventory
from hpcferry.model.errors import FileError, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.trash import is_trash
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.survey import CACHES, HARMLESS_IN_SSH, KEY_STORES, Hint, LinkTarget, Node, Stamp, Survey
from hpcferry.model.units.durations import DAY
from hpcferry.ssh.direct.restricted_key import START_UP_FILES
from hpcferry.system.tasks import in_batches, in_thread

PRIVATE_KEY = "Possible private key. Make a new key for the new center."
_IN_SSH = "It is in .ssh and may be a private key. Only settings and public keys are copied from there."
_TELL_SECONDS = 0.4
_TELL_SHARE = 0.05  # the largest share of the survey's time that progress reports may take
_STALE_DAYS = 3 * 365
_MOST_NODES = 3000
_DEEPEST_NODE = 50  # the depth is limited because the tree is walked, saved and loaded by recursion
_LARGE_FILE = 50_000_000
_SOFTWARE_FOLDERS = (b"bin", b"lib", b"lib64", b"include", b"share")  # of a Python environment
_SNAPSHOTS = (b".snapshots", b".snapshot", b".zfs")
_HINTS_BY_NAME = {b"conda-meta": Hint.ENVIRONMENT, b"pyvenv.cfg": Hint.ENVIRONMENT, b"CMakeCache.txt": Hint.BUILD}
_CORE_DUMP = re.compile(rb"core(\.[\w-]+)?\.\d+|core")
_KEY_NAME = re.compile(rb"id_.*|.*(\.pem|\.key|\.ppk|_rsa|_ecdsa|_ed25519)", re.DOTALL)
_KEY_STORE, _HARMLESS = (
    re.compile("|".join(map(fnmatch.translate, names)).encode()) for names in (KEY_STORES, HARMLESS_IN_SSH)
)


async def survey_part(
    endpoint: Endpoint,
    part: Part,
    others: Collection[bytes],
    earlier_targets: Sequence[LinkTarget],
    tell: Callable[[Survey], None] | None,
) -> tuple[Survey, Inventory]:
    """Surveys one part. `others` are the paths of the other parts, which may lie inside this part."""
    survey = Survey(part.source, Node(b"", True), link_targets=list(earlier_targets))
    walk = _Walk(endpoint, survey, part, others, tell)
    try:
        survey.path = await endpoint.resolve(part.source.path)
        home = await endpoint.resolve(b"~")
        survey.has_shell = bool(await shell_of(endpoint))
        survey.is_home = survey.path == home
        survey.listings_checked = await endpoint.can_check_listings()
        await walk.run()
        await follow_links(endpoint, survey, part, walk.links, others, earlier_targets)
    except FileError as error:
        survey.problem = error.reason
    except Refused as error:  # The path begins with a variable or a user that the site does not know.
        survey.problem = error.message
    survey.finished = time.time()
    return survey, walk.inventory


class _Walk:
    def __init__(
        self,
        endpoint: Endpoint,
        survey: Survey,
        part: Part,
        others: Collection[bytes],
        tell: Callable[[Survey], None] | None,
    ) -> None:
        self._endpoint = endpoint
        self._survey = survey
        self._others = others
        self._tell = tell
        self._chosen = {*part.leave_out, *part.archives}
        self._archives = set(part.archives)
        # For each folder that is not listed yet: the nodes from the root down to that folder.
        self._lineages: dict[bytes, list[Node]] = {b"": [survey.root]}
        self._next_report = 0.0
        self.inventory = Inventory(survey.root)
        self.links: list[bytes] = []

    async def run(self) -> None:
        survey = self._survey
        capacity = await self._endpoint.capacity()
        parallel_listings = max(1, min(128, capacity.files // 4))
        await descend([(survey.path, b"")], self._list_folder, parallel_listings)
        await in_thread(lambda: _mark_stale(survey.root, time.time() - _STALE_DAYS * DAY))
        survey.root = await in_thread(lambda: _pruned(survey.root, self._chosen))

    async def _list_folder(self, folder: bytes, relative: bytes) -> list[Place]:
        survey = self._survey
        lineage = self._lineages.pop(relative)
        try:
            listed = await self._endpoint.list_completely(folder)
        except FileError as error:
            if not relative:
                raise
            self._note_unreadable(relative, error.reason)
            return []
        entries = [entry for entry in listed if is_trash(entry) or not is_temporary_name(entry.name)]
        self._stamp(relative, entries)
        self.inventory.add_folder(relative, entries)
        names = {entry.name for entry in entries}
        if any(_HINTS_BY_NAME.get(name) is Hint.ENVIRONMENT for name in names.intersection(_HINTS_BY_NAME)):
            survey.environments.append(relative)
        if not relative:
            survey.is_home |= not names.isdisjoint(START_UP_FILES)
        elif _depth(relative) <= _DEEPEST_NODE and not any(node.hint for node in lineage):
            lineage[-1].hint = next((hint for sign, hint in _HINTS_BY_NAME.items() if sign in names), None)
        suspects = [entry for entry in entries if entry.kind is Kind.FILE and _may_be_key(folder, entry, names)]
        await in_batches(lambda entry: self._check_for_key(folder, relative, entry), suspects, 4)
        below = [place for entry in entries if (place := self._add_entry(folder, relative, lineage, entry))]
        if self._tell and (began := time.monotonic()) >= self._next_report:
            tree = _pruned(survey.root, self._chosen, 300)
            self._tell(dataclasses.replace(survey, root=tree, never=dict(survey.never), unreadable=[], stamps={}))
            self._next_report = began + max(_TELL_SECONDS, (time.monotonic() - began) / _TELL_SHARE)
        return below

    def _note_unreadable(self, path: bytes, reason: str) -> None:
        self._survey.unreadable.append(path)
        self._survey.unreadable_reasons[path] = reason

    def _stamp(self, relative: bytes, entries: list[Entry]) -> None:
        for archive in self._archives.intersection(paths.lineage(relative)) if self._archives else ():
            stamp = self._survey.stamps.setdefault(archive, Stamp())
            for entry in entries:
                stamp.add(paths.join(relative, entry.name), entry)

    def _add_entry(self, folder: bytes, relative: bytes, lineage: list[Node], entry: Entry) -> Place | None:
        never = self._survey.never
        path = paths.join(relative, entry.name)
        here = paths.join(folder, entry.name)
        hinted = any(node.hint for node in lineage)
        is_folder = entry.kind is Kind.FOLDER
        if _KEY_STORE.fullmatch(entry.name):
            never[path] = PRIVATE_KEY
        elif entry.kind is Kind.SPECIAL and not isinstance(entry, Unreadable):
            never[path] = "A pipe, socket or device, which holds no data."
        elif is_folder and entry.name in _SNAPSHOTS:
            never[path] = "The center's snapshots of the same files."
        elif is_trash(entry):
            never[path] = "The trash of HPC Ferry. If you need something in it, restore that first."
        elif here in self._others:
            never[path] = "This is a separate storage area."
        elif b".ssh" in folder and self._is_private(relative, entry):
            never.setdefault(path, _IN_SSH)
        if path in never:
            return None
        if isinstance(entry, Unreadable):
            self._note_unreadable(path, entry.reason)
            return None
        if is_folder and entry.name == b".ssh":
            self._survey.ssh_folders.append(path)
        may_have_node = _depth(path) <= _DEEPEST_NODE  # what lies deeper counts towards the folders above it
        if is_folder:
            if may_have_node:
                node = Node(entry.name, True, hint=Hint.CACHE if entry.name in CACHES and not hinted else None)
                lineage[-1].children.append(node)
                lineage = [*lineage, node]
            self._lineages[path] = lineage
            return here, path
        if entry.kind is Kind.LINK and _is_installed_software(lineage):
            self._survey.software_links += 1
        elif entry.kind is Kind.LINK:
            self.links.append(path)
        size = entry.data_size
        for node in lineage:
            node.size += size
            node.files += 1
            node.newest = max(node.newest, entry.mtime)
            node.oldest = min(node.oldest, entry.mtime)
        is_dump = size > 100_000 and not hinted and _CORE_DUMP.fullmatch(entry.name)
        if may_have_node and (is_dump or size >= _LARGE_FILE or not relative or path in self._chosen):
            lineage[-1].children.append(
                Node(entry.name, False, size, 1, entry.mtime, entry.mtime, Hint.CORE_DUMP if is_dump else None)
            )
        return None

    def _is_private(self, relative: bytes, entry: Entry) -> bool:
        """Whether an entry counts as private because it lies in a .ssh folder. This matches the jobs' patterns."""
        if self._survey.lies_in_ssh:
            return bool(relative) or not _HARMLESS.fullmatch(entry.name)
        above = relative.split(b"/")
        return b".ssh" in above and not (above[-1] == b".ssh" and _HARMLESS.fullmatch(entry.name))

    async def _check_for_key(self, folder: bytes, relative: bytes, entry: Entry) -> None:
        try:
            reader = await self._endpoint.open_reader(paths.join(folder, entry.name), entry.size)
            try:
                content = await reader.read(0, entry.size)
            finally:
                reader.release()
        except FileError:
            return  # An unreadable file cannot be copied either, and the job reports that.
        if re.search(rb"^(-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File)", content, re.MULTILINE):
            self._survey.never[paths.join(relative, entry.name)] = PRIVATE_KEY


def _depth(relative: bytes) -> int:
    return relative.count(b"/") + 1


def _is_installed_software(lineage: list[Node]) -> bool:
    """True inside the program folders of a Python environment, which may hold thousands of links."""
    pairs = itertools.pairwise(lineage)
    return any(outer.hint is Hint.ENVIRONMENT and inner.name in _SOFTWARE_FOLDERS for outer, inner in pairs)


def _may_be_key(folder: bytes, entry: Entry, beside: set[bytes]) -> bool:
    private_and_bare = not entry.mode & 0o177 and b"." not in entry.name
    looks_like_key = b".ssh" in folder.split(b"/") or entry.name + b".pub" in beside or _KEY_NAME.fullmatch(entry.name)
    return 100 < entry.size < 32 << 10 and bool(looks_like_key or private_and_bare)


def _mark_stale(node: Node, before: float) -> None:
    for child in node.children:
        if not child.hint and child.size > 1_000_000 and child.newest < before:
            child.hint = Hint.STALE
        elif not child.hint:
            _mark_stale(child, before)


def _pruned(root: Node, chosen: set[bytes], most: int = _MOST_NODES) -> Node:
    """Returns a copy of the tree with only the most important nodes, the chosen nodes, and the folders above them.

    Nodes with a hint come first, and then the largest nodes.
    """
    everything = list(root.walk())
    largest = heapq.nlargest(
        most, everything, key=lambda pair: (bool(pair[1].hint), pair[1].size + 4096 * pair[1].files)
    )
    kept = {above for path in (*chosen, *(path for path, _ in largest)) for above in paths.lineage(path)}

    def copy(node: Node, path: bytes) -> Node:
        children = [copy(child, below) for child in node.children if (below := paths.join(path, child.name)) in kept]
        return dataclasses.replace(node, children=sorted(children, key=lambda child: -child.size))

    return copy(root, b"")
