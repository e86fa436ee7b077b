"""Uploads that meet faults: damage, breaks, slow servers, and other people's changes."""

import dataclasses
import io
import threading

import pytest

from hpcferry.model.errors import Mismatch
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.http_proxy import Answer, HangUp
from tests.rig.trees import MIB, names, noise, write
from tests.rig.webdav_faults import OVERWRITE, carries_data, contents, destination_of, once

WITH_PARTS = pytest.mark.parametrize("kind", ["apache", "nextcloud"])


def bytes_uploaded(dav):
    return sum(len(request.body) for request in dav.seen("PUT") if carries_data(request))


def damage(request):
    if carries_data(request):
        request.body = request.body[:-1] + bytes([request.body[-1] ^ 1])


@pytest.mark.parametrize("size", [1000, 2 * MIB])
@pytest.mark.parametrize("kind", ["apache", "wsgidav", "nextcloud"])
def test_damaged_data_is_sent_again_and_never_replaces_the_old_file(kind, size, new_dav, ferry, tmp_path):
    dav, source = new_dav(kind, relayed=True), write(tmp_path / "f", noise(size))
    write(dav.files / "f", b"old")
    dav.hand_over()
    dav.relay.fault = damage
    assert "checksum differs" in ferry.reasons(ferry.move(source, "dav:/", **OVERWRITE))[b"f"]
    assert (contents(dav.files), source.exists()) == ({"f": b"old"}, True)
    dav.relay.fault = once(carries_data, damage)
    assert ferry.copy(source, "dav:/", **OVERWRITE).status.state is JobState.DONE
    assert contents(dav.files) == {"f": noise(size)}


def test_a_damaged_pipe_does_not_get_its_name(new_dav, ferry):
    dav = new_dav("nextcloud")
    dav.relay.fault = damage
    with pytest.raises(Mismatch):
        ferry.engine.files.put(Location("dav", b"/f"), io.BytesIO(noise(1000)).read, None, overwrite=False).result()
    assert (names(dav.files), names(dav.relay.uploads)) == ([], [])


@pytest.mark.parametrize("kind", ["nextcloud", "dcache"])
def test_a_right_checksum_from_the_server_saves_reading_back(kind, new_dav, ferry, run):
    dav = new_dav(kind)
    assert ferry.copy(run, "dav:/").status.outcome == "3 files copied and verified"
    assert len([request for request in dav.seen("GET") if ".hpcferry" in request.path]) <= 1  # that of a trial


def test_a_server_that_cannot_hash_a_large_file_in_time_has_it_read_back(new_dav, ferry, big):
    dav = new_dav("nextcloud")
    dav.relay.fault = lambda request: Answer(504) if request.method == "PATCH" else None
    assert ferry.copy(big, "dav:/").status.outcome == "1 file copied and verified"
    assert len([request for request in dav.seen("GET") if ".hpcferry" in request.path]) == 1


def pause_after_two_parts(dav, ferry, big, monkeypatch):
    monkeypatch.setattr("hpcferry.copy.pump._BLOCKS_AT_ONCE", 1)
    is_stuck, may_go_on = threading.Event(), threading.Event()

    def hold_the_third(request):
        if carries_data(request) and bytes_uploaded(dav) > 2 * MIB:
            is_stuck.set()
            may_go_on.wait(60)
            raise HangUp

    dav.relay.fault = hold_the_third
    job = ferry.start(big, "dav:/")
    eventually(is_stuck.is_set)
    assert ferry.pause(job).status.state is JobState.PAUSED
    dav.relay.fault = None
    may_go_on.set()
    dav.relay.requests.clear()
    return job


@WITH_PARTS
def test_an_upload_resumes_inside_the_file_after_a_restart(kind, new_dav, new_ferry, big, monkeypatch):
    dav, first = new_dav(kind, relayed=True), new_ferry()
    job = pause_after_two_parts(dav, first, big, monkeypatch)
    first.engine.close()
    assert new_ferry().resume(job).status.state is JobState.DONE
    assert (contents(dav.files), bytes_uploaded(dav)) == ({"big": big.read_bytes()}, 2 * MIB)


@pytest.mark.parametrize("mishap", ["a chunk is damaged", "a chunk has expired", "the source has shrunk"])
def test_a_resumed_upload_ends_equal_to_the_source(mishap, new_dav, ferry, big, monkeypatch):
    dav = new_dav("nextcloud")
    job = pause_after_two_parts(dav, ferry, big, monkeypatch)
    chunk = min(dav.relay.uploads.glob("*/*"))
    if mishap == "a chunk is damaged":
        chunk.write_bytes(bytes(MIB))
    elif mishap == "a chunk has expired":
        chunk.unlink()
    else:
        write(big, noise(MIB + 5, 1))
    assert ferry.resume(job).status.state is JobState.DONE
    assert (contents(dav.files), names(dav.relay.uploads)) == ({"big": big.read_bytes()}, [])


