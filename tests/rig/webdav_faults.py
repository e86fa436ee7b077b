"""What the tests of WebDAV share: ways to pick requests for a fault, and to compare trees."""

import threading

from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action

SYNC = {"action": Action.SYNC, "on_conflict": OnConflict.OVERWRITE}
OVERWRITE = {"on_conflict": OnConflict.OVERWRITE}


def contents(top):
    """Returns the content of each file below `top`, and None for each folder. Temporary files count too."""
    return {path.relative_to(top).as_posix(): path.read_bytes() if path.is_file() else None for path in top.rglob("*")}


def carries_data(request):
    """Whether the request uploads a test's data, and not one of the tiny trial files."""
    return request.method == "PUT" and len(request.body) > 100


def destination_of(request):
    return request.headers.get("destination", "") if request.method == "MOVE" else ""


def once(condition, fault, times=1):
    """Returns a fault that calls `fault` for the first requests that meet the condition."""
    turns = threading.Semaphore(times)
    return lambda request: fault(request) if condition(request) and turns.acquire(blocking=False) else None
