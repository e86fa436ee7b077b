"""Small files travel in tar batches, with the same guarantees as files that are sent one by one."""

import io
import os
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcferry.endpoints.sftp import tar
from hpcferry.model.jobs.request import Verify
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.direct import Cluster
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.trees import drafts, names, noise, snapshot, write

ODD = [b"-rf", b"a\\nb", b"new\nline", b"$(x) 'q'", b"\xff\xfe", b"*", b"x" * 255, b"@at", b"c:d"]


@pytest.fixture
def a(centers):
    center = centers.start("a", kind=Cluster, faults={})
    for number in range(100):
        write(center.root / f"run/{'deep' * 30}{number % 3}/{number}", noise(17 * number, number), mode=0o640)
    for name in ODD:
        write(center.root / "run" / os.fsdecode(name), name, mode=0o500)
    return center


@pytest.fixture
def b(centers):
    return centers.start("b", kind=Cluster, faults={})


def opened(center):
    return sum(name == "open" for name, _ in center.requests)


@pytest.fixture(autouse=True)
def one_batch(monkeypatch):
    """Makes the small files travel in a single batch, however slow the machine is."""
    monkeypatch.setattr("hpcferry.copy.batches._GATHER_SECONDS", 60)
    monkeypatch.setattr("hpcferry.copy.batches.FEWEST_FILES", 10)


@BOTH_TRANSPORTS
@pytest.mark.parametrize("verify", Verify)
def test_any_name_time_and_mode_arrives_without_a_request_for_each(ferry, a, b, verify):
    ended = ferry.copy(a.at("run"), b.at(), verify=verify)
    assert (ended.files_copied, snapshot(b.root / "run")) == (109, snapshot(a.root / "run"))
    assert opened(a) + opened(b) < 50
    assert {path.stat().st_nlink for path in b.root.rglob("*") if path.is_file()} == {1}


@pytest.mark.parametrize(
    ("side", "script"),
    [
        ("a", 'case "$1" in -cf) "$real" "$@" | head -c 9000; exit 1;; esac; exec "$real" "$@"'),
        ("a", 'case "$1" in -cf) echo nonsense; exit;; esac; exec "$real" "$@"'),
        (
            "b",
            'case "$1" in -xp*) "$real" "$@"; sed -i "s/./X/" ROOT/run/deep*1/.hp*; exit;; esac; exec "$real" "$@"',
        ),
        ("b", 'case "$1" in -xp*) "$real" "$@"; exit 2;; esac; exec "$real" "$@"'),
        ("b", 'case "$1" in -xP*) exit 2;; esac; exec "$real" "$@"'),
        ("b", "echo bsdtar"),
    ],
    ids=["cut short", "no archive", "corrupted", "full", "no hard links", "another tar"],
)
def test_when_a_batch_fails_its_files_go_one_by_one(ferry, a, b, side, script):
    {"a": a, "b": b}[side].wrap("tar", script.replace("ROOT", str(b.root)))
    ended = ferry.copy(a.at("run"), b.at())
    assert (ended.files_copied, snapshot(b.root / "run")) == (109, snapshot(a.root / "run"))


def test_a_name_that_is_taken_meanwhile_is_not_replaced(ferry, a, b):
    b.wrap(
        "tar", f'case "$1" in -xp*) [ -e {b.root}/run/@at ] || echo mine >{b.root}/run/@at;; esac; exec "$real" "$@"'
    )
    ended = ferry.copy(a.at("run"), b.at())
    assert (ended.files_copied, list(ferry.reasons(ended)), drafts(b.root)) == (108, [b"@at"], [])
    assert (b.root / "run/@at").read_text() == "mine\n"


def test_a_source_that_changes_or_cannot_be_read_affects_no_other_file(ferry, a, b):
    write(a.root / "run/closed", mode=0)
    (a.root / "run/c:d").chmod(0o600)
    a.wrap("tar", f'case "$1" in -cf) echo more >>"{a.root}/run/c:d";; esac; exec "$real" "$@"')
    assert list(ferry.reasons(ferry.copy(a.at("run"), b.at()))) == [b"closed"]
    assert (b.root / "run/c:d").read_bytes().startswith(b"c:dmore\n")


def test_a_cancel_waits_for_the_shell_and_leaves_nothing(ferry, a, b):
    b.wrap("tar", f'case "$1" in -xp*) touch {b.home}/begun; sleep 1;; esac; exec "$real" "$@"')
    job = ferry.start(a.at("run"), b.at())
    eventually(lambda: "begun" in names(b.home))
    ferry.engine.cancel(job).result()
    assert (ferry.end().status.state, drafts(b.root)) == (JobState.CANCELLED, [])


@settings(derandomize=True, deadline=None)
@given(st.binary(min_size=1, max_size=600).map(lambda name: b"n" + name.replace(b"\0", b"") + b"n"), st.binary())
def test_archives_are_read_alike_by_us_and_by_the_standard_library(name, data):
    archive = b"".join((*tar.file(name, data, 0o640, tar.MAX_MTIME), tar.hard_link(b"other", name), tar.END))
    with tarfile.open(fileobj=io.BytesIO(archive), encoding="latin-1") as opened:
        file, link = opened
        assert (file.name.encode("latin-1"), file.mtime, opened.extractfile(file).read()) == (name, tar.MAX_MTIME, data)
        assert link.linkname.encode("latin-1") == name
    (entry, content), _ = tar.members(archive)
    assert (entry.name, entry.mode, content) == (name, 0o640, data)
    with pytest.raises(ValueError):
        list(tar.members(archive[:-1100]))


def test_this_computer_sends_and_takes_batches_too(ferry, a, b, tmp_path):
    assert ferry.copy(a.at("run"), tmp_path).files_copied == 109
    assert ferry.copy(tmp_path / "run", b.at()).files_copied == 109
    assert snapshot(tmp_path / "run") == snapshot(b.root / "run") == snapshot(a.root / "run")
    assert opened(a) + opened(b) < 50


def test_a_batch_replaces_nothing_on_this_computer(ferry, a, tmp_path):
    a.wrap("tar", f'case "$1" in -cf) echo mine >{tmp_path}/run/@at;; esac; exec "$real" "$@"')
    ended = ferry.copy(a.at("run"), tmp_path)
    assert (ended.files_copied, list(ferry.reasons(ended)), drafts(tmp_path / "run")) == (108, [b"@at"], [])
    assert (tmp_path / "run/@at").read_text() == "mine\n"