def test_a_cancel_removes_our_chunks_and_nobody_elses(new_dav, ferry, big, monkeypatch):
    dav = new_dav("nextcloud")
    write(dav.relay.uploads / "of the desktop client/1")
    ferry.engine.cancel(pause_after_two_parts(dav, ferry, big, monkeypatch)).result()
    assert (names(dav.files), names(dav.relay.uploads)) == ([], ["of the desktop client"])


def test_chunks_travel_at_the_same_time(new_dav, ferry, big):
    dav, all_four = new_dav("nextcloud"), threading.Barrier(4, timeout=60)

    def wait_for_the_others(request):
        all_four.wait()

    dav.relay.fault = once(carries_data, wait_for_the_others, times=4)
    assert ferry.copy(big, "dav:/").status.state is JobState.DONE
    assert not all_four.broken


def test_a_slow_joining_of_the_chunks_is_waited_for(new_dav, ferry, big):
    dav, statuses, joinings = new_dav("nextcloud"), [504, *[423] * 10, 404, 404], []

    def join_slowly(request):
        if request.method != "MOVE" or not request.path.endswith("/.file"):
            return None
        joinings.append(request)
        if len(joinings) == len(statuses):
            dav.relay.answer(request)
        return Answer(statuses[len(joinings) - 1])

    dav.relay.fault = join_slowly
    assert ferry.copy(big, "dav:/").status.outcome == "1 file copied and verified"
    assert (contents(dav.files), bytes_uploaded(dav)) == ({"big": big.read_bytes()}, 4 * MIB)


def test_a_nextcloud_without_chunks_gets_whole_files(new_dav, ferry, big):
    dav = new_dav("nextcloud")
    dav.relay.uploads.rmdir()
    assert ferry.copy(big, "dav:/").status.state is JobState.DONE
    assert contents(dav.files) == {"big": big.read_bytes()}


def test_dcache_gets_a_large_file_at_its_data_server_which_never_sees_the_token(new_dav, ferry, big):
    dav = new_dav("dcache")
    assert ferry.copy(big, "dav:/").status.state is JobState.DONE
    at_the_pool = dav.relay.pool.requests
    assert (bytes_uploaded(dav), sum(map(carries_data, at_the_pool))) == (0, 1)
    assert not any("authorization" in request.headers for request in at_the_pool)


@pytest.mark.parametrize("size", [1000, 2 * MIB])
def test_a_file_that_dcache_has_damaged_or_refused_but_kept_is_removed_and_sent_again(size, new_dav, ferry, tmp_path):
    dav = new_dav("dcache")
    dav.relay.damages = 1
    dav.relay.fault = once(
        carries_data, lambda request: Answer(307, headers={"location": dav.relay.pool.url + request.target})
    )
    assert ferry.copy(write(tmp_path / "f", noise(size)), "dav:/").status.state is JobState.DONE
    assert (contents(dav.files), dav.relay.damages) == ({"f": noise(size)}, 0)


@pytest.mark.parametrize("status", [423, 429, 500, 503])
def test_a_temporary_failure_of_each_request_is_waited_out(status, new_dav, ferry, tmp_path):
    dav, failed = new_dav("nextcloud"), set()
    ferry.list("dav:/")

    def fail_the_first_try(request):
        if (key := (request.method, request.target)) not in failed:
            failed.add(key)
            return Answer(status)
        return None

    dav.relay.fault = fail_the_first_try
    write(tmp_path / "d/f", noise(MIB + 1))
    assert ferry.copy(tmp_path / "d", "dav:/").status.state is JobState.DONE
    assert contents(dav.files) == {"d": None, "d/f": noise(MIB + 1)}


def test_requests_whose_replies_are_lost_do_their_work_once(new_dav, ferry, run, tmp_path):
    dav, lost, before = new_dav("wsgidav", relayed=True), set(), contents(run)

    def lose_the_first_reply(request):
        is_repeatable = request.method in ("PUT", "MOVE", "MKCOL", "DELETE") and len(request.body) < MIB
        if is_repeatable and (key := (request.method, request.target, destination_of(request))) not in lost:
            lost.add(key)
            dav.relay.answer(request)
            return Answer(504)
        return None

    write(dav.files / "run/small", b"old")
    dav.relay.fault = lose_the_first_reply
    assert ferry.move(run, "dav:/", **OVERWRITE).status.outcome == "3 files moved and verified"
    assert contents(dav.files / "run") == before
    assert ferry.move("dav:/run", tmp_path).status.outcome == "3 files moved and verified"
    assert (contents(run), names(dav.files)) == (before, [])


