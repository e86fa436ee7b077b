"""A kind of site that lives in this process. It can act as an object store.

It is also the example to follow for a new kind: settings, a connector, an endpoint and an upload.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import posixpath
import time
from dataclasses import dataclass

from hpcferry.config.site_book import SiteBook
from hpcferry.endpoints import kinds
from hpcferry.endpoints.base import Capacity, Endpoint, Traits, TrialResult
from hpcferry.endpoints.login import Dialer
from hpcferry.endpoints.upload import PartPlan, Stored, Upload
from hpcferry.model.errors import ChangedMeanwhile, FileError, Mismatch, NameTaken, NotFound, SourceChanged
from hpcferry.model.files import paths
from hpcferry.model.files.entries import UNKNOWN_TIME, Entry, Kind
from hpcferry.model.files.manners import Clock, Manners
from hpcferry.model.files.segments import Segment
from hpcferry.model.sites.checks import CheckResult, Finding, Step
from hpcferry.model.sites.form import FormPage, TextField
from hpcferry.model.sites.kinds import SITE_KINDS
from hpcferry.model.sites.site import Site
from hpcferry.system.home import prepare

_versions = itertools.count(1)


@dataclass(frozen=True)
class Node:
    kind: Kind
    data: bytes  # a file's content, or a link's target
    mtime: int
    mode: int = 0o644
    version: bytes = dataclasses.field(default_factory=lambda: b"%d" % next(_versions))


class Store:
    """The server's side. As an object store it has no folders, links, rename or settable times and modes."""

    def __init__(self, *, is_object_store, part_size=32 << 10):
        self.is_object_store = is_object_store
        self.part_size = part_size  # only the last part of a file may be smaller
        self.nodes = {}  # by path
        self.uploads = {}  # by token; each holds its parts by their offsets
        self.bytes_received = 0
        self._latest_time = 0

    async def request(self):
        """Every operation begins with this, so a test can interrupt it here."""
        await asyncio.sleep(0)

    def new_time(self):
        """No two writes share a second, because a test replaces files much faster than people do."""
        self._latest_time = max(int(time.time()), self._latest_time + 1)
        return self._latest_time

    def below(self, folder):
        prefix = folder.rstrip(b"/") + b"/"
        return {path[len(prefix) :]: node for path, node in list(self.nodes.items()) if path.startswith(prefix)}

    def find(self, path):
        """In an object store, a folder is only the beginning of other paths."""
        if node := self.nodes.get(path):
            return node
        is_implied = path == b"/" or (self.is_object_store and self.below(path))
        return Node(Kind.FOLDER, b"", UNKNOWN_TIME, 0o755, b"") if is_implied else None

    def get(self, path):
        if not (node := self.find(path)):
            raise NotFound(path)
        return node

    def names_in(self, folder):
        return sorted({relative.partition(b"/")[0] for relative in self.below(folder)})

    def create(self, path, node):
        if self.find(path):
            raise NameTaken(path)
        parents = [self.find(folder) for folder in paths.lineage(path)[:-1]]
        if any(parent.kind is not Kind.FOLDER if parent else not self.is_object_store for parent in parents):
            raise NotFound(path)
        self.nodes[path] = node

    def entry(self, path):
        node = self.get(path)
        return Entry(paths.basename(path), node.kind, len(node.data), node.mtime, node.mode, version=node.version)

    def put(self, path, node, replacing):
        """Gives a node a path that is free, or that still holds `replacing`."""
        if replacing and path in self.nodes:
            if not self.entry(path).unchanged_since(replacing):
                raise ChangedMeanwhile(path)
            self.nodes[path] = node
        else:
            self.create(path, node)


