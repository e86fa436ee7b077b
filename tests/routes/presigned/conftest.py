import contextlib

import pytest

from tests.rig.buckets import save_site
from tests.rig.direct import Cluster
from tests.rig.presigned import PART, StoreRelay


@pytest.fixture
def a(centers):
    return centers.start("a", kind=Cluster)


@pytest.fixture
def relay(bucket, home):
    """The site "s3" leads through this relay, and allows direct uploads."""
    with contextlib.closing(StoreRelay(bucket.server.url)) as started:
        save_site(home, "s3", type="s3", url=started.url, direct_uploads=True)
        yield started


@pytest.fixture(autouse=True)
def quick_and_small(monkeypatch):
    monkeypatch.setattr("hpcferry.routes.rounds.watch.LONGEST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr("hpcferry.ssh.presigned.scripts.FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr("hpcferry.ssh.presigned.scripts.TRIES", 3)
    monkeypatch.setattr("hpcferry.endpoints.s3.presigning.SMALLEST_PART", PART)
