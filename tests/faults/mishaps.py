"""The faults of a soak test. Each takes the running trial, and returns whether the fault took effect."""

import contextlib
import os
import time

from tests.rig.center import eventually, limit_file_size
from tests.rig.networks import packs
from tests.rig.trees import drafts


def cut_link(trial):
    return bool(trial.some_center().drop_connections())


def silence_link(trial):
    center = trial.some_center()
    center.set_link(up=False)
    time.sleep(trial.rng.uniform(0.1, 1))
    center.set_link(up=True)
    return True


def restart_server(trial):
    with trial.some_center().switched_off():
        time.sleep(trial.rng.uniform(0, 1))
    return True


def kill_program(trial):
    trial.program.kill()
    return True


def kill_transfer_at_center(trial):
    """A center kills all that runs there for the transfer, as some do at logout or after some processor time."""
    return bool(trial.some_center().kill_movers())


def _wait_for_end(trial):
    """Waits until the program ends, or for a short time.

    In the second case, the disk gets free space again in the middle of the run.
    """
    deadline = time.monotonic() + trial.rng.choice([0.3, 3])
    eventually(lambda: not trial.program.running or time.monotonic() > deadline)


def fill_destination(trial):
    trial.b.limit_file_size(trial.rng.choice([0, 2000, 500_000]))
    _wait_for_end(trial)
    trial.b.limit_file_size(None)
    return True


def fill_this_computer(trial):
    """Makes the disk of the journal and the cache appear full for a while."""
    limit_file_size(trial.program.process.pid, trial.rng.choice([0, 100_000, 1_000_000]))
    _wait_for_end(trial)
    if trial.program.running:
        limit_file_size(trial.program.process.pid, None)
    return True


def corrupt_write(trial):
    """Makes the destination corrupt one write. This is the only fault that needs the SFTP filter."""
    how = f"{trial.rng.choice(['flipped', 'halved', 'lost'])} {len(trial.log)}"
    trial.b.set_faults(spoil_write=how)
    trial.wait_until(lambda: trial.b.has_struck(how))
    trial.b.set_faults()
    return trial.b.has_struck(how)


def change_source(trial):
    """Changes source files while the program is suspended.

    In a move, only files that have not arrived are changed. SFTP cannot check and delete a file in one step, so the
    other files may change only between runs.
    """
    with trial.program.frozen():
        return bool(trial.source_history.change(arrived_too=not trial.moving))


def _stop_everything(trial):
    trial.program.kill()
    for center in trial.centers:
        if trial.setup.is_direct:
            center.kill_movers()
        center.end_sessions()


def change_source_between_runs(trial):
    _stop_everything(trial)
    return bool(trial.source_history.change(arrived_too=True))


def corrupt_between_runs(trial):
    """Stops the job, and damages the partial files at the destination and the files of the cache."""
    _stop_everything(trial)
    victims = [path for path in drafts(trial.b.root) + packs(trial.home) if not path.is_symlink() and path.is_file()]
    # A file with a second hard link already has its final name. It was verified, and the job no longer protects it.
    victims = [path for path in victims if path.stat().st_size > 100 and path.stat().st_nlink == 1]
    for path in victims:
        at = trial.rng.randrange(path.stat().st_size)
        with contextlib.suppress(PermissionError), path.open("r+b") as file:
            if trial.rng.random() < 0.3:
                file.truncate(at)
            else:
                os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 1]), at)
    return bool(victims)


ALL = (
    cut_link,
    silence_link,
    restart_server,
    kill_program,
    fill_destination,
    fill_this_computer,
    corrupt_write,
    change_source,
    change_source_between_runs,
    corrupt_between_runs,
)
# A center's own writes do not pass the SFTP filter.
ON_THE_DIRECT_ROUTE = (*(fault for fault in ALL if fault is not corrupt_write), *[kill_transfer_at_center] * 3)
