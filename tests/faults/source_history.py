"""A source tree that records every version of each file, so that a job's guarantees can be checked against it."""

import contextlib
import os
import stat
from pathlib import Path

from tests.rig.trees import LONG_AGO, MIB, drafts, text, write


def content_of(path):
    """Returns a link's target as text, a file's bytes, or None if the path does not exist."""
    with contextlib.suppress(FileNotFoundError):
        return os.readlink(path) if path.is_symlink() else path.read_bytes()
    return None


class SourceHistory:
    def __init__(self, source, copy, rng):
        self.source = source
        self.copy = copy
        self._rng = rng
        self.versions = {}  # the contents that each relative path has had, oldest first
        self._modes = {}
        for folder in ("many", "deep/er/many", "with space ü"):
            for number in range(rng.randrange(50, 70)):
                self._add(f"{folder}/{number}", rng.randbytes(rng.choice([0, 1, 700, 4096, 4096, 30_000])))
        for name in ("big", "deep/big", "many/big"):
            self._add(name, rng.randbytes(rng.randrange(MIB + 1, 4 * MIB)))
        self._add("deep/holes", rng.randbytes(5000) + bytes(2 * MIB) + b"end")
        self._add("deep/text.csv", text(3 * MIB + 5))
        for name, target in {"link": "big", "many/up": "..", "deep/dangling": "no/such/file"}.items():
            (source / name).symlink_to(target)
            self.versions[name] = [target]
        (source / "deep/empty").mkdir()

    def _add(self, name, content):
        self._modes[name] = self._rng.choice([0o644, 0o600, 0o755])
        write(self.source / name, content, mode=self._modes[name])
        self.versions[name] = [content]

    def change(self, *, arrived_too):
        """Changes a few source files, and returns their names.

        Large files are chosen most often, because they are the most likely to be in transit.
        """
        rng = self._rng
        names = [name for name in self._modes if (self.source / name).exists()]
        names = [name for name in names if arrived_too or not (self.copy / name).exists()]
        weights = [len(self.versions[name][-1]) + 20_000 for name in names]
        chosen = sorted(set(rng.choices(names, weights, k=4))) if names else []
        for name in chosen:
            path = self.source / name
            old = self.versions[name][-1]
            how = rng.choice(["append", "overwrite", "replace"])
            mtime = LONG_AGO + len(self.versions[name])
            if how == "replace":
                new = rng.randbytes(len(old) // 2 + 1)
                write(self.source.parent.parent / "replacement", new, mtime=mtime, mode=self._modes[name]).replace(path)
            else:
                at, data = (len(old), rng.randbytes(3000)) if how == "append" else (0, rng.randbytes(len(old)))
                new = old[:at] + data
                with path.open("r+b", buffering=0) as file:
                    os.pwrite(file.fileno(), data, at)
                os.utime(path, (mtime, mtime))
            self.versions[name].append(new)
        return chosen

    def was_changed(self, path):
        return len(self.versions.get(os.path.relpath(path, self.source), ())) > 1

    def check(self, *, moving):
        """Checks the guarantees that hold at every moment. The source is read first, since a move deletes it last."""
        for name, versions in self.versions.items():
            original = content_of(self.source / name)
            copy = content_of(self.copy / name)
            is_whole = copy is None or copy in versions
            assert is_whole, f"wrong bytes under the final name {name}"
            is_safe = original == versions[-1] or (moving and original is None and copy == versions[-1])
            assert is_safe, f"the source {name} is lost"

    def check_no_temporary_files(self):
        assert drafts(self.source.parent) + drafts(self.copy.parent) == [], "temporary files are left"

    def check_arrived(self, *, moving):
        folders = {str(above) for name in [*self.versions, "deep/empty/x"] for above in Path(name).parents} - {"."}
        assert _names_below(self.copy) == {*self.versions, *folders}
        assert os.listdir(self.copy.parent) == [self.copy.name]
        assert os.listdir(self.source.parent) == ([] if moving else [self.source.name])
        for name, mode in self._modes.items():
            status = (self.copy / name).stat()
            content = content_of(self.copy / name)
            times = [LONG_AGO + number for number, version in enumerate(self.versions[name]) if version == content]
            assert stat.S_IMODE(status.st_mode) == mode and status.st_mtime in times, name


def _names_below(top):
    return {
        os.path.relpath(os.path.join(folder, name), top)
        for folder, folders, files in os.walk(top)
        for name in folders + files
    }
