"""Accounts to migrate: a realistic account, and a very small account."""

import os
import shlex
import subprocess
import time

import pytest

from hpcferry.model.errors import MustPause
from hpcferry.model.events import MigrationChanged
from tests.rig.center import keygen
from tests.rig.trees import MIB, noise, write

# For a trial at full size: HPCFERRY_ACCOUNT_FILES=100000
FILES = int(os.environ.get("HPCFERRY_ACCOUNT_FILES", "200"))
ODD_NAME = "a\\b\n<script>.txt"


def fill_account(center, files=FILES):
    """Fills the center's home folder, and its `root`, which serves as $WORK."""
    home = center.home
    work = center.root
    now = int(time.time()) - 86_400
    write(home / ".profile", f"export WORK={shlex.quote(str(work))}\n".encode(), mtime=now)
    write(home / ".bashrc", b"alias old=true\n", mtime=now)
    write(home / ".ssh/config", b"Host old\n", mtime=now)
    keygen(home / ".ssh/id_ed25519")
    keygen(home / "deploy")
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
    """Checks the manifest with sha256sum, and returns the line that it prints for each file."""
    (manifest,) = center.home.glob("hpcferry-manifest-*.sha256")
    return subprocess.check_output(["sha256sum", "--strict", "-c", manifest], text=True).splitlines()


def report_of(plan):
    return plan.with_name("plan-report.html").read_text()


class Small:
    """A migration of two files, in this process."""

    def __init__(self, ferry, path, a, b, monkeypatch):
        self.ferry = ferry
        self.path = path
        self.a = a
        self.b = b
        self._monkeypatch = monkeypatch
        self.engine = ferry.engine.migration
        self.copy = b.root / "work"
        write(a.root / "one/file")
        write(a.root / "two/file")

    def plan(self, more="", to=None):
        write(
            self.path, f'[areas.work]\nsource = "{self.a.at()}"\ndestination = "b:{to or self.copy}"\n{more}'.encode()
        )
        self.engine.open(self.path).result(60)

    def survey(self):
        self.engine.survey(find=False, again=True).result(60)

    def run(self):
        return self.engine.run().result(60)

    def prove(self):
        return self.engine.prove().result(60).doubts

    def stop(self, step):
        """Runs `step`, and stops it as soon as it has created its jobs."""

        async def stopped(*_, **__):
            raise MustPause("Stopped.")

        with self._monkeypatch.context() as patch, pytest.raises(MustPause):
            for module in ("running", "proof"):
                patch.setattr(f"hpcferry.migration.{module}.run_to_end", stopped)
            step()

    @property
    def progress(self):
        return self.ferry.seen(MigrationChanged)[-1].progress

    @property
    def current_plan(self):
        return self.ferry.seen(MigrationChanged)[-1].plan

    @property
    def states(self):
        return [job.state for job in self.ferry.engine.jobs().result(60)]
