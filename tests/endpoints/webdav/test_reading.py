"""Listings and downloads from servers that answer oddly."""

import gzip
import re

import pytest

from hpcferry.model.errors import FileError
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.status import JobState
from tests.rig.http_proxy import Answer
from tests.rig.trees import LONG_AGO, MIB, names, noise, write
from tests.rig.webdav_faults import SYNC, contents, once

FOLDER = "<resourcetype><collection/></resourcetype>"
FILE = "<resourcetype/><getcontentlength>4</getcontentlength><getlastmodified>{}</getlastmodified>"
A_FILE = FILE.format("Sun, 13 Sep 2020 12:26:40 GMT")


def response(href, properties=A_FILE, status=200):
    block = f"<propstat><prop>{properties}</prop><status>HTTP/1.1 {status} Words</status></propstat>"
    return f"<response><href>{href}</href>{block}</response>"


def failure(href, status):
    return f"<response><href>{href}</href><status>HTTP/1.1 {status} Words</status></response>"


def listing(*responses):
    return Answer(207, f'<multistatus xmlns="DAV:">{"".join(responses)}</multistatus>'.encode())


def answer_listings(dav, answer):
    dav.relay.fault = lambda request: answer if request.headers.get("depth") == "1" else None


OWN = response("/d/", FOLDER)
BAD_LISTINGS = {
    "an error": Answer(500),
    "no rights": Answer(403),
    "a login page": Answer(200, b"<html><body>Please log in</body></html>"),
    "no body": Answer(207),
    "cut short": Answer(207, listing(OWN).body.removesuffix(b"</multistatus>")),
    "without the folder itself": listing(),
    "an error about the folder": listing(failure("/d/", 503)),
    "too long for the server": listing(OWN, failure("/d/", 507)),
    "of another folder": listing(response("/backend/d/", FOLDER)),
    "a name outside the folder": listing(OWN, response("/d/../f")),
    "a name with a slash": listing(OWN, response("/d/..%2Ff")),
    "a name twice": listing(OWN, response("/d/g"), response("/d/g/", FOLDER)),
    "an error about the file": listing(OWN, failure("/d/f", 500)),
    "no properties of the file": listing(OWN, response("/d/f", status=403)),
    "entities": Answer(207, b'<!DOCTYPE x [<!ENTITY a "b">]>' + listing(OWN).body),
}


