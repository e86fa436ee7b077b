"""Random sequences of jobs, mishaps and changes by the user lose no content and claim nothing false.

A short seeded run is part of the suite. This runs a long one, and prints what happened in it:

    HPCFERRY_MODEL_SEQUENCES=2000 HPCFERRY_MODEL_SEED=1 installers/test tests/model_test -rP

The seed fixes the trees and the steps. Where a mishap lands also depends on the order in which threads finish, so a
failure may not repeat: read its story. For the same reason, shrinking is off unless HPCFERRY_MODEL_SHRINK=1.
"""

import collections
import contextlib
import math
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.model_test.machine import (
    BetweenAServerAndAStore,
    Migrating,
    OnThisComputer,
    WithARealStore,
    WithMemorySites,
    WithServers,
)
from tests.rig.buckets import Bucket
from tests.rig.center import Centers
from tests.rig.direct import Cluster

SEQUENCES = int(os.environ.get("HPCFERRY_MODEL_SEQUENCES", "30"))
SEED = int(os.environ.get("HPCFERRY_MODEL_SEED", "0"))
SHRINK = os.environ.get("HPCFERRY_MODEL_SHRINK") == "1"
SHARDS = 4 if "HPCFERRY_MODEL_SEQUENCES" in os.environ else 1
# Each machine has its share of the sequences, and a number of steps for each sequence.
MACHINES = (
    (OnThisComputer, 0.45, 6),
    (WithMemorySites, 0.25, 6),
    (WithARealStore, 0.1, 5),
    (WithServers, 0.1, 4),
    (BetweenAServerAndAStore, 0.05, 4),
    (Migrating, 0.05, 4),
)
ONLY = os.environ.get("HPCFERRY_MODEL_MACHINE")  # the name of one machine, which then gets all sequences


@dataclass(frozen=True)
class Servers:
    ssh_config: Path
    centers: tuple[Cluster, ...]
    bucket: Bucket


@pytest.fixture
def servers(tmp_path_factory, bucket):
    with contextlib.closing(Centers(tmp_path_factory.mktemp("servers"))) as centers:
        started = tuple(centers.start(name, kind=Cluster) for name in "abc")
        yield Servers(centers.ssh_config, started, bucket)


@pytest.fixture
def top(tmp_path):
    """A folder in memory, where there is room for one, because waiting for the disk would take most of the time."""
    memory = Path("/dev/shm")
    has_room = memory.is_dir() and shutil.disk_usage(memory).free > 2 << 30
    with tempfile.TemporaryDirectory(prefix="hpcferry-model-", dir=memory if has_room else tmp_path) as folder:
        yield Path(folder).resolve()


@pytest.fixture(autouse=True)
def independent_sequences(monkeypatch):
    """Hypothesis follows most examples with near copies. New sequences find more, but no setting asks for them."""
    runner = "hypothesis.internal.conjecture.engine.ConjectureRunner"
    monkeypatch.setattr(f"{runner}.generate_mutations_from", lambda *arguments: None, raising=False)


def run_sequences(machine, *, sequences, steps, seed_value, surroundings):
    options = settings(
        max_examples=sequences,
        stateful_step_count=steps,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink] if SHRINK else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )

    @seed(seed_value)
    def new_machine():
        return machine(*surroundings)

    run_state_machine_as_test(new_machine, settings=options)


@pytest.mark.timeout(600 + 3 * SEQUENCES)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_no_content_is_lost_and_no_success_is_false(servers, top, shard):
    tally = collections.Counter()
    try:
        for machine, share, steps in MACHINES:
            if ONLY not in (None, machine.__name__):
                continue
            run_sequences(
                machine,
                sequences=math.ceil(SEQUENCES * (1 if ONLY else share) / SHARDS),
                steps=steps,
                seed_value=f"{SEED} {shard} {machine.__name__}",
                surroundings=(top, servers, tally),
            )
    finally:
        for kind, count in sorted(tally.items()):
            print(f"{count:6} {kind}")
