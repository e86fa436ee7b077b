"""Creates made-up files that look like the storage of a research group that runs simulations."""

import math
import os
import random
import time
from pathlib import Path

_DAY = 86_400
_JOB_SCRIPT = """#!/bin/bash
#SBATCH --job-name={name}
#SBATCH --nodes=16
#SBATCH --time=12:00:00
srun ./ocean_model namelist.nml /lustre/ocean/demo/bathymetry.nc
"""
_README = """This is a practice center. Its files are made up, and vanish when the demo ends.

Drag a run to the other pane to copy it. Hold Shift to move it.
Drop run41 onto the other side to see an earlier copy being updated.
Under "Login requests", "Show examples" shows a center asking for your key.
"Migrate" copies this whole account to the other center.
Choose "harbor" at the top of a pane to practise with an S3 store.
"""
_STORE_README = b"""This is a practice S3 store. Its objects are made up, and vanish when the demo ends.

The folders at its top are buckets. Drag a run into a bucket to archive it.
The store checks the digest of each part that it receives.
"""


def fill_source(project: Path) -> None:
    _write_run(project / "run41", snapshots=4, megabytes=3, days_old=40)
    _write_run(project / "run42", snapshots=12, megabytes=14, days_old=3)
    for number in range(1, 401):
        _write(project / "buoy-observations" / f"station-{number:04}.csv", _series(number, 60), 200)
    _write(project / "analysis" / "spectrum.py", b"import xarray\n\nruns = xarray.open_mfdataset('../run42/*.nc')\n", 2)
    _write(project / "analysis" / "kinetic-energy.csv", _series(0, 2000), 2)
    _write(project / "analysis" / "kinetic-energy.svg", _plot(), 2)
    _write(project / "bathymetry.nc", _field("bathymetry", 8_400_000), 310)
    _write(project / "forcing-1990-2020.nc", _field("forcing", 21_000_000), 290)
    _write(project / "README.txt", _README.encode(), 1)
    _write(project / ".gitignore", b"*.nc\n", 300)
    _write(project / ".bashrc", b"export RUNS=/lustre/ocean/demo/run42\n", 500)
    _write(project / ".cache" / "pip" / "wheels.bin", _field("wheels", 9_000_000), 60)
    _write(project / "analysis" / "venv" / "pyvenv.cfg", b"home = /usr/bin\n", 150)
    _write(project / "analysis" / "venv" / "lib" / "libnetcdf.so", _field("library", 12_000_000), 150)
    _write(project / "analysis" / "core.48213", _field("core", 6_000_000), 33)
    _write(project / "thesis-2019" / "spin-up.nc", _field("thesis", 15_000_000), 2100)
    _date_folders(project)


def fill_destination(workspace: Path) -> None:
    _write_run(workspace / "run40", snapshots=2, megabytes=2, days_old=75)
    _write_run(workspace / "run41", snapshots=2, megabytes=3, days_old=40)  # copied while the run was half done
    _write(workspace / "figures" / "captions.txt", b"Figure 1: sea surface height after ten model years.\n", 12)
    _write(workspace / "README.txt", b"This is the second practice center. Drop files here.\n", 90)
    _date_folders(workspace)


def fill_store(top: Path) -> None:
    """Each folder in `top` stands for a bucket."""
    _write_run(top / "ocean-archive" / "run39", snapshots=2, megabytes=1, days_old=120)
    _write(top / "ocean-archive" / "README.txt", _STORE_README, 100)
    for year in range(2021, 2025):
        _write(top / "published-data" / "sea-temperature" / f"{year}.csv", _series(year, 365), 30)


def _write_run(folder: Path, *, snapshots: int, megabytes: int, days_old: int) -> None:
    _write(folder / "job.sh", _JOB_SCRIPT.format(name=folder.name).encode(), days_old + 1).chmod(0o755)
    _write(folder / "namelist.nml", b"&grid\n  nx = 2160, ny = 1080, nz = 50\n/\n", days_old + 1)
    for month in range(1, snapshots + 1):
        name = f"ocean-{month:02}.nc"
        _write(folder / "output" / name, _field(folder.name + name, megabytes * 1_000_000), days_old - month / 24)
    log = "".join(f"month {month} written\n" for month in range(1, snapshots + 1))
    _write(folder / "slurm.out", log.encode(), days_old - snapshots / 24)


def _field(seed: str, size: int) -> bytes:
    return b"CDF\x02" + random.Random(seed).randbytes(100_000) * (size // 100_000)


def _series(phase: int, rows: int) -> bytes:
    lines = (f"{day},{11 + 4 * math.sin(phase + day / 58):.3f}\n" for day in range(rows))
    return ("day,value\n" + "".join(lines)).encode()


def _plot() -> bytes:
    points = " ".join(f"{40 + day / 3:.1f},{180 - 110 * math.sin(day / 58):.1f}" for day in range(0, 1700, 5))
    lines = (
        f'<path d="M40 20V340H620" stroke="black"/><polyline points="{points}" stroke="steelblue" stroke-width="2"/>'
    )
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="360" fill="none">{lines}</svg>'.encode()


def _write(path: Path, content: bytes, days_old: float) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    # The time is counted from the start of the day, so that a file gets the same time at both centers.
    mtime = time.time() // _DAY * _DAY - days_old * _DAY + 47_000 + 97 * len(path.name)
    os.utime(path, (mtime, mtime))
    return path


def _date_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        newest = max(path.stat().st_mtime for path in Path(folder).iterdir())
        os.utime(folder, (newest, newest))
