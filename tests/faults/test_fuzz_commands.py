"""Whatever a command at a center prints, parsing it gives a usable value or None."""

import hashlib
import re

import pytest
from hypothesis import example, given

from hpcferry.endpoints.sftp import tar
from hpcferry.endpoints.sftp.batches import read_archive
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.segments import Segment
from hpcferry.ssh import storage
from hpcferry.ssh.direct import logs
from hpcferry.ssh.quotas import Quota, quota_in
from hpcferry.ssh.shell import Shell
from tests.faults.fuzzing import Scripted, fuzz, mangled, run_strictly

DIGEST = hashlib.sha256(b"x").hexdigest().encode() + b" */x\n"
WORKSPACES = b"""id: run
     workspace directory  : /data/horse/ws/run
     expiration date      : Tue Mar  2 10:00:00 2027
"""
ACCOUNT = b"\nHOME=/home/me\nWORK=/work/me\n==workspaces\n" + WORKSPACES + b"/usr/bin/ws_allocate\n"
DISK = b"lustre 1000 400 600 40% /work\n==quota\n==lustre user me\n  /work  120*  100  200  6d  5  10  20  -\n"
GPFS = b"""==gpfs user home
mmlsquota:user:HEADER:blockUsage:blockQuota:blockLimit:blockInDoubt:filesUsage:filesQuota:filesLimit:filesInDoubt:
mmlsquota:user:0:1:2:3:4:5:6:7:8:
"""
SENT = b"2026/01/02 03:04:05 [7] hpcferry 1 20 10 2026/01/02-03:04:05 run/a\\#012b\n"
BATCHED = (b"short", b"long" * 40)
ARCHIVE = b"".join(piece for name in BATCHED for piece in tar.file(b"./" + name, b"hello", mtime=7)) + tar.END
ERRORS = b"me@b: Permission denied (publickey,password).\nrsync error: unexplained\n  1,234  5%  1.0MB/s  0:00:01 "


def ask(question, output):
    """Calls `question` with a shell in which every command prints `output`, and returns the result."""

    def answer(script):
        return b"".join(output + mark + b"\n" for mark in re.findall(rb"; echo ([0-9a-f]{24})\n", script)), False

    return run_strictly(lambda loop: question(Shell(Scripted(loop, answer))))


def fit_the_journal(*numbers):
    return all(abs(number or 0) < 1 << 63 for number in numbers)


@fuzz(150)
@given(mangled(DIGEST, DIGEST * 2))
def test_checksums_are_as_many_as_asked_for_or_none(output):
    digest = ask(lambda shell: shell.digest(b"/x"), output)
    digests = ask(lambda shell: shell.digests(b"/x", [Segment(0, 1), Segment(1, 1)], 2), output)
    assert digest is None or (len(digest) == 32 and digest.hex().encode() in output)
    assert digests is None or list(map(len, digests)) == [32, 32]


@fuzz(200)
@given(mangled(ARCHIVE))
@example(ARCHIVE)
def test_a_batch_has_the_files_asked_for_or_none(archive):
    files = [(b"/x/" + name, Entry(name, Kind.FILE, 5, 7, 0o600)) for name in BATCHED]
    contents = ask(lambda shell: read_archive(shell, files), archive + b"whole\n")
    assert (contents is None and archive != ARCHIVE) or list(map(len, contents)) == [5, 5]


def test_a_command_that_prints_without_end_loses_its_shell():
    async def work(loop):
        return await Shell(Scripted(loop, lambda _: (bytes(5 << 20), False))).digest(b"/x")

    assert run_strictly(work) is None


@fuzz(200)
@given(mangled(ACCOUNT))
def test_an_account_gives_absolute_workspaces_only(output):
    _, workspaces, _ = ask(storage.survey_account, output)
    assert all(workspace.path.startswith(b"/") and fit_the_journal(workspace.expires) for workspace in workspaces)
    assert output != ACCOUNT or [workspace.path for workspace in workspaces] == [b"/data/horse/ws/run"]


@fuzz(200)
@given(mangled(DISK, DISK + GPFS))
@example(DISK.replace(b"600", b"9" * 5000))
@example(DISK.replace(b" 100 ", b" %s " % (b"9" * 400)))
def test_a_disk_has_believable_numbers_or_none(output):
    disk = ask(lambda shell: storage.disk_of(shell, b"/work"), output)
    assert disk is None or fit_the_journal(disk.free_files, disk.quota.bytes_left, disk.quota.files_left)
    assert output != DISK or disk == storage.Disk(b"/work", 600, Quota(-20 * 1024, 5, "", True))


@fuzz(100)
@given(mangled(b"packed\n", ERRORS))
def test_what_a_command_said_is_safe_to_show(output):
    said = ask(lambda shell: storage.pack(shell, b"/x", b"/y.tar"), output) or ""
    said += ask(lambda shell: storage.allocate(shell, "run", 1, ""), output) + logs.error_summary(output)
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", said)


@fuzz(300)
@given(mangled(SENT, SENT * 2, ERRORS))
@example(b"9" * 23 + b" 5% 1MB/s 0:00:01")
def test_the_logs_of_a_direct_transfer_give_believable_numbers(log):
    assert all(sent.name and fit_the_journal(sent.traffic, sent.size, sent.mtime) for sent in logs.sent_files(log))
    assert fit_the_journal(logs.bytes_under_way(log))
    assert all(method.isprintable() for method in logs.methods_wanted(log) or [])


@pytest.mark.parametrize("filler", [b" ", b"\n", b" 1", b"a ", b"1"])
def test_long_repetitive_output_does_not_block_the_engine(filler):
    """A regular expression that backtracks would take hours on these inputs."""
    run = filler * 200_000
    assert ask(storage.survey_account, b"\n==workspaces\nid: x\n " + run + b"!\n a : b" + run + b"!")[1] == []
    assert ask(lambda shell: storage.disk_of(shell, b"/x"), run + b"!") is None
    assert quota_in(b"==plain user me\n" + run + b"! !") == Quota()
    assert (logs.sent_files(run), logs.methods_wanted(run), logs.bytes_under_way(run)) == ([], None, 0)
