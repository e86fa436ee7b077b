"""Races HPC Ferry against its peers between two OpenSSH servers, on the same data in one run.

python -m tests.benchmarks.race big home --runs 3
unshare -n python -m tests.benchmarks.race wifi    # as root
"""

import argparse
import contextlib
import dataclasses
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.lossy_link import FAR_ADDRESS
from tests.rig.center import USER, Centers
from tests.rig.memory import peak_mib

CIPHER = "aes128-gcm@openssh.com"
FILES_PER_FOLDER = 200
ONE_LOGIN = "".join(f"[sites.{name}]\nmax_connections = 1\n" for name in "ab")
SAMPLED = ("scp", "rclone")  # these tools would need an hour for all the small files, so they copy only one folder


@dataclass(frozen=True)
class Workload:
    link: tuple[int, int] | None  # on each leg: the round trip in ms, and Mbit/s
    files: int
    file_size: int
    is_text: bool = False
    loss: float = 0  # the share of packets that are lost
    peers: tuple[str, ...] = ("scp", "rclone", "tar")

    @property
    def has_small_files(self):
        return self.file_size < 1 << 20

    def rate(self, seconds):
        """Returns the speed and its unit."""
        if self.has_small_files:
            return self.files / seconds, "files/s"
        return self.files * self.file_size / seconds / 1e6, "MB/s"


WORKLOADS = {
    "big": Workload((30, 1000), 1, 1 << 30),
    "far": Workload((100, 1000), 1, 1 << 30),
    "near": Workload(None, 1, 1 << 30),
    "small": Workload((30, 1000), 20_000, 4096),
    "medium": Workload((30, 1000), 1000, 1 << 20),
    "home": Workload((40, 50), 4, 48 << 20, is_text=True, peers=("tar", "tar-zstd")),
    "wifi": Workload((30, 100), 1, 96 << 20, loss=0.001, peers=("tar",)),
}


