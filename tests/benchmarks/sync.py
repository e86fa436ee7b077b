"""What a sync costs when little or nothing has changed, between two servers 30 ms away.

python -m tests.benchmarks.sync
"""

import contextlib
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from hpcferry.model.sites.ssh import Transport
from tests.rig.center import Centers
from tests.rig.ferry import Command
from tests.rig.trees import MIB, noise, write

FILES = 100_000


def timed(command, *arguments):
    start = time.monotonic()
    result = command("sync", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return time.monotonic() - start, result.events[-1]


def unchanged(command, a, b, per_folder):
    top = f"tree{per_folder}"
    for number in range(FILES):
        write(a.root / top / str(number // per_folder // 100) / str(number // per_folder) / f"f{number}")
    shutil.copytree(a.root / top, b.root / top)
    os.sync()
    runs = [timed(command, a.at(top), b.at(), "--delete") for _ in range(3)]
    assert all((end["files_skipped"], end["bytes_sent"]) == (FILES, 0) for _, end in runs)
    median = statistics.median(seconds for seconds, _ in runs)
    print(f"{FILES:,} unchanged files, {per_folder:,} to a folder: {median:.1f} s")


def appended(command, a, b):
    with (a.root / "big").open("wb") as file:
        file.writelines(noise(16 * MIB, seed) for seed in range(64))
    whole, _ = timed(command, a.at("big"), b.at())
    with (a.root / "big").open("ab") as file:
        file.write(noise(10 * MIB, 99))
    time.sleep(4)  # a file that was written just now is checked once more
    seconds, end = timed(command, a.at("big"), b.at())
    print(f"1 GiB with 10 MiB appended: {end['bytes_sent'] / MIB:.1f} MiB sent, {seconds:.1f} s; whole: {whole:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as top, contextlib.closing(Centers(Path(top))) as centers:
        os.environ["HPCFERRY_HOME"] = f"{top}/ferry"
        sites = [centers.start(name, link=(30, 1000)) for name in "ab"]
        ferry = Command(centers.ssh_config, Transport.AUTO)
        for per_folder in (10, 100, FILES):
            unchanged(ferry, *sites, per_folder)
        appended(ferry, *sites)
