"""A believable account at a center."""

import os
import shlex
import subprocess
import time

from tests.rig.center import keygen
from tests.rig.trees import MIB, noise, write

# For a trial at full size: HPCFERRY_ACCOUNT_FILES=100000
FILES = int(os.environ.get("HPCFERRY_ACCOUNT_FILES", "200"))
ODD_NAME = "a\\b\n<script>.txt"


def fill_account(center, files=FILES):
    """Its home folder, and `root` as its $WORK."""
    home, work, now = center.home, center.root, int(time.time()) - 86_400
    write(home / ".profile", f"export WORK={shlex.quote(str(work))}\n".encode(), mtime=now)
    write(home / ".bashrc", b"alias old=true\n", mtime=now)
    write(home / ".ssh/config", b"Host old\n", mtime=now)
    keygen(home / ".ssh/id_ed25519"), keygen(home / "deploy")
    write(home / ".cache/pip/wheel", noise(5000), mtime=now)
    write(home / "paper" / ODD_NAME, mtime=now)
    write(home / "envs/ocean/conda-meta/history", mtime=now)
    for number in range(files // 2):
        write(home / f"envs/ocean/lib/package{number // 25}/module{number}.py", noise(900, number), mtime=now)
        write(work / f"stations/{number // 500}/{number}.csv", noise(2000, number), mtime=now)
    for number in range(3):
        write(work / f"run/out{number}.nc", noise(max(2 * MIB, 2000 * files), number), mtime=now)
    write(work / "run/job.sh", f"#!/bin/sh\n#SBATCH -n 1\ncd {work}/run\n".encode(), mtime=now, mode=0o755)
    write(work / "run/core.4711", noise(200_000), mtime=now)
    write(work / "thesis/old.nc", noise(2 * MIB), mtime=now - 5 * 365 * 86_400)
    (work / "run/latest").symlink_to("out2.nc")
    (work / "run/input").symlink_to("/nonexistent/lustre/input")


def checked_by_manifest(center):
    """The names that sha256sum accepts."""
    (manifest,) = center.home.glob("hpcferry-manifest-*.sha256")
    return subprocess.check_output(["sha256sum", "--strict", "-c", manifest], text=True).splitlines()
