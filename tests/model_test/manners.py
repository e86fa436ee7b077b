"""Disks, servers and clocks that do not behave as usual. All patches last for one sequence."""

import asyncio
import errno
import os
import sys
import threading
import time

from hpcferry.endpoints.base import Capacity
from hpcferry.endpoints.local.endpoint import LocalEndpoint
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.model.errors import FileError

_CALLS_WITH_ONE_PATH = ("lstat", "stat", "open", "scandir", "mkdir", "rmdir", "unlink", "readlink", "utime", "chmod")
_WORKERS = 16
_JOB_PACKAGES = tuple(f"hpcferry.{room}." for room in ("migration", "jobs", "sync", "routes", "copy"))


def make_case_blind(patch, disk):
    """Makes a local disk behave like exFAT: it ignores case, and has no hard links.

    The calls of the `os` module are wrapped, so all of the product's own code runs. The product gives paths as bytes
    and the model gives text, so only the product is affected.
    """
    root = os.fsencode(disk.root)
    lock = threading.RLock()
    disk.is_case_blind = True

    def is_on_disk(path):
        return isinstance(path, bytes) and path.startswith(root + b"/")

    def as_stored(path):
        if not is_on_disk(path):
            return path
        found = root
        for name in path[len(root) + 1 :].split(b"/"):
            try:
                stored = {spelling.lower(): spelling for spelling in os.listdir(found)}
            except OSError:
                stored = {}
            found += b"/" + stored.get(name.lower(), name)
        return found

    def wrap(name, positions, delay=0.0):
        real = getattr(os, name)

        def call(*arguments, **options):
            if not any(map(is_on_disk, arguments)):
                return real(*arguments, **options)
            time.sleep(delay)
            with lock:
                folded = [as_stored(argument) if at in positions else argument for at, argument in enumerate(arguments)]
                return real(*folded, **options)

        patch.setattr(os, name, call)
        if real in os.supports_follow_symlinks:
            patch.setattr(os, "supports_follow_symlinks", os.supports_follow_symlinks | {call})

    def link(old, new, **options):
        if is_on_disk(new):
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return real_link(old, new, **options)

    for name in _CALLS_WITH_ONE_PATH:
        wrap(name, {0})
    wrap("symlink", {1})
    wrap("replace", {0, 1})
    wrap("rename", {0, 1}, delay=0.003)  # such disks are slow, which lets two renames overlap
    real_link = os.link
    patch.setattr(os, "link", link)


def make_rename_replace(patch, disk):
    """Makes a disk behave like `rclone serve sftp`: its rename replaces silently, and it has no hard links."""
    root = os.fsencode(disk.root) + b"/"
    kind = SftpEndpoint if disk.site else LocalEndpoint
    real_rename = kind.rename
    real_link = kind.make_hard_link

    async def rename(endpoint, old, new):
        if new.startswith(root):
            return await endpoint.replace(old, new)
        return await real_rename(endpoint, old, new)

    async def make_hard_link(endpoint, path, existing):
        if path.startswith(root):
            raise FileError(path, "The server cannot make hard links.")
        return await real_link(endpoint, path, existing)

    patch.setattr(kind, "rename", rename)
    patch.setattr(kind, "make_hard_link", make_hard_link)


class Clock:
    """Stands in for the `time` module in the code that runs jobs. The servers keep the true time."""

    def __init__(self, patch, skew):
        self._wall_offset = skew
        self._monotonic_offset = 0
        for name, module in list(sys.modules.items()):
            uses_time = name.startswith("hpcferry.") and getattr(module, "time", None) is time
            if uses_time and not name.startswith(("hpcferry.ssh.", "hpcferry.agent.")):
                patch.setattr(module, "time", self)

    def __getattr__(self, name):
        return getattr(time, name)

    def time(self):
        return time.time() + self._wall_offset

    def monotonic(self):
        return time.monotonic() + self._monotonic_offset

    def advance(self, *, wall, monotonic):
        self._wall_offset += wall
        self._monotonic_offset += monotonic


def shorten_sleeps(patch):
    """Jobs retry and poll twenty times as fast. Connections keep their own timing."""
    real_sleep = asyncio.sleep

    def sleep(seconds, result=None):
        caller = sys._getframe(1).f_globals["__name__"]
        if seconds > 0.1 and caller.startswith(_JOB_PACKAGES):
            seconds /= 20
        return real_sleep(seconds, result)

    patch.setattr(asyncio, "sleep", sleep)
    patch.setattr("hpcferry.routes.rounds.watch.LONGEST_PAUSE_SECONDS", 0.05)


def use_few_workers(patch):
    """With few workers, even the small trees of a sequence have files that wait for their turn."""
    real_init = Capacity.__init__

    def init(capacity, files, *arguments, **options):
        real_init(capacity, min(files, _WORKERS), *arguments, **options)

    patch.setattr(Capacity, "__init__", init)
