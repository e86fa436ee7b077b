"""The practice store is a real S3 server that checks digests and signatures."""

import base64
import contextlib
import hashlib

import botocore.session
import pytest
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError

from hpcferry.config.site_book import SiteBook
from hpcferry.demo.centers import practice_centers
from hpcferry.model.events import Notice
from hpcferry.model.jobs.status import JobState
from tests.rig.ferry import Ferry
from tests.rig.trees import MIB, noise, snapshot, write


@pytest.fixture(scope="module")
def demo():
    with practice_centers() as started:
        yield started


@pytest.fixture
def client_with(demo, stack):
    """Returns a function that makes a client of botocore with the demo's keys, or with another secret key."""
    site = SiteBook(demo.home).find("harbor")

    def make(secret_key=demo.secrets[site.secret_name], **options):
        config = Config(request_checksum_calculation="when_required", retries={"max_attempts": 0}, **options)
        keys = {"aws_access_key_id": site.access_key, "aws_secret_access_key": secret_key}
        client = botocore.session.Session().create_client(
            "s3", "us-east-1", endpoint_url=site.url, verify=site.ca_file, config=config, **keys
        )
        return stack.enter_context(contextlib.closing(client))

    return make


def test_a_folder_moves_to_the_store_and_comes_back_without_a_question(demo, stack, tmp_path):
    ferry = Ferry(demo.ssh_config, demo.home)
    stack.callback(ferry.engine.close)
    ferry.engine.use_secrets(demo.secrets)
    write(tmp_path / "run/large", noise(9 * MIB))
    write(tmp_path / "run/a b+c%/ü", mode=0o750)
    write(tmp_path / "run/empty", b"")
    before = snapshot(tmp_path / "run")
    assert ferry.move(tmp_path / "run", "harbor:/ocean-archive").status.state is JobState.DONE
    assert ferry.copy("harbor:/ocean-archive/run", tmp_path / "back").status.state is JobState.DONE
    assert snapshot(tmp_path / "back/run") == before
    assert ferry.copy("harbor:/published-data/sea-temperature", "hilltop:").status.state is JobState.DONE
    assert (demo.home.parent / "hilltop/data/workspaces/demo/sea-temperature/2024.csv").read_text().startswith("day,")
    assert not ferry.questions and not [event for event in ferry.events if isinstance(event, Notice)]


def test_a_wrong_digest_is_refused_and_a_listing_comes_in_pages(client_with):
    client = client_with()
    other = base64.b64encode(hashlib.md5(b"other").digest()).decode()
    with pytest.raises(ClientError, match="BadDigest"):
        client.put_object(Bucket="published-data", Key="sea-temperature/wrong", Body=b"data", ContentMD5=other)
    pages = client.get_paginator("list_objects_v2").paginate(Bucket="published-data", MaxKeys=3)
    assert [[entry["Key"][-8:-4] for entry in page["Contents"]] for page in pages] == [
        ["2021", "2022", "2023"],
        ["2024"],
    ]


def test_it_serves_nobody_without_this_runs_keys(client_with):
    with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
        client_with("another secret").list_buckets()
    with pytest.raises(ClientError, match="AccessDenied"):
        client_with(signature_version=UNSIGNED).list_buckets()
