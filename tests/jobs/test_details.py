"""Seeing into a job: its files, its totals and what limits it, also from another program."""

import csv
import io
import os

import pytest

from hpcferry.model.errors import Refused
from hpcferry.model.events import JobChanged
from hpcferry.model.jobs.bottleneck import Cause
from hpcferry.model.jobs.hop import HopStage
from hpcferry.model.jobs.job_files import FileQuery, FileState, Step
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite
from hpcferry.wording.progress import activity_text
from tests.rig.center import eventually
from tests.rig.ferry import checkpointed
from tests.rig.trees import MIB, noise, snapshot, write


@pytest.fixture(autouse=True)
def quick_findings(monkeypatch):
    monkeypatch.setattr("hpcferry.jobs.bottleneck.FEWEST_SAMPLES", 3)
    monkeypatch.setattr("hpcferry.jobs.bottleneck.PROBE_SECONDS", 0.1)
    monkeypatch.setattr("hpcferry.copy.count_ahead.LOOK_SECONDS", 0.1)
    monkeypatch.setattr("hpcferry.jobs.run_record._LOOK_SECONDS", 0.1)


def files(ferry, job=1, **query):
    listed = ferry.engine.details.first_files(job, FileQuery(**query), 1000).result()
    by_name = {os.fsdecode(file.path.rpartition(b"/")[2]): file for file in listed}
    assert len(by_name) == len(listed)
    return by_name


def status_with(ferry, condition):
    return eventually(lambda: [event.status for event in ferry.seen(JobChanged) if condition(event.status)])[0]


def test_another_program_sees_each_file_and_can_pause_the_job(new_ferry, centers, b, home):
    a = centers.start("a", faults={"hold_reads_from": 2 * MIB})
    write(a.root / "run/big", noise(8 * MIB))
    write(a.root / "run/x.tmp")
    os.mkfifo(a.root / "run/pipe")
    ferry, other = new_ferry(), new_ferry()
    job = ferry.start(a.at("run"), b.at(), excludes=("*.tmp",))
    eventually(lambda: checkpointed(home) == 2 * MIB and files(other)["big"].bytes_done == 2 * MIB)
    states = {name: (file.state.value, file.step) for name, file in files(other).items()}
    assert states == {"big": ("under way", Step.SENDING), "x.tmp": ("left out", None), "pipe": ("failed", None)}
    eventually(lambda: other.engine.details.of(job).result().status.bottleneck == (Cause.SOURCE,))

    other.engine.pause_anywhere(job).result()
    assert ferry.end().status.state is JobState.PAUSED
    big, details = files(other)["big"], other.engine.details.of(job).result()
    assert (big.state, big.size, big.step, big.bytes_done) == (FileState.WAITING, 8 * MIB, Step.PARTLY_SENT, 2 * MIB)
    assert (details.under_way, details.waiting, details.time.bytes_carried) == (0, 1, 2 * MIB)

    a.set_faults()
    other.resume(job)
    assert (files(ferry)["big"].state, snapshot(b.root / "run/big")) == (FileState.COPIED, snapshot(a.root / "run/big"))
    assert ferry.engine.details.of(job).result().time.seconds > details.time.seconds
    with pytest.raises(Refused, match="has ended"):
        ferry.engine.pause_anywhere(job).result()


def test_an_interrupted_job_can_be_paused_and_a_cancelled_one_lists_what_was_not_sent(ferry, tmp_path):
    sources = [write(tmp_path / name, noise(4 * MIB)) for name in ("named", "run/sub/inner")]
    job = ferry.start(sources[0], tmp_path / "run", tmp_path / "to", pace=Pace(limit=1000))
    eventually(lambda: files(ferry, states=frozenset({FileState.UNDER_WAY})).keys() == {"named", "inner"})
    ferry.engine.leave(job).result()
    ferry.engine.pause_anywhere(job).result()
    assert [status.state for status in ferry.engine.jobs().result()] == [JobState.PAUSED]
    ferry.engine.cancel(job).result()
    not_sent = FileState.NOT_SENT, 4 * MIB
    assert {name: (file.state, file.size) for name, file in files(ferry).items()} == {
        "named": not_sent,
        "inner": not_sent,
    }


def test_the_totals_do_not_wait_behind_a_large_file(ferry, centers):
    a = centers.start("a", faults={"hold_reads_from": 2 * MIB})
    b = centers.start("b", faults={"hold": ["mkdir"]})  # so the pass itself never gets into the folder
    write(a.root / "big", noise(8 * MIB))
    for name in ("one", "sub/two", "sub/deep/three", "sub/left.tmp"):
        write(a.root / "run" / name, b"12345")
    ferry.start(a.at("big"), a.at("run"), b.at(), excludes=("*.tmp",))
    progress = status_with(ferry, lambda status: not status.scanning).progress
    assert (progress.files_total, progress.bytes_total, progress.files_done) == (4, 8 * MIB + 15, 0)
    assert files(ferry)["run"].step is Step.UNLISTED
    a.set_faults()
    b.set_faults()
    assert ferry.end().status.progress.files_total == 4
    assert max(event.status.progress.files_total for event in ferry.seen(JobChanged)) == 4


