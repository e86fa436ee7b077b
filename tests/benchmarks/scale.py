"""Very many files, and the window under load.

python -m tests.benchmarks.scale files 1000000    # time to the first file, total time and memory
python -m tests.benchmarks.scale folder 1000000   # a pane on one huge folder
python -m tests.benchmarks.scale bucket 1000000   # the same in a bucket; needs `minio` on the PATH
python -m tests.benchmarks.scale start            # the time until the window is up
python -m tests.benchmarks.scale browsing home    # opening folders during a copy; or: big, small
"""

import contextlib
import dataclasses
import functools
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from hpcferry.model.jobs.request import Action
from tests.benchmarks.race import WORKLOADS, Workload, fill
from tests.benchmarks.stores import behind_a_link
from tests.rig.buckets import Bucket, client_for, save_site
from tests.rig.center import Centers
from tests.rig.ferry import request
from tests.rig.memory import peak_mib
from tests.rig.store_servers import KEYS, shared_server

LINK = WORKLOADS["big"].link
BROWSING_DURING = {
    "home": dataclasses.replace(WORKLOADS["home"], files=6),
    "big": dataclasses.replace(WORKLOADS["big"], file_size=2 << 30),
    "small": dataclasses.replace(WORKLOADS["small"], files=60_000),
}


def files(centers, count):
    a, b = (centers.start(name, link=LINK) for name in "ab")
    fill(a.root / "data", Workload(LINK, count, 100))
    first = []
    start = time.monotonic()

    def watch():
        while not any(not path.name.startswith(".") for path in b.root.glob("data/*/*")):
            time.sleep(0.05)
        first.append(time.monotonic() - start)

    threading.Thread(target=watch, daemon=True).start()
    memory = peak_mib([sys.executable, "-m", "hpcferry", "-F", centers.ssh_config, "copy", a.at("data"), b.at()])
    print(f"{count:,} files: first after {first[0]:.1f} s, all in {time.monotonic() - start:.1f} s, {memory:.0f} MiB")


@contextlib.contextmanager
def open_window(centers, *places):
    from PySide6.QtWidgets import QApplication

    from hpcferry.__main__ import tune_python
    from hpcferry.gui.app import shorten_thread_switch_interval
    from hpcferry.gui.bridge import Bridge
    from hpcferry.gui.window import Window
    from hpcferry.model.files.locations import Location

    _app = QApplication([])
    tune_python()
    shorten_thread_switch_interval()
    with contextlib.closing(Bridge(centers.ssh_config, None)) as bridge:
        window = Window(bridge, {}, [Location.parse(place) for place in places])
        window.show()
        timed(lambda: None, lambda: all(pane.location for pane in window.panes))
        yield window


def timed(act, done, lags=None):
    """Calls `act`, runs the event loop until `done` returns true, and returns the seconds that this took.

    The list `lags` receives the delay of each tick of a 10 ms timer.
    """
    from PySide6.QtCore import QEventLoop, Qt, QTimer

    loop = QEventLoop()
    timer = QTimer(timerType=Qt.TimerType.PreciseTimer)
    start = time.monotonic()
    ticks = [start]
    act()

    def tick():
        ticks.append(time.monotonic())
        if done():
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(10)
    loop.exec()
    timer.stop()
    if lags is not None:
        lags += [after - before - 0.01 for before, after in itertools.pairwise(ticks)]
    return time.monotonic() - start


def folder(centers, count):
    a = centers.start("a", link=LINK)
    huge = a.root / "huge"
    huge.mkdir()
    for number in range(count):
        os.close(os.open(f"{huge}/sample{number}.dat", os.O_CREAT))
    _browse(centers, a.at(), bytes(huge), count)


