"""A center and a real store, with a relay in front of the store that tells the center's requests from ours."""

import threading

import pytest

from hpcferry.model.jobs.direct import RunsOn
from hpcferry.model.jobs.request import Route
from hpcferry.model.questions import ConfirmDirectWithStore
from tests.rig.center import eventually
from tests.rig.http_proxy import Answer, HttpProxy
from tests.rig.trees import MIB, noise, write

PART = 5 * MIB
LARGE = noise(2 * PART + 1000)
FILES = {"large": LARGE, "small": b"small data"}
BOTH_WAYS = pytest.mark.parametrize("uploads", [True, False], ids=["up", "down"])


def prepare(a, bucket, uploads, files=FILES):
    """Makes the folder "run" at the source. Returns the job's places, and a function that reads the destination."""
    for name, content in files.items():
        if uploads:
            write(a.root / "run" / name, content)
        else:
            bucket.put(f"run/{name}", content)
    if uploads:
        return (a.at("run"), bucket.at()), lambda: {key[4:]: data for key, data in bucket.contents().items()}
    return (bucket.at("run"), a.at()), lambda: {file.name: file.read_bytes() for file in (a.root / "run").iterdir()}


def is_from_center(request):
    return request.headers.get("user-agent", "").startswith("curl/")


def carries_data(request):
    """Whether the center sends or fetches data of a file with this request, as opposed to making a trial."""
    return is_from_center(request) and request.method in ("GET", "PUT") and not request.path.endswith(".probe")


def part_number(request):
    start = request.headers.get("range", "bytes=0-").removeprefix("bytes=").partition("-")[0]
    return int(request.query.get("partNumber", 1 + int(start) // PART))


def refusal(status, code):
    return Answer(status, f"<Error><Code>{code}</Code></Error>".encode())


class StoreRelay(HttpProxy):
    def __init__(self, url):
        super().__init__(url)
        self.held = []
        self._gate = threading.Event()

    @property
    def data_requests(self):
        return list(filter(carries_data, self.requests))

    @property
    def bytes_through_this_computer(self):
        """How much data of files this computer has sent, or has asked for. Small trial files do not count."""
        size = 0
        for request in self.requests:
            if is_from_center(request) or request.path.endswith((".probe", ".rclonelink")):
                continue
            first, _, last = request.headers.get("range", "bytes=1-0").removeprefix("bytes=").partition("-")
            size += len(request.body) if request.method == "PUT" else int(last) + 1 - int(first)
        return size

    def on_data(self, fault):
        self.fault = lambda request: fault(request) if carries_data(request) else None

    def hold(self, condition=lambda request: True):
        """Keeps the center's requests for data waiting until `release`, if they meet the condition."""

        def wait(request):
            if condition(request) and not self._gate.is_set():
                self.held.append(request)
                self._gate.wait()

        self.on_data(wait)

    def wait_until_held(self):
        eventually(lambda: self.held)

    def release(self):
        self._gate.set()

    def close(self):
        self.release()
        super().close()


def start(ferry, *places, runs_on=RunsOn.LOGIN_NODE, **options):
    ferry.answers.append(lambda question: runs_on if isinstance(question, ConfirmDirectWithStore) else None)
    return ferry.start(*places, route=Route.DIRECT, **options)


def run(ferry, *places, **options):
    start(ferry, *places, **options)
    return ferry.end()
