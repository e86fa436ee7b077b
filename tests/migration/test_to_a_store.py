"""Migrations whose destination is a real S3 store."""

import hashlib

import pytest

from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Route
from tests.rig.buckets import save_site
from tests.rig.trees import write


@pytest.fixture
def plan(small, bucket):
    def open_plan(destination=""):
        text = f'[migration]\nto = "s3"\n[areas.work]\nsource = "{small.a.at()}"\narchives = ["two"]\n'
        write(small.path, (text + (f'destination = "{destination}"' if destination else "")).encode())
        small.engine.open(small.path).result(60)
        small.survey()

    return open_plan


def test_it_is_safe_to_leave_only_while_every_object_reads_back_as_its_source(small, bucket, plan):
    (small.a.root / "link").symlink_to("one/file")
    plan(bucket.at("old/work"))
    assert (small.run(), small.prove()) == ([], [])
    contents = bucket.contents()
    [manifest] = [contents.pop(key) for key in list(contents) if key.startswith("old/hpcferry-manifest")]
    assert list(contents) == ["old/work/link.rclonelink", "old/work/one/file", "old/work/two.tar"]
    assert f"{hashlib.sha256(b'data').hexdigest()}  /{bucket.name}/old/work/one/file" in manifest.decode()
    bucket.put("old/work/one/file", b"DATA", Metadata=bucket.metadata("old/work/one/file"))
    assert small.prove() == ["1 item missing or different at the destination"]


def test_buckets_are_offered_but_only_the_sites_own_folder_is_proposed(small, bucket, plan, home):
    plan()
    small.engine.look_at_destination().result(60)
    assert f"Bucket {bucket.name}" in [area.label for area in small.progress.areas]
    assert small.current_plan.parts[0].destination is None
    save_site(home, "s3", type="s3", url=f"{bucket.server.url}/{bucket.name}")
    small.engine.look_at_destination().result(60)
    assert small.current_plan.parts[0].destination == Location.parse(bucket.at("from-work"))


@pytest.mark.parametrize("is_allowed", [True, False])
def test_the_direct_route_is_advised_only_for_a_store_that_allows_direct_uploads(small, bucket, plan, home, is_allowed):
    save_site(home, "s3", type="s3", url=bucket.server.url, **({"direct_uploads": True} if is_allowed else {}))
    plan(bucket.at("old/work"))
    options = small.engine.advice(measure=False).result(60).options
    [direct] = [option for option in options if option.route is Route.DIRECT]
    assert (direct.possible, "not allowed yet" in direct.reason) == (is_allowed, not is_allowed)
    trial = small.engine.advice(measure=False, trial=True).result(60).trial
    assert (trial and trial.finding) == ("a reaches s3." if is_allowed else None)
