"""This computer hashes each byte at most once, and the destination hashes while later parts are still being sent."""

import hashlib
import os

import pytest

from hpcferry.model.jobs.request import Route, Verify
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite
from tests.rig.center import eventually
from tests.rig.direct import Cluster
from tests.rig.ferry import checkpointed
from tests.rig.trees import LONG_AGO, MIB, drafts, noise, snapshot, write

SIZE = 6 * MIB


@pytest.fixture(autouse=True)
def large_files(monkeypatch):
    monkeypatch.setattr("hpcferry.copy.one_file.WORTH_CHECKING_EARLY", 0)
    monkeypatch.setattr("hpcferry.copy.source.live.LiveSource.can_hash_later", True)  # without waiting for the proof


@pytest.fixture
def a(centers):
    center = centers.start("a", faults={})
    write(center.root / "run/f", noise(SIZE))
    return center


@pytest.fixture
def b(centers):
    return centers.start("b", kind=Cluster, faults={})


@pytest.fixture
def hashed(monkeypatch):
    """The sizes of all data that this process gives to SHA-256."""
    sizes = []
    real = hashlib.sha256

    class Counting:
        def __init__(self, data=b""):
            self._hasher = real()
            self.update(data)

        def update(self, data):
            sizes.append(len(data))
            self._hasher.update(data)

        def __getattr__(self, name):
            return getattr(self._hasher, name)

    monkeypatch.setattr(hashlib, "sha256", Counting)
    return sizes


@pytest.mark.parametrize(
    ("way", "verify", "times"),
    [
        ("stream", Verify.CHECKSUM, 1),
        ("stream", Verify.SIZE, 0),
        ("download", Verify.CHECKSUM, 1),
        ("hop", Verify.CHECKSUM, 1),
        ("batches", Verify.CHECKSUM, 1),
        ("batches", Verify.SIZE, 0),
    ],
)
def test_each_byte_is_hashed_here_at_most_once(ferry, a, b, tmp_path, hashed, way, verify, times):
    if way == "batches":
        (a.root / "run/f").unlink()
        for number in range(200):
            write(a.root / f"run/{number}", noise(SIZE // 200, number))
    folder = tmp_path if way == "download" else b.root
    options = {"route": Route.HOP, "cache_limit": 4 * MIB} if way == "hop" else {}
    ferry.copy(a.at("run"), folder if way == "download" else b.at(), verify=verify, **options)
    assert 0 <= sum(hashed) - times * SIZE < 2.1 * MIB  # names in archives, and a second look at the first parts
    assert snapshot(folder / "run") == snapshot(a.root / "run")


def stop_half_way(ferry, a, b, **options):
    a.set_faults(hold_reads_from=3 * MIB)
    job = ferry.start(a.at("run"), b.at(), **options)
    eventually(lambda: checkpointed(ferry.home) >= 2 * MIB)
    return job


def the_draft(b):
    return next(path for path in drafts(b.root / "run") if path.suffix == ".part")


def test_parts_are_checked_while_the_rest_is_being_sent_and_not_again(ferry, a, b):
    b.wrap("dd", f'echo "$*" >>{b.home}/calls; exec "$real" "$@"')
    stop_half_way(ferry, a, b)
    eventually(lambda: len((b.home / "calls").read_text().splitlines()) >= 2)
    a.set_faults()
    assert ferry.end().status.state is JobState.DONE
    assert len((b.home / "calls").read_text().splitlines()) <= 8


@pytest.mark.parametrize("zeros", [0, MIB])
def test_a_draft_that_is_emptied_after_its_first_parts_were_checked_is_noticed(ferry, a, b, zeros):
    write(a.root / "run/f", bytes(zeros) + noise(SIZE - zeros))
    b.wrap("dd", f'"$real" "$@"; echo >>{b.home}/calls')
    stop_half_way(ferry, a, b)
    eventually(lambda: len((b.home / "calls").read_text()) >= 2)
    os.truncate(the_draft(b), 0)
    a.set_faults()
    assert (ferry.end().status.state, snapshot(b.root / "run")) == (JobState.DONE, snapshot(a.root / "run"))


@pytest.mark.parametrize("mishap", ["none", "the draft is damaged", "the source changes unnoticeably"])
def test_parts_that_were_sent_without_hashing_are_checked_after_a_pause(ferry, a, b, mishap):
    job = stop_half_way(ferry, a, b, verify=Verify.SIZE)
    ferry.engine.pause(job).result()
    a.set_faults()
    ferry.end()
    kept = checkpointed(ferry.home)
    if mishap != "none":
        damaged = the_draft(b) if "draft" in mishap else a.root / "run/f"
        with damaged.open("r+b") as file:
            file.write(bytes(3 * MIB))
        os.utime(damaged, (LONG_AGO, LONG_AGO))
    ended = ferry.resume(job)
    assert (ended.status.state, snapshot(b.root / "run")) == (JobState.DONE, snapshot(a.root / "run"))
    assert (ended.bytes_sent == SIZE - kept) == (mishap == "none")


def test_a_download_does_not_log_in_to_the_shell_host(ferry, centers, a, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.copy.source.live.LiveSource.can_hash_later", False)
    login = centers.start("login")
    ferry.engine.save_site(SshSite("a", shell_host="login")).result()
    assert (ferry.copy(a.at("run/f"), tmp_path).files_copied, login.logins) == (1, 0)


def test_a_download_that_is_damaged_on_this_disk_is_sent_again(ferry, a, tmp_path, monkeypatch):
    real_write, flips = os.write, [b"\xff"]

    def write_wrongly(descriptor, data):
        return real_write(descriptor, flips.pop() * len(data) if flips and len(data) == MIB else data)

    monkeypatch.setattr("hpcferry.endpoints.local.endpoint.os.write", write_wrongly)
    ended = ferry.copy(a.at("run"), tmp_path)
    assert (ended.bytes_sent, snapshot(tmp_path / "run")) == (SIZE + MIB, snapshot(a.root / "run"))
