"""No data is lost through a fault of a server or a mistake of the user."""

import os
import signal

import pytest

from hpcferry.model.errors import OutOfSpace
from hpcferry.model.events import NeedRoom, Notice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Verify
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

pytestmark = BOTH_ROUTES

SFTP_ONLY = "MaxSessions 1"


@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
@pytest.mark.parametrize(
    ("source", "folder", "reason"),
    [("d/f", "d", "same folder"), ("d", "", "same folder"), ("d", "d/sub", "inside"), ("d", "d/new/er", "inside")],
)
def test_one_disk_under_two_host_names_is_refused(ferry, a, b, action, source, folder, reason):
    write(a.root / "d/f")
    write(a.root / "d/sub/g")
    (b.root / "mount").symlink_to(a.root)
    files = {path: facts for path, facts in snapshot(a.root).items() if len(facts) == 3}
    ended = ferry.copy(a.at(source), b.at(f"mount/{folder}"), action=action, on_conflict=OnConflict.OVERWRITE)
    assert ended.status.state is JobState.FAILED
    assert reason in str(ended.error) and "same disk" in str(ended.error)
    assert snapshot(a.root).keys() == {b"", b"/d", b"/d/sub", *files}
    assert files.items() <= snapshot(a.root).items()


@pytest.mark.parametrize("extensions", [{}, {"no_extensions": True}], ids=["posix-rename", "plain rename"])
@pytest.mark.parametrize(
    "fault", [{"refuse": ["read"]}, {"refuse": ["rename", "posix-rename"]}, {"flip_byte": "always"}], ids=str
)
def test_a_failed_check_or_rename_keeps_the_old_file(ferry, centers, a, fault, extensions):
    b = centers.start("b", faults=fault | extensions, sshd=SFTP_ONLY)
    write(a.root / "f", noise(5000))
    write(b.root / "f", b"old")
    ended = ferry.move(a.at("f"), b.at(), on_conflict=OnConflict.OVERWRITE)
    assert ended.status.state is JobState.INCOMPLETE
    assert ferry.reasons(ended)[b"f"]
    assert (names(b.root), (b.root / "f").read_bytes()) == (["f"], b"old")
    assert (a.root / "f").read_bytes() == noise(5000)


def test_an_old_file_that_was_moved_aside_comes_back_if_the_new_one_cannot_take_its_place(ferry, centers, a):
    b = centers.start("b", faults={"no_extensions": True, "refuse_final_rename": True})
    write(a.root / "f", b"newer")
    write(b.root / "f", b"old")
    assert ferry.copy(a.at("f"), b.at(), on_conflict=OnConflict.OVERWRITE).files_failed == 1
    assert (names(b.root), (b.root / "f").read_bytes()) == (["f"], b"old")


@pytest.mark.parametrize("then", ["resume", "cancel"])
def test_a_crash_between_the_two_renames_is_put_in_order(command, centers, a, then, route):
    b = centers.start("b", faults={"no_extensions": True, "hold_final_rename": True})
    write(a.root / "f", b"newer")
    write(b.root / "f", b"old")
    process = command.start("copy", "--route", route.value, "--on-conflict", "overwrite", a.at("f"), b.at())
    eventually(lambda: not (b.root / "f").exists())
    process.send_signal(signal.SIGSTOP)
    b.drop_connections()
    process.kill()
    command.finish(process)
    b.set_faults(no_extensions=True)
    assert command(then, 1).returncode == 0
    assert (names(b.root), (b.root / "f").read_bytes()) == (["f"], b"newer" if then == "resume" else b"old")


@pytest.mark.parametrize("sshd", ["", SFTP_ONLY], ids=["shell", "read back"])
@pytest.mark.parametrize("size", [200_000, 3 * MIB])
class TestAServerThatLies:
    def test_a_byte_flipped_once_is_sent_again(self, ferry, centers, a, sshd, size):
        b = centers.start("b", faults={"flip_byte": "once"}, sshd=sshd)
        write(a.root / "f", noise(size))
        ended = ferry.copy(a.at("f"), b.at())
        assert ended.bytes_sent == size + min(size, MIB)
        assert snapshot(b.root / "f") == snapshot(a.root / "f")

    def test_a_byte_that_is_always_flipped_fails_the_file(self, ferry, centers, a, sshd, size):
        b = centers.start("b", faults={"flip_byte": "always"}, sshd=sshd)
        write(a.root / "f", noise(size))
        assert "checksum differs" in ferry.reasons(ferry.copy(a.at("f"), b.at()))[b"f"]
        assert names(b.root) == []

    @pytest.mark.parametrize("verify", list(Verify))
    def test_a_dropped_end_fails_the_file(self, ferry, centers, a, sshd, size, verify):
        b = centers.start("b", faults={"drop_from": size - 65536}, sshd=sshd)
        write(a.root / "f", noise(size))
        assert "differs" in ferry.reasons(ferry.copy(a.at("f"), b.at(), verify=verify))[b"f"]
        assert names(b.root) == []


