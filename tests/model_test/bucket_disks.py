"""A disk of a sequence that lies in a bucket of a real S3 server. The user works on it as rclone would."""

import os
import stat
import time
from pathlib import Path

from hpcferry.model.files.segments import Segment
from tests.model_test.disks import FOLDER, Disk, Item, is_temporary, lineage, link_content

LINK_ENDING = ".rclonelink"
_PART = 32 << 10  # the test server allows this, so that files are sent in parts although they are small


def use_small_parts(patch):
    def parts_of(size, smallest=0):
        return [Segment(start, min(_PART, size - start)) for start in range(0, max(size, 1), _PART)]

    patch.setattr("hpcferry.endpoints.s3.upload.parts_of", parts_of)
    patch.setattr("hpcferry.endpoints.s3.presigning.parts_of", parts_of)
    patch.setattr("hpcferry.ssh.presigned.scripts.BLOCK", _PART)


class BucketDisk(Disk):
    """The user writes no markers of folders, so only the folders that a job has made outlive their last file."""

    can_go = False

    def __init__(self, top, name, site, contents, bucket):
        super().__init__(top, name, site, contents)
        self._bucket = bucket
        self._prefix = f"{top.name}/{name}/run"
        self.root = Path("/", bucket.name, top.name, name)
        self.run = self.root / "run"
        self._read = {}  # by key and state, since the model looks at a disk very often
        bucket.put(f"{top.name}/{name}/", b"")

    def _objects(self):
        """Returns what the server lists, by the rest of the key after the folder "run"."""
        listed = self._bucket.client.list_objects_v2(Bucket=self._bucket.name, Prefix=f"{self._prefix}/")
        return {found["Key"].removeprefix(f"{self._prefix}/"): found for found in listed.get("Contents", ())}

    def _item_of(self, found):
        state = found["Key"], found["ETag"], found["LastModified"]
        if state not in self._read:
            reply = self._bucket.client.get_object(Bucket=self._bucket.name, Key=found["Key"])
            data = reply["Body"].read()
            is_link = found["Key"].endswith(LINK_ENDING)
            content = link_content(os.fsdecode(data)) if is_link else self._contents.name_of(data)
            mtime = reply["Metadata"].get("mtime") or reply["LastModified"].timestamp()
            self._read[state] = Item(content, int(mtime), len(data))
        return self._read[state]

    def layers(self):
        tree = {}
        for rest, found in self._objects().items():
            *folders, name = lineage(rest)
            tree |= dict.fromkeys(folders, Item(FOLDER))
            if name and not name.endswith("/") and not is_temporary(name):
                tree[name.removesuffix(LINK_ENDING)] = self._item_of(found)
        return {0: dict(sorted(tree.items()))}

    def holds(self, path):
        return path in self.tree() if path else bool(self._objects())

    def is_link(self, path):
        return path + LINK_ENDING in self._objects()

    def item(self, path):
        return self.tree()[path]

    def can_write(self, path):
        *folders, _ = lineage(path)
        tree = self.tree()
        return all((tree[step].content == FOLDER) == (step in folders) for step in lineage(path) if step in tree)

    def _put(self, path, data, mtime):
        is_link = isinstance(data, str)
        key, other = path + LINK_ENDING, path
        if not is_link:
            key, other = other, key
        metadata = {"mtime": str(mtime), "mode": f"{stat.S_IFLNK | 0o777 if is_link else stat.S_IFREG | 0o644:o}"}
        self._bucket.put(f"{self._prefix}/{key}", os.fsencode(data), Metadata=metadata)
        self._bucket.delete(f"{self._prefix}/{other}")

    def write(self, path, data, *, recent):
        self._put(path, data, self._contents.new_time(recent=recent))
        return self.item(path)

    def touch(self, path):
        self.write_over(path, b"")

    def write_over(self, path, data):
        """Each version gets a later time, because a test replaces objects much faster than people do."""
        old = self._bucket.get(f"{self._prefix}/{path}")
        self._put(path, data + old[len(data) :], max(int(time.time()), self.item(path).mtime + 1))

    def delete(self, path):
        for rest, found in self._objects().items():
            if not path or rest in (path, path + LINK_ENDING) or rest.startswith(f"{path}/"):
                self._bucket.delete(found["Key"])
