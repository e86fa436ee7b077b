"""Saved jobs, schedules, the history and hooks."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from hpcferry.config.saved_jobs import SavedJobs
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.events import NeedNetwork, Notice, RunEnded
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.saved import SavedJob
from hpcferry.model.jobs.status import JobState
from hpcferry.model.settings import Hook
from tests.rig.center import eventually
from tests.rig.ferry import request
from tests.rig.trees import names, write


@pytest.fixture(autouse=True)
def quick_schedule(monkeypatch):
    monkeypatch.setattr("hpcferry.jobs.saved_runs.LOOK_SECONDS", 0.05)


def test_a_saved_job_runs_by_name_from_anywhere_and_shows_its_last_success(command, a, tmp_path):
    write(tmp_path / "run/f")
    write(tmp_path / "run/x.tmp")
    write(a.root / "backup/extra")
    options = ["--as", "backup", "--delete", "--exclude", "*.tmp", "--save-as", "my backup", "--schedule", "daily 2:00"]
    assert command("sync", "run", a.at(), *options, "--dry-run", cwd=tmp_path).returncode == 0
    assert (command("saved", "--json").events[0]["last_success"], names(a.root / "backup")) == (None, ["extra"])
    del command.start_of_line[-2:]  # the job knows its SSH config
    assert (command("run", "my backup").returncode, names(a.root / "backup")) == (0, ["f"])
    success = command("saved", "--json").events[0]["last_success"]
    (tmp_path / "run").rename(tmp_path / "away")
    assert command("run", "my backup").returncode == 1
    assert command("saved", "--json").events[0]["last_success"] == success
    assert "1 failed" in command("saved").stdout
    assert [(run["name"], run["state"]) for run in command("history", "--json").events] == [
        ("my backup", "done"),
        ("my backup", "incomplete"),
    ]
    assert "already" in command("copy", "x", "y", "--save-as", "my backup").stderr
    assert (command("saved", "remove", "my backup").returncode, command("run", "my backup").returncode) == (0, 1)


def test_missed_runs_are_made_up_for_once_though_two_programs_watch(new_ferry, a, b, home):
    first = new_ferry()
    second = new_ferry()
    write(a.root / "f")
    for name, schedule in (("due", "every 1 h"), ("not yet", "every 3 days"), ("by hand", "")):
        first.engine.routine.save_job(SavedJob(name, request(Action.COPY, a.at("f"), b.at(name)), schedule)).result()
    with closing(sqlite3.connect(home / "journal.sqlite")) as journal, journal:
        journal.execute("UPDATE saved_runs SET started = started - 2 * 86400")
    first.engine.routine.keep_schedule()
    second.engine.routine.keep_schedule()
    eventually(lambda: first.engine.routine.saved_jobs().result()[0].last_success)
    time.sleep(0.3)
    assert (len(first.seen(RunEnded) + second.seen(RunEnded)), names(b.root)) == (1, ["due"])
    assert first.engine.routine.saved_jobs().result()[0].next_run > time.time() + 3000


def test_a_saved_job_does_not_run_twice_at_once(ferry, centers, b):
    a = centers.start("a", faults={"hold": ["read"]})
    write(a.root / "f")
    ferry.engine.routine.save_job(SavedJob("x", request(Action.COPY, a.at("f"), b.at()))).result()
    ferry.engine.routine.run("x").result()
    with pytest.raises(Refused, match="running already"):
        ferry.engine.routine.run("x").result()


def test_the_history_outlasts_the_list_of_jobs(ferry, a, b):
    write(a.root / "f")
    job = ferry.copy(a.at("f"), b.at()).status.id
    ferry.engine.forget(job).result()
    ferry.engine.verify(job).result()
    assert ferry.end().status.state is JobState.DONE
    assert [run.result for run in ferry.engine.routine.history(9).result()] == [
        "1 file copied and verified",
        "1 the same",
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("delete = true", "Only a sync"),
        ("action = 'mirror'", "The choices are: copy"),
        ("shedule = 'hourly'", "no setting “shedule”"),
        ("schedule = 'often'", "not a schedule"),
        ("older_than = 30", "not a length of time"),
        ("exclude = [['x']]", "must be text"),
    ],
)
def test_a_mistake_in_one_saved_job_is_named_and_spares_the_others(tmp_path, line, words):
    job = "sources = 'fau:x'\r\nDestination = ' tud:y '\r\n"
    (tmp_path / "saved-jobs.toml").write_text(
        f"[jobs.bad]\r\n{job}{line}\r\n[jobs.good]\r\n{job}", "utf-8-sig", newline=""
    )
    (good,), (mistake,) = SavedJobs(tmp_path).all()
    assert good.request.description == "copy fau:x into tud:y"
    assert words in str(mistake)
    assert "job bad" in str(mistake)


def test_a_name_that_the_file_cannot_hold_is_refused(ferry):
    with pytest.raises(BadInput, match="not UTF-8"):
        ferry.engine.routine.save_job(SavedJob("x", request(Action.COPY, "a:caf\udce9", "b:"))).result()


@pytest.fixture
def hook_inputs(ferry, tmp_path):
    """Sets all hooks. Returns a function that gives the JSON objects which the hooks have received."""
    file = tmp_path / "told"
    file.touch()
    ferry.engine.routine.set_hooks(dict.fromkeys(Hook, f"cat >>{file}")).result()
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


def test_a_hook_gets_names_as_data_and_the_command_waits_for_it(command, a, tmp_path):
    name = f"$(touch {tmp_path.name}) `id` '\"; x"
    write(a.root / name)
    hook = 'sleep 1; printf %s "$HPCFERRY_EVENT|$HPCFERRY_TITLE|$HPCFERRY_FILES_COPIED" >out; echo noise'
    assert command("hooks", "set", "finished", hook).returncode == 0
    assert command("copy", a.at(name), tmp_path / "in", "--json", cwd=tmp_path).returncode == 0
    assert ((tmp_path / "out").read_text(), (tmp_path / tmp_path.name).exists()) == (f"finished|{name}|1", False)


def test_each_hook_runs_for_its_own_event(ferry, centers, a, hook_inputs):
    b = centers.start("b", faults={})
    write(a.root / "f")
    ferry.copy(a.at("f"), b.at(), dry_run=True)
    ferry.copy(a.at("f"), b.at(), action=Action.COMPARE)
    for source, faults in (("missing", {}), ("f", {"refuse": ["write"]}), ("f", {})):
        b.set_faults(**faults)
        ferry.copy(a.at(source), b.at())
        ferry.engine.routine.hooks_finished().result()
    assert [(event["event"], event["state"]) for event in hook_inputs()] == [
        ("failed", "incomplete"),
        ("out_of_space", "paused"),
        ("finished", "done"),
    ]
    assert (hook_inputs()[2]["sources"], hook_inputs()[2]["bytes_sent"]) == ([a.at("f")], 4)


def test_a_hook_hears_once_of_each_network_that_is_needed(ferry, net, hook_inputs):
    write(net.a.root / "f")
    net.switch("a")
    ferry.start(net.a.at("f"), net.b.at())
    eventually(lambda: ferry.seen(NeedNetwork) and hook_inputs())
    time.sleep(0.3)
    net.switch("b")
    ferry.end()
    ferry.engine.routine.hooks_finished().result()
    assert [(event["event"], event.get("vpn")) for event in hook_inputs()] == [
        ("need_network", "B"),
        ("finished", None),
    ]


def test_a_hook_that_fails_is_a_warning_and_no_more(ferry, a, b):
    write(a.root / "f")
    ferry.engine.routine.set_hooks({Hook.FINISHED: "echo no mail server; exit 3"}).result()
    assert ferry.copy(a.at("f"), b.at()).status.state is JobState.DONE
    assert (
        eventually(lambda: ferry.seen(Notice))[0].message == "The “finished” hook failed with status 3. no mail server"
    )
