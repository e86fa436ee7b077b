"""Times each leg of a hop beside the stream route, on the same data in one run.

python -m tests.benchmarks.legs big
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.race import WORKLOADS, fill
from tests.rig.center import Centers


def seconds(centers, a, b, route, verify):
    """Returns the seconds that each leg of the route takes.

    The cache is large enough for all the data, so the first leg of a hop ends when the cache stops growing.
    """
    shutil.rmtree(b.root / "in", ignore_errors=True)
    os.sync()
    line = [sys.executable, "-m", "hpcferry", "-F", centers.ssh_config, "copy", "--json", "--route", route]
    line += ["--verify", verify, "--cache-limit", "2 GB", a.at("data"), b.at("in")]
    start = filled = time.monotonic()
    most = 0
    environment = os.environ | {"HPCFERRY_HOME": str(centers.top / "home")}
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=environment) as process:
        for event in map(json.loads, process.stdout):
            if event.get("bytes_cached", 0) > most:
                most = event["bytes_cached"]
                filled = time.monotonic()
    end = time.monotonic()
    subprocess.run(["diff", "-rq", a.root / "data", b.root / "in/data"], check=True)
    return {"stream": end - start} if route == "stream" else {"fetch": filled - start, "deliver": end - filled}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--verify", default="checksum")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    work = WORKLOADS[given.workload]
    times = {}
    amount, unit = (work.files, "files/s") if work.files > 1 else (work.file_size / 1e6, "MB/s")
    with tempfile.TemporaryDirectory() as top, contextlib.closing(Centers(Path(top))) as centers:
        a, b = (centers.start(name, link=work.link) for name in "ab")
        fill(a.root / "data", work)
        for route in ["stream", "hop"] * given.runs:
            for leg, taken in seconds(centers, a, b, route, given.verify).items():
                times.setdefault(leg, []).append(taken)
                print(f"{leg:10}{amount / taken:9.1f} {unit}", flush=True)
    print("median:", ", ".join(f"{leg} {amount / statistics.median(taken):.1f}" for leg, taken in times.items()))
