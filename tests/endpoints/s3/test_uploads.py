"""Uploads are verified, resume inside a file, and replace nothing but what was decided on."""

import signal
import threading

import pytest

from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from tests.endpoints.s3.faults import (
    first_times,
    flip_a_byte,
    is_completion,
    is_ours,
    is_part,
    part_numbers,
    refusal,
    sign_again,
)
from tests.rig.center import eventually
from tests.rig.ferry import checkpointed
from tests.rig.http_proxy import Answer, HangUp
from tests.rig.trees import LONG_AGO, MIB, noise, write

PART = 8 * MIB
BOTH_SIZES = pytest.mark.parametrize("size", [1000, PART + 1000], ids=["one put", "parts"])
OVERWRITE = {"on_conflict": OnConflict.OVERWRITE}


@pytest.fixture
def file(tmp_path, size):
    return write(tmp_path / "f", noise(size))


def has_data(request):
    return request.method == "PUT" and len(request.body) >= 1000


def gives_the_name(request):
    return not is_ours(request) and (is_completion(request) or (has_data(request) and not is_part(request)))


def checking_only(digest):
    """Returns a fault that makes the store check no digest but this one."""

    def fault(request):
        if request.method == "PUT":
            sign_again(request, without=() if digest == "md5" else ("content-md5",))

    return fault


@BOTH_SIZES
@pytest.mark.parametrize("digest", ["sha256", "md5", "none"])
@pytest.mark.parametrize("how_often", [1, 100], ids=["once", "always"])
def test_data_that_is_damaged_on_the_way_never_replaces_the_old_file(ferry, bucket, proxy, file, digest, how_often):
    bucket.put("f", b"old")
    damage = first_times(how_often, has_data, flip_a_byte)
    proxy.fault = damage if digest == "sha256" else lambda request: damage(request) or checking_only(digest)(request)
    ended = ferry.copy(file, bucket.at(), **OVERWRITE)
    if how_often == 1:
        assert (ended.status.outcome, bucket.contents()) == ("1 file copied and verified", {"f": file.read_bytes()})
        assert bucket.metadata("f")["mtime"] == str(LONG_AGO)
    else:
        assert "checksum differs" in ferry.reasons(ended)[b"f"]
        assert bucket.contents() == {"f": b"old"}
    was_read_back = any("range" in request.headers for request in proxy.requests)
    assert (was_read_back, bucket.uploads()) == (digest == "none", {})


@BOTH_SIZES
def test_an_etag_that_is_no_md5_raises_no_false_alarm(ferry, bucket, proxy, file, tmp_path):
    def as_if_encrypted(request):
        if "if-match" in request.headers:
            sign_again(request, **{"if-match": request.headers["if-match"].replace("kms", "")})
        answer = proxy.forward(request)
        if "etag" in answer.headers and "partNumber" not in request.query:
            answer.headers["etag"] = f'"kms{answer.headers["etag"][1:]}'
        if is_completion(request):
            answer.body = (
                answer.body.replace(b"<ETag>", b"<ETag>kms")
                .replace(b"kms&#34;", b"&#34;kms")
                .replace(b"kms&quot;", b"&quot;kms")
            )
        return answer

    proxy.fault = as_if_encrypted
    assert ferry.copy(file, bucket.at()).status.outcome == "1 file copied and verified"
    assert ferry.copy(bucket.at("f"), tmp_path / "back").status.outcome == "1 file copied and verified"
    assert (tmp_path / "back/f").read_bytes() == file.read_bytes()


@BOTH_SIZES
@pytest.mark.parametrize("is_replacing", [False, True])
@pytest.mark.parametrize("obeys_conditions", [False, True])
def test_what_someone_else_has_written_meanwhile_is_kept(ferry, bucket, proxy, file, is_replacing, obeys_conditions):
    if is_replacing:
        bucket.put("f", b"old")
    write_theirs = first_times(1, lambda seen: is_ours(seen) and bool(seen.body), lambda _: bucket.put("f", b"theirs"))

    def fault(request):
        write_theirs(request)  # during the trial of digests, which comes after the listing
        if not obeys_conditions and {"if-match", "if-none-match"} & request.headers.keys():
            sign_again(request, without=("if-match", "if-none-match"))

    proxy.fault = fault
    assert ferry.move(file, bucket.at(), **OVERWRITE).status.state is JobState.INCOMPLETE
    assert (bucket.contents(), bucket.uploads(), file.exists()) == ({"f": b"theirs"}, {}, True)


@BOTH_SIZES
@pytest.mark.parametrize("is_replacing", [False, True])
def test_a_lost_answer_to_the_last_request_neither_fails_the_file_nor_sends_it_again(
    ferry, bucket, proxy, file, is_replacing
):
    def lose_the_answer(request):
        proxy.forward(request)
        raise HangUp

    if is_replacing:
        bucket.put("f", b"old")
    proxy.fault = first_times(1, gives_the_name, lose_the_answer)
    ended = ferry.copy(file, bucket.at(), **OVERWRITE)
    assert (ended.status.outcome, ended.bytes_sent) == ("1 file copied and verified", file.stat().st_size)
    assert bucket.contents() == {"f": file.read_bytes()}


@pytest.mark.parametrize("size", [PART + 1000])
@pytest.mark.parametrize("answer", [refusal(200, "InternalError"), Answer(200, b"  \n")], ids=["error", "nothing"])
def test_status_200_alone_does_not_complete_an_upload(ferry, bucket, proxy, file, answer):
    proxy.fault = lambda request: answer if is_completion(request) else None
    assert ferry.move(file, bucket.at()).status.state is JobState.INCOMPLETE
    assert (bucket.contents(), bucket.uploads(), file.exists()) == ({}, {}, True)