def test_no_doubtful_listing_makes_a_sync_delete(new_dav, ferry, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.web.client.TRIES", 2)
    dav = new_dav("wsgidav", relayed=True)
    write(dav.files / "d/f")
    write(tmp_path / "in/d/f")
    for name, answer in BAD_LISTINGS.items():
        answer_listings(dav, answer)
        ended = ferry.copy("dav:/d", tmp_path / "in", **SYNC, delete_extras=True)
        assert ended.error or ferry.reasons(ended), name
        assert contents(tmp_path / "in") == {"d": None, "d/f": b"data"}, name


def test_a_listing_that_broke_off_is_asked_for_again(new_dav, ferry):
    dav = new_dav("wsgidav", relayed=True)
    write(dav.files / "d/f")
    as_rclone_breaks_off = Answer(207, listing(OWN).body + b"Internal Server Error")
    dav.relay.fault = once(lambda request: request.headers.get("depth") == "1", lambda request: as_rclone_breaks_off)
    assert [entry.name for entry in ferry.list("dav:/d").entries] == [b"f"]


def test_the_many_spellings_of_a_listing_are_understood(new_dav, ferry):
    dav = new_dav("wsgidav", relayed=True)
    (dav.files / "d").mkdir()
    in_two_blocks = response("/d/blocks").replace(
        "<propstat>", "<propstat><prop><getetag/></prop><status>HTTP/1.1 404 Not Found</status></propstat><propstat>"
    )
    times = ["Sunday, 13-Sep-20 12:26:40 GMT", "Sun Sep 13 12:26:40 2020", "2020-09-13T14:26:40+02:00"]
    responses = [
        response("https://backend:8443/d/full"),
        response("relative"),
        response("//D/not encoded #1?"),
        response("/d/a%20%c3%BC+"),
        in_two_blocks,
        *(response(f"/d/time {number}", FILE.format(text)) for number, text in enumerate(times)),
        response("/d", FOLDER),
    ]
    answer_listings(dav, listing(*responses))
    entries = ferry.list("dav:/d").entries
    expected = ["full", "relative", "not encoded #1?", "a ü+", "blocks", "time 0", "time 1", "time 2"]
    assert sorted(entry.name.decode() for entry in entries) == sorted(expected)
    assert {(entry.kind, entry.size, entry.mtime) for entry in entries} == {(Kind.FILE, 4, LONG_AGO)}


def test_a_listing_that_is_larger_than_any_other_reply_may_be_is_read_whole(new_dav, ferry):
    dav = new_dav("wsgidav", relayed=True)
    (dav.files / "d").mkdir()
    answer_listings(dav, listing(OWN, *(response(f"/d/{number}") for number in range(10_000))))
    assert len(ferry.list("dav:/d").entries) == 10_000


def test_a_redirected_listing_is_asked_for_again_as_a_listing(new_dav, ferry):
    dav = new_dav("wsgidav", relayed=True)
    write(dav.files / "new/f")
    moved = Answer(302, headers={"location": "/new/"})
    dav.relay.fault = lambda request: moved if request.path.startswith("/old") else None
    assert [entry.name for entry in ferry.list("dav:/old").entries] == [b"f"]
    for location, words in (("/old/", "too many times"), ("ftp://127.0.0.1/", "not a web address")):
        moved.headers["location"] = location
        with pytest.raises(FileError, match=words):
            ferry.list("dav:/old")


@pytest.fixture
def served(new_dav):
    dav = new_dav("wsgidav", relayed=True)
    write(dav.files / "f", noise(3 * MIB))
    return dav


def test_a_file_is_downloaded_with_one_request(served, ferry, tmp_path):
    assert ferry.copy("dav:/f", tmp_path / "in").status.state is JobState.DONE
    assert (contents(tmp_path / "in"), len(served.seen("GET"))) == ({"f": noise(3 * MIB)}, 1)


def test_a_server_that_ignores_ranges_gives_the_right_bytes(served, ferry, tmp_path):
    def ignore_ranges(request):
        request.headers.pop("range", None)

    served.relay.fault = ignore_ranges
    excerpt = ferry.engine.files.excerpt(Location("dav", b"/f"), 2 * MIB + 1, 10).result()
    assert excerpt.data == noise(3 * MIB)[2 * MIB + 1 :][:10]
    assert ferry.move("dav:/f", tmp_path / "in").status.state is JobState.DONE
    assert contents(tmp_path / "in") == {"f": noise(3 * MIB)}


def test_a_server_that_sends_less_than_the_range_is_asked_for_the_rest(served, ferry, tmp_path):
    def shorten(request):
        if asked := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", "")):
            request.headers["range"] = f"bytes={asked[1]}-{min(int(asked[2]), int(asked[1]) + 300_000)}"

    served.relay.fault = shorten
    assert ferry.copy("dav:/f", tmp_path / "in").status.state is JobState.DONE
    assert contents(tmp_path / "in") == {"f": noise(3 * MIB)}


@pytest.mark.needs_unix("a WsgiDAV whose versions show a change within one second")
def test_a_file_that_is_replaced_after_the_listing_arrives_as_it_is_now(served, ferry, tmp_path):
    def replace(request):
        write(served.files / "new", noise(3 * MIB, 1)).rename(served.files / "f")

    served.relay.fault = once(lambda request: request.method == "GET", replace)
    assert ferry.copy("dav:/f", tmp_path / "in").status.state is JobState.DONE
    assert contents(tmp_path / "in") == {"f": noise(3 * MIB, 1)}


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(200, b"<html>Please log in</html>"), "a different part"),
        (Answer(206, b"ta", {"content-range": "bytes 2-3/4"}), "a different part"),
        (Answer(200, gzip.compress(b"data"), {"content-encoding": "gzip"}), "compresses"),
    ],
)
def test_a_reply_that_is_not_the_file_is_never_taken_for_it(answer, words, new_dav, ferry, tmp_path):
    dav = new_dav("wsgidav", relayed=True)
    write(dav.files / "f")
    dav.relay.fault = lambda request: answer if request.method == "GET" else None
    assert words in ferry.reasons(ferry.move("dav:/f", tmp_path / "in"))[b"f"]
    assert (names(tmp_path / "in"), names(dav.files)) == ([], ["f"])


def test_a_stored_gzip_file_is_not_unpacked_and_nothing_is_packed_on_the_way(new_dav, ferry, tmp_path):
    dav, packed = new_dav("wsgidav", relayed=True), gzip.compress(b"data" * 100)
    write(dav.files / "d/f.gz", packed)
    write(dav.files / "d/text", b"text" * 100)

    def encode(request):
        answer = dav.relay.answer(request)
        if request.path.endswith(".gz") and request.method == "GET":
            answer.headers["content-encoding"] = "gzip"
        elif "gzip" in request.headers.get("accept-encoding", "gzip"):
            answer.body, answer.headers["content-encoding"] = gzip.compress(answer.body), "gzip"
        return answer

    dav.relay.fault = encode
    assert ferry.copy("dav:/d", tmp_path).status.state is JobState.DONE
    assert contents(tmp_path / "d") == {"f.gz": packed, "text": b"text" * 100}


def test_a_file_that_the_server_cannot_read_fails_alone(new_dav, ferry, tmp_path):
    dav = new_dav("wsgidav", relayed=True)
    for name in "abc":
        write(dav.files / "d" / name)
    dav.relay.fault = lambda request: Answer(500) if (request.method, request.path) == ("GET", "/d/b") else None
    assert ferry.outcomes(ferry.copy("dav:/d", tmp_path)) == {"a": "copied", "b": "failed", "c": "copied"}


def test_a_download_that_was_closed_while_nobody_read_goes_on(served, ferry, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.endpoints.webdav.reader._IDLE_SECONDS", 0)
    monkeypatch.setattr("hpcferry.copy.pump._BLOCKS_AT_ONCE", 1)
    assert ferry.copy("dav:/f", tmp_path / "in").status.state is JobState.DONE
    assert contents(tmp_path / "in") == {"f": noise(3 * MIB)}
