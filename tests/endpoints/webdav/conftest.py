import pytest

from tests.rig.trees import MIB, noise, write


@pytest.fixture(autouse=True)
def short_pauses_and_small_chunks(monkeypatch, quick_probes):
    monkeypatch.setattr("hpcferry.endpoints.web.client.FIRST_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr("hpcferry.endpoints.webdav.api._SETTLING_SECONDS", 0.1)
    monkeypatch.setattr("hpcferry.endpoints.webdav.browser_login.POLL_SECONDS", 0.02)
    monkeypatch.setattr("hpcferry.endpoints.webdav.chunks._LONGEST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("hpcferry.endpoints.webdav.chunks.CHUNK", MIB)


@pytest.fixture
def run(tmp_path):
    """A small tree, whose large file needs more than one request on a server that takes parts."""
    write(tmp_path / "run/small", b"small", mode=0o600)
    write(tmp_path / "run/sub/empty", b"")
    write(tmp_path / "run/sub/big", noise(2 * MIB + 7))
    (tmp_path / "run/nothing").mkdir()
    return tmp_path / "run"


@pytest.fixture
def big(tmp_path):
    return write(tmp_path / "big", noise(4 * MIB))
