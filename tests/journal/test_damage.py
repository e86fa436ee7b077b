"""A damaged file is set aside with all its bytes, the user is told, and the next start works."""

import asyncio
import random
import sqlite3
from contextlib import closing, suppress

import pytest

from hpcferry.config.migration_files import PlanFile
from hpcferry.config.saved_jobs import SavedJobs
from hpcferry.config.settings_file import SettingsFile
from hpcferry.config.site_book import SiteBook
from hpcferry.config.vault import Vault
from hpcferry.journal.jobs import Journal
from hpcferry.model.errors import BadInput, FerryError, Refused
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite
from hpcferry.routes.hop.cache import cache_folder
from hpcferry.system.home import prepare
from tests.rig.ferry import request
from tests.rig.trees import is_private, noise, write


def with_journal(home, work):
    async def run():
        with closing(Journal(home)) as journal:
            return await work(journal)

    return asyncio.run(run())


@pytest.fixture
def journal_file(home):
    with_journal(home, lambda journal: journal.add(request(Action.COPY, "a:/x", "b:/y"), None))
    return home / "journal.sqlite"


DAMAGE = {
    "garbage": lambda data: noise(5000),
    "cut short": lambda data: data[:6000],
    "pages zeroed": lambda data: data[:4096] + bytes(len(data) - 4096),
    "a column renamed": lambda data: data.replace(b"source_address", b"sourze_address"),
    "text that is no text": lambda data: data.replace(b"running", b"runn\xffng"),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_journal_is_set_aside_and_the_next_start_works(new_ferry, home, journal_file, tmp_path, how):
    damaged = DAMAGE[how](journal_file.read_bytes())
    journal_file.write_bytes(damaged)
    ferry = new_ferry()
    for _ in range(2):  # a background task may be the first to open the journal
        with pytest.raises(Refused, match=r"set aside as journal\.sqlite\.damaged\. Restart HPC Ferry"):
            ferry.engine.jobs().result()
    ferry.engine.close()
    assert (home / "journal.sqlite.damaged").read_bytes() == damaged
    assert new_ferry().copy(write(tmp_path / "f"), tmp_path / "to").status.state is JobState.DONE
    assert is_private(journal_file)


def test_the_command_says_so_once_and_keeps_every_damaged_journal(command, home, tmp_path):
    prepare(home)
    for number in (1, 2):
        (home / "journal.sqlite").write_bytes(noise(5000, number))
        result = command("copy", write(tmp_path / "f"), tmp_path / "to")
        assert result.returncode == 1 and "set aside" in result.stderr
    assert command("copy", tmp_path / "f", tmp_path / "to").returncode == 0
    kept = [(home / f"journal.sqlite.{ending}").read_bytes() for ending in ("damaged", "damaged-2")]
    assert kept == [noise(5000, 1), noise(5000, 2)]


def test_no_flipped_bit_in_the_journal_leaves_the_user_stuck(home, journal_file):
    intact = journal_file.read_bytes()
    rng = random.Random(1)
    refusals = 0
    version = range(60, 64)  # the bytes of the version number; a flip there would look like a newer release
    places = [at for at, byte in enumerate(intact) if (byte or at < 100) and at not in version]
    for at in rng.sample(places, 40) + rng.sample([at for at in places if 4096 <= at < 8192], 40):
        journal_file.write_bytes(intact[:at] + bytes([intact[at] ^ 1 << rng.randrange(8)]) + intact[at + 1 :])
        try:
            with_journal(home, Journal.records)
        except FerryError:
            refusals += 1
            assert with_journal(home, Journal.records) == [], at
    assert refusals


def test_a_program_that_finds_the_damage_late_leaves_the_new_journal_alone(home, journal_file):
    async def work(late):
        await late.records()
        with closing(Journal(home)) as early:
            await early.records()
            await early.database.damaged("so it seems")
        with closing(Journal(home)) as new:
            job = await new.add(request(Action.MOVE, "fau:/new", "tud:/y"), None)
            await late.database.damaged("so it seems")
            late.database._thread.submit(late.database._connection.close).result()
            with closing(Journal(home)) as another:
                return (await another.record(job)).request.sources

    assert with_journal(home, work) == (b"/new",)


@pytest.mark.parametrize("statement", ["SELECT * FROM nowhere", "INSERT INTO jobs (id) VALUES (1)"])
def test_a_mistake_of_ours_does_not_cost_the_journal(home, journal_file, statement):
    with suppress(FerryError, sqlite3.Error):
        with_journal(home, lambda journal: journal.database.rows(statement))
    assert len(with_journal(home, Journal.records)) == 1


@pytest.mark.parametrize("kind", [SiteBook, SettingsFile, SavedJobs])
@pytest.mark.parametrize(
    "garbage", [noise(300), bytes(4096), b"version = 1\n" + bytes(50), noise(2 << 20)], ids=lambda data: len(data)
)
def test_settings_that_are_no_text_are_set_aside(home, kind, garbage):
    prepare(home)
    file = kind(home)
    file.path.write_bytes(garbage)
    for _ in range(2):
        with pytest.raises(BadInput, match=f"set aside as {file.path.name}.damaged"):
            file.read()
    assert not any(kind(home).read().values())
    assert "version = 1" in file.ensure().read_text()
    assert (home / f"{file.path.name}.damaged").read_bytes() == garbage


@pytest.mark.parametrize(
    "content",
    [b"[sites.a\n", "# für\n".encode("latin-1"), "[sites.a]\nhost = 'h'\n".encode("utf-16-le"), b"[sites.a]\n\x1a"],
    ids=["a typo", "Latin-1", "UTF-16 with no mark", "a stray Ctrl+Z"],
)
def test_what_an_editor_saved_stays_in_place_for_the_user_to_correct(home, content):
    prepare(home)
    book = SiteBook(home)
    book.path.write_bytes(content)
    for use in (book.all, lambda: book.save(SshSite("x"), None)):
        with pytest.raises(BadInput, match=r"(?i)line \d"):
            use()
    assert book.path.read_bytes() == content


def test_a_file_that_the_user_named_is_never_moved(home, tmp_path):
    path = write(tmp_path / "results.h5", noise(300))
    with pytest.raises(BadInput, match="not a text file"):
        PlanFile(home, path).load()
    assert path.read_bytes() == noise(300)


def test_a_damaged_cache_key_is_set_aside(home):
    write(home / "cache.key", b"12ab")
    assert cache_folder.key_for(home, Vault()) == cache_folder.key_for(home, Vault())
    assert (home / "cache.key.damaged").read_bytes() == b"12ab"
