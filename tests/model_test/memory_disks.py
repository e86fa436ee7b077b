"""A disk of a sequence that lies in an in-memory site. It never goes away, as a store has no mount points."""

import dataclasses
import os
import time

from hpcferry.model.files.entries import Kind
from tests.model_test.disks import FOLDER, Disk, Item, is_temporary, lineage, link_content
from tests.rig.memory_site import Node


class MemoryDisk(Disk):
    can_go = False

    def __init__(self, top, name, site, contents, store):
        super().__init__(top, name, site, contents)
        self.store = store
        self.has_folders = not store.is_object_store
        self._make_folders(self.root)

    def _key(self, path):
        return os.fsencode(self.run / path)

    def _make_folders(self, folder):
        if self.has_folders:
            for path in (*folder.parents[:-1], folder):
                self.store.nodes.setdefault(os.fsencode(path), Node(Kind.FOLDER, b"", int(time.time()), 0o755))

    def holds(self, path):
        return self.store.find(self._key(path)) is not None

    def is_link(self, path):
        return self.store.get(self._key(path)).kind is Kind.LINK

    def layers(self):
        paths = {above for path in self.store.below(self._key("")) for above in lineage(os.fsdecode(path))}
        return {0: {path: self.item(path) for path in sorted(paths) if not is_temporary(path)}}

    def item(self, path):
        node = self.store.get(self._key(path))
        if node.kind is Kind.FILE:
            content = self._contents.name_of(node.data)
        else:
            content = FOLDER if node.kind is Kind.FOLDER else link_content(os.fsdecode(node.data))
        return Item(content, node.mtime, len(node.data))

    def can_write(self, path):
        *folders, _ = lineage(path)
        nodes = {above: self.store.find(self._key(above)) for above in lineage(path)}
        return all((node.kind is Kind.FOLDER) == (above in folders) for above, node in nodes.items() if node)

    def write(self, path, data, *, recent):
        self._make_folders((self.run / path).parent)
        kind = Kind.LINK if isinstance(data, str) else Kind.FILE
        self.store.nodes[self._key(path)] = Node(kind, os.fsencode(data), self._contents.new_time(recent=recent))
        return self.item(path)

    def touch(self, path):
        key = self._key(path)
        self.store.nodes[key] = dataclasses.replace(self.store.nodes[key], mtime=self.store.new_time())

    def write_over(self, path, data):
        old = self.store.nodes[self._key(path)]
        self.store.nodes[self._key(path)] = Node(Kind.FILE, data + old.data[len(data) :], self.store.new_time())

    def delete(self, path):
        key = self._key(path)
        for relative in self.store.below(key):
            del self.store.nodes[key + b"/" + relative]
        self.store.nodes.pop(key, None)
