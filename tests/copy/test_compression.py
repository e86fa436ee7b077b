"""Text travels compressed where the site has a shell, with the same guarantees as plain data."""

import gzip
import os
import tracemalloc

import pytest
import zstandard

from hpcferry.model.files import compression
from hpcferry.model.jobs.request import Route, Verify
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite
from tests.rig.center import eventually, program
from tests.rig.direct import Cluster
from tests.rig.ferry import BOTH_ROUTES, BOTH_TRANSPORTS
from tests.rig.shortcuts import compress_on_any_line
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, text, write

SIZE = 5 * MIB + 200_000


@pytest.fixture(autouse=True)
def slow_line(monkeypatch):
    compress_on_any_line(monkeypatch)


@pytest.fixture
def a(centers):
    center = centers.start("a", kind=Cluster, faults={})
    write(center.root / "run/data.csv", text(SIZE))
    return center


@pytest.fixture
def b(centers):
    return centers.start("b", kind=Cluster, faults={})


def plain_requests(center):
    """Returns how many SFTP requests have moved data. The trials and the sample need a few."""
    return sum(name in ("read", "write") for name, _ in center.requests)


def log_calls(center, program):
    center.wrap(program, f'echo "$*" >>{center.home}/calls; exec "$real" "$@"')
    (center.home / "calls").touch()
    return lambda: (center.home / "calls").read_text().splitlines()


def assert_arrived(ended, source, copy):
    assert (ended.status.state, snapshot(copy)) == (JobState.DONE, snapshot(source))


@BOTH_TRANSPORTS
@BOTH_ROUTES
def test_text_is_compressed_once_at_the_source_and_unpacked_at_the_destination(ferry, a, b, route, monkeypatch):
    compressed_here = []
    real = compression.compress
    monkeypatch.setattr(compression, "compress", lambda *block: compressed_here.append(block) or real(*block))
    assert_arrived(ferry.copy(a.at("run"), b.at(), cache_limit=8 * MIB), a.root / "run", b.root / "run")
    assert max(plain_requests(a), plain_requests(b)) < 6
    assert not compressed_here


def test_a_command_on_the_login_of_the_window_compresses_too(new_ferry, a, tmp_path):
    new_ferry(offers_logins=True).copy(write(tmp_path / "small"), a.at())
    calls = log_calls(a, "zstd")
    assert_arrived(new_ferry().copy(a.at("run"), tmp_path), a.root / "run", tmp_path / "run")
    assert (len(calls()), a.logins) == (6, 1)


def test_uploads_and_downloads_are_compressed_whatever_the_name(ferry, a, b, tmp_path):
    for name in (b" -c $(touch x) 'q' \\ \xff ", b"new\nline"):
        write(a.root / "run" / os.fsdecode(name) / os.fsdecode(name), text(200_000))
    assert_arrived(ferry.copy(a.at("run"), tmp_path), a.root / "run", tmp_path / "run")
    assert_arrived(ferry.copy(tmp_path / "run", b.at()), a.root / "run", b.root / "run")
    assert max(plain_requests(a), plain_requests(b)) < 16
    assert names(a.home) == names(b.home) == []


def test_a_name_that_ends_inside_a_character_does_not_stop_bash(ferry, centers, tmp_path):
    a = centers.start(
        "utf8", kind=Cluster, shell="bash", faults={}, sshd="AcceptEnv LC_ALL", ssh="SetEnv LC_ALL=C.UTF-8"
    )
    (a.bin / "sh").symlink_to(program("bash"))
    write(a.root / "run" / os.fsdecode(b"caf\xe9"), text(MIB))
    assert_arrived(ferry.copy(a.at("run"), tmp_path), a.root / "run", tmp_path / "run")
    assert plain_requests(a) < 6


def test_blocks_of_another_file_under_the_same_path_are_not_used(ferry, a, b):
    other = write(a.root / "other", text(SIZE, 1), mtime=LONG_AGO + 1)
    for name in ("dd", "stat"):
        swap = f'"$(echo "$word" | sed s,{a.root}/run/data.csv,{other},)"'
        a.wrap(name, f'for word; do shift; set -- "$@" {swap}; done; exec "$real" "$@"')
    assert_arrived(ferry.copy(a.at("run"), b.at()), a.root / "run", b.root / "run")


def test_random_data_starts_no_compressor(ferry, a, b):
    write(a.root / "run/data.csv", noise(SIZE))
    calls = [log_calls(center, "zstd") for center in (a, b)]
    assert_arrived(ferry.copy(a.at("run"), b.at()), a.root / "run", b.root / "run")
    assert [called() for called in calls] == [[], []]


