"""Races the direct route against what a user would type at a center, on the same data in one run.

python -m tests.benchmarks.direct big far small via
unshare -n python -m tests.benchmarks.direct lossy    # as root, with Debian's GridFTP
"""

import argparse
import contextlib
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import race
from tests.benchmarks.lossy_link import FAR_ADDRESS
from tests.rig.center import Centers, free_port, program
from tests.rig.direct import Cluster

GRIDFTP_DATA_PORTS = range(50_000, 50_032)
RACES = {
    "big": (race.WORKLOADS["big"], ["rsync", "ferry", "ferry-single-purpose"]),
    "far": (race.WORKLOADS["far"], ["rsync", "ferry", "ferry-4"]),
    "small": (race.WORKLOADS["small"], ["rsync", "ferry"]),
    "via": (race.WORKLOADS["big"], ["scp-3", "ferry-via"]),
    "lossy": (race.WORKLOADS["wifi"], ["rsync", "gridftp-4", "ferry", "ferry-4"]),
}


def shell_line(runner, centers, source, target, gridftp_port):
    """The peers run here, as if typed at the source or at the third site. So they need no login from a laptop."""
    ssh = f"-F {centers.ssh_config} -c {race.CIPHER}"
    ferry = f"{shlex.quote(sys.executable)} -m hpcferry -F {centers.ssh_config} copy a:{source} b:{target}"
    ferry += " --route direct --allow-login"
    return {
        "rsync": f"rsync -a -e 'ssh {ssh}' {source} b:{target}/",
        "scp-3": f"scp {ssh} -q -3 -r -X nrequests=128 -X buffer=261120 a:{source} b:{target}/",
        "gridftp-4": f"globus-url-copy -cd -r -p 4 file://{source}/ ftp://{FAR_ADDRESS}:{gridftp_port}{target}/data/",
        "ferry": ferry,
        "ferry-4": f"{ferry} --logins 4",
        "ferry-single-purpose": f"{ferry} --single-purpose-key",
        "ferry-via": f"{ferry} --via c",
    }[runner]


def start_behind_lossy_line(stack, centers, work):
    """Starts the destination and a GridFTP server. Returns the destination and that server's port."""
    b, port = race.start_at_far_address(centers, "b", kind=Cluster), free_port()
    stack.enter_context(race.lossy_line(work, [b.port, port, *GRIDFTP_DATA_PORTS]))
    options = ["-allow-anonymous", "-anonymous-user", "root", "-allow-root", "-disable-usage-stats", "-port", port]
    options += ["-port-range", f"{GRIDFTP_DATA_PORTS[0]},{GRIDFTP_DATA_PORTS[-1]}", "-data-interface", FAR_ADDRESS]
    server = stack.enter_context(subprocess.Popen([program("globus-gridftp-server"), *map(str, options)]))
    stack.callback(server.kill)
    return b, port


def run_race(name, chosen, runs, top):
    work, runners = RACES[name]
    rates = {runner: [] for runner in runners if not chosen or runner in chosen}
    with contextlib.closing(Centers(top)) as centers, contextlib.ExitStack() as stack:
        gridftp_port = None
        if name == "lossy":
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            b, gridftp_port = start_behind_lossy_line(stack, centers, work)
        else:
            b = centers.start("b", kind=Cluster, link=work.link)
        a = centers.start("a", kind=Cluster, link=work.link)
        if name == "via":
            centers.start("c", kind=Cluster, link=work.link)
        source, target = a.root / "data", b.root / "in"
        race.fill(source, work)
        for runner in list(rates) * runs:
            for folder in (target, top / "home"):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
            line = shell_line(runner, centers, source, target, gridftp_port)
            seconds, _ = race.timed(f"{line} 2>{top}/errors || {{ cat {top}/errors >&2; exit 1; }}", top / "home")
            subprocess.run(["diff", "-rq", source, target / source.name], check=True)
            rate, unit = work.rate(seconds)
            rates[runner].append(rate)
            print(f"{name:7}{runner:22}{rate:9.1f} {unit}", flush=True)
    print("median:", ", ".join(f"{runner} {statistics.median(values):.1f}" for runner, values in rates.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=RACES)
    parser.add_argument("--runners", nargs="+")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    for workload in given.workloads:
        with tempfile.TemporaryDirectory(prefix="hpcferry-race-") as scratch:
            run_race(workload, given.runners, given.runs, Path(scratch))