@pytest.mark.parametrize("size", [PART + 1000])
def test_throttling_and_server_errors_are_waited_out(ferry, bucket, proxy, file, tmp_path):
    troubles = [refusal(503, "SlowDown"), refusal(500, "InternalError"), Answer(429), Answer(502, b"<html>")]
    tries = {}

    def fault(request):
        count = tries[request.method, request.target] = tries.get((request.method, request.target), 0) + 1
        return troubles[len(tries) % 4] if count <= 2 else None

    proxy.fault = fault
    assert ferry.move(file, bucket.at()).status.outcome == "1 file moved and verified"
    assert ferry.move(bucket.at("f"), tmp_path).status.outcome == "1 file moved and verified"
    assert (file.read_bytes(), bucket.keys()) == (noise(PART + 1000), [])


@BOTH_SIZES
def test_a_used_up_quota_pauses_the_job(ferry, bucket, proxy, file):
    proxy.fault = lambda request: refusal(403, "QuotaExceeded") if has_data(request) else None
    status = ferry.copy(file, bucket.at()).status
    assert (status.state, "quota" in status.message) == (JobState.PAUSED, True)
    proxy.fault = None
    assert ferry.resume(status.id).status.state is JobState.DONE
    assert (bucket.contents(), bucket.uploads()) == ({"f": file.read_bytes()}, {})


# Resuming


@pytest.fixture
def big(tmp_path):
    return write(tmp_path / "f", noise(3 * PART + 1000))


@pytest.fixture
def stalled(proxy):
    """Lets only the first two parts through. Setting the returned event drops the others, and ends the fault."""
    over = threading.Event()

    def fault(request):
        if is_part(request) and int(request.query["partNumber"]) > 2 and not over.is_set():
            over.wait()
            raise HangUp

    proxy.fault = fault
    yield over
    over.set()


def pause_after_two_parts(ferry, bucket, proxy, big, stalled):
    job = ferry.start(big, bucket.at())
    eventually(lambda: checkpointed(ferry.home) == 2 * PART and len(part_numbers(proxy)) == 4)
    assert ferry.pause(job).status.state is JobState.PAUSED
    stalled.set()
    proxy.requests.clear()
    return job


def start_foreign_upload(bucket):
    return bucket.client.create_multipart_upload(Bucket=bucket.name, Key="f")["UploadId"]


def test_a_killed_command_sends_only_the_missing_parts_to_its_own_upload(command, bucket, proxy, big, stalled, home):
    foreign = start_foreign_upload(bucket)
    process = command.start("copy", big, bucket.at())
    eventually(lambda: checkpointed(home) == 2 * PART and len(part_numbers(proxy)) == 4)
    process.send_signal(signal.SIGKILL)
    command.finish(process)
    stalled.set()
    proxy.requests.clear()
    assert command("copy", big, bucket.at()).returncode == 0
    assert (part_numbers(proxy), bucket.contents(), list(bucket.uploads())) == (
        [3, 4],
        {"f": big.read_bytes()},
        [foreign],
    )


def test_a_cancel_aborts_only_our_upload(ferry, bucket, proxy, big, stalled):
    foreign = start_foreign_upload(bucket)
    ferry.engine.cancel(pause_after_two_parts(ferry, bucket, proxy, big, stalled)).result()
    assert (bucket.keys(), list(bucket.uploads())) == ([], [foreign])


@pytest.mark.parametrize("meanwhile", ["upload expired", "source changed", "source shrank", "no right to list parts"])
def test_whatever_happened_during_a_pause_the_object_equals_todays_source(
    ferry, bucket, proxy, big, stalled, meanwhile
):
    job = pause_after_two_parts(ferry, bucket, proxy, big, stalled)
    if meanwhile == "upload expired":
        bucket.client.abort_multipart_upload(Bucket=bucket.name, Key="f", UploadId=next(iter(bucket.uploads())))
    elif meanwhile == "no right to list parts":
        proxy.fault = lambda seen: refusal(403, "AccessDenied") if "part-number-marker" in seen.query else None
    else:
        write(big, noise(3 * PART + 1000 if meanwhile == "source changed" else 10, 1), mtime=LONG_AGO + 5)
    assert ferry.resume(job).status.state is JobState.DONE
    assert (bucket.contents(), bucket.uploads()) == ({"f": big.read_bytes()}, {})
    assert bucket.metadata("f")["mtime"] == str(int(big.stat().st_mtime))


def test_a_hop_sends_each_part_once_although_the_file_needs_several_loads(ferry, bucket, proxy, big, quick_probes):
    assert ferry.copy(big, bucket.at(), route=Route.HOP, cache_limit=11 * MIB).status.state is JobState.DONE
    assert (part_numbers(proxy), bucket.contents()) == ([1, 2, 3, 4], {"f": big.read_bytes()})


@pytest.mark.parametrize("trouble", ["none", "damage", "throttling", "no digest is checked"])
def test_parts_that_are_too_large_for_memory_are_streamed(ferry, bucket, proxy, a, monkeypatch, trouble):
    monkeypatch.setattr("hpcferry.endpoints.s3.upload.LARGEST_PART_IN_MEMORY", MIB)
    write(a.root / "f", noise(2 * PART + 1000))
    proxy.fault = {
        "damage": first_times(1, is_part, flip_a_byte),
        "throttling": first_times(1, is_part, lambda _: refusal(503, "SlowDown")),
        "no digest is checked": checking_only("none"),
    }.get(trouble)
    assert ferry.copy(a.at("f"), bucket.at()).status.outcome == "1 file copied and verified"
    assert (bucket.contents(), bucket.uploads()) == ({"f": noise(2 * PART + 1000)}, {})
