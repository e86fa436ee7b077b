"""Entries that a server leaves out of its listings, as when one storage target is down."""

from pathlib import Path

import pytest

from hpcferry.model.errors import Refused
from tests.rig.account import Small, report_of
from tests.rig.center import sftp_filter, sftp_server
from tests.rig.direct import Cluster
from tests.rig.trees import write


@pytest.fixture
def start(centers, new_ferry, tmp_path, monkeypatch):
    def small_migration(**source_options):
        a = centers.start("a", kind=Cluster, **source_options)
        b = centers.start("b", kind=Cluster)
        return Small(new_ferry(), tmp_path / "plan.toml", a, b, monkeypatch)

    return small_migration


@pytest.fixture
def failing(tmp_path):
    """The file that lists the names which the source server cannot examine."""
    return write(tmp_path / "failing", b"")


@pytest.fixture
def small(start, failing):
    script = Path(__file__).with_name("failing_storage.py")
    return start(sshd=f"Subsystem sftp {sftp_filter(failing.parent, script)} {sftp_server()} {failing}")


def test_a_file_that_the_server_does_not_list_is_unreadable_and_not_a_pipe_or_a_deletion(small, failing):
    small.plan()
    small.run()
    failing.write_text("file")
    assert (small.run(), small.prove()) == (["work"], ["2 items could not be inspected"])
    assert "cannot give its details" in report_of(small.path) and "A pipe" not in report_of(small.path)
    failing.write_text("")
    assert (small.run(), small.prove()) == ([], [])
    assert small.progress.verdict.unchecked_listings == []


def test_a_file_that_the_server_does_not_list_is_not_taken_as_being_in_its_archive(small, failing):
    small.plan('archives = ["one"]')
    small.run()
    write(small.a.root / "one/hidden")
    failing.write_text("hidden")
    assert "1 item could not be inspected" in small.prove()
    with pytest.raises(Refused, match="cannot be packed"):
        small.run()


def test_without_a_shell_the_verdict_says_what_it_could_not_check(start, command):
    small = start(sshd="ForceCommand internal-sftp")
    small.plan()
    result = command("migrate", small.path, "--json")
    proof = result.events[-1]
    assert (result.returncode, proof["safe"], proof["unchecked_listings"]) == (0, True, ["work"])
    assert "could not be checked" in proof["notes"][0] and proof["notes"][0] in report_of(small.path)
