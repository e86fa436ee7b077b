import datetime
import subprocess
import time

import pytest

from hpcferry.model.errors import BadInput
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.jobs.filters import Filter, Rules, patterns_in
from hpcferry.model.units.schedules import Schedule
from tests.rig.systems import require_unix

FRIDAY_NOON = "2026-03-27 12:00"


@pytest.fixture
def berlin(monkeypatch):
    require_unix("a time zone for one program")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("every 6 h", "2026-03-27 18:00"),
        (" Every 1,5 hours", "2026-03-27 13:30"),
        ("hourly", "2026-03-27 13:00"),
        ("daily 12:00", "2026-03-28 12:00"),
        ("every day at 6 pm", "2026-03-27 18:00"),
        ("weekdays 7.30", "2026-03-30 07:30"),
        ("Fridays, 12 am", "2026-04-03 00:00"),
        ("tue 02:00", "2026-03-31 02:00"),
        ("sunday 02:30", "2026-03-29 03:30"),  # the clocks skip that hour
    ],
)
def test_schedules_as_people_write_them(berlin, text, due):
    last = datetime.datetime.fromisoformat(FRIDAY_NOON).timestamp()
    assert Schedule.parse(text).next_after(last) == datetime.datetime.fromisoformat(due).timestamp()


@pytest.mark.parametrize(
    "text", ["", "daily", "6 h", "every 5 s", "daily 24:00", "daily 13 pm", "t 02:00", "0 2 * * *"]
)
def test_an_invalid_schedule_is_refused(text):
    with pytest.raises(BadInput, match="not a schedule"):
        Schedule.parse(text)


def test_sizes_and_ages_leave_out_files_and_never_folders():
    chosen = Filter(
        [Rules(larger_than="1,5 kB", smaller_than="10 B", older_than="2 days", newer_than="1 h")], 1_000_000
    )
    cases = [(1500, 3600), (10, 172_800), (1501, 3600), (9, 3600), (10, 3599), (10, 172_801)]
    entries = [[Entry(b"", kind, size, 1_000_000 - age, 0) for size, age in cases] for kind in (Kind.FILE, Kind.FOLDER)]
    assert [[chosen.covers(b"x", entry) for entry in row] for row in entries] == [[False] * 2 + [True] * 4, [False] * 6]


@pytest.mark.parametrize(
    "rules", [Rules(larger_than="1 kB", smaller_than="1 MB"), Rules(older_than="1 h", newer_than="1 d")]
)
def test_limits_that_leave_nothing_are_refused(rules):
    with pytest.raises(BadInput, match="every file"):
        Filter([rules], 0)


def test_a_pattern_file_has_comments_and_stray_spaces():
    assert patterns_in("# scratch\r\n\r\n *.tmp \r\n\\#x\n!keep\nspace\\ \n") == ("*.tmp", "\\#x", "!keep", "space\\ ")


@pytest.mark.parametrize("mode", ["640", "g+rX,o-rwx", "a=r,u+w", "go=", "u=rwX,g=rX", "a+x,g-x"])
@pytest.mark.parametrize("before", [0o644, 0o700])
@pytest.mark.needs_unix("chmod")
def test_modes_mean_what_they_do_to_chmod(tmp_path, mode, before):
    file = tmp_path / "f"
    file.touch()
    folder = tmp_path / "d"
    folder.mkdir()
    for path, kind, bits in ((file, Kind.FILE, before), (folder, Kind.FOLDER, before | 0o2000)):
        path.chmod(bits)
        subprocess.run(["chmod", mode, path], check=True)
        assert ModeChange.parse(mode).applied_to(Entry(b"", kind, 0, 0, bits)) == path.stat().st_mode & 0o7777