def bucket(centers, count):
    """Uploading the objects would take hours. MinIO keeps each in a folder of its own, which can be copied."""
    home = Path(os.environ["HPCFERRY_HOME"])
    server = shared_server("minio", home.with_name("minio"), os.getpid())
    made = Bucket(server, client_for(server))
    made.put("huge/sample0.dat")
    huge = home.with_name("minio") / "data" / made.name / "huge"
    record = (huge / "sample0.dat/xl.meta").read_bytes()
    for number in range(1, count):
        (huge / f"sample{number}.dat").mkdir()
        if number % 50_000 == 1:  # a file system allows only so many hard links
            (original := huge / f"sample{number}.dat/xl.meta").write_bytes(record)
        else:
            os.link(original, huge / f"sample{number}.dat/xl.meta")
    os.environ.update(AWS_ACCESS_KEY_ID=KEYS[0], AWS_SECRET_ACCESS_KEY=KEYS[1])
    with behind_a_link(server.url) as url:
        save_site(home, "s3", type="s3", url=url)
        _browse(centers, made.at(), f"/{made.name}/huge".encode(), count)


def _browse(centers, start, huge, count):
    with open_window(centers, start, start) as window:
        pane = window.panes[0]
        lags = []
        model = pane.table.folder
        first = timed(lambda: pane.open_path(huge), lambda: len(model.rows) > 1)
        rest = timed(lambda: None, lambda: len(model.rows) == count, lags)
        print(f"first rows after {first:.2f} s, all after {first + rest:.1f} s, longest lag {max(lags):.2f} s")
        for what, act in {"sorting": lambda: model.sort(1), "filtering": lambda: pane.filter.setText("e4711")}.items():
            lags = []
            seconds = timed(act, lambda: not model.is_arranging, lags)
            print(f"{what} takes {seconds:.2f} s, and holds the window for at most {1000 * max(lags):.0f} ms")


def start_up(centers):
    script = """import os, sys
from hpcferry.gui import window
window.Window.paintEvent = lambda *_: os._exit(0)
from hpcferry.__main__ import main
main()"""
    starts = []
    for _ in range(5):
        start = time.monotonic()
        subprocess.run([sys.executable, "-c", script], check=True)
        starts.append(time.monotonic() - start)
    print(f"the window is up after {statistics.median(starts):.2f} s")


def browsing(centers, name):
    work = BROWSING_DURING[name]
    a, b = (centers.start(side, link=work.link) for side in "ab")
    fill(a.root / "data", work)
    fill(a.root / "folders", Workload(None, 400, 0))
    with open_window(centers, a.at(), b.at()) as shown:
        _browse_during_a_copy(shown, name, a, b)


def _browse_during_a_copy(shown, name, a, b):
    """Opens folders of 200 files at the source, with a pause after each, so that the copy is at full speed again."""
    pane, rows = shown.panes[0], shown.jobs.rows

    def browse(lags):
        times = []
        for folder in ("folders/d0", "folders/d1") * 5:
            opening = functools.partial(pane.open_path, bytes(a.root / folder))
            times.append(timed(opening, lambda: not pane.navigator.pending_location, lags))
            end = time.monotonic() + 0.5
            timed(lambda: None, lambda end=end: time.monotonic() > end, lags)
        return statistics.median(times)

    idle = browse([])
    job = shown.bridge.engine.submit(request(Action.COPY, a.at("data"), b.at())).result()
    timed(lambda: None, lambda: job in rows and rows[job].status.progress.fraction > 0.05)
    lags = []
    busy = browse(lags)
    assert rows[job].status.state.active, "the copy has ended too early"
    shown.bridge.engine.cancel(job).result()
    lag = 1000 * statistics.quantiles(lags, n=100)[-1]
    print(f"{name}: a folder opens in {busy:.2f} s against {idle:.2f} s; the 99th percentile of lag is {lag:.0f} ms")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(prefix="hpcferry-scale-") as scratch,
        contextlib.closing(Centers(Path(scratch))) as both,
    ):
        os.environ |= {"HPCFERRY_HOME": f"{scratch}/home", "QT_QPA_PLATFORM": "offscreen"}
        cases = {"files": files, "folder": folder, "bucket": bucket, "start": start_up, "browsing": browsing}
        cases[sys.argv[1]](both, *(int(word) if word.isdecimal() else word for word in sys.argv[2:]))
