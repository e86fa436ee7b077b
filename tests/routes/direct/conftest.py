import pytest

from tests.rig.direct import Cluster


@pytest.fixture
def a(centers):
    return centers.start("a", kind=Cluster)


@pytest.fixture
def b(centers):
    return centers.start("b", kind=Cluster)


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr("hpcferry.routes.rounds.watch.LONGEST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr("hpcferry.routes.direct.leftovers.RESUMABLE_BYTES", 2 << 20)
