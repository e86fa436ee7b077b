"""The journal's format changes in one step or not at all, and one bad record or statement spoils nothing else."""

import sqlite3
from contextlib import closing

import pytest

from hpcferry.journal import requests, schema
from hpcferry.model.errors import BadInput, FerryError, MustPause, Refused
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from hpcferry.system.home import prepare
from tests.journal.test_damage import with_journal
from tests.rig.ferry import request
from tests.rig.trees import is_private, write


def dump(path):
    with closing(sqlite3.connect(path)) as journal:
        return schema.version_of(journal), list(journal.iterdump())


@pytest.fixture
def first_version(home):
    """Yields an open journal of version 1.

    It stays open, as in a program that is still running, so its latest change is in the write-ahead log.
    """
    prepare(home)
    with closing(sqlite3.connect(home / "journal.sqlite", isolation_level=None)) as journal:
        journal.execute("PRAGMA journal_mode = WAL")
        schema.take_steps(journal, 1)
        text = requests.encode(request(Action.COPY, "a:/x", "b:/y"))
        journal.execute(
            "INSERT INTO jobs (tag, created, asked, request, state) VALUES ('t', 0, ?1, ?1, 'paused')", [text]
        )
        yield journal


def test_the_journal_gets_a_private_backup_before_an_upgrade(new_ferry, home, first_version):
    before = dump(home / "journal.sqlite")
    first_version.close()
    assert [job.state for job in new_ferry().engine.jobs().result()] == [JobState.PAUSED]
    backup = home / "journal.sqlite.version-1"
    assert dump(backup) == before and is_private(backup)


def test_a_step_that_fails_changes_nothing(new_ferry, home, first_version, monkeypatch):
    def step(connection):
        schema.version_2.apply(connection)
        raise OSError("the power goes")

    before = dump(home / "journal.sqlite")
    first_version.close()
    with monkeypatch.context() as patch, pytest.raises(FerryError):
        patch.setattr(schema, "STEPS", [schema.STEPS[0], step])
        new_ferry().engine.jobs().result()
    assert dump(home / "journal.sqlite") == before
    assert len(new_ferry().engine.jobs().result()) == 1


def test_an_upgrade_waits_until_an_earlier_release_has_quit(ferry, home, first_version, monkeypatch):
    monkeypatch.setattr("hpcferry.journal.upgrade.WAIT_FOR_OTHERS_SECONDS", 0.1)
    with pytest.raises(MustPause, match="An older HPC Ferry is still running"):
        ferry.engine.jobs().result()
    assert schema.version_of(first_version) == 1
    first_version.close()
    assert len(ferry.engine.jobs().result()) == 1


def test_programs_that_start_together_upgrade_it_once(command, first_version):
    first_version.close()
    results = [command.finish(process) for process in [command.start("jobs") for _ in range(3)]]
    assert [(result.returncode, "paused" in result.stdout) for result in results] == [(0, True)] * 3


@pytest.mark.parametrize(
    "change",
    ["request = json_set(request, '$.future', 1)", "request = '{{'", "progress = '{\"future\": 1}'", "state = 'new'"],
)
def test_a_job_that_cannot_be_read_spoils_no_other(ferry, home, tmp_path, change):
    for folder in ("one", "two"):
        ferry.copy(write(tmp_path / "f"), tmp_path / folder)
    with closing(sqlite3.connect(home / "journal.sqlite")) as journal, journal:
        journal.execute(f"UPDATE jobs SET {change} WHERE id = 1")
        journal.execute("UPDATE history SET request = json_set(request, '$.future', 1) WHERE job = 1")
    unreadable, other = ferry.engine.jobs().result()
    assert "cannot be read" in unreadable.message
    assert other.state == JobState.DONE
    assert [run.job for run in ferry.engine.routine.history(10).result()] == [2]
    with pytest.raises(Refused, match="cannot be read"):
        ferry.engine.resume(1).result()
    ferry.engine.forget(1).result()
    assert (len(ferry.engine.jobs().result()), list(home.glob("*.damaged"))) == (1, [])


def test_a_limit_that_the_journal_cannot_hold_is_refused(ferry, command, first_version, tmp_path):
    first_version.close()
    with pytest.raises(BadInput, match="too high"):
        ferry.engine.set_pace(1, limit=99_999 * 10**15).result()
    assert command("copy", write(tmp_path / "f"), tmp_path / "to", "--limit", "99999 PB/s").returncode == 2
    assert ferry.engine.set_pace(1, limit=50_000).result().limit == 50_000


@pytest.mark.parametrize(
    "change", [("INSERT INTO notes VALUES ('x', ?)", 1 << 70), ("INSERT INTO nowhere VALUES (?)", 1)], ids=str
)
def test_one_bad_statement_holds_up_no_other(home, change):
    async def work(journal):
        database = journal.database
        database.remember("before", 1)
        database.later(*change)
        database.remember("after", 2)
        with pytest.raises((OverflowError, sqlite3.Error)):
            await database.flush()
        return await database.recall("before"), await database.recall("after")

    assert with_journal(home, work) == (1, 2)
