import os
from pathlib import Path

import pytest

from tests.released.stage import HOME, empty_stage

RELEASES = sorted({archive.parent for archive in Path(__file__).parent.glob("*/*.tar.xz")})


@pytest.fixture(autouse=True)
def home(home, monkeypatch):
    """HPC Ferry's own folder is where it was when the fixtures were made."""
    monkeypatch.setenv("HPCFERRY_HOME", str(HOME))
    return HOME


@pytest.fixture(autouse=True)
def shared_bytecode(tmp_path_factory, monkeypatch):
    """The commands compile their modules only once, also where no bytecode may be written into the source tree."""
    if os.environ.get("PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))


@pytest.fixture
def stage():
    with empty_stage() as stage:
        yield stage


@pytest.fixture
def centers(stage):
    return stage.centers


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def restore(request, stage):
    """Puts back what a release left behind. Each test runs once for each release."""
    return lambda name: stage.restore(request.param / f"{name}.tar.xz")
