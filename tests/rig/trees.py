"""Making trees of files, and comparing them."""

import hashlib
import os
import random
import stat
from pathlib import Path

from tests.rig.systems import ON_LINUX, require_linux

MIB = 1 << 20
LONG_AGO = 1_600_000_000


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def text(size, seed=0):
    """Returns random digits and letters, which shrink to about half."""
    return noise(size // 2 + 1, seed).hex().encode()[:size]


def write(path, content=b"data", *, mtime=LONG_AGO, mode=0o644):
    path = Path(path)
    if not ON_LINUX:
        _require_usable_name(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (mtime, mtime))
    path.chmod(mode)
    return path


def _require_usable_name(path):
    if any("\udc80" <= char <= "\udcff" for char in str(path)):
        require_linux("names that are not UTF-8")
    if path.exists() and path.name not in os.listdir(path.parent):
        require_linux("names that differ only in case or in the form of their accents")


def snapshot(top):
    """Returns everything that a copy must preserve, for `top` and all entries below it."""
    found = {}

    def look(path, relative):
        status = os.lstat(path)
        facts = (stat.filemode(status.st_mode), int(status.st_mtime))
        if stat.S_ISLNK(status.st_mode):
            found[relative] = ("link", os.readlink(path))
        elif stat.S_ISDIR(status.st_mode):
            found[relative] = facts
            for name in os.listdir(path):
                look(path + b"/" + name, relative + b"/" + name)
        else:
            with open(path, "rb") as file:
                found[relative] = (*facts, hashlib.file_digest(file, "sha256").hexdigest())

    look(os.fsencode(top), b"")
    return found


def is_private(file):
    """On Windows, a file takes its permissions from the user's profile."""
    return os.name == "nt" or file.stat().st_mode & 0o777 == 0o600


def names(folder):
    return sorted(os.listdir(folder))


def drafts(top):
    return sorted(Path(top).rglob(".hpcferry-*"))


def all_below(top):
    """Returns the paths below `top`, sorted. A folder ends in a slash, and a link in an at sign."""
    marks = ((path, "@" if path.is_symlink() else "/" if path.is_dir() else "") for path in top.rglob("*"))
    return sorted(f"{path.relative_to(top).as_posix()}{mark}" for path, mark in marks)
