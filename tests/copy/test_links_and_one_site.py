"""Hard links, and copies that stay within one site."""

import pytest

from hpcferry.model.events import Notice
from hpcferry.model.jobs.request import Action, Verify
from tests.rig.direct import Cluster
from tests.rig.trees import MIB, drafts, noise, snapshot, write


def make_hard_links(top):
    for number in range(40):
        first = write(top / f"one/{number}", noise(2 * MIB if number == 7 else 50, number))
        (top / "two/deeper").mkdir(parents=True, exist_ok=True)
        (top / f"two/deeper/{number}").hardlink_to(first)
    (top / "third").hardlink_to(top / "one/7")
    (top.parent / "outside").hardlink_to(write(top / "alone"))
    return snapshot(top)


def files_in(top):
    return len({path.stat().st_ino for path in top.rglob("*") if path.is_file()})


@pytest.mark.parametrize("action", [Action.COPY, Action.MOVE])
@pytest.mark.parametrize("local", ["neither", "source", "destination"])
def test_hard_links_stay_links_and_travel_once(ferry, a, b, action, local):
    before = make_hard_links(a.root / "run")
    source = a.root / "run" if local == "source" else a.at("run")
    folder = b.root if local == "destination" else b.at()
    ended = ferry.copy(source, folder, action=action)
    assert (ended.files_copied, snapshot(b.root / "run"), files_in(b.root)) == (82, before, 41)
    assert ended.bytes_sent == 2 * MIB + 39 * 50 + 4
    assert (a.root / "run").exists() == (action is Action.COPY)


def test_where_links_cannot_be_made_or_the_first_name_fails_they_are_copies(ferry, a, centers):
    b = centers.start("b", faults={"refuse": ["hardlink"]})
    before = make_hard_links(a.root / "run")
    ferry.copy(a.at("run"), b.at())
    assert (snapshot(b.root / "run"), files_in(b.root)) == (before, 82)
    assert "became separate copies" in ferry.seen(Notice)[0].message
    (a.root / "run/third").chmod(0)
    assert ferry.copy(a.at("run"), b.at("again")).files_failed == 3


@pytest.mark.parametrize(
    ("options", "verify", "stays"),
    [
        ({}, Verify.CHECKSUM, True),
        ({"faults": {"no_extensions": True}}, Verify.CHECKSUM, True),
        ({"sshd": "ForceCommand internal-sftp"}, Verify.SIZE, True),
        ({"sshd": "ForceCommand internal-sftp"}, Verify.CHECKSUM, False),
    ],
    ids=["both", "shell", "sftp", "sftp with checksums"],
)
def test_a_copy_within_one_site_is_made_by_its_server(ferry, centers, options, verify, stays):
    a = centers.start("a", **options)
    write(a.root / "run/big", noise(9 * MIB + 5) + bytes(2 * MIB))
    write(a.root / "run/small")
    write(a.root / "run/empty", b"")
    ended = ferry.copy(a.at("run"), a.at("copy"), verify=verify)
    assert (snapshot(a.root / "copy/run"), ended.bytes_sent == 0) == (snapshot(a.root / "run"), stays)


@pytest.mark.parametrize("script", ["exit 1", "exit 0"], ids=["fails", "copies nothing"])
def test_when_the_server_copies_badly_the_file_is_streamed(ferry, centers, script):
    a = centers.start("a", kind=Cluster)
    a.wrap("dd", f'case "$*" in *nocreat*) {script};; esac; exec "$real" "$@"')
    write(a.root / "big", noise(3 * MIB))
    assert ferry.copy(a.at("big"), a.at("copy")).bytes_sent == 3 * MIB
    assert (snapshot(a.root / "copy/big"), drafts(a.root)) == (snapshot(a.root / "big"), [])
