"""Faults that can happen only to a batch of small files."""

import pytest

from hpcferry.model.jobs.request import Verify
from hpcferry.model.jobs.status import JobState
from tests.rig.trees import snapshot, write


@pytest.mark.parametrize("verify", Verify)
def test_a_name_that_is_corrupted_inside_an_archive_is_never_made(ferry, centers, a, verify):
    """tar has no checksum for a long name."""
    b = centers.start("b", faults={"write_as": ["-seven-", "-sever-"]})
    for name in (*range(50), "x" * 100 + "-seven-"):
        write(a.root / f"run/{name}")
    assert ferry.copy(a.at("run"), b.at(), verify=verify).status.state is JobState.DONE
    assert snapshot(b.root / "run") == snapshot(a.root / "run")
