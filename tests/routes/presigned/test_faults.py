"""A store, a network or a disk that misbehaves, and files that change while the center works."""

import collections

import pytest

from hpcferry.model.errors import OutOfSpace
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.direct import RunsOn
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.http_proxy import HangUp
from tests.rig.presigned import (
    BOTH_WAYS,
    FILES,
    LARGE,
    carries_data,
    is_from_center,
    part_number,
    prepare,
    refusal,
    run,
    start,
)
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, write


def flipped(data):
    return bytes([data[0] ^ 1]) + data[1:]


@pytest.mark.parametrize("store_checks", [True, False], ids=["the store checks", "the store does not check"])
def test_data_that_is_damaged_on_its_way_up_never_gets_a_name(ferry, a, bucket, relay, store_checks):
    places, arrived = prepare(a, bucket, True)
    tries = collections.Counter()

    def damage(request):
        if is_from_center(request) and not store_checks:
            request.headers.pop("content-md5", None)
        if carries_data(request) and request.method == "PUT" and part_number(request) == 1:
            is_small = len(request.body) < MIB
            tries[is_small] += 1
            if is_small or tries[is_small] == 1:
                request.body = flipped(request.body)

    relay.fault = damage
    ended = run(ferry, *places, action=Action.MOVE)
    assert "checksum differs" in ferry.reasons(ended)[b"small"]
    assert (arrived(), names(a.root / "run"), bucket.uploads()) == ({"large": LARGE}, ["small"], {})
    assert any(request.method == "GET" for request in relay.data_requests) != store_checks
    assert relay.bytes_through_this_computer <= 3  # one byte tells whether a failed file can be read


def test_a_download_that_the_disk_has_damaged_is_fetched_again_in_part(ferry, a, bucket, relay):
    places, arrived = prepare(a, bucket, False, {"large": LARGE})
    once = f'case "$*" in of=*seek=0*) mkdir {a.home}/once && {{ tr a b | "$real" "$@"; exit; }};; esac'
    a.wrap("dd", f'{once}\nexec "$real" "$@"')
    assert run(ferry, *places).status.state is JobState.DONE
    assert arrived() == {"large": LARGE}
    assert sorted(map(part_number, relay.data_requests)) == [1, 1, 2, 3]


@BOTH_WAYS
def test_a_busy_store_and_broken_connections_are_tried_again(ferry, a, bucket, relay, uploads):
    places, arrived = prepare(a, bucket, uploads)
    tries = collections.Counter()

    def stumble(request):
        key = request.path, part_number(request)
        tries[key] += 1
        if tries[key] == 2:
            raise HangUp
        return refusal(503, "SlowDown") if tries[key] == 1 else None

    relay.on_data(stumble)
    assert run(ferry, *places).status.state is JobState.DONE
    assert arrived() == FILES


@pytest.mark.parametrize(
    ("answer", "words"), [(refusal(503, "SlowDown"), "too busy"), (refusal(403, "QuotaExceeded"), "quota")]
)
def test_a_store_that_stays_busy_or_is_full_pauses_the_job(ferry, a, bucket, relay, answer, words):
    places, arrived = prepare(a, bucket, True, {"small": b"data"})
    relay.on_data(lambda request: answer)
    paused = run(ferry, *places)
    assert (paused.status.state, a.work_folders) == (JobState.PAUSED, [])
    assert words in paused.status.message
    relay.fault = None
    assert ferry.resume(paused.status.id).status.state is JobState.DONE
    assert arrived() == {"small": b"data"}


def test_a_store_that_stops_answering_the_center_ends_with_the_offer_to_stream(ferry, a, bucket, relay):
    places, arrived = prepare(a, bucket, False, {"small": b"data"})

    def hang_up(request):
        raise HangUp

    relay.on_data(hang_up)
    ferry.answers += [RunsOn.LOGIN_NODE, True]
    assert ferry.copy(*places, route=Route.DIRECT).status.state is JobState.DONE
    assert "a cannot reach s3. curl:" in ferry.questions[-1].reasons[0]
    assert arrived() == {"small": b"data"}