def measurements(size):
    """Returns rows of a CSV file, which Zstandard shrinks to about a quarter."""
    dice, rows = random.Random(), bytearray()
    for n in range(size // 40):
        rows += b"%d,2026-01-%02dT%02d:00,station%d," % (n, n % 28 + 1, n % 24, n % 50)
        rows += b"%.2f,%.1f,%.3f,OK\n" % (dice.gauss(12, 5), dice.gauss(1013, 9), dice.random())
    return bytes(rows[:size])


def fill(folder, work):
    content = measurements if work.is_text else os.urandom
    for number in range(work.files):
        path = folder / f"d{number // FILES_PER_FOLDER}" / f"f{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for offset in range(0, work.file_size, 1 << 24):
                file.write(content(min(1 << 24, work.file_size - offset)))


@contextlib.contextmanager
def lossy_line(work, ports):
    """Makes these ports reachable at `FAR_ADDRESS`, across a line that loses packets."""
    line = [sys.executable, Path(__file__).with_name("lossy_link.py"), *work.link, work.loss, *ports]
    with subprocess.Popen(list(map(str, line)), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield
        finally:
            process.kill()


def start_at_far_address(centers, name, **options):
    center = centers.start(name, ssh=f"HostName {FAR_ADDRESS}", **options)
    with centers.known_hosts.open("a") as file:
        file.write(f"[{FAR_ADDRESS}]:{center.port} {center.host_key}")
    return center


@contextlib.contextmanager
def two_centers(work, top, sshd=""):
    """Yields the centers, and the source and the destination among them. Both are behind the workload's link."""
    with contextlib.closing(Centers(top)) as centers:
        if work.loss:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            a, b = (start_at_far_address(centers, name, sshd=sshd) for name in "ab")
            with lossy_line(work, [a.port, b.port]):
                yield centers, a, b
        else:
            yield centers, *(centers.start(name, link=work.link, sshd=sshd) for name in "ab")


def shell_line(runner, centers, a, b, source):
    """Returns the shell command with which `runner` copies `source` into b's folder `in`.

    The other tools get options that make them as fast as possible. A runner such as `ferry@FOLDER` runs the source
    of another checkout.
    """
    if "@" in runner:
        runner, checkout = runner.split("@", 1)
        return f"export PYTHONPATH={shlex.quote(checkout)}/app; {shell_line(runner, centers, a, b, source)}"
    ssh = f"-F {centers.ssh_config} -c {CIPHER}"
    target = b.root / "in"
    ferry = f"{shlex.quote(sys.executable)} -m hpcferry -F {centers.ssh_config} copy a:{source} b:{target}"
    remote_a, remote_b = (f":sftp,host=127.0.0.1,port={center.port},user={USER}:" for center in (a, b))
    return {
        "scp": f"scp {ssh} -q -3 -r -X nrequests=128 -X buffer=261120 a:{source} b:{target}/",
        "tar": f"ssh {ssh} a tar -C {source.parent} -cf - {source.name} | ssh {ssh} b tar -C {target} -xf -",
        "tar-zstd": f"ssh {ssh} a tar -C {source.parent} --zstd -cf - {source.name}"
        f" | ssh {ssh} b tar -C {target} --zstd -xf -",
        "rclone": f"rclone copy -q --config /dev/null {remote_a}{source} {remote_b}{target}/{source.name}"
        f" --sftp-key-file {centers.key} --sftp-ciphers {CIPHER} --sftp-chunk-size 255k --sftp-concurrency 128"
        " --transfers 8 --checkers 2 --sftp-disable-hashcheck --sftp-shell-type unix",
        "ferry": f"{ferry} --verify size",
        "ferry-checksum": ferry,
        "ferry-one-login": f'printf "{ONE_LOGIN}" >"$HPCFERRY_HOME/sites.toml" && {ferry} --verify size',
        "ferry-openssh": f"{ferry} --verify size".replace(" -F ", " --transport openssh -F ", 1),
    }[runner]


def timed(line, home):
    """Runs a shell command. Returns the seconds that it took, and the peak memory of its largest process in MiB."""
    os.sync()
    start = time.monotonic()
    peak = peak_mib(["sh", "-c", line], env=os.environ | {"HPCFERRY_HOME": str(home)})
    return time.monotonic() - start, peak


def race(work, runners, runs, top, sshd=""):
    rates = {runner: [] for runner in runners}
    with two_centers(work, top, sshd) as (centers, a, b):
        fill(a.root / "data", work)
        for runner in runners * runs:
            sampled = work.has_small_files and runner in SAMPLED
            source, files = (a.root / "data/d0", FILES_PER_FOLDER) if sampled else (a.root / "data", work.files)
            for folder in (b.root / "in", top / "home"):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
            logins = b.logins
            seconds, memory = timed(shell_line(runner, centers, a, b, source), top / "home")
            subprocess.run(["diff", "-rq", source, b.root / "in" / source.name], check=True)
            rate, unit = dataclasses.replace(work, files=files).rate(seconds)
            rates[runner].append(rate)
            print(f"{runner:15}{rate:9.1f} {unit}{memory:6.0f} MiB{b.logins - logins:4} logins at b", flush=True)
    print("median:", ", ".join(f"{runner} {statistics.median(values):.1f}" for runner, values in rates.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--runners", nargs="+", help="the default is the workload's peers, ferry and ferry-checksum")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--sshd", default="", help="one more line for sshd, such as 'ForceCommand internal-sftp'")
    given = parser.parse_args()
    for name in given.workloads:
        print(name, flush=True)
        runners = given.runners or [*WORKLOADS[name].peers, "ferry", "ferry-checksum"]
        with tempfile.TemporaryDirectory(prefix="hpcferry-race-") as scratch:
            race(WORKLOADS[name], runners, given.runs, Path(scratch), given.sshd)