def test_with_a_shell_nothing_is_read_back(ferry, centers, a):
    b = centers.start("b", faults={})
    write(a.root / "run/big", noise(3 * MIB))
    write(a.root / "run/small")
    assert ferry.copy(a.at("run"), b.at()).status.outcome == "2 files copied and verified"
    assert "read" not in dict(b.requests)


def test_a_file_that_keeps_changing_is_tried_three_times_and_reported(ferry, centers, b):
    a = centers.start("a", faults={"grow_while_read": str(centers.top / "a/run/log")})
    write(a.root / "run/log", b"log\n")
    write(a.root / "run/ok")
    ended = ferry.move(a.at("run"), b.at())
    assert "still being written" in ferry.reasons(ended)[b"log"]
    assert (a.root / "run/log").read_bytes() == b"log\n" + b"more\n" * 3
    assert (names(a.root / "run"), names(b.root / "run")) == (["log"], ["ok"])


@pytest.mark.parametrize("fault", ["quota", "quota_at_close"])
def test_a_full_quota_pauses_and_the_job_goes_on_once_there_is_room(ferry, centers, a, fault):
    b = centers.start("b", faults={fault: MIB})
    write(a.root / "run/f", noise(4 * MIB))
    ended = ferry.copy(a.at("run"), b.at())
    assert (ended.status.state, ended.files_failed) == (JobState.PAUSED, 0)
    assert "space or quota" in ended.status.message
    b.set_faults()
    assert ferry.resume(ended.status.id).status.state is JobState.DONE
    assert snapshot(b.root / "run") == snapshot(a.root / "run")
    assert names(b.root) == ["run"]


def test_in_a_window_a_job_notices_by_itself_that_there_is_room(new_ferry, centers, a, monkeypatch):
    monkeypatch.setattr("hpcferry.jobs.retries.ROOM_CHECK_SECONDS", 0.1)
    b = centers.start("b", faults={"quota": MIB})
    ferry = new_ferry(wait_forever=True)
    write(a.root / "f", noise(4 * MIB))
    ferry.start(a.at("f"), b.at())
    eventually(lambda: ferry.seen(NeedRoom))
    b.set_faults()
    assert ferry.end().status.state is JobState.DONE
    assert snapshot(b.root / "f") == snapshot(a.root / "f")


def test_a_full_disk_on_this_computer_pauses_too(ferry, a, b, monkeypatch):
    def full(descriptor, data):
        raise OSError(28, os.strerror(28))

    write(a.root / "f", noise(2 * MIB))
    with monkeypatch.context() as patch:
        patch.setattr("hpcferry.endpoints.local.endpoint.os.write", full)
        ended = ferry.copy(a.at("f"), b.root)
    assert isinstance(ended.error, OutOfSpace)
    assert ferry.resume(ended.status.id).status.state is JobState.DONE
    assert (names(b.root), snapshot(b.root / "f")) == (["f"], snapshot(a.root / "f"))


def test_a_limit_on_one_files_size_is_not_taken_for_a_full_quota(ferry, centers, a):
    b = centers.start("b", faults={"quota": 3 * MIB})
    write(a.root / "run/huge", noise(4 * MIB))
    write(a.root / "run/ok")
    ended = ferry.copy(a.at("run"), b.at())
    assert (ended.status.state, list(ferry.reasons(ended))) == (JobState.INCOMPLETE, [b"huge"])
    assert names(b.root / "run") == ["ok"]


@pytest.mark.parametrize("how", ["delete", "move"])
@pytest.mark.parametrize("what", ["proj", "proj/data"])
def test_deleting_or_moving_never_follows_a_link(ferry, a, b, how, what):
    write(a.root / "keep/f")
    write(a.root / "proj/g")
    (a.root / "proj/data").symlink_to("../keep")
    before = snapshot(a.root / "keep")
    if how == "move":
        assert ferry.move(a.at(what), b.at()).status.state is JobState.DONE
    else:
        folder = ferry.list(a.at(os.path.dirname(what))).location
        ferry.engine.changes.delete_permanently(folder, [os.path.basename(what).encode()]).result()
    assert not os.path.lexists(a.root / what)
    assert snapshot(a.root / "keep") == before