class MemoryEndpoint(Endpoint):
    replaces_atomically = True

    def __init__(self, label, store, capacity):
        self.label = label
        self._store = store
        self._capacity = capacity
        if store.is_object_store:
            self.traits = Traits(has_permission_bits=False, follows_links=False, implies_folders=True)
        else:
            self.folders = self.links = self.attributes = self.renaming = self

    async def capacity(self):
        return self._capacity

    async def resolve(self, path):
        await self._store.request()
        real = b"/"
        for name in path.removeprefix(b"~").split(b"/"):
            real = posixpath.normpath(posixpath.join(real, name))
            if (node := self._store.get(real)).kind is Kind.LINK:
                target = posixpath.join(paths.parent(real), node.data)
                if target == real:
                    raise FileError(path, "Too many levels of symbolic links.")
                real = await self.resolve(target)
        return real

    async def stat(self, path):
        await self._store.request()
        return self._store.entry(path)

    async def list_folder(self, path):
        await self._store.request()
        if self._store.get(path).kind is not Kind.FOLDER:
            raise NotFound(path)
        return [self._store.entry(paths.join(path, name)) for name in self._store.names_in(path)]

    async def open_reader(self, path, size, version=b""):
        await self._store.request()
        return MemoryReader(self._store, path, version or self._store.get(path).version)

    def begin(self, target, rules, token=None):
        return MemoryUpload(self._store, target, token)

    async def discard_upload(self, target, token):
        await self._store.request()
        self._store.uploads.pop(token, None)

    async def write_small(self, path, content):
        await self._store.request()
        self._store.create(path, Node(Kind.FILE, content, int(time.time()), 0o600))

    async def remove(self, path, version=b""):
        await self._store.request()
        node = self._store.get(path)
        if node.kind is Kind.FOLDER or version not in (b"", node.version):
            raise FileError(path, "It is not what was to be removed.")
        del self._store.nodes[path]

    async def clock(self):
        return Clock.showing(time.time())

    async def try_out(self, folder, tag):
        keeps_all = not self._store.is_object_store
        return TrialResult(Manners(time_step=int(keeps_all), keeps_modes=keeps_all, clock=await self.clock()))

    async def flush(self, path):
        return True

    # The abilities that an object store lacks

    async def make_folder(self, path, mode=0o777):
        await self._store.request()
        self._store.create(path, Node(Kind.FOLDER, b"", int(time.time()), mode & 0o755))

    async def remove_folder(self, path):
        await self._store.request()
        if self._store.get(path).kind is not Kind.FOLDER or self._store.below(path):
            raise FileError(path, "It is no empty folder.")
        del self._store.nodes[path]

    async def read_link(self, path):
        await self._store.request()
        if (node := self._store.get(path)).kind is not Kind.LINK:
            raise FileError(path, "It is no link.")
        return node.data

    async def make_link(self, path, target):
        await self._store.request()
        self._store.create(path, Node(Kind.LINK, target, int(time.time()), 0o777))

    async def set_link_time(self, path, mtime):
        await self.set_attributes(path, mtime=mtime)

    async def set_attributes(self, path, mode=None, mtime=None):
        await self._store.request()
        changes = {name: value for name, value in (("mode", mode), ("mtime", mtime)) if value is not None}
        self._store.nodes[path] = dataclasses.replace(self._store.get(path), **changes)

    async def put_in_place(self, draft, target, replacing, rules):
        await self._store.request()
        nodes = self._store.nodes
        self._store.put(target, self._store.get(draft), replacing)
        for relative in self._store.below(draft):
            nodes[paths.join(target, relative)] = nodes.pop(paths.join(draft, relative))
        del nodes[draft]

    async def rename_to_free_name(self, old, new):
        await self.put_in_place(old, new, None, None)

    async def replace(self, old, new):
        await self.put_in_place(old, new, await self.find(new), None)

    async def recover_aside(self, path, aside):
        raise AssertionError("It replaces in one step, so it puts nothing aside.")


class MemoryReader:
    def __init__(self, store, path, version):
        self._store = store
        self._path = path
        self._version = version

    async def read(self, offset, size):
        await self._store.request()
        node = self._store.get(self._path)
        if node.version != self._version:
            raise SourceChanged(self._path)
        return node.data[offset : offset + size]

    def release(self):
        pass