def test_a_site_without_zstd_uses_gzip(ferry, a, b, monkeypatch):
    monkeypatch.setattr("hpcferry.ssh.compressor.FIND_COMPRESSOR", b"compressor=gzip")
    calls = [log_calls(center, "gzip") for center in (a, b)]
    assert_arrived(ferry.copy(a.at("run"), b.at()), a.root / "run", b.root / "run")
    assert [called() for called in calls] == [["-1 -c"] * 6, ["-d -c"] * 6]


@pytest.mark.parametrize("limit", ["the setting", "the server"])
def test_without_a_free_channel_text_is_sent_as_it_is(ferry, centers, a, limit):
    b = centers.start("b", kind=Cluster, sshd="MaxSessions 6" if limit == "the server" else "")
    if limit == "the setting":
        ferry.engine.save_site(SshSite("b", max_channels=6)).result()
    calls = log_calls(b, "zstd")
    assert_arrived(ferry.copy(a.at("run"), b.at()), a.root / "run", b.root / "run")
    assert (calls(), b.logins) == ([], 1)


@pytest.mark.parametrize(
    ("side", "program", "script"),
    [
        ("a", "zstd", '"$real" "$@" | head -c 1000'),
        ("a", "zstd", 'head -c 1000 | "$real" "$@"'),
        ("a", "zstd", 'head -c 300M /dev/zero | "$real" "$@"'),
        ("a", "zstd", "exec yes"),
        ("b", "zstd", "exit 1"),
        ("b", "zstd", '"$real" "$@" | head -c 1000; exit 1'),
        ("b", "dd", 'case "$1" in of=*) cat >/dev/null; exit 1;; esac; exec "$real" "$@"'),
    ],
    ids=["cut short", "too few bytes", "a bomb", "no end", "no start", "half unpacked", "full disk"],
)
def test_when_compressing_fails_the_blocks_go_over_sftp(ferry, a, b, side, program, script):
    {"a": a, "b": b}[side].wrap(program, script)
    assert_arrived(ferry.copy(a.at("run"), b.at(), verify=Verify.SIZE), a.root / "run", b.root / "run")


def test_a_block_that_is_unpacked_wrongly_is_found_by_its_checksum(ferry, a, b):
    b.wrap("zstd", f'if mkdir {b.home}/once; then "$real" "$@" | tr a b; else exec "$real" "$@"; fi')
    ended = ferry.copy(a.at("run"), b.at())
    assert_arrived(ended, a.root / "run", b.root / "run")
    assert ended.bytes_sent == SIZE + MIB


def test_a_shell_that_sees_other_files_reads_nothing(ferry, a, b, monkeypatch):
    async def sees_other_files(endpoint):
        return False

    monkeypatch.setattr("hpcferry.copy.checksums.shell_sees_home", sees_other_files)
    calls = log_calls(a, "zstd")
    assert_arrived(ferry.copy(a.at("run"), b.at()), a.root / "run", b.root / "run")
    assert calls() == []


def test_a_file_under_its_final_name_is_never_written_by_the_shell(ferry, a, b):
    calls = log_calls(b, "zstd")
    assert_arrived(ferry.copy(a.at("run"), b.at(), in_place=True), a.root / "run", b.root / "run")
    assert calls() == []


def test_a_cancel_leaves_nothing_though_blocks_are_still_being_unpacked(ferry, a, b):
    b.wrap("zstd", f'touch {b.home}/begun; sleep 0.2; exec "$real" "$@"')
    job = ferry.start(a.at("run"), b.at())
    eventually(lambda: "begun" in names(b.home))
    ferry.engine.cancel(job).result()
    assert (ferry.end().status.state, drafts(b.root)) == (JobState.CANCELLED, [])


@pytest.mark.parametrize("route", [Route.STREAM, Route.HOP])
def test_archives_of_small_text_files_are_compressed_too(ferry, a, b):
    (a.root / "run/data.csv").unlink()
    for number in range(1200):
        write(a.root / f"run/{number}", text(4000, number))
    calls = [log_calls(center, "zstd") for center in (a, b)]
    assert_arrived(ferry.copy(a.at("run"), b.at(), cache_limit=8 * MIB), a.root / "run", b.root / "run")
    assert all(called() for called in calls)


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, zstandard.compress, zstandard.ZstdCompressor(write_content_size=False).compress],
    ids=["gzip", "zstd", "zstd without a size"],
)
def test_no_more_is_unpacked_than_was_asked_for(pack):
    assert compression.unpack(pack(bytes(MIB)), MIB) == bytes(MIB)
    bad_frames = [pack(bytes(MIB + 1)), pack(bytes(64 * MIB)), pack(bytes(MIB)) + pack(b"a"), b""]
    bad_frames.append(pack(bytes(MIB)) + gzip.compress(b"the zstd program would unpack this too"))
    tracemalloc.start()
    try:
        for frame in bad_frames:
            with pytest.raises(ValueError):
                compression.unpack(frame, MIB)
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()