class TestMove:
    def test_equal_size_and_time_do_not_justify_deleting(self, ferry, a, b):
        write(a.root / "run/f", b"mine")
        write(b.root / "run/f", b"else")
        write(a.root / "run/same")
        write(b.root / "run/same")
        ended = ferry.move(a.at("run"), b.at())
        assert list(ferry.reasons(ended)) == [b"f"]
        assert names(a.root / "run") == ["f"]
        assert ((a.root / "run/f").read_bytes(), (b.root / "run/f").read_bytes()) == (b"mine", b"else")

    def test_it_uses_checksums_even_when_asked_for_a_size_check(self, ferry, centers, a):
        b = centers.start("b", faults={"flip_byte": "always"})
        write(a.root / "f", noise(5000))
        assert ferry.move(a.at("f"), b.at(), verify=Verify.SIZE).files_failed == 1
        assert (names(a.root), names(b.root)) == (["f"], [])

    def test_a_source_that_changes_after_its_copy_stays(self, ferry, centers, a):
        b = centers.start("b", faults={"hold": ["fsync"]})
        write(a.root / "run/f", b"first")
        ferry.start(a.at("run"), b.at(), action=Action.MOVE)
        eventually(lambda: "fsync" in dict(b.requests))
        write(a.root / "run/f", b"other")  # the same size and time
        b.set_faults()
        assert "changed after it was copied" in ferry.reasons(ferry.end())[b"f"]
        assert (a.root / "run/f").read_bytes() == b"other"

    def test_a_folder_that_gained_a_file_stays(self, ferry, centers, a):
        b = centers.start("b", faults={"hold": ["fsync"]})
        write(a.root / "run/f")
        ferry.start(a.at("run"), b.at(), action=Action.MOVE)
        eventually(lambda: "fsync" in dict(b.requests))
        write(a.root / "run/late")
        b.set_faults()
        assert "Something new" in ferry.reasons(ferry.end())[b"run"]
        assert names(a.root / "run") == ["late"]

    def test_a_copy_that_cannot_be_flushed_keeps_its_source(self, ferry, centers, a):
        b = centers.start("b", faults={"refuse": ["fsync"]})
        write(a.root / "f")
        assert ferry.move(a.at("f"), b.at()).files_failed == 1
        assert names(a.root) == ["f"]

    def test_a_server_with_no_way_to_flush_gives_a_warning(self, ferry, centers, a):
        b = centers.start("b", faults={"no_extensions": True}, sshd=SFTP_ONLY)
        write(a.root / "f")
        assert ferry.move(a.at("f"), b.at()).status.state is JobState.DONE
        assert "no way to force files onto its disks" in ferry.seen(Notice)[0].message


@pytest.mark.parametrize("name", ["../escaped", "/tmp", "sub/../../escaped"])
def test_a_listing_cannot_make_us_write_outside_the_destination(ferry, centers, b, name):
    a = centers.start("a", faults={"list_as": ["innocent", name]})
    write(a.root / "run/innocent")
    write(a.root / "escaped")
    assert "not a valid file name" in ferry.reasons(ferry.copy(a.at("run"), b.at("in")))[b"run"]
    assert snapshot(b.root).keys() <= {b"", b"/in"}


@pytest.mark.parametrize("policy", [OnConflict.ASK, OnConflict.OVERWRITE])
@pytest.mark.parametrize("link", ["run/sub", "run/f"])
def test_a_link_in_the_way_is_a_conflict_and_is_never_written_through(ferry, a, b, policy, link):
    write(a.root / "run/sub/f", b"new")
    write(a.root / "run/f", b"new")
    write(b.root / "outside/f", b"precious", mtime=LONG_AGO - 1)
    (b.root / "run").mkdir()
    (b.root / link).symlink_to("../outside" if link == "run/sub" else "../outside/f")
    before = snapshot(b.root / "outside")
    ended = ferry.copy(a.at("run"), b.at(), on_conflict=policy)
    assert snapshot(b.root / "outside") == before
    assert ended.files_failed == (b.root / link).is_symlink() == (policy is OnConflict.ASK)


@pytest.mark.parametrize("request_name", ["readdir", "read", "lstat"])
def test_a_garbled_reply_stops_the_job_with_a_plain_message(ferry, centers, b, request_name):
    a = centers.start("a", faults={"garble": request_name})
    write(a.root / "run/f")
    assert "sends invalid SFTP replies" in str(ferry.copy(a.at("run"), b.at()).error)
    assert not (b.root / "run/f").exists()


def test_a_cancel_keeps_what_arrived_and_removes_every_draft(ferry, centers, b):
    a = centers.start("a", faults={})
    write(a.root / "run/done")
    ferry.copy(a.at("run"), b.at())
    write(a.root / "run/big", noise(8 * MIB))
    a.set_faults(hold_reads_from=3 * MIB)
    job = ferry.start(a.at("run"), b.at())
    eventually(lambda: drafts(b.root / "run"))
    ferry.engine.cancel(job).result()
    assert ferry.end().status.state is JobState.CANCELLED
    assert snapshot(b.root).keys() == {b"", b"/run", b"/run/done"}
