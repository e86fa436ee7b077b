"""Odd keys are reported, and a listing that has failed never counts as empty."""

import re

import pytest

from hpcferry.model.errors import FileError
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from tests.endpoints.s3.faults import is_listing, refusal, sign_again
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.http_proxy import Answer
from tests.rig.trees import names, snapshot, write

SYNC_AND_DELETE = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE, "delete_extras": True}


@pytest.fixture
def ceph(bucket):
    """Other servers refuse or hide the keys of these tests."""
    if bucket.server.kind != "ceph":
        pytest.skip("only Ceph stores such keys")


@BOTH_ROUTES
def test_each_odd_key_is_named_and_a_move_leaves_it_where_it_is(ceph, ferry, bucket, tmp_path):
    odd = ["run/../up", "run/.", "run//c", "run/a//b", "run/data/", "run/x/../y"]
    for key in (*odd, "run/fine"):
        bucket.put(key)
    ended = ferry.move(bucket.at("run"), tmp_path / "in")
    named = sorted(re.search("“(.*?)”", reason)[1] for reason in ferry.reasons(ended).values())
    assert (ended.status.state, named, bucket.keys()) == (JobState.INCOMPLETE, sorted(odd), sorted(odd))
    assert [path.name for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes() == b"data"] == ["fine"]


def test_a_key_that_begins_with_a_slash_fails_the_command(ceph, command, bucket, tmp_path):
    bucket.put("/c")
    result = command("copy", bucket.at(), tmp_path / "in")
    assert result.returncode == 1 and "“/c”" in result.stdout + result.stderr


def test_a_folder_behind_a_file_of_the_same_name_is_reported(ceph, ferry, bucket, tmp_path):
    for key in ("run/d", "run/d/f", "run/l", "run/l.rclonelink"):
        bucket.put(key)
    ended = ferry.move(bucket.at("run"), tmp_path)
    assert sorted(re.search("“(.*?)”", reason)[1] for reason in ferry.reasons(ended).values()) == bucket.keys()
    assert (bucket.keys(), names(tmp_path / "run")) == (["run/d/f", "run/l.rclonelink"], ["d", "l"])
    bucket.put("run/d")
    assert "both have this name" in ferry.reasons(ferry.copy(bucket.at("run/d"), tmp_path / "in"))[b"d"]
    assert ferry.copy(bucket.at("run/d"), tmp_path / "run", action=Action.VERIFY).status.state is JobState.INCOMPLETE


def test_a_sync_does_not_claim_to_delete_an_odd_key(ceph, ferry, bucket, run):
    bucket.put("run//extra")
    assert ferry.copy(run, bucket.at(), **SYNC_AND_DELETE).status.state is JobState.INCOMPLETE
    assert bucket.get("run//extra") == b"data"


def test_a_listing_that_never_ends_fails(ferry, bucket, proxy, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.listing_limits.MAX_REPEATS", 500)
    page = "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>%d</NextContinuationToken>"
    page += "</ListBucketResult>"
    bucket.put("run/f")
    proxy.fault = lambda seen: (
        Answer(200, (page % len(proxy.requests)).encode()) if seen.query.get("max-keys") == "1000" else None
    )
    with pytest.raises(FileError, match="adds no new names"):
        ferry.list(bucket.at("run"))


def test_a_file_never_hides_a_folder_at_the_store(ferry, bucket, tmp_path):
    bucket.put("d/f")
    for policy in (OnConflict.ASK, OnConflict.OVERWRITE):
        ended = ferry.copy(write(tmp_path / "d"), bucket.at(), on_conflict=policy)
        assert "folder" in ferry.reasons(ended)[b"d"]
    assert bucket.keys() == ["d/f"]


def in_pages_of_two(request):
    if is_listing(request) and request.query["max-keys"] == "1000":
        request.target = request.target.replace("max-keys=1000", "max-keys=2")
        sign_again(request)


def cut_short(proxy, request):
    answer = proxy.forward(request)
    return Answer(200, answer.body[: len(answer.body) // 2])


def without_the_way_on(proxy, request):
    body = re.sub(rb"<(Contents|NextContinuationToken)>.*?</\1>", b"", proxy.forward(request).body)
    return Answer(200, body.replace(b"<IsTruncated>false", b"<IsTruncated>true"))


@pytest.mark.parametrize("page", ["first", "second"])
@pytest.mark.parametrize(
    "failure",
    [
        pytest.param(lambda *_: refusal(504, "GatewayTimeout"), id="timeout"),
        pytest.param(lambda *_: Answer(200, b"<html><body>Please log in</body></html>"), id="another page"),
        pytest.param(cut_short, id="cut short"),
        pytest.param(without_the_way_on, id="no way on"),
    ],
)
def test_a_sync_deletes_nothing_if_a_page_of_the_source_fails(ferry, bucket, proxy, tmp_path, page, failure):
    for name in "abcde":
        bucket.put(f"run/sub/{name}")
        write(tmp_path / "run/sub" / name)
    before = snapshot(tmp_path / "run/sub").keys()

    def fault(request):
        is_whole_listing = request.query.get("prefix") == "run/sub/" and request.query["max-keys"] == "1000"
        in_pages_of_two(request)
        if is_whole_listing and ("continuation-token" in request.query) == (page == "second"):
            return failure(proxy, request)
        return None

    proxy.fault = fault
    assert ferry.copy(bucket.at("run"), tmp_path, **SYNC_AND_DELETE).status.state is JobState.INCOMPLETE
    assert snapshot(tmp_path / "run/sub").keys() == before


@pytest.mark.parametrize("dropped", ["nothing", "list-type=2&", "encoding-type=url&"])
def test_all_pages_are_read_also_from_a_store_that_ignores_an_option(ferry, bucket, proxy, dropped):
    listed = ["a b", "a%2Fb", "a+b", "b", "c d", "é"]
    for name in listed:
        bucket.put(f"in it/{name}/f" if "b" in name else f"in it/{name}")

    def fault(request):
        if is_listing(request):
            request.target = request.target.replace(dropped, "")
            sign_again(request)
        in_pages_of_two(request)

    proxy.fault = fault
    assert sorted(entry.name.decode() for entry in ferry.list(bucket.at("in it")).entries) == listed


def test_a_huge_folder_is_browsed_without_a_request_for_each_object(ferry, bucket, proxy, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.s3.endpoint._MOST_DETAILS_FOR_BROWSING", 2)
    for name in ("few/a", "many/a", "many/b", "many/c"):
        bucket.put(name, Metadata={"mtime": "1000"})
    assert [entry.mtime for entry in ferry.list(bucket.at("few")).entries] == [1000]
    assert [entry.mtime > 1000 for entry in ferry.list(bucket.at("many")).entries] == [True] * 3
    assert [request for request in proxy.requests if re.search("many/.", request.path)] == []
