"""Measures how the cost of a hop grows with the number of its loads.

python -m tests.benchmarks.loads 4000:4 4000:40 10000:5 100000:50    # files:loads
"""

import argparse
import contextlib
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.race import Workload, fill
from tests.rig.center import Centers

FILE_SIZE = 4096
SPARE_ROOM = 17 << 10  # the end of the cache that is too small for another file


def hop(centers, a, b, files, loads):
    """Returns the seconds of the command, and the processor seconds that it used on this computer."""
    for folder in (b.root / "in", centers.top / "home"):
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    line = [sys.executable, "-m", "hpcferry", "-F", centers.ssh_config, "copy", "--route", "hop"]
    line += ["--cache-limit", f"{files * FILE_SIZE // loads + SPARE_ROOM} B", a.at(str(files)), b.at("in")]
    environment = os.environ | {"HPCFERRY_HOME": str(centers.top / "home")}
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run(line, check=True, capture_output=True, stdin=subprocess.DEVNULL, env=environment)
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - start
    subprocess.run(["diff", "-rq", a.root / str(files), b.root / "in" / str(files)], check=True)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=lambda text: tuple(map(int, text.split(":"))))
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as top, contextlib.closing(Centers(Path(top))) as centers:
        a, b = (centers.start(name) for name in "ab")
        for files in {files for files, _ in given.cases}:
            fill(a.root / str(files), Workload(None, files, FILE_SIZE))
        results = [[hop(centers, a, b, *case) for case in given.cases] for _ in range(given.runs)]
        for (files, loads), runs in zip(given.cases, zip(*results, strict=True), strict=True):
            seconds, processor = map(statistics.median, zip(*runs, strict=True))
            print(f"{files:,} files in {loads} loads: {seconds:.1f} s, and {processor:.2f} s of processor time")
