"""Pausing, cancelling, quitting, URLs that expire, and Slurm."""

import json
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from hpcferry.model.events import Detached
from hpcferry.model.jobs.direct import RunsOn
from hpcferry.model.jobs.job_files import FileQuery, FileState, Step
from hpcferry.model.jobs.status import JobState
from tests.rig.buckets import save_site
from tests.rig.center import eventually, program
from tests.rig.direct import Cluster, start_slurm
from tests.rig.presigned import BOTH_WAYS, FILES, LARGE, part_number, prepare, start
from tests.rig.trees import drafts


def parts_sent(home):
    with closing(sqlite3.connect(f"file:{home}/journal.sqlite?mode=ro", uri=True)) as journal:
        return journal.execute("SELECT count(sha256) FROM presigned_parts").fetchone()[0]


def start_with_one_part_held(ferry, relay, places):
    relay.hold(lambda request: part_number(request) == 2)
    job = start(ferry, *places)
    relay.wait_until_held()
    eventually(lambda: parts_sent(ferry.home) == 3)
    return job


@BOTH_WAYS
def test_a_pause_stops_the_center_and_the_job_goes_on_inside_the_file(ferry, a, bucket, relay, uploads):
    places, arrived = prepare(a, bucket, uploads)
    job = start_with_one_part_held(ferry, relay, places)
    under_way = ferry.engine.details.first_files(job, FileQuery(frozenset({FileState.UNDER_WAY})), 10).result()
    [large] = [file for file in under_way if file.step is Step.AT_CENTER]
    assert large.path.endswith(b"/large") and 0 < large.bytes_done < large.size
    assert ferry.pause(job).status.state is JobState.PAUSED
    eventually(lambda: not a.detached())
    assert (a.work_folders, set(arrived()) & set(FILES)) == ([], set())
    relay.release()
    relay.requests.clear()
    assert ferry.resume(job).status.state is JobState.DONE
    assert arrived() == FILES
    assert list(map(part_number, relay.data_requests)) == [2]


@BOTH_WAYS
def test_a_cancel_removes_all_of_ours_and_nothing_else(ferry, a, bucket, relay, uploads):
    places, arrived = prepare(a, bucket, uploads)
    theirs = bucket.client.create_multipart_upload(Bucket=bucket.name, Key="run/large")["UploadId"]
    ferry.engine.cancel(start_with_one_part_held(ferry, relay, places)).result()
    eventually(lambda: not a.detached())
    assert (arrived(), list(bucket.uploads()), a.work_folders, drafts(a.root)) == ({}, [theirs], [], [])


def test_the_rest_can_be_streamed_and_whole_files_are_not_sent_again(ferry, a, bucket, relay):
    places, arrived = prepare(a, bucket, True)
    job = start_with_one_part_held(ferry, relay, places)
    ferry.pause(job)
    assert ferry.resume(job, stream=True).status.state is JobState.DONE
    assert (arrived(), bucket.uploads(), relay.bytes_through_this_computer) == (FILES, {}, len(LARGE))


def test_a_transfer_that_the_center_kills_pauses_and_an_upload_that_the_store_drops_begins_anew(
    ferry, a, bucket, relay
):
    places, arrived = prepare(a, bucket, True)
    job = start_with_one_part_held(ferry, relay, places)
    a.kill_detached()
    assert "The transfer at a stopped before the end." in ferry.end().status.message
    for upload, key in bucket.uploads().items():
        bucket.client.abort_multipart_upload(Bucket=bucket.name, Key=key, UploadId=upload)
    relay.release()
    assert ferry.resume(job).status.state is JobState.DONE
    assert arrived() == FILES


def test_the_center_goes_on_after_the_command_has_left_and_resuming_gives_the_names(command, a, bucket, relay):
    places, arrived = prepare(a, bucket, True, {"small": b"data"})
    relay.hold()
    left = command("copy", *places, "--json", "--route", "direct", "--detach")
    assert left.returncode == 4, left.stderr
    [detached] = [event for event in left.events if event["event"] == "detached"]
    assert (detached["site"], detached["urls_valid_seconds"]) == ("a", 3600)
    assert "does not get your secret key" in left.stderr
    [folder] = a.work_folders
    assert folder.stat().st_mode & 0o077 == 0
    relay.release()
    eventually((folder / "ended").exists)
    assert not any(b"X-Amz" in file.read_bytes() for file in folder.iterdir())
    assert "small" not in arrived()
    assert command("resume", detached["job"]).returncode == 0
    assert (arrived(), len(relay.data_requests), a.work_folders) == ({"small": b"data"}, 1, [])


def test_urls_that_expire_while_this_computer_is_away_are_signed_again(new_ferry, a, bucket, relay, monkeypatch):
    places, arrived = prepare(a, bucket, False, {"small": b"data"})
    a.wrap("sh", f'case "$1" in lane-*) until [ -e {a.gate} ]; do sleep 0.05; done;; esac\nexec "$real" "$@"')
    ferry = new_ferry()
    with monkeypatch.context() as patch:
        patch.setattr("hpcferry.routes.presigned.pair.DOWNLOAD_SECONDS", 1)
        job = start(ferry, *places)
        eventually(lambda: ferry.seen(Detached))
        ferry.engine.close()
    closed_at = time.time()
    eventually(lambda: time.time() > closed_at + 1)
    a.release()
    eventually((a.work_folders[0] / "ended").exists)
    assert relay.data_requests == []
    assert new_ferry().resume(job).status.state is JobState.DONE
    assert arrived() == {"small": b"data"}


@pytest.fixture
def cluster(centers, stack, tmp_path, home):
    """A center with Slurm. Its jobs are held in the queue until `release` is called with their id."""
    variables = start_slurm(stack, tmp_path / "slurm")
    center = centers.start("a", kind=Cluster, environment=variables)
    save_site(home, "a", host="a", slurm_partition="mover", slurm_options="--hold")
    center.release = lambda job: subprocess.run([program("scontrol"), "release", job], env=variables, check=True)
    return center


def test_a_slurm_job_gets_fresh_urls_while_it_waits_in_the_queue(ferry, cluster, bucket, relay, monkeypatch):
    places, arrived = prepare(cluster, bucket, True)
    monkeypatch.setattr("hpcferry.routes.presigned.route.RENEW_AFTER", 0)
    cluster.wrap("curl", f'echo "$SLURM_ARRAY_JOB_ID" >>{cluster.root}/jobs\nexec "$real" "$@"')
    start(ferry, *places, runs_on=RunsOn.SLURM)
    status = eventually(lambda: ferry.seen(Detached))[0].direct
    assert status.slurm_job
    assert not status.can_be_waited_for
    [folder] = cluster.work_folders
    first = {file: file.read_text() for file in folder.glob("batch-*")}
    eventually(lambda: all(file.read_text().split("X-Amz-Date")[1] not in text for file, text in first.items()))
    cluster.release(status.slurm_job)
    assert ferry.end().status.state is JobState.DONE
    assert arrived() == FILES
    assert not any(request.query["X-Amz-Signature"] in json.dumps([*first.values()]) for request in relay.data_requests)
    assert (cluster.root / "jobs").read_text().split() == [status.slurm_job] * 4


def test_a_center_uploads_what_a_link_leads_to(ferry, a, bucket, relay):
    places, arrived = prepare(a, bucket, True)
    large = next(a.root.rglob("large"))
    large.symlink_to(large.rename(a.root / "elsewhere"))
    start(ferry, *places, follow_links=True)
    assert ferry.end().status.state is JobState.DONE
    assert arrived() == FILES
