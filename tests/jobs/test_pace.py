"""Priorities and bandwidth limits."""

import asyncio
import datetime

import pytest

from hpcferry.jobs import pacing
from hpcferry.model.errors import BadInput
from hpcferry.model.events import JobChanged
from hpcferry.model.jobs.pace import Bandwidth, Pace, parse_rate
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import MIB, noise, write

SLOW_RATE = 10_000


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("20 MB/s", 2e7),
        (" 1,5 MB / s", 1.5e6),
        ("100 Mbit/s", 1.25e7),
        ("1 Gbps", 1.25e8),
        ("2M", 2 << 20),
        ("None", 0),
    ],
)
def test_rates_as_people_type_them(text, rate):
    assert parse_rate(text) == rate


@pytest.mark.parametrize("given", [("10",), ("fast",), ("100 Mb/s",), ("-1 MB",), ("1 MB", "8-25"), ("1 MB", "soon")])
def test_a_wrong_limit_is_explained(given):
    with pytest.raises(BadInput, match="Write"):
        Bandwidth(*given)


@pytest.mark.parametrize(
    ("hours", "holds"),
    [("", "yyyy"), ("weekdays 08:00-18:00", "ynnn"), ("Fri 22-6", "nnyn"), ("weekends 0-24; 17.30 to 18.01", "yyyy")],
)
def test_a_limit_holds_in_its_hours(hours, holds):
    times = ["2027-01-01 17:59", "2027-01-01 18:00", "2027-01-02 05:59", "2027-01-02 12:00"]  # Friday and Saturday
    rates = [Bandwidth("1 MB/s", hours).rate_at(datetime.datetime.fromisoformat(text)) for text in times]
    assert "".join("y" if rate else "n" for rate in rates) == holds


def test_a_bucket_lets_through_its_rate(monkeypatch):
    clock = [0.0]
    bucket = pacing.TokenBucket()

    async def sleep(seconds):
        clock[0] += seconds + 1e-6

    async def send():
        for _ in range(101):
            await bucket.pay(MIB)

    monkeypatch.setattr(pacing, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(pacing, "asyncio", type("Asyncio", (), {"sleep": sleep}))
    bucket.rate = 2 * MIB
    bucket._since = 0
    asyncio.run(send())
    assert clock[0] == pytest.approx(50, abs=0.2)


def latest(ferry, job):
    return next((event.status for event in reversed(ferry.seen(JobChanged)) if event.status.id == job), None)


@BOTH_ROUTES
@pytest.mark.parametrize("overall", [False, True])
def test_a_limit_holds_a_job_until_another_program_lifts_it(ferry, command, a, b, overall):
    write(a.root / "big", noise(8 * MIB))
    if overall:
        assert command("limit", "10 kB/s").stdout == "At most 10.0 kB/s.\n"
    job = ferry.start(a.at("big"), b.at(), pace=Pace(limit=0 if overall else SLOW_RATE))
    eventually(lambda: len(ferry.seen(JobChanged)) > 20)
    assert latest(ferry, job).progress.bytes_done <= 2 * MIB
    assert command("limit", "none", *([] if overall else ["--job", job])).returncode == 0
    assert ferry.end().files_copied == 1


def test_a_limited_job_of_many_files_holds_up_no_other(ferry, centers):
    a, b = (centers.start(name, sshd="ForceCommand internal-sftp") for name in "ab")
    for number in range(1100):
        write(a.root / f"many/{number}", bytes(100_000) if number else b"")
    write(a.root / "urgent")
    job = ferry.start(a.at("many"), b.at(), pace=Pace(limit=SLOW_RATE))
    eventually(lambda: (status := latest(ferry, job)) and status.progress.files_total == 1100)
    assert ferry.copy(a.at("urgent"), b.at()).status.id != job


def test_a_job_stands_back_while_one_with_a_higher_priority_moves(new_ferry, command, centers, b, monkeypatch):
    monkeypatch.setattr(pacing, "_MOVING_SECONDS", 600)
    a = centers.start("a")
    c = centers.start("c", faults={"hold": ["read"]})
    write(a.root / "big", noise(4 * MIB))
    write(c.root / "urgent")
    ferry = new_ferry()
    urgent = ferry.start(c.at("urgent"), b.at())
    assert command("priority", urgent, "2").returncode == 0
    big = ferry.start(a.at("big"), b.at())
    eventually(lambda: (status := latest(ferry, big)) and status.stands_back and status.progress.bytes_total)
    assert latest(ferry, big).progress.bytes_done == 0
    assert [job["priority"] for job in command("jobs", "--json").events] == [2, 0]
    c.set_faults()
    assert [(ended.status.id, ended.status.state) for ended in (ferry.end(), ferry.end())] == [
        (urgent, JobState.DONE),
        (big, JobState.DONE),
    ]
