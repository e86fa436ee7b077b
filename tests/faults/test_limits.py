"""When a server sends invalid or endless data, the client stops at a limit and gives a clear error."""

import pytest

from hpcferry.model.errors import FileError, LoginFailed
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from tests.rig.center import SFTP_ONLY_WITH_FAULTS
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import drafts, names, snapshot, write

LIMITS = "hpcferry.endpoints.listing_limits"


@BOTH_ROUTES
@pytest.mark.parametrize("name", ["../x", "a/b", "", "a\0b"], ids=repr)
def test_a_move_neither_writes_nor_deletes_through_an_invalid_name(ferry, centers, b, name):
    a = centers.start("a", faults={"list_as": ["innocent", name]}, sshd=SFTP_ONLY_WITH_FAULTS)
    sources = [write(a.root / path) for path in ("run/innocent", "run/a/b", "x")]
    assert "which is not a valid file name" in ferry.reasons(ferry.move(a.at("run"), b.at("in")))[b"run"]
    assert snapshot(b.root).keys() <= {b"", b"/in"} and not drafts(a.root)
    assert all(source.exists() for source in sources)


@pytest.mark.parametrize("action", [Action.COPY, Action.SYNC])
def test_an_invalid_name_at_the_destination_changes_nothing_there(ferry, centers, a, action):
    b = centers.start("b", faults={"list_as": ["innocent", "../x"]}, sshd=SFTP_ONLY_WITH_FAULTS)
    write(a.root / "run/f")
    write(b.root / "run/innocent")
    write(b.root / "x")
    ended = ferry.copy(a.at("run"), b.at(), action=action, delete_extras=action is Action.SYNC)
    assert "which is not a valid file name" in f"{ended.error} {ferry.reasons(ended)}"
    assert names(b.root) == ["run", "x"] and "innocent" in names(b.root / "run")


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ({"list_without_end": [1000, 10]}, "more than 20,000 entries"),
        ({"list_without_end": [10, 50_000]}, "more than 8 MiB"),
        ({"list_without_end": [0, 0]}, "adds no new names"),
        ({"list_in_circles": 1000}, "adds no new names"),
    ],
    ids=["new names", "huge names", "empty replies", "the same names"],
)
def test_an_endless_listing_fails_its_folder_alone(ferry, centers, b, monkeypatch, faults, words):
    monkeypatch.setattr(f"{LIMITS}.MAX_ENTRIES", 20_000)
    monkeypatch.setattr(f"{LIMITS}.MAX_NAME_MIB", 8)
    a = centers.start("a", faults=faults, sshd=SFTP_ONLY_WITH_FAULTS)
    write(a.root / "run/f")
    write(a.root / "beside")
    with pytest.raises(FileError, match=words):
        ferry.list(a.at("run"))
    ended = ferry.copy(a.at("run"), a.at("beside"), b.at())
    assert words in ferry.reasons(ended)[b"run"]
    assert (ended.status.state, names(b.root)) == (JobState.INCOMPLETE, ["beside"])


@pytest.mark.timeout(600)
def test_a_folder_of_a_million_entries_is_within_the_limits(ferry, centers):
    a = centers.start("a", faults={"list_many": 1_000_000}, sshd=SFTP_ONLY_WITH_FAULTS)
    assert len(ferry.engine.list_folder(Location.parse(a.at())).result().entries) == 1_000_000


@pytest.mark.parametrize("request_name", ["readdir", "read"])
def test_an_oversized_packet_ends_the_session(ferry, centers, b, request_name):
    a = centers.start("a", faults={"oversize": request_name}, sshd=SFTP_ONLY_WITH_FAULTS)
    write(a.root / "run/f")
    error = ferry.copy(a.at("run"), b.at()).error
    assert isinstance(error, LoginFailed) and "the limit is 1,048,576" in str(error)
    assert not (b.root / "run/f").exists()