class MemoryUpload(Upload):
    """Like a multipart upload: whole parts, each with a token, and nothing to see until the commit."""

    readable_at = None

    def __init__(self, store, target, token):
        self._store = store
        self.target = target
        self.token = token
        self.metadata = None
        self._tokens = {}  # of the parts that the commit is to join, by their offsets

    async def start(self, metadata, sent):
        await self._store.request()
        if self.token not in self._store.uploads:
            self.token = b"upload-%d" % next(_versions)
            self._store.uploads[self.token] = {}
        self.metadata = metadata
        stored = self._store.uploads[self.token]
        held = [part for part, token in sent.items() if part.start in stored and stored[part.start].version == token]
        self._tokens = {part.start: sent[part] for part in held}
        missing = [] if metadata.size is None else [part for part in self._parts(metadata.size) if part not in held]
        return PartPlan(held, missing, whole_parts=True)

    def _parts(self, size):
        step = self._store.part_size
        return [Segment(start, min(step, size - start)) for start in range(0, max(size, 1), step)]

    @contextlib.asynccontextmanager
    async def sending(self, parts):
        async def put(offset, data, digest=b""):
            await self._store.request()
            assert Segment(offset, len(data)) in parts, "Only whole parts can be put."
            part = self._stored_parts()[offset] = Node(Kind.FILE, data, 0)
            self._tokens[offset] = part.version
            self._store.bytes_received += len(data)
            return Stored(part.version, len(data))

        yield put

    def _stored_parts(self):
        if self.token not in self._store.uploads:
            raise Mismatch(self.target, "size")
        return self._store.uploads[self.token]

    async def seal(self):
        return None

    async def commit(self, replacing):
        await self._store.request()
        store, metadata = self._store, self.metadata
        parts = [self._stored_parts()[offset].data for offset in sorted(self._tokens)]
        assert all(len(part) >= store.part_size for part in parts[:-1]), "A part is too small."
        data = b"".join(parts)
        if metadata.size not in (None, len(data)):
            raise Mismatch(self.target, "size")
        if store.is_object_store:
            node = Node(Kind.FILE, data, store.new_time())
        else:
            node = Node(Kind.FILE, data, store.new_time() if metadata.mtime is None else metadata.mtime, metadata.mode)
        store.put(self.target, node, replacing)
        del store.uploads[self.token]
        return store.entry(self.target)

    async def abort(self):
        await self._store.request()
        self._store.uploads.pop(self.token, None)


@dataclass(frozen=True)
class MemorySite(Site):
    kind = "memory"
    title = "In memory"
    form_pages = (FormPage("Store", (TextField("store", "St&ore", "the name of a store in this process"),)),)
    check_steps = (Step.LOGIN,)

    store: str = ""

    @classmethod
    def from_settings(cls, name, given):
        return cls(name, str(given.get("store", "")))

    @property
    def address_text(self):
        return f"memory:{self.store}"


class MemoryLogin:
    asked_for_code = False
    silent_seconds = 0

    def __init__(self, site, store):
        self.address = site.address_text
        self.on_close = None
        self._endpoint = MemoryEndpoint(site.name, store, Capacity(64))

    def endpoint(self, *, browsing):
        return self._endpoint

    async def answers_within(self, seconds):
        return True

    def ask_about(self, path):
        pass

    def close(self):
        self.on_close()


class MemoryConnector:
    def __init__(self, stores):
        self._stores = stores

    async def look_up(self, site, ssh_config):
        async def log_in(probe_timeout):
            return MemoryLogin(site, self._stores[site.store])

        return Dialer(site.address_text, log_in)

    async def check(self, site, ssh_config, log_in):
        return [Finding(Step.LOGIN, CheckResult.OK, f"Logged in to {(await log_in()).address}.")]

    def secret_names(self, site, ssh_config):
        return set()


def add_memory_sites(patch, home, stores):
    """Saves a site for each store, under the store's name. Call it before the engine starts."""
    real_connectors = kinds.connectors
    connector = {MemorySite.kind: MemoryConnector(stores)}
    patch.setitem(SITE_KINDS, MemorySite.kind, MemorySite)
    patch.setattr(kinds, "connectors", lambda *arguments: real_connectors(*arguments) | connector)
    prepare(home)
    for name in stores:
        SiteBook(home).save(MemorySite(name, store=name), None)
