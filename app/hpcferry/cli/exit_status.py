"""The exit statuses that scripts rely on."""

import enum

from hpcferry.model.errors import BadInput, ConnectError, FerryError, MustPause
from hpcferry.model.events import RunEnded
from hpcferry.model.jobs.status import JobState


class Exit(enum.IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NO_CONNECTION = 3
    PAUSED = 4
    INTERRUPTED = 130


def for_error(error: FerryError) -> Exit:
    for kind, status in ((BadInput, Exit.USAGE), (ConnectError, Exit.NO_CONNECTION), (MustPause, Exit.PAUSED)):
        if isinstance(error, kind):
            return status
    return Exit.FAILED


def for_run(ended: RunEnded) -> Exit:
    if ended.error:
        return for_error(ended.error)
    if ended.status.state.stopped_midway:
        return Exit.PAUSED
    return Exit.OK if ended.status.state is JobState.DONE else Exit.FAILED
