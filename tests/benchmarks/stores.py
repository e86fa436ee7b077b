"""Races HPC Ferry against mc, rclone and s5cmd to and from a real S3 server, on the same data in one run.

    python -m tests.benchmarks.stores big-up big-down small-up small-down center

`mc`, `s5cmd` and, with --server minio, `minio` must be on the PATH.
"""

import argparse
import contextlib
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from tests.benchmarks.race import CIPHER, Workload, fill, timed
from tests.rig.buckets import Bucket, client_for, save_site
from tests.rig.center import USER, Centers, free_port
from tests.rig.store_servers import KEYS, shared_server

LINK = (30, 1000)
BIG, SMALL = Workload(LINK, 1, 1 << 30), Workload(LINK, 5000, 4096)
WORKLOADS = {"big-up": BIG, "big-down": BIG, "small-up": SMALL, "small-down": SMALL, "center": BIG}
PEERS = ["mc", "rclone", "s5cmd"]


@contextlib.contextmanager
def behind_a_link(url):
    port = free_port()
    line = [sys.executable, Path(__file__).parents[1] / "rig/link.py", port, urlsplit(url).port, *LINK]
    with subprocess.Popen(list(map(str, line)), stdout=subprocess.PIPE) as link:
        link.stdout.readline()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            link.kill()


def set_up_peers(url, top):
    os.environ.update(AWS_ACCESS_KEY_ID=KEYS[0], AWS_SECRET_ACCESS_KEY=KEYS[1], AWS_REGION="us-east-1")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", MC_UPDATE="off", MINIO_UPDATE="off", HOME=str(top))
    os.environ.update(RCLONE_CONFIG=os.devnull, RCLONE_CONFIG_S3_TYPE="s3", RCLONE_CONFIG_S3_PROVIDER="Ceph")
    os.environ.update(RCLONE_CONFIG_S3_ENDPOINT=url, RCLONE_CONFIG_S3_ENV_AUTH="true", S3_ENDPOINT_URL=url)
    os.environ.update(MC_HOST_s3=url.replace("//", f"//{KEYS[0]}:{KEYS[1]}@"))


def shell_line(runner, name, local, key, centers, center):
    """Returns the command that copies the folder `data` between `local` and `key`, which is BUCKET/PREFIX.

    The other tools get options that make them as fast as possible.
    """
    ferry = f"{shlex.quote(sys.executable)} -m hpcferry -F {centers.ssh_config} copy"
    rclone = "rclone copy -q --transfers 64 --checkers 64 --s3-no-check-bucket --s3-upload-concurrency 8"
    rclone += " --s3-chunk-size 16M --multi-thread-streams 8"
    s5cmd = "s5cmd --log error cp --concurrency 8 --part-size 16"
    if name == "center":
        sftp = f":sftp,host=127.0.0.1,port={center.port},user={USER}:{local}/data"
        tuning = f"--sftp-key-file {centers.key} --sftp-ciphers {CIPHER} --sftp-chunk-size 255k --sftp-concurrency 128"
        return {
            "rclone": f"{rclone} {sftp} s3:{key}/data {tuning} --sftp-shell-type unix",
            "ferry": f"{ferry} a:{local}/data s3:/{key}",
        }[runner]
    if name.endswith("up"):
        return {
            "mc": f"mc cp -q -r {local}/data s3/{key}/",
            "rclone": f"{rclone} {local}/data s3:{key}/data",
            "s5cmd": f"{s5cmd} {local}/data s3://{key}/",
            "ferry": f"{ferry} {local}/data s3:/{key}",
        }[runner]
    return {
        "mc": f"mc cp -q -r s3/{key}/data {local}/",
        "rclone": f"{rclone} s3:{key}/data {local}/data",
        "s5cmd": f"{s5cmd} 's3://{key}/data/*' {local}/data/",
        "ferry": f"{ferry} s3:/{key}/data {local}",
    }[runner]


def race(name, runners, runs, server, url, top):
    work, is_download = WORKLOADS[name], name.endswith("down")
    rates = {runner: [] for runner in runners}
    with contextlib.closing(Centers(top)) as centers, contextlib.closing(client_for(server)) as client:
        center = centers.start("a", link=LINK)
        source, back = center.root, top / "back"
        fill(source / "data", work)
        bucket = Bucket(server, client)
        key = f"{bucket.name}/in"

        def rclone_nearby(*arguments):
            subprocess.run(["rclone", "-q", "--s3-endpoint", server.url, *map(str, arguments)], check=True, env=nearby)

        nearby = os.environ | {"RCLONE_CONFIG_S3_ENDPOINT": server.url}
        if is_download:
            rclone_nearby("copy", source / "data", f"s3:{key}/data")
        for runner in runners * runs:
            for folder in (back, top / "home"):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
            save_site(top / "home", "s3", type="s3", url=url)
            line = shell_line(runner, name, back if is_download else source, key, centers, center)
            seconds, memory = timed(f"{line} 2>{top}/errors || {{ cat {top}/errors >&2; exit 1; }}", top / "home")
            if is_download:
                subprocess.run(["diff", "-rq", source / "data", back / "data"], check=True)
            else:
                rclone_nearby("check", "--download", source / "data", f"s3:{key}/data")
                bucket.close()
            rate, unit = work.rate(seconds)
            rates[runner].append(rate)
            print(f"{name:12}{runner:8}{rate:9.1f} {unit}{memory:6.0f} MiB", flush=True)
        bucket.close()
    print("median:", ", ".join(f"{runner} {statistics.median(values):.1f}" for runner, values in rates.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--runners", nargs="+", default=[*PEERS, "ferry"])
    parser.add_argument("--server", choices=["ceph", "minio"], default="ceph")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="hpcferry-race-", ignore_cleanup_errors=True) as scratch:
        started = shared_server(given.server, Path(scratch, "server"), os.getpid())
        with behind_a_link(started.url) as far_url:
            set_up_peers(far_url, scratch)
            for workload in given.workloads:
                able = [runner for runner in given.runners if workload != "center" or runner in ("rclone", "ferry")]
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    race(workload, able, given.runs, started, far_url, Path(folder))
