"""Copies and moves keep their guarantees through any sequence of faults.

The seed fixes the trees, the faults and their order. The moment of each fault also depends on the machine.
"""

import collections
import itertools
import os
import random
import shutil

import pytest

from tests.faults import mishaps
from tests.faults.trial import Setup, Trial

SEED = int(os.environ.get("HPCFERRY_SOAK_SEED", "1"))
FAULTS = int(os.environ.get("HPCFERRY_SOAK_FAULTS", "0"))
SHORT = {
    Setup("copy", "stream", "ab", "builtin"): [
        mishaps.corrupt_write,
        mishaps.restart_server,
        mishaps.corrupt_between_runs,
    ],
    Setup("move", "stream", "", "builtin"): [
        mishaps.change_source,
        mishaps.kill_program,
        mishaps.fill_destination,
        mishaps.cut_link,
    ],
    Setup("copy", "hop", "", "openssh"): [mishaps.fill_this_computer, mishaps.silence_link, mishaps.change_source],
    Setup("move", "hop", "ab", "builtin"): [mishaps.cut_link, mishaps.kill_program, mishaps.change_source_between_runs],
    Setup("move", "via", "ab", "builtin"): [mishaps.kill_transfer_at_center, mishaps.corrupt_between_runs],
}

pytestmark = pytest.mark.timeout(0)  # a trial detects a hang by itself, and gives a better report


@pytest.mark.parametrize("setup", SHORT, ids=str)
def test_a_job_keeps_its_promises_through_a_few_faults(tmp_path, setup):
    """The trial checks the guarantees as it runs. Faults that came too late for the first job get a second job."""
    rng = random.Random(f"{SEED} {setup}")
    faults = SHORT[setup]
    for job in "12":
        trial = Trial(tmp_path / job, setup, rng, faults)
        trial.run()
        assert trial.done
        if not (faults := [fault for fault in faults if fault not in trial.injected]):
            break


@pytest.mark.skipif(not FAULTS, reason="set HPCFERRY_SOAK_FAULTS to run it")
@pytest.mark.parametrize("route", ["stream", "hop", "direct", "via"])
@pytest.mark.parametrize("action", ["copy", "move"])
def test_the_long_soak(tmp_path, action, route):
    """Each of the eight cases gets an eighth of the faults.

    This test also fails if a file fails for no reason, or if a traceback is printed.
    """
    injected = collections.Counter()
    surprises = []
    for number in itertools.count(1):
        rng = random.Random(f"{SEED} {action} {route} {number}")
        shells = rng.choice(["ab", "ab", "", "", "a", "b"])
        transport = rng.choice(["builtin", "openssh"])
        setup = Setup(action, route, "ab" if route in ("direct", "via") else shells, transport)
        faults = rng.choices(mishaps.ON_THE_DIRECT_ROUTE if setup.is_direct else mishaps.ALL, k=rng.randrange(3, 12))
        trial = Trial(tmp_path / str(number), setup, rng, faults)
        trial.run()
        injected.update(fault.__name__ for fault in trial.injected)
        if trial.surprises:
            surprises += trial.surprises
            print(f"Job {number}, {trial.setup}:", *trial.log, sep="\n  ", flush=True)
        shutil.rmtree(tmp_path / str(number))
        if injected.total() >= FAULTS / 8:
            break
    print(f"Seed {SEED}: {injected.total()} faults in {number} jobs: {dict(sorted(injected.items()))}")
    assert surprises == []
