"""Real S3 servers on loopback: Ceph from Debian, and on demand MinIO.

    python -m tests.rig.store_servers ceph|minio FOLDER [PID]

The server runs until it is interrupted, or until the process PID ends. FOLDER/ready.json then has its addresses.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import filelock

from tests.rig.center import eventually, free_port, program
from tests.rig.certificates import tls_certificate
from tests.rig.systems import require_linux

KEYS = ("RESEARCHERKEY", "the/secret+of=the-researcher")
GUEST_KEYS = ("GUESTKEY", "the-secret-of-the-guest")  # Ceph only; this user owns nothing

_CEPH_CONFIG = """
[global]
fsid = {fsid}
mon host = v2:127.0.0.1:{monitor}
public addr = 127.0.0.1
cluster addr = 127.0.0.1
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
ms crc data = false
run dir = {top}
crash dir = {top}
admin socket =
log file = {top}/$name.log
mon cluster log file = {top}/cluster.log
mon data = {top}/mon
mon data avail crit = 0
paxos propose interval = 0.02
paxos min wait = 0.005
osd data = {top}/osd
osd class dir = {classes}
osd objectstore = memstore
memstore device bytes = 17179869184
osd pool default size = 1
osd pool default pg num = 1
osd pool default pgp num = 1
osd crush chooseleaf type = 0
rgw data = {top}/rgw
rgw frontends = beast endpoint=127.0.0.1:{port} ssl_endpoint=127.0.0.1:{tls_port} {tls}
rgw thread pool size = 32
rgw override bucket index max shards = 1
rgw multipart min part size = 32768
rgw dynamic resharding = false
rgw enable lc threads = false
rgw gc obj min wait = 0
rgw gc processor period = 10
rgw user max buckets = 100000
debug rgw = 0/0
debug osd = 0/0
debug ms = 0/0
"""


@dataclass(frozen=True)
class StoreServer:
    kind: str
    url: str
    tls_url: str
    ca_file: str


def _start_ceph(top, start):
    port, tls_port, monitor, fsid, osd = free_port(), free_port(), free_port(), uuid.uuid4(), str(uuid.uuid4())
    certificate, key = tls_certificate(top)
    tls = f"ssl_certificate={certificate} ssl_private_key={key}"
    # Debian 13's Ceph looks for its plugins under a relative path.
    classes = next(Path("/usr").glob("lib*/*/rados-classes"), "/usr/lib64/rados-classes")
    config = _CEPH_CONFIG.format(
        top=top, fsid=fsid, monitor=monitor, port=port, tls_port=tls_port, tls=tls, classes=classes
    )
    (top / "ceph.conf").write_text(config)
    os.environ["CEPH_CONF"] = str(top / "ceph.conf")

    def run(name, *arguments):
        subprocess.run([program(name), *map(str, arguments)], check=True, timeout=150)

    for folder in ("mon", "osd", "rgw"):
        (top / folder).mkdir()
    run("monmaptool", "--create", "--fsid", fsid, "--addv", "a", f"[v2:127.0.0.1:{monitor}]", top / "map")
    run("ceph-mon", "-i", "a", "--mkfs", "--monmap", top / "map")
    start(program("ceph-mon"), "-i", "a", "-f")
    run("ceph", "osd", "new", osd)
    run("ceph-osd", "-i", "0", "--mkfs", "--osd-uuid", osd)
    start(program("ceph-osd"), "-i", "0", "-f")
    start(program("radosgw"), "-n", "client.rgw", "-f")
    eventually(lambda: _listens(port), 150)
    for user, (access_key, secret) in (("researcher", KEYS), ("guest", GUEST_KEYS)):
        account = ["--uid", user, "--display-name", user, "--access-key", access_key, "--secret", secret]
        run("radosgw-admin", "user", "create", *account)
    return StoreServer("ceph", f"http://127.0.0.1:{port}", f"https://127.0.0.1:{tls_port}", str(certificate))


def _start_minio(top, start):
    port = free_port()
    os.environ.update(MINIO_UPDATE="off", MINIO_CALLHOME_ENABLE="off", MINIO_BROWSER="off", HOME=str(top))
    os.environ.update(MINIO_ROOT_USER=KEYS[0], MINIO_ROOT_PASSWORD=KEYS[1])
    start(program("minio"), "server", "--address", f"127.0.0.1:{port}", top / "data")
    url = f"http://127.0.0.1:{port}"
    eventually(lambda: subprocess.call(["curl", "-sf", "--noproxy", "*", f"{url}/minio/health/cluster"]) == 0)
    return StoreServer("minio", url, "", "")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def shared_server(kind, top, owner):
    """Returns the server in the folder `top`, and starts it if nobody has yet. It ends with the process `owner`."""
    require_linux("an S3 server")
    top.mkdir(parents=True, exist_ok=True)
    ready, log = top / "ready.json", top / "output"
    with filelock.FileLock(top / "lock"):
        if not (ready.exists() or log.exists()):
            line = [sys.executable, "-m", __spec__.name, kind, str(top), str(owner)]
            with log.open("w") as output:  # the shell ends at once, so that the server belongs to no test
                subprocess.run(["sh", "-c", '"$@" &', "sh", *line], stdout=output, stderr=output, cwd=_ROOT, check=True)
        eventually(lambda: ready.exists() or "Traceback" in log.read_text(), 170)
    assert ready.exists(), f"{kind} did not start: {log.read_text()}"
    return StoreServer(**json.loads(ready.read_text()))


_ROOT = Path(__file__).parents[2]


def _serve(kind, top, owner):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    top.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as running:

        def start(*line):
            running.callback(running.enter_context(subprocess.Popen([str(word) for word in line])).kill)

        server = {"ceph": _start_ceph, "minio": _start_minio}[kind](top, start)
        (top / "ready.new").write_text(json.dumps(vars(server)))
        running.callback((top / "ready.new").rename(top / "ready.json").unlink, missing_ok=True)
        print(server, "Keys:", *KEYS, flush=True)
        while Path(f"/proc/{owner}").exists():
            time.sleep(0.5)


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]).absolute(), sys.argv[3] if sys.argv[3:] else os.getpid())