@pytest.mark.parametrize(
    ("at_b", "options", "causes"),
    [
        ({"faults": {"hold_writes_from": MIB}}, {}, (Cause.DESTINATION,)),
        ({}, {"pace": Pace(limit=10_000)}, (Cause.SPEED_LIMIT,)),
        ({"link": (20, 8)}, {}, (Cause.LINE, Cause.NETWORK)),
        ({"faults": {"hold": ["read"]}}, {}, (Cause.VERIFYING,)),
    ],
    ids=["destination", "limit", "line", "verifying"],
)
def test_what_limits_a_job_is_named(ferry, centers, tmp_path, at_b, options, causes):
    if causes == (Cause.VERIFYING,):
        ferry.engine.save_site(SshSite("b", max_channels=2)).result()  # with no shell, the copy is read back
    b = centers.start("b", **at_b)
    ferry.start(write(tmp_path / "big", noise(40 * MIB)), b.at(), **options)
    status_with(ferry, lambda status: status.bottleneck == causes)
    assert (Cause.SOURCE,) not in [event.status.bottleneck for event in ferry.seen(JobChanged)]


def test_the_bar_of_a_hop_moves_while_a_load_is_fetched_and_a_pause_keeps_it(ferry, centers, b):
    a = centers.start("a", faults={"hold_reads_from": 2 * MIB})
    write(a.root / "big", noise(8 * MIB))
    job = ferry.start(a.at("big"), b.at(), route=Route.HOP, cache_limit=5 * MIB)
    status = status_with(ferry, lambda status: status.progress.bytes_in_cache == 2 * MIB)
    assert (status.hop.stage, round(100 * status.progress.fraction)) == (HopStage.FETCHING, 12)
    assert activity_text(status).startswith("Fetching load 1 of 2 · 2.1 MB of 5.2 MB")
    assert (files(ferry)["big"].step, files(ferry)["big"].bytes_done) == (Step.FETCHING, 2 * MIB)
    assert ferry.pause(job).status.progress == status.progress
    assert files(ferry)["big"].step is Step.IN_CACHE
    a.set_faults()
    ended = ferry.resume(job)
    assert (ended.status.state, ended.status.progress.bytes_in_cache) == (JobState.DONE, 0)


@pytest.mark.needs_linux("names that are not UTF-8")
def test_search_looks_below_the_source_and_the_export_holds_no_formula(ferry, tmp_path):
    odd = os.fsdecode(b"caf\xe9\n")
    for name in ("Year/a.NC", "Year/a.nc.bak", "Übung.txt", "a;=1+1", 'b; "@x', odd):
        write(tmp_path / "outer/run" / name)
    ferry.copy(tmp_path / "outer/run", tmp_path / "to")
    found = {text: sorted(files(ferry, search=text)) for text in ("*.nc", " year/ ", "übung", "outer", r"f\xe9")}
    assert list(found.values()) == [["a.NC"], ["a.NC", "a.nc.bak"], ["Übung.txt"], [], [odd]]

    assert ferry.engine.details.export(1, FileQuery(), tmp_path / "list.csv").result() == 6
    text = (tmp_path / "list.csv").read_text("utf-8-sig")
    rows = {row["path"].rpartition("/")[2]: row for row in csv.DictReader(io.StringIO(text))}
    assert [name for name, row in rows.items() if row["path_base64"]] == ["a;'=1+1", "b;' \"@x", r"caf\xe9\n"]
    assert (rows["Übung.txt"]["state"], rows["Übung.txt"]["checked"]) == ("copied", "checksum")
    with pytest.raises(Refused, match="cannot be saved"):
        ferry.engine.details.export(1, FileQuery(), tmp_path / "to").result()
    assert not list(tmp_path.glob(".hpcferry-*"))


def test_the_commands_show_and_pause_a_job_of_another_command(command, tmp_path, ferry):
    write(tmp_path / "run/big", noise(4 * MIB))
    write(tmp_path / "run/x.tmp")
    copying = command.start("copy", tmp_path / "run", tmp_path / "to", "--limit", "10 kB/s", "--exclude", "*.tmp")
    try:
        eventually(lambda: ferry.engine.jobs().result() and ferry.engine.details.of(1).result().status.bottleneck)
        shown = command("jobs", 1).stdout
        assert "4.2 MB in 1 file" in shown and "Limited by a speed limit" in shown and "1 under way, 0 waiting" in shown
        paused = command("pause")
        assert (paused.returncode, "Job 1 is paused" in paused.stderr) == (0, True)
        assert command.finish(copying).returncode == 4
    finally:
        copying.kill()
    assert [line.split(",")[0] for line in command("jobs", 1, "--csv").stdout.splitlines()[1:]] == [
        "waiting",
        "left out",
    ]
    [file] = command("jobs", 1, "--search", "BIG", "--json").events
    assert (file["outcome"], file["size"]) == ("waiting", 4 * MIB)
