"""A FUSE file system that treats names as APFS does on a Mac. It keeps its files in another folder.

    python apfs.py STORE MOUNT_POINT ignore-case|mind-case

Each name keeps the spelling that it was created with, but every other spelling finds it too. A name must be UTF-8.
"""

import errno
import os
import sys
import unicodedata

_STATUS = ("st_mode", "st_nlink", "st_uid", "st_gid", "st_size", "st_ino")
_SPACE = ("f_bsize", "f_frsize", "f_blocks", "f_bfree", "f_bavail", "f_namemax")


class Apfs:
    use_ns = True

    def __init__(self, store, ignores_case):
        self._store = store
        self._ignores_case = ignores_case

    def _key(self, name):
        decomposed = unicodedata.normalize("NFD", name)
        return unicodedata.normalize("NFD", decomposed.casefold()) if self._ignores_case else decomposed

    def _stored(self, path):
        """Returns the path in the store, where each name that exists has its own spelling."""
        found = self._store
        for name in filter(None, path.split("/")):
            if not os.path.lexists(f"{found}/{name}"):
                name = next((other for other in os.listdir(found) if self._key(other) == self._key(name)), name)
            found = f"{found}/{name}"
        return found

    def _new(self, path):
        try:
            path.encode()
        except UnicodeEncodeError:
            raise OSError(errno.EILSEQ, "The name is not UTF-8") from None
        return self._stored(path)

    def getattr(self, path, handle=None):
        status = os.fstat(handle) if handle else os.lstat(self._stored(path))
        return {name: getattr(status, name) for name in _STATUS} | {"st_mtime": status.st_mtime_ns}

    def statfs(self, path):
        return {name: getattr(os.statvfs(self._store), name) for name in _SPACE}

    def readdir(self, path, handle):
        return [(entry.name, {"st_ino": entry.inode()}, 0) for entry in os.scandir(self._stored(path))]

    def readlink(self, path):
        return os.readlink(self._stored(path))

    def mkdir(self, path, mode):
        os.mkdir(self._new(path), mode)

    def symlink(self, path, target):
        os.symlink(target, self._new(path))

    def link(self, path, existing):
        os.link(self._stored(existing), self._new(path), follow_symlinks=False)

    def rename(self, old, new):
        replaced = self._new(new)
        os.rename(self._stored(old), replaced)
        os.rename(replaced, f"{os.path.dirname(replaced)}/{os.path.basename(new)}")

    def unlink(self, path):
        os.unlink(self._stored(path))

    def rmdir(self, path):
        os.rmdir(self._stored(path))

    def chmod(self, path, mode):
        os.chmod(self._stored(path), mode)

    def utimens(self, path, times):
        os.utime(self._stored(path), ns=times, follow_symlinks=False)

    def truncate(self, path, size, handle=None):
        os.truncate(self._stored(path), size)

    def create(self, path, mode, flags):
        return os.open(self._new(path), flags, mode)

    def open(self, path, flags):
        return os.open(self._stored(path), flags)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def release(self, path, handle):
        os.close(handle)


if __name__ == "__main__":
    import mfusepy  # it exists only on Linux

    store, mount_point, manner = sys.argv[1:]
    # The kernel does not know that two spellings are one file, so it must not remember anything about them.
    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    files = Apfs(store, ignores_case=manner == "ignore-case")
    mfusepy.FUSE(files, mount_point, foreground=True, nothreads=True, use_ino=True, hard_remove=True, **uncached)
