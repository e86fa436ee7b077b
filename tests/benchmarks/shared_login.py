"""Races a copy over the logins that `hpcferry login` keeps against a copy that logs in by itself.

python -m tests.benchmarks.shared_login big --runs 3
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.race import ONE_LOGIN, WORKLOADS, fill, shell_line, timed, two_centers

OWN = "ferry"
SHARED = "ferry-shared"


@contextlib.contextmanager
def logged_in(centers, home, transport):
    """Keeps a login to both centers in the background. The time that this takes is not counted."""

    def run(*arguments):
        line = [sys.executable, "-m", "hpcferry", "--transport", transport, "-F", centers.ssh_config, *arguments]
        subprocess.run(line, env=os.environ | {"HPCFERRY_HOME": str(home)}, check=True, capture_output=True)

    try:
        for site in "ab":
            run("login", site, "--for", "1h")
        yield
    finally:
        run("logout")


def race(work, runs, top, transport):
    rates = {OWN: [], SHARED: []}
    home = top / "home"
    with two_centers(work, top) as (centers, a, b):
        source = a.root / "data"
        fill(source, work)
        line = shell_line("ferry-openssh" if transport == "openssh" else "ferry", centers, a, b, source)
        for runner in [*rates] * runs:
            for folder in (b.root / "in", home):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
            (home / "sites.toml").write_text(ONE_LOGIN)  # as at a center that asks for a code
            with logged_in(centers, home, transport) if runner == SHARED else contextlib.nullcontext():
                logins = b.logins
                seconds, _ = timed(line, home)
            subprocess.run(["diff", "-rq", source, b.root / "in/data"], check=True)
            rate, unit = work.rate(seconds)
            rates[runner].append(rate)
            print(f"{runner:15}{rate:9.1f} {unit}{b.logins - logins:4} new logins at b", flush=True)
    own, shared = (statistics.median(rates[runner]) for runner in (OWN, SHARED))
    print(f"median: {OWN} {own:.1f}, {SHARED} {shared:.1f}, which is {shared / own:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--transport", choices=["builtin", "openssh"], default="builtin")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="hpcferry-race-") as scratch:
        race(WORKLOADS[given.workload], given.runs, Path(scratch), given.transport)
