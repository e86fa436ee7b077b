"""What arrives when a center moves data to or from a store, and what the center gets to see."""

import os
import shlex
from pathlib import Path

import pytest

from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import StreamInstead
from tests.rig.buckets import save_site
from tests.rig.certificates import tls_certificate
from tests.rig.direct import Cluster
from tests.rig.presigned import LARGE, run
from tests.rig.store_servers import KEYS
from tests.rig.trees import drafts, noise, snapshot, write

ODD_NAMES = ("a b", "it's", 'say "x"', "a\\b", "-n", "$(touch x)", "#1", "{a,b}[1-2]", "line\nbreak", "üЁ%41+?", " x ")


def test_a_tree_goes_to_a_store_and_back_without_the_secret_key_or_this_computer(centers, ferry, bucket, relay):
    a = centers.start("a", kind=Cluster, shell="tcsh")
    a.wrap("sh", 'exec bash --posix "$@"')  # as on Red Hat; the other tests have Debian's dash
    spy = shlex.quote(str(a.root / "spy"))
    a.wrap("curl", f'{{ echo "$@"; env; }} >>{spy}.lines; cat ./* >>{spy}.files 2>/dev/null\nexec "$real" "$@"')
    top = a.root / "run"
    for number, name in enumerate(ODD_NAMES):
        write(top / "odd" / name, noise(100, number), mode=0o600)
    write(top / "large", LARGE, mode=0o444)
    write(top / "empty", b"", mode=0o755)
    (top / "hollow").mkdir(mode=0o750)
    os.symlink("large", top / "link")
    up = run(ferry, a.at("run"), bucket.at())
    assert (up.status.state, up.files_failed) == (JobState.DONE, 0)
    assert bucket.get("run/large") == LARGE
    assert len(bucket.contents()) == len(ODD_NAMES) + 3
    assert run(ferry, bucket.at("run"), a.at("back")).status.state is JobState.DONE
    assert snapshot(a.root / "back/run") == snapshot(top)
    assert relay.bytes_through_this_computer == 0
    assert (drafts(a.root), a.work_folders, bucket.uploads()) == ([], [], {})
    command_lines, files = ((a.root / f"spy.{kind}").read_bytes() for kind in ("lines", "files"))
    assert b"X-Amz-Signature" in files
    assert KEYS[1].encode() not in files + command_lines
    assert b"X-Amz" not in command_lines
    assert not any(b"X-Amz" in file.read_bytes() for file in ferry.home.iterdir() if file.is_file())


@pytest.mark.parametrize("is_old", [False, True], ids=["new curl", "old curl"])
def test_small_files_share_one_curl_where_curl_can_do_that(ferry, a, bucket, relay, is_old):
    too_old = 'case "$*" in *--fail-early*) exit 2;; esac' if is_old else ""
    a.wrap("curl", f'{too_old}\necho >>{a.root}/calls\nexec "$real" "$@"')
    count = 2 if is_old else 30
    for number in range(count):
        write(a.root / f"run/{number}", noise(50, number))
    assert run(ferry, a.at("run"), bucket.at()).files_copied == count
    assert run(ferry, bucket.at("run"), a.at("back")).files_copied == count
    assert snapshot(a.root / "back/run") == snapshot(a.root / "run")
    assert len(relay.data_requests) == 2 * count
    assert len((a.root / "calls").read_text()) < 20


def test_a_move_deletes_its_sources_and_compares_at_the_center_what_is_there_already(ferry, a, bucket, relay):
    write(a.root / "run/large", LARGE)
    for name in ("same", "look-alike"):
        write(a.root / "run" / name, b"data")
    metadata = {"mtime": str(int((a.root / "run/same").stat().st_mtime))}
    bucket.put("run/same", b"data", Metadata=metadata)
    bucket.put("run/look-alike", b"else", Metadata=metadata)
    run(ferry, a.at("run"), bucket.at(), action=Action.MOVE, on_conflict=OnConflict.SKIP)
    assert os.listdir(a.root / "run") == ["look-alike"]
    ended = run(ferry, bucket.at("run"), a.at("back"), action=Action.MOVE)
    assert (ended.status.state, bucket.keys()) == (JobState.DONE, [])
    arrived = {file.name: file.read_bytes() for file in (a.root / "back/run").iterdir()}
    assert arrived == {"large": LARGE, "same": b"data", "look-alike": b"else"}
    assert relay.bytes_through_this_computer == 0


def test_a_sync_sends_the_differences_in_as_many_rounds_as_it_takes(ferry, a, bucket, relay, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.presigned.launch.MOST_PARTS_IN_A_ROUND", 2)
    write(a.root / "run/large", LARGE)
    write(a.root / "run/changed", b"new")
    bucket.put("run/changed", b"old version")
    bucket.put("run/extra")
    for _ in range(2):
        ended = run(
            ferry, a.at("run"), bucket.at(), action=Action.SYNC, delete_extras=True, on_conflict=OnConflict.OVERWRITE
        )
        assert ended.status.state is JobState.DONE
        assert bucket.contents() == {"run/changed": b"new", "run/large": LARGE}
        assert len(relay.data_requests) == 4


def test_uploads_are_refused_until_the_site_allows_them_and_streaming_is_offered(ferry, a, bucket, relay, home):
    save_site(home, "s3", type="s3", url=relay.url)
    write(a.root / "f")
    refused = run(ferry, a.at("f"), bucket.at())
    assert refused.status.state is JobState.FAILED
    assert all(words in refused.status.message for words in ("CVE-2026-54330", "direct_uploads", "--route stream"))
    assert bucket.keys() == []
    ferry.answers.append(True)
    assert ferry.copy(a.at("f"), bucket.at(), route=Route.DIRECT).files_copied == 1
    assert isinstance(ferry.questions[-1], StreamInstead)
    assert not any("X-Amz-Signature" in request.query for request in relay.requests)
    assert run(ferry, bucket.at("f"), a.at("back")).files_copied == 1


def test_a_center_that_cannot_reach_the_store_says_so_and_leaves_nothing(ferry, a, bucket, relay):
    a.wrap("curl", "echo 'curl: (7) Failed to connect: No route to host' >&2; exit 7")
    bucket.put("f")
    message = run(ferry, bucket.at("f"), a.at("back")).status.message
    assert "a cannot reach s3. curl: (7) Failed to connect" in message
    assert (list(a.root.iterdir()), a.work_folders) == ([], [])


def test_a_store_needs_a_center_on_the_other_side(ferry, bucket, tmp_path):
    bucket.put("f")
    assert "One side is this computer" in run(ferry, bucket.at("f"), tmp_path / "here").status.message
    assert "Both sides are stores" in run(ferry, bucket.at("f"), bucket.at("other")).status.message


def test_the_center_gets_the_speed_limit_and_the_ca_file_but_no_private_key(ferry, a, bucket, home, tmp_path):
    _, key = tls_certificate(tmp_path)
    ca_file = write(tmp_path / "ca.pem", Path(bucket.server.ca_file).read_bytes() + key.read_bytes())
    save_site(home, "s3", type="s3", url=bucket.server.tls_url, ca_file=str(ca_file))
    a.wrap("curl", f'cp ca.pem options {a.root} 2>/dev/null\nexec "$real" "$@"')
    bucket.put("f", b"secret data")
    assert run(ferry, bucket.at("f"), a.at(), pace=Pace(limit=1_000_000)).files_copied == 1
    assert "limit-rate = 1000000" in (a.root / "options").read_text()
    assert (a.root / "f").read_bytes() == b"secret data"
    assert "PRIVATE" not in (a.root / "ca.pem").read_text()
