"""Real disks that can be unmounted, that ignore case, or that cannot examine some files. All of them need root."""

import contextlib
import ctypes
import os
import subprocess
import sys
from pathlib import Path

from tests.rig.center import eventually, program
from tests.rig.systems import require_linux


def _unmount(path):
    subprocess.run(["umount", "--lazy", path], check=False, capture_output=True)


class Disk:
    """A file system at `path`. While it is unmounted, `path` is an empty folder."""

    def __init__(self, stack, path, top):
        require_linux("a disk that can be unmounted")
        self.path = path
        self._store = top / f"disk-{path.parent.name}-{path.name}"
        self._store.mkdir()
        path.mkdir(parents=True, exist_ok=True)
        stack.callback(_unmount, path)
        self.mount()

    def mount(self):
        subprocess.run(["mount", "--bind", self._store, self.path], check=True)

    def unmount(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)


def mount_exfat(stack, path):
    """Mounts an exFAT disk at `path`. exFAT ignores case, and has no hard links and no permissions."""
    require_linux("an exFAT disk")
    image = path.with_name(f"{path.name}.img")
    with image.open("wb") as file:
        file.truncate(64 << 20)
    subprocess.run([program("mkfs.exfat"), image], check=True, capture_output=True)
    device = subprocess.check_output([program("losetup"), "--find", "--show", image], text=True).strip()
    stack.callback(subprocess.run, [program("losetup"), "--detach", device], check=True)
    path.mkdir(exist_ok=True)
    subprocess.run([program("mount.exfat-fuse"), device, path], check=True, capture_output=True)
    stack.callback(_unmount, path)
    return path


def mount_like_apfs(stack, path, *, ignore_case=True):
    """Mounts a disk at `path` that ignores the form of accents, as every APFS disk does. Most also ignore case."""
    require_linux("FUSE")
    store = path.with_name(f"{path.name}.store")
    store.mkdir()
    path.mkdir()
    manner = "ignore-case" if ignore_case else "mind-case"
    line = [sys.executable, "-P", Path(__file__).with_name("apfs.py"), store, path, manner]
    server = stack.enter_context(subprocess.Popen(line))
    stack.callback(server.kill)
    stack.callback(_unmount, path)
    eventually(path.is_mount)
    return path


@contextlib.contextmanager
def out_of_reach(files):
    """Makes `lstat` fail for `files`, as when their storage target is down. Their folder still lists them.

    Each file is covered by a FUSE mount whose server has gone.
    """
    require_linux("FUSE")
    with contextlib.ExitStack() as mounted:
        for file in files:
            with open("/dev/fuse", "r+b", buffering=0) as device:
                options = f"fd={device.fileno()},rootmode=100000,user_id=0,group_id=0,allow_other".encode()
                assert ctypes.CDLL(None).mount(b"down", os.fsencode(file), b"fuse", ctypes.c_ulong(0), options) == 0
            mounted.callback(ctypes.CDLL(None).umount2, os.fsencode(file), 2)
        yield


def mount_with_quotas(stack, path):
    """Mounts an ext4 disk at `path`, on which `setquota` and `quota` work even if the kernel enforces no quota."""
    require_linux("a disk with quotas")
    image = path.with_name(f"{path.name}.img")
    subprocess.run([program("mkfs.ext4"), "-q", image, "32M"], check=True, capture_output=True)
    path.mkdir()
    subprocess.run(["mount", "-o", "loop,usrquota,grpquota", image, path], check=True)
    stack.callback(_unmount, path)
    subprocess.run([program("quotacheck"), "-cugm", "-F", "vfsv1", path], check=True, capture_output=True)
    return path
