"""The pure rules: what users type, and how names are shown."""

import itertools

import pytest

from hpcferry.jobs.rates import RateMeter
from hpcferry.model.errors import BadInput
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location, SiteName
from hpcferry.model.files.segments import BLOCK, segments_of
from hpcferry.model.jobs.conflicts import other_names
from hpcferry.model.jobs.filters import Filter, Rules
from hpcferry.model.text import as_edited, duration_text, shown, size_text
from hpcferry.model.units.sizes import parse_size


@pytest.mark.parametrize(
    ("text", "site", "path"),
    [
        ("fau:/x/run", "fau", b"/x/run"),
        ("fau:", "fau", b""),
        ("u@host:2222:/x", "u@host:2222", b"/x"),
        ("host:2024", "host", b"2024"),
        ("u@[::1]:/x", "u@[::1]", b"/x"),
        ("fau:/a:b", "fau", b"/a:b"),
        ("./a:b", None, b"./a:b"),
        ("plain", None, b"plain"),
    ],
)
def test_a_colon_before_the_first_slash_marks_a_site(text, site, path):
    assert Location.parse(text) == Location(site, path)


@pytest.mark.parametrize("text", [" u@h:22 ", "ssh u@h:22", "sftp://u@h:22/"])
def test_a_site_can_be_pasted(text):
    assert SiteName.parse(text) == SiteName("h", "u", 22)


@pytest.mark.parametrize("text", ["", "-oProxyCommand=x", "a b", "h;id", "$(id)@h", "h:0", "h:70000", "x" * 2000])
def test_a_site_name_that_a_shell_or_ssh_would_interpret_is_refused(text):
    with pytest.raises(BadInput):
        SiteName.parse(text)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [(" /abs ", "a:/abs"), ('"/with space"', "a:/with space"), ("sub", "a:/x/sub"), ("fau:/y", "fau:/y"), ("", "a:/x")],
)
def test_a_typed_path_starts_from_the_folder_on_show(typed, expected):
    assert str(Location("a", b"/x").typed(typed)) == expected


@pytest.mark.parametrize(
    ("text", "size"),
    [("1,5 GB", 1_500_000_000), (" 1.5gb ", 1_500_000_000), ("20 GiB", 20 << 30), ("2G", 2 << 30), ("7", 7)],
)
def test_sizes_are_read_as_people_type_them(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["1,500 MB", "0", "-1 GB", "lots", "1e9", ""])
def test_an_unclear_size_is_refused(text):
    with pytest.raises(BadInput):
        parse_size(text)


@pytest.mark.parametrize(
    ("name", "text"),
    [(b"caf\xe9", r"caf\xe9"), (b"a\nb\x1b[2J", r"a\nb\x1b[2J"), ("x\u202etxt".encode(), r"x\u202etxt")],
)
def test_a_name_is_shown_as_harmless_text_and_can_be_edited_back(name, text):
    assert shown(name) == text
    assert as_edited(text + "2", name) == name + b"2"


def test_amounts_never_round_up_past_their_unit():
    assert [size_text(size) for size in (999, 999_600, 99_960_000)] == ["999 B", "1.0 MB", "100 MB"]
    assert [duration_text(seconds) for seconds in (0.1, 59.6, 3599, 2e5)] == ["1 s", "1 min", "1 h 0 min", "2 days"]


@pytest.mark.parametrize(
    ("name", "second"), [(b"a.tar.gz", b"a (2).tar.gz"), (b".bashrc", b".bashrc (2)"), (b"v1.2.nc", b"v1.2 (2).nc")]
)
def test_a_second_name_keeps_the_ending(name, second):
    assert next(other_names(name)) == second


@pytest.mark.parametrize("size", [0, 1, BLOCK, 64 * BLOCK + 1, 200 * BLOCK - 1, 1 << 40])
def test_segments_cover_a_file_exactly(size):
    segments = segments_of(size)
    assert (segments[0].start, segments[-1].end) == (0, size)
    assert all(
        segment.end == after.start and not segment.size % BLOCK for segment, after in itertools.pairwise(segments)
    )


def test_paths_overlap_by_whole_names_only():
    overlaps = paths.overlap_test([b"/x/run"])
    assert [overlaps(path) for path in (b"/x", b"/x/run", b"/x/run/f", b"/x/run2")] == [True, True, True, False]


def test_an_exclude_pattern_may_begin_with_a_hash():
    assert Filter([Rules(("#*#",))], 0).covers(b"sub/#draft#", Entry(b"", Kind.FILE, 0, 0, 0))


def test_time_spent_logging_in_does_not_lower_the_rate():
    meter = RateMeter(30)
    assert [meter.update(now, count) for now, count in ((0, 0), (20, 0), (21, 100))] == [0, 0, 100]


def test_time_spent_waiting_for_the_network_does_not_lower_the_rate():
    meter = RateMeter(30)
    assert [meter.update(now, count) for now, count in ((0, 0), (1, 100))] == [0, 100]
    meter.restart()
    assert [meter.update(now, count) for now, count in ((2, 100), (25, 100), (26, 200))] == [0, 0, 100]