def test_a_full_disk_at_the_center_pauses_the_job(new_ferry, a, bucket, relay):
    ferry = new_ferry(wait_forever=False)
    places, arrived = prepare(a, bucket, False)
    a.limit_file_size(MIB)
    paused = run(ferry, *places)
    assert isinstance(paused.error, OutOfSpace)
    a.limit_file_size(None)
    assert ferry.resume(paused.status.id).status.state is JobState.DONE
    assert arrived() == FILES


def test_one_file_that_cannot_be_read_fails_with_its_reason_and_is_not_retried(ferry, a, bucket, relay):
    places, arrived = prepare(a, bucket, False, {"cold": b"1", "warm": b"2"})

    def is_cold(request):
        return request.method == "GET" and request.path.endswith("/cold")

    relay.fault = lambda request: refusal(403, "InvalidObjectState") if is_cold(request) else None
    ended = run(ferry, *places)
    assert "archived" in ferry.reasons(ended)[b"cold"]
    assert arrived() == {"warm": b"2"}
    assert len(list(filter(is_cold, relay.data_requests))) == 2  # with the other files, and then by itself


@pytest.mark.parametrize("obeys", [True, False], ids=["If-Match is obeyed", "If-Match is ignored"])
def test_two_versions_of_an_object_are_never_mixed(ferry, a, bucket, relay, obeys):
    places, arrived = prepare(a, bucket, False, {"large": LARGE})
    other, replaced = noise(len(LARGE), 1), []
    bucket.put("other", other)

    def replace(request):
        if part_number(request) == 2 and not replaced:
            replaced.append(request)
            if obeys:
                eventually(lambda: len(relay.data_requests) == 3)
                bucket.put("run/large", other)
            else:  # this part comes from another object, as if that one had been there for a moment
                parameters = {"Bucket": bucket.name, "Key": "other"}
                request.target = "/" + bucket.client.generate_presigned_url("get_object", parameters).split("/", 3)[3]
                request.headers = {"range": request.headers["range"]}

    relay.on_data(replace)
    assert run(ferry, *places).status.state is JobState.DONE
    assert arrived() == {"large": other if obeys else LARGE}


def test_a_source_that_changes_after_it_was_sent_is_sent_again_even_with_its_old_time(ferry, a, bucket, relay):
    places, arrived = prepare(a, bucket, True, {"edited": b"first", "grown": b"first"})
    relay.hold(lambda request: len(relay.data_requests) == 2)
    start(ferry, *places, action=Action.MOVE)
    relay.wait_until_held()
    write(a.root / "run/edited", b"later", mtime=LONG_AGO)
    write(a.root / "run/grown", b"first and more")
    relay.release()
    assert ferry.end().status.state is JobState.DONE
    assert arrived() == {"edited": b"later", "grown": b"first and more"}


@BOTH_WAYS
def test_what_appears_at_the_destination_meanwhile_is_not_replaced(ferry, a, bucket, relay, uploads):
    places, arrived = prepare(a, bucket, uploads)
    put = (lambda key, data: bucket.put(key, data)) if uploads else (lambda key, data: write(a.root / key, data))
    put("run/small", b"old")
    relay.hold()
    job = start(ferry, *places, on_conflict=OnConflict.OVERWRITE)
    relay.wait_until_held()
    for name in FILES:
        put(f"run/{name}", b"newer")
    relay.release()
    assert ferry.end().files_failed == 2
    assert {name: arrived()[name] for name in FILES} == dict.fromkeys(FILES, b"newer")
    requests = len(relay.data_requests)
    assert ferry.resume(job).status.state is JobState.DONE
    assert (arrived(), len(relay.data_requests)) == (FILES, requests)


def test_the_copy_of_a_source_that_has_gone_stays_until_the_job_is_cancelled(ferry, a, bucket, relay):
    places, arrived = prepare(a, bucket, False, {"kept": b"1", "purged": b"2"})

    def purge_after_reading(request):
        answer = relay.forward(request)
        if request.path.endswith("/purged"):
            bucket.delete("run/purged")
        return answer

    relay.on_data(purge_after_reading)
    ended = run(ferry, *places)
    assert (ended.status.state, list(ferry.reasons(ended))) == (JobState.INCOMPLETE, [b"purged"])
    assert [draft.read_bytes() for draft in drafts(a.root)] == [b"2"]
    ferry.engine.cancel(ended.status.id).result()
    assert arrived() == {"kept": b"1"}
