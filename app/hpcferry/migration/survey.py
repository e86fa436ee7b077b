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
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.survey import CACHES, HARMLESS_IN_SSH, KEY_STORES, Hint, LinkTarget, Node, Stamp, Survey
from hpcferry.model.units.durations import DAY
from hpcferry.ssh.direct.restricted_key import START_UP_FILES
from hpcferry.system.tasks import in_batches, in_thread

PRIVATE_KEY = "A private key, or perhaps one. Make a new key for the new center."
_IN_SSH = "It lies in .ssh, where anything but settings and public keys may be a private key."
_TELL_SECONDS = 0.4
_TELL_SHARE = 0.05  # of the survey's time, at most
_STALE_DAYS = 3 * 365
_MOST_NODES = 3000
_DEEPEST_NODE = 50  # the tree is walked, saved and loaded by recursion
_LARGE_FILE = 50_000_000
_SOFTWARE_FOLDERS = (b"bin", b"lib", b"lib64", b"include", b"share")  # of a Python environment
_SNAPSHOTS = (b".snapshots", b".snapshot", b".zfs")
_SIGNS = {b"conda-meta": Hint.ENVIRONMENT, b"pyvenv.cfg": Hint.ENVIRONMENT, b"CMakeCache.txt": Hint.BUILD}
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
    """`others` are the paths of the other parts, which may lie inside this one."""
    survey = Survey(part.source, Node(b"", True), link_targets=list(earlier_targets))
    walk = _Walk(endpoint, survey, part, others, tell)
    try:
        survey.path = await endpoint.resolve(part.source.path)
        survey.is_home, survey.has_shell = survey.path == await endpoint.resolve(b"~"), bool(await shell_of(endpoint))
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
        self._endpoint, self._survey, self._others, self._tell = endpoint, survey, others, tell
        self._chosen, self._archives = {*part.leave_out, *part.archives}, set(part.archives)
        self._lines: dict[bytes, list[Node]] = {b"": [survey.root]}  # of folders yet to be listed: from the root down
        self._next_telling = 0.0
        self.inventory = Inventory(survey.root)
        self.links: list[bytes] = []

    async def run(self) -> None:
        survey = self._survey
        await descend([(survey.path, b"")], self._look, max(1, min(128, (await self._endpoint.capacity()).files // 4)))
        await in_thread(lambda: _mark_stale(survey.root, time.time() - _STALE_DAYS * DAY))
        survey.root = await in_thread(lambda: _pruned(survey.root, self._chosen))

    async def _look(self, folder: bytes, relative: bytes) -> list[Place]:
        survey, line = self._survey, self._lines.pop(relative)
        try:
            entries = [one for one in await self._endpoint.list_completely(folder) if not is_temporary_name(one.name)]
        except FileError as error:
            if not relative:
                raise
            self._note_unreadable(relative, error.reason)
            return []
        self._stamp(relative, entries)
        self.inventory.add_folder(relative, entries)
        names = {entry.name for entry in entries}
        if not relative:
            survey.is_home |= not names.isdisjoint(START_UP_FILES)
        elif _depth(relative) <= _DEEPEST_NODE and not any(node.hint for node in line):
            line[-1].hint = next((hint for sign, hint in _SIGNS.items() if sign in names), None)
        suspects = [one for one in entries if one.kind is Kind.FILE and _may_be_key(folder, one, names)]
        await in_batches(lambda entry: self._check_for_key(folder, relative, entry), suspects, 4)
        below = [place for entry in entries if (place := self._take(folder, relative, line, entry))]
        if self._tell and (began := time.monotonic()) >= self._next_telling:
            tree = _pruned(survey.root, self._chosen, 300)
            self._tell(dataclasses.replace(survey, root=tree, never=dict(survey.never), unreadable=[], stamps={}))
            self._next_telling = began + max(_TELL_SECONDS, (time.monotonic() - began) / _TELL_SHARE)
        return below

    def _note_unreadable(self, path: bytes, reason: str) -> None:
        self._survey.unreadable.append(path)
        self._survey.unreadable_reasons[path] = reason

    def _stamp(self, relative: bytes, entries: list[Entry]) -> None:
        for archive in self._archives.intersection(paths.lineage(relative)) if self._archives else ():
            stamp = self._survey.stamps.setdefault(archive, Stamp())
            for entry in entries:
                stamp.add(paths.join(relative, entry.name), entry)

    def _take(self, folder: bytes, relative: bytes, line: list[Node], entry: Entry) -> Place | None:
        never, path, here = self._survey.never, paths.join(relative, entry.name), paths.join(folder, entry.name)
        hinted, is_folder = any(node.hint for node in line), entry.kind is Kind.FOLDER
        if _KEY_STORE.fullmatch(entry.name):
            never[path] = PRIVATE_KEY
        elif entry.kind is Kind.SPECIAL and not isinstance(entry, Unreadable):
            never[path] = "A pipe, socket or device, which holds no data."
        elif is_folder and entry.name in _SNAPSHOTS:
            never[path] = "The center's snapshots of the same files."
        elif here in self._others:
            never[path] = "A storage area of its own."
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
                line[-1].children.append(node)
                line = [*line, node]
            self._lines[path] = line
            return here, path
        if entry.kind is Kind.LINK and _is_installed_software(line):
            self._survey.software_links += 1
        elif entry.kind is Kind.LINK:
            self.links.append(path)
        size = entry.data_size
        for node in line:
            node.size, node.files = node.size + size, node.files + 1
            node.newest, node.oldest = max(node.newest, entry.mtime), min(node.oldest, entry.mtime)
        is_dump = size > 100_000 and not hinted and _CORE_DUMP.fullmatch(entry.name)
        if may_have_node and (is_dump or size >= _LARGE_FILE or not relative or path in self._chosen):
            line[-1].children.append(
                Node(entry.name, False, size, 1, entry.mtime, entry.mtime, Hint.CORE_DUMP if is_dump else None)
            )
        return None

    def _is_private(self, relative: bytes, entry: Entry) -> bool:
        """By lying in a .ssh folder. It agrees with the patterns of the jobs."""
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
            return  # so it cannot be copied either, and that is reported
        if re.search(rb"^(-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File)", content, re.MULTILINE):
            self._survey.never[paths.join(relative, entry.name)] = PRIVATE_KEY


def _depth(relative: bytes) -> int:
    return relative.count(b"/") + 1


def _is_installed_software(line: list[Node]) -> bool:
    """True inside the program folders of a Python environment, which may hold thousands of links."""
    pairs = itertools.pairwise(line)
    return any(outer.hint is Hint.ENVIRONMENT and inner.name in _SOFTWARE_FOLDERS for outer, inner in pairs)


def _may_be_key(folder: bytes, entry: Entry, beside: set[bytes]) -> bool:
    private_and_bare = not entry.mode & 0o177 and b"." not in entry.name
    telling = b".ssh" in folder.split(b"/") or entry.name + b".pub" in beside or _KEY_NAME.fullmatch(entry.name)
    return 100 < entry.size < 32 << 10 and bool(telling or private_and_bare)


def _mark_stale(node: Node, before: float) -> None:
    for child in node.children:
        if not child.hint and child.size > 1_000_000 and child.newest < before:
            child.hint = Hint.STALE
        elif not child.hint:
            _mark_stale(child, before)


def _pruned(root: Node, chosen: set[bytes], most: int = _MOST_NODES) -> Node:
    """A copy with the weightiest nodes, those that the user has chosen, and the way to each."""
    everything = list(root.walk())
    weighty = heapq.nlargest(
        most, everything, key=lambda pair: (bool(pair[1].hint), pair[1].size + 4096 * pair[1].files)
    )
    kept = {above for path in (*chosen, *(path for path, _ in weighty)) for above in paths.lineage(path)}

    def copy(node: Node, path: bytes) -> Node:
        children = [copy(one, below) for one in node.children if (below := paths.join(path, one.name)) in kept]
        return dataclasses.replace(node, children=sorted(children, key=lambda one: -one.size))

    return copy(root, b"")
