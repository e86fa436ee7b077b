"""The day on which the old account closes, as people type it."""

import datetime

import pytest

from hpcferry.config.migration_files import PlanFile
from hpcferry.model.errors import BadInput
from hpcferry.model.migration.days import day_text, parse_day
from tests.rig.trees import write

DAY = datetime.date(2027, 1, 31)


@pytest.mark.parametrize(
    "text",
    [
        *("31.01.2027", "31.1.2027", " 31. 01. 2027 ", "31.01.2027.", "\u00a031.01.2027\t", "31 01 2027"),
        *("2027-01-31", "2027 - 1 - 31", "2027/01/31", "2027.01.31", "20270131", "2027-01-31T12:00"),
        *("31/01/2027", "01/31/2027", "31-01-2027", "31 Jan 2027", "January 31st, 2027", "31. Januar 2027"),
    ],
)
def test_the_usual_forms_are_understood(text):
    assert parse_day(text) == DAY


def test_with_dots_the_day_comes_first_and_each_shown_day_can_be_typed():
    assert parse_day("03.04.2027") == datetime.date(2027, 4, 3)
    assert parse_day("4/4/2027") == datetime.date(2027, 4, 4)
    assert parse_day("  ") is None
    days = [datetime.date(2027, month, 2) for month in range(1, 13)]
    assert [parse_day(day_text(day)) for day in days] == days


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("03/04/2027", "can mean 3 April 2027 or 4 March 2027"),
        ("3-4-2027", "can mean"),
        ("31.01.27", "four digits"),
        ("03/04/27", "four digits"),
        ("30.02.2027", "not a day in the calendar"),
        ("01.31.2027", "not a day in the calendar"),
        ("0/4/2027", "not a day in the calendar"),
        ("31.01.", "not a day"),
        ("2027-01-311", "not a day"),
        ("January 2027", "not a day"),
    ],
)
def test_an_ambiguous_or_wrong_day_is_refused(text, said):
    with pytest.raises(BadInput, match=said):
        parse_day(text)


@pytest.mark.parametrize("value", ["31.01.2027", '" 31.01.2027 "', "31 January 2027", "2027-01-31", "2027-1-31"])
def test_a_plan_takes_a_day_with_or_without_quotes_and_can_be_saved_again(tmp_path, value):
    path = write(tmp_path / "plan.toml", f"[migration]\ncloses = {value}  # says the letter\n".encode())
    file = PlanFile(tmp_path, path)
    assert file.load().closes == DAY
    file.save(file.load())
    assert file.load().closes == DAY
    assert "# says the letter" in path.read_text()
