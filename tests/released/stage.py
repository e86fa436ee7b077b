"""The one place, with its two centers, where the fixtures are made and where they are restored.

Stored files hold absolute paths, hashes of paths and the addresses of sites, and cached chunks are sealed with their
paths. The folder and the ports are therefore always the same, and no byte of a fixture has to be rewritten.
"""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import filelock

from tests.rig import link
from tests.rig.center import Centers
from tests.rig.direct import Cluster

# The fixtures depend on these values, so they must never change.
TOP = Path("/tmp/hpcferry-released")
HOME = TOP / "ferry"
PORTS = {"a": 28101, "b": 28102}  # below the range from which the system picks free ports

ORIGINAL = TOP / "original"  # a copy of the source as it was before the job began
_COMMAND_FILE = TOP / "command.json"
_ARCHIVED = ("ferry", "a", "a.home", "b", "b.home", ORIGINAL.name, _COMMAND_FILE.name)


class FixedCenter(Cluster):
    """A center that is reached at a fixed port, through an emulated link that can be cut off."""

    def __init__(self, name, top, user_key, **options):
        super().__init__(name, top, user_key, **options)
        self.wrap("uname", "echo login1")  # a direct transfer stores the name of its login node
        self.port = PORTS[name]
        # The link ends with this process, so that a test run that is killed does not keep the port.
        relay = [sys.executable, link.__file__, self.port, self.own_port, 1, 4000]
        self._link = self._start(["setpriv", "--pdeathsig=KILL", *relay], stdout=subprocess.PIPE)
        with self._link.stdout:
            is_ready = bool(self._link.stdout.readline())
        if not is_ready:
            self.stop()
            raise AssertionError(f"another program is using port {self.port}")


class Stage:
    """The centers a and b, and HPC Ferry's own folder."""

    def __init__(self, centers):
        self.centers = centers
        self.a = centers.start("a", kind=FixedCenter, faults={})
        self.b = centers.start("b", kind=FixedCenter)

    def switch(self, site):
        """Makes `site` the only center that answers, as a switch between VPNs does."""
        wanted, other = (self.a, self.b) if site == "a" else (self.b, self.a)
        other.cut_off(True)
        wanted.cut_off(False)

    @property
    def old_command(self):
        """The arguments of the command that started the fixture's job."""
        return json.loads(_COMMAND_FILE.read_text())

    def record_command(self, arguments):
        _COMMAND_FILE.write_text(json.dumps(list(map(str, arguments))))

    def save(self, archive):
        members = [name for name in _ARCHIVED if (TOP / name).exists()]
        neutral = ["--owner=0", "--group=0", "--numeric-owner", "--pax-option=delete=atime,delete=ctime"]
        subprocess.run(
            ["tar", "-cJf", archive, "--format=posix", "--sort=name", *neutral, "-C", TOP, *members], check=True
        )

    def restore(self, archive):
        """Unpacks with GNU tar, because Python's tarfile does not restore the times of links."""
        subprocess.run(["tar", "-xpJf", archive, "--no-same-owner", "--warning=no-timestamp", "-C", TOP], check=True)


@contextlib.contextmanager
def empty_stage():
    """Waits until no other process is using the stage, and removes the stage afterwards."""
    with filelock.FileLock(TOP.with_suffix(".lock")):
        if TOP.exists():  # left behind by a test run that was killed
            shutil.rmtree(TOP)
        TOP.mkdir(mode=0o700)
        try:
            with contextlib.closing(Centers(TOP)) as centers:
                yield Stage(centers)
        finally:
            shutil.rmtree(TOP)
