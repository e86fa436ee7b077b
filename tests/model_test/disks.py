"""The two disks of a sequence: what they hold, what a user does to them, and how they go and come back."""

import contextlib
import dataclasses
import os
import stat
import time
from dataclasses import dataclass
from pathlib import Path

from hpcferry.model.files.locations import Location
from tests.rig.trees import noise, text

FOLDER = "a folder"
EMPTY = "an empty file"
DAMAGED = "bytes that nobody wrote"
READ_ONLY_FOLDER = "read-only"
LONG_AGO = 1_600_000_000


@dataclass(frozen=True)
class Item:
    """An entry on a disk. Unique contents have names such as "#12"."""

    content: str
    mtime: int = dataclasses.field(default=0, compare=False)
    size: int = dataclasses.field(default=0, compare=False)


Tree = dict[str, Item]  # by the path below the folder "run"


def is_unique(content):
    return content.startswith("#")


def is_temporary(path):
    return ".hpcferry-" in path


def link_content(target):
    return target if is_unique(target) else f"a link to {target}"


def lineage(path):
    """Returns the folders above a relative path, and then the path itself."""
    names = path.split("/")
    return ["/".join(names[:length]) for length in range(1, len(names) + 1)]


class Contents:
    """Makes contents that are unique within a sequence, and recognizes them."""

    def __init__(self, *, compressible=False):
        self._make = text if compressible else noise
        self._names = {b"": EMPTY}
        self._count = 0
        self._recently = int(time.time()) - 500

    def new_bytes(self, size, *, exact=False):
        """Unless the size must be exact, it is unique too."""
        self._count += 1
        if not size:
            return b""
        data = self._make(size if exact else size + self._count, self._count)
        self._names[data] = f"#{self._count}"
        return data

    def new_link_target(self):
        self._count += 1
        return f"#{self._count}"

    def new_time(self, *, recent):
        """No two contents share a time, because equal size and time count as already there."""
        return (self._recently if recent else LONG_AGO) + 2 * self._count

    def name_of(self, data):
        return self._names.get(data, DAMAGED)


class Disk:
    """Holds the folder "run", which jobs carry to the other disk.

    A disk has layers. Layer 0 is the real disk. Each time that it goes, its empty mount point is a new layer, and
    whatever is written there is covered when the disk comes back.
    """

    can_go = True
    has_folders = True  # otherwise it keeps neither empty folders nor links

    def __init__(self, top: Path, name, site, contents: Contents):
        self.name = name
        self.site = site
        self.root = top / name
        self.run = self.root / "run"
        self.is_case_blind = False
        self.visible_layer = 0
        self._contents = contents
        self._hidden = top / f"{name}.hidden"
        self._mount_points = {}  # by layer
        self._hidden_runs = {}  # where the folder "run" of each hidden layer is
        self.root.mkdir()
        self._hidden.mkdir()

    def place(self, path):
        return Location(self.site, os.fsencode(path))

    @property
    def is_away(self):
        return self.visible_layer != 0

    def link_to(self, path):
        """Returns the content of a link that leads to this path on this disk."""
        return f"a link to {self.run / path}"

    def holds(self, path):
        """The empty path is the folder "run"."""
        return os.path.lexists(self.run / path)

    def is_link(self, path):
        return (self.run / path).is_symlink()

    def item(self, path):
        return self._item(str(self.run / path))

    def tree(self) -> Tree:
        return self.layers()[self.visible_layer]

    def layers(self) -> dict[int, Tree]:
        """Temporary files are left out, except for old files that were moved aside."""
        runs = self._hidden_runs | {self.visible_layer: self.run}
        return {layer: dict(self._walk(str(run), "")) for layer, run in runs.items()}

    def _walk(self, folder, prefix):
        try:
            names = sorted(os.listdir(folder))
        except FileNotFoundError:
            return
        for name in names:
            if is_temporary(name) and not name.endswith(".old"):
                continue
            item = self._item(f"{folder}/{name}")
            yield prefix + name, item
            if item.content == FOLDER:
                yield from self._walk(f"{folder}/{name}", f"{prefix}{name}/")

    def _item(self, path):
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            content = FOLDER
        elif stat.S_ISLNK(status.st_mode):
            content = link_content(os.readlink(path))
        else:
            content = self._contents.name_of(Path(path).read_bytes())
        return Item(content, int(status.st_mtime), status.st_size)

    def can_write(self, path):
        """A user replaces no folder, writes through no link, and cannot make twins on a case-blind disk."""
        *folders, _ = lineage(path)
        for step in lineage(path):
            full = self.run / step
            if os.path.lexists(full):
                is_folder = full.is_dir() and not full.is_symlink()
                if is_folder != (step in folders):
                    return False
            elif self.is_case_blind and _has_twin(full):
                return False
        return True

    def write(self, path, data, *, recent) -> Item:
        """Text is the target of a link. A file that is there already is edited in place."""
        full = self.run / path
        full.parent.mkdir(parents=True, exist_ok=True)
        with _writable(full.parent):
            if full.is_symlink() or isinstance(data, str):
                full.unlink(missing_ok=True)
            if isinstance(data, str):
                full.symlink_to(data)
            else:
                full.write_bytes(data)
        mtime = self._contents.new_time(recent=recent)
        os.utime(full, (mtime, mtime), follow_symlinks=False)
        if full.parent.name == READ_ONLY_FOLDER:
            full.parent.chmod(0o555)
        return self._item(str(full))

    def touch(self, path):
        os.utime(self.run / path)

    def write_over(self, path, data):
        """Writes over the beginning of a file, which gets its time from the true clock."""
        with (self.run / path).open("r+b") as file:
            file.write(data)

    def delete(self, path):
        """Deletes a file, or a folder with all that is in it. The empty path is the folder "run"."""
        full = self.run / path
        with _writable(full.parent):
            remove_tree(full)

    def unmount(self, *, at_run):
        """The mount point is either the folder "run" or the folder above it."""
        mount_point = self.run if at_run and self.run.exists() else self.root
        layer = len(self._mount_points) + 1
        self._mount_points[layer] = mount_point
        self._hide(mount_point)
        mount_point.mkdir()
        self.visible_layer = layer
        return mount_point

    def mount(self):
        mount_point = self._mount_points[self.visible_layer]
        mount_point.mkdir(exist_ok=True)  # a move may have removed it
        self._hide(mount_point)
        (self._hidden / "0").rename(mount_point)
        del self._hidden_runs[0]
        self.visible_layer = 0

    def _hide(self, mount_point):
        hidden = mount_point.rename(self._hidden / str(self.visible_layer))
        self._hidden_runs[self.visible_layer] = hidden if mount_point == self.run else hidden / "run"


def _has_twin(path):
    return path.parent.is_dir() and path.name.lower() in map(str.lower, os.listdir(path.parent))


@contextlib.contextmanager
def _writable(folder):
    mode = stat.S_IMODE(folder.stat().st_mode)
    folder.chmod(mode | 0o700)
    yield
    folder.chmod(mode)


def remove_tree(path: Path):
    """Also removes read-only folders."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for inside in path.iterdir():
        remove_tree(inside)
    path.rmdir()
