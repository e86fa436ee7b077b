import pytest

from tests.rig.account import Small
from tests.rig.direct import Cluster


@pytest.fixture
def small(centers, new_ferry, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.migration.running._LOOK_SECONDS", 0.01)
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    return Small(new_ferry(), tmp_path / "plan.toml", a, b, monkeypatch)