def test_a_broken_upload_of_a_whole_file_starts_again_and_leaves_no_fragment(new_dav, ferry, big):
    dav = new_dav("wsgidav", relayed=True)

    def keep_a_fragment(request):
        headers = request.headers | {"content-length": "1000"}
        dav.relay.answer(dataclasses.replace(request, body=request.body[:1000], headers=headers))
        raise HangUp

    dav.relay.fault = once(carries_data, keep_a_fragment)
    assert ferry.copy(big, "dav:/").status.state is JobState.DONE
    assert contents(dav.files) == {"big": big.read_bytes()}


@pytest.mark.parametrize("status", [507, 500])
def test_a_full_server_pauses_the_job_until_there_is_room(status, new_dav, ferry, tmp_path):
    dav = new_dav("wsgidav", relayed=True)
    dav.relay.fault = lambda request: Answer(status) if carries_data(request) else None
    ended = ferry.copy(write(tmp_path / "f", noise(1000)), "dav:/")
    assert (ended.status.state, "quota" in str(ended.error)) == (JobState.PAUSED, True)
    dav.relay.fault = None
    assert ferry.resume(ended.status.id).status.state is JobState.DONE
    assert contents(dav.files) == {"f": noise(1000)}


def test_a_limit_on_the_size_of_uploads_is_named(new_dav, ferry, big):
    dav = new_dav("nextcloud")
    dav.relay.fault = lambda request: Answer(413) if carries_data(request) else None
    assert "does not accept an upload of this size" in ferry.reasons(ferry.copy(big, "dav:/"))[b"big"]


@pytest.mark.parametrize("newcomer", ["f", "f/inside"], ids=["a changed file", "a folder"])
@pytest.mark.parametrize("kind", ["apache", "wsgidav"])
def test_what_takes_the_name_at_the_last_moment_is_not_replaced(kind, newcomer, new_dav, ferry, tmp_path):
    dav = new_dav(kind, relayed=True)
    write(dav.files / "f", b"old")

    def swap(request):
        (dav.files / "f").unlink()
        write(dav.files / newcomer, b"someone else's")
        dav.hand_over()

    dav.relay.fault = once(lambda request: request.method == "MOVE" and request.path == "/f", swap)
    assert list(ferry.reasons(ferry.copy(write(tmp_path / "f", b"ours"), "dav:/", **OVERWRITE))) == [b"f"]
    assert ((dav.files / newcomer).read_bytes(), names(dav.files)) == (b"someone else's", ["f"])


def test_a_failed_rename_gives_the_old_file_its_name_back(new_dav, ferry, tmp_path):
    dav = new_dav("wsgidav", relayed=True)
    write(dav.files / "f", b"old")
    dav.relay.fault = lambda request: Answer(403) if destination_of(request) and ".part" in request.path else None
    assert "Permission denied" in ferry.reasons(ferry.copy(write(tmp_path / "f"), "dav:/", **OVERWRITE))[b"f"]
    assert contents(dav.files) == {"f": b"old"}


def test_a_cancel_puts_back_an_old_file_that_a_lost_login_has_left_aside(new_dav, ferry, tmp_path):
    dav = new_dav("nextcloud")
    write(dav.files / "f", b"old")
    logins = dav.relay.logins

    def end_the_login(request):
        dav.relay.logins = set()

    dav.relay.fault = once(lambda request: destination_of(request).endswith("/f"), end_the_login)
    ended = ferry.copy(write(tmp_path / "f"), "dav:/", **OVERWRITE)
    assert "no longer accepts the login" in str(ended.error)
    assert [path.read_bytes() for path in dav.files.glob("f.hpcferry-*.old")] == [b"old"]
    dav.relay.logins = logins
    ferry.list("dav:/")
    ferry.engine.cancel(ended.status.id).result()
    eventually(lambda: contents(dav.files) == {"f": b"old"})


def test_a_server_that_forbids_renaming_is_written_to_only_in_place(new_dav, ferry, run):
    dav = new_dav("wsgidav", relayed=True)
    dav.relay.fault = lambda request: Answer(403) if request.method == "MOVE" else None
    assert "--in-place" in str(ferry.copy(run, "dav:/").error)
    assert names(dav.files) == []
    assert ferry.copy(run, "dav:/", in_place=True).status.outcome == "3 files copied and verified"
    assert contents(dav.files / "run") == contents(run)
