import contextlib

import pytest

from tests.rig.buckets import save_site
from tests.rig.http_proxy import HttpProxy
from tests.rig.trees import noise, write


@pytest.fixture
def proxy(bucket, home, monkeypatch):
    """Puts a relay between the site "s3" and its server, and shortens the pauses between tries."""
    monkeypatch.setattr("hpcferry.endpoints.web.client.FIRST_PAUSE_SECONDS", 0.002)
    with contextlib.closing(HttpProxy(bucket.server.url)) as relay:
        save_site(home, "s3", type="s3", url=relay.url)
        yield relay


@pytest.fixture
def run(tmp_path):
    write(tmp_path / "run/small", b"small")
    write(tmp_path / "run/sub/other", noise(3000))
    return tmp_path / "run"
