"""Downloads bring the stored bytes of one version, or say why they cannot."""

import gzip

import pytest

from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from tests.endpoints.s3.faults import first_times, refusal, sign_again
from tests.rig.http_proxy import Answer, HangUp
from tests.rig.trees import MIB, names, noise


def is_read(request):
    return request.method == "GET" and not request.query and request.path.count("/") > 1


def test_a_compressed_object_and_an_empty_one_arrive_as_they_are_stored(ferry, bucket, proxy, tmp_path):
    def compress_if_allowed(request):
        answer = proxy.forward(request)
        if "gzip" in request.headers.get("accept-encoding", "gzip"):
            return Answer(answer.status, gzip.compress(answer.body), answer.headers | {"content-encoding": "gzip"})
        return answer

    stored = gzip.compress(b"text" * 1000)
    bucket.put("run/packed", stored, ContentEncoding="gzip")
    bucket.put("run/empty", b"")
    proxy.fault = compress_if_allowed
    assert ferry.copy(bucket.at("run"), tmp_path).status.state is JobState.DONE
    assert [(tmp_path / "run" / name).read_bytes() for name in ("packed", "empty")] == [stored, b""]


@pytest.mark.parametrize("fault", ["unpacks", "ignores the range"])
def test_other_bytes_than_were_asked_for_fail_the_file(ferry, bucket, proxy, tmp_path, fault):
    def answer_wrongly(request):
        sign_again(request, without=("range",))
        answer = proxy.forward(request)
        return Answer(200, gzip.decompress(answer.body), answer.headers) if fault == "unpacks" else answer

    bucket.put("f", gzip.compress(b"text" * 1000) if fault == "unpacks" else noise(2 * MIB))
    proxy.fault = lambda request: answer_wrongly(request) if is_read(request) else None
    assert "a different part" in ferry.reasons(ferry.move(bucket.at("f"), tmp_path / "in"))[b"f"]
    assert (names(tmp_path / "in"), bucket.keys()) == ([], ["f"])


def test_an_archived_object_is_named_and_asked_for_only_once(ferry, bucket, proxy, tmp_path):
    for name in ("a", "cold", "z"):
        bucket.put(f"run/{name}", noise(20_000))

    def reads_cold(request):
        return is_read(request) and request.path.endswith("cold")

    proxy.fault = lambda request: refusal(403, "InvalidObjectState") if reads_cold(request) else None
    reasons = ferry.reasons(ferry.copy(bucket.at("run"), tmp_path))
    assert (list(reasons), "archived" in reasons[b"cold"]) == ([b"cold"], True)
    assert (names(tmp_path / "run"), len(list(filter(reads_cold, proxy.requests)))) == (["a", "z"], 1)


@pytest.mark.parametrize("obeys_conditions", [False, True])
def test_two_versions_are_never_mixed(ferry, bucket, proxy, tmp_path, monkeypatch, obeys_conditions):
    monkeypatch.setattr("hpcferry.copy.pump._BLOCKS_AT_ONCE", 1)
    same_time = {"Metadata": {"mtime": "1000"}}
    bucket.put("f", noise(3 * MIB), **same_time)
    replace = first_times(
        1,
        lambda request: request.headers.get("range", "").startswith(f"bytes={MIB}-"),
        lambda _: bucket.put("f", noise(3 * MIB, 1), **same_time),
    )

    def fault(request):
        replace(request)
        if not obeys_conditions:
            sign_again(request, without=("if-match",))

    proxy.fault = fault
    assert ferry.copy(bucket.at("f"), tmp_path).status.state is JobState.DONE
    assert (tmp_path / "f").read_bytes() == noise(3 * MIB, 1)


def test_one_object_that_always_fails_does_not_hold_up_the_others(ferry, bucket, proxy, tmp_path):
    bucket.put("run/broken")
    bucket.put("run/fine")
    proxy.fault = lambda seen: refusal(500, "InternalError") if is_read(seen) and "broken" in seen.path else None
    assert "InternalError" in ferry.reasons(ferry.copy(bucket.at("run"), tmp_path))[b"broken"]
    assert names(tmp_path / "run") == ["fine"]


def test_a_tiny_object_costs_one_request_and_a_move_still_keeps_its_newer_version(ferry, bucket, proxy, tmp_path):
    def replace_after_reading(request):
        answer = proxy.forward(request)
        bucket.put("run/f", b"DATA")
        return answer

    bucket.put("run/f")
    assert ferry.copy(bucket.at("run"), tmp_path / "copy").status.state is JobState.DONE
    assert [request.method for request in proxy.requests if request.path.endswith("run/f")] == ["GET"]
    proxy.fault = first_times(1, is_read, replace_after_reading)
    assert "changed after it was copied" in ferry.reasons(ferry.move(bucket.at("run"), tmp_path))[b"f"]
    assert bucket.contents() == {"run/f": b"DATA"}


@pytest.mark.parametrize("fault", ["no size", "breaks off"])
def test_an_object_that_cannot_be_had_fails_and_a_move_keeps_it(ferry, bucket, proxy, tmp_path, fault):
    def spoil(request):
        if fault == "breaks off" and is_read(request):
            raise HangUp
        answer = proxy.forward(request)
        if fault == "no size":
            del answer.headers["content-length"]
        return answer

    bucket.put("run/odd", noise(100_000))
    bucket.put("run/fine")
    proxy.fault = lambda request: spoil(request) if request.path.endswith("odd") else None
    assert list(ferry.reasons(ferry.move(bucket.at("run"), tmp_path))) == [b"odd"]
    assert (names(tmp_path / "run"), bucket.keys()) == (["fine"], ["run/odd"])


def test_the_loads_of_a_hop_never_join_two_versions(ferry, bucket, proxy, tmp_path, quick_probes):
    same_time = {"Metadata": {"mtime": "1000"}}
    bucket.put("f", noise(5 * MIB), **same_time)

    def is_look_before_second_load(request):
        return request.method == "HEAD" and request.path.endswith("/f") and any(map(is_read, proxy.requests))

    proxy.fault = first_times(1, is_look_before_second_load, lambda _: bucket.put("f", noise(5 * MIB, 1), **same_time))
    assert ferry.copy(bucket.at("f"), tmp_path, route=Route.HOP, cache_limit=3 * MIB).status.state is JobState.DONE
    assert (tmp_path / "f").read_bytes() == noise(5 * MIB, 1)


def test_a_move_keeps_an_object_that_takes_the_name_of_its_folder(ferry, bucket, proxy, tmp_path):
    bucket.put("d/", b"")
    bucket.put("d/f")
    proxy.fault = first_times(1, lambda request: request.method == "DELETE", lambda _: bucket.put("d", b"theirs"))
    ferry.move(bucket.at("d"), tmp_path)
    assert bucket.contents() == {"d": b"theirs"}
