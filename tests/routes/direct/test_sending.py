"""A direct transfer is an ordinary job."""

import os

import pytest

from hpcferry.model.events import ChangesSent, Detached, Notice
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Verify
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import ConfirmDirect, Resolution
from tests.rig.center import eventually
from tests.rig.direct import AHEAD, OWN_KEY, SINGLE_PURPOSE, Cluster, direct, login_questions, save_sites, start_direct
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.trees import LONG_AGO, MIB, drafts, names, noise, snapshot, write

SFTP_ONLY = "ForceCommand internal-sftp"
ODD_NAMES = [
    "a b",
    "it's",
    'q"q',
    "a\\b",
    "-n",
    "$HOME",
    "#x",
    ";y",
    "*",
    "[a]",
    "é",
    "x!",
    "{a,b}",
    "caf\udce9",
]


def only_b_starts(home):
    save_sites(home, "[sites.a]\noutgoing_ssh = false\n")


@pytest.mark.parametrize("pushes", [True, False], ids=["push", "pull"])
@BOTH_TRANSPORTS
def test_a_thousand_files_take_one_approval_and_do_not_pass_this_computer(ferry, centers, home, pushes):
    a, b = (centers.start(name, kind=Cluster, faults={}) for name in "ab")
    for number in range(1000):
        write(a.root / f"run42/d{number % 7}/f{number}", noise(number * 3, number), mode=0o640)
    (a.root / "run42/link").symlink_to("d0")
    if not pushes:
        only_b_starts(home)
    ended = direct(ferry, a.at("run42"), b.at("in"), answers=[OWN_KEY, True])
    assert ended.status.outcome == "1,001 files copied and verified"
    assert (ended.files_copied, ended.files_skipped, ferry.seen(Notice)) == (1001, 0, [])
    assert snapshot(b.root / "in/run42") == snapshot(a.root / "run42")
    starter, other = ("a", "b") if pushes else ("b", "a")
    assert [question.text for question in login_questions(ferry)] == [
        f"{starter} asks to log in to {other} as user researcher, with the key “id”. "
        "The transfer run42 needs this login"
    ]
    opened = [path for center in (a, b) for kind, path in center.requests if kind == "open"]
    assert opened and not [path for path in opened if "/run42/" in path and ".hpcferry" not in path]
    assert ended.bytes_sent > 1_000_000
    assert (a.work_folders, b.work_folders, drafts(b.root)) == ([], [], [])
    eventually(lambda: not a.detached() and not b.detached())


def test_several_rsyncs_share_one_login_on_balanced_lists(ferry, a, b):
    for number, size in enumerate([8, 4, 4, 3, 3, 2, 2, 2, 2, 2]):
        write(a.root / f"run/f{number}", noise(size * MIB // 4, number))
    a.hold_rsync()
    start_direct(ferry, a.at("run"), b.at())
    eventually(lambda: ferry.seen(Detached))
    lists = [file.read_bytes().split(b"\0")[:-1] for file in a.work_folders[0].glob("list-*")]
    assert [sum((a.root / "run" / name.decode()).stat().st_size for name in listed) for listed in lists] == [
        2 * MIB
    ] * 4
    scripts = b"".join(file.read_bytes() for file in a.work_folders[0].glob("lane-*"))
    assert b"--inplace" not in scripts and b"--remove" not in scripts
    a.release()
    assert (ferry.end().status.state, b.logins) == (JobState.DONE, 2)


def test_a_second_run_needs_no_login_and_a_changed_file_sends_its_difference(ferry, a, b):
    data = noise(8 * MIB)
    write(a.root / "run/f", data)
    direct(ferry, a.at("run"), b.at())
    again = direct(ferry, a.at("run"), b.at())
    assert (again.files_skipped, again.bytes_sent, len(ferry.seen(Detached))) == (1, 0, 1)
    write(a.root / "run/f", data[:MIB] + b"changed" + data[MIB:], mtime=LONG_AGO + 5)
    ended = direct(ferry, a.at("run"), b.at(), on_conflict=OnConflict.NEWER)
    assert ended.files_copied == 1
    assert 0 < ended.bytes_sent < MIB / 10
    assert snapshot(b.root / "run") == snapshot(a.root / "run")


@pytest.mark.parametrize("pushes", [True, False], ids=["push", "pull"])
@pytest.mark.parametrize("how", ["rsync", "old rsync", "rrsync", "sftp", "tcsh"])
def test_odd_names_arrive_byte_for_byte(ferry, centers, home, how, pushes):
    special = {"sftp": {"sshd": SFTP_ONLY}, "tcsh": {"shell": "tcsh"}}.get(how, {})
    other_side = "b" if pushes else "a"
    a, b = (centers.start(name, kind=Cluster, **(special if name == other_side else {})) for name in "ab")
    if how == "old rsync":
        (a if pushes else b).wrap("rsync", '[ "$1" = --help ] || exec "$real" --old-args "$@"')
    if not pushes:
        only_b_starts(home)
    top = 'it\'s a "run" $x *[1]\\!'
    for name in ODD_NAMES:
        write(a.root / top / name / name, name.encode("utf-8", "surrogateescape"))
    ended = direct(ferry, a.at(top), b.at(), answers=[SINGLE_PURPOSE if how == "rrsync" else AHEAD])
    assert (ended.status.state, ferry.seen(Notice), ended.files_skipped) == (JobState.DONE, [], 0)
    assert snapshot(b.root / top) == snapshot(a.root / top)


@pytest.mark.parametrize("sshd", ["", SFTP_ONLY], ids=["rsync", "sftp"])
def test_a_name_that_the_tool_cannot_be_given_is_streamed(ferry, centers, a, sshd):
    b = centers.start("b", kind=Cluster, sshd=sshd)
    write(a.root / "two\nlines/f")
    write(a.root / "plain/x\n!touch y")
    write(a.root / "plain/g")
    write(a.root / "plain/looks\\#101escaped")
    ended = direct(ferry, a.at("two\nlines"), a.at("plain"), b.at())
    assert ended.files_copied == 4
    assert "this computer" in ferry.seen(Notice)[0].message
    assert all(snapshot(b.root / name) == snapshot(a.root / name) for name in ("two\nlines", "plain"))


@pytest.mark.parametrize("sshd", ["", SFTP_ONLY], ids=["rsync", "sftp"])
def test_conflicts_and_filters_are_settled_as_on_any_route(ferry, centers, a, sshd):
    b = centers.start("b", kind=Cluster, sshd=sshd)
    for name in ("both", "replace", "skip"):
        write(a.root / "run" / name / "f", b"new " + name.encode())
        write(b.root / "run" / name / "f", b"old")
    write(a.root / "run/x.tmp")
    write(a.root / "run/taken/g")
    write(b.root / "run/taken", b"a file")
    choices = {b"both": OnConflict.RENAME, b"replace": OnConflict.OVERWRITE, b"run": OnConflict.RENAME}

    def resolve(question):
        return Resolution(choices.get(question.source.path.split(b"/")[-2], OnConflict.SKIP))

    ended = direct(ferry, a.at("run"), b.at(), answers=[AHEAD, *[resolve] * 4], excludes=("*.tmp",))
    assert (ended.status.state, ended.files_copied, ended.files_skipped) == (JobState.DONE, 3, 1)
    assert (len(ferry.questions), ferry.seen(Notice)) == (5, [])
    found = {str(path.relative_to(b.root / "run")): path.read_bytes() for path in b.root.rglob("*") if path.is_file()}
    assert found == {
        "both/f": b"old",
        "both/f (2)": b"new both",
        "replace/f": b"new replace",
        "skip/f": b"old",
        "taken": b"a file",
        "taken (2)/g": b"data",
    }


def test_a_link_in_the_way_is_not_followed(ferry, a, b):
    write(a.root / "run/sub/f")
    write(a.root / "run/g")
    write(b.root / "elsewhere/g", b"keep")
    (b.root / "run").mkdir()
    (b.root / "run/sub").symlink_to("../elsewhere")
    (b.root / "run/g").symlink_to("../elsewhere/g")
    before = snapshot(b.root / "elsewhere")
    assert direct(ferry, a.at("run"), b.at(), on_conflict=OnConflict.OVERWRITE).status.state is JobState.DONE
    assert (snapshot(b.root / "elsewhere"), (b.root / "run/g").read_bytes()) == (before, b"data")
    assert names(b.root / "run") == ["g", "sub"]


def test_a_move_deletes_only_what_is_verified(ferry, a, b):
    write(a.root / "run/sub/f", noise(3 * MIB))
    write(a.root / "run/same")
    write(b.root / "run/same")
    write(a.root / "run/twin", b"1111")
    write(b.root / "run/twin", b"2222")
    write(a.root / "run/secret", mode=0)
    os.symlink("sub", a.root / "run/link")
    wanted = {name: facts for name, facts in snapshot(a.root / "run").items() if name != b"/secret"}
    ended = direct(ferry, a.at("run"), b.at(), action=Action.MOVE, on_conflict=OnConflict.OVERWRITE)
    assert (ended.status.state, names(a.root / "run")) == (JobState.INCOMPLETE, ["secret"])
    assert "Permission denied" in ferry.reasons(ended)[b"secret"]
    assert snapshot(b.root / "run") == wanted


def test_one_disk_under_two_names_is_refused(ferry, a, b):
    write(a.root / "run/f")
    ended = direct(ferry, a.at("run"), f"b:{a.root}", action=Action.MOVE)
    assert "same disk" in ended.status.message
    assert ((a.root / "run/f").read_bytes(), ferry.seen(Detached), a.work_folders) == (b"data", [], [])


def test_permissions_are_kept_and_the_group_is_the_destinations(ferry, a, b):
    write(a.root / "run/ro/tool", mode=0o4755)
    write(a.root / "run/private", mode=0o600)
    (a.root / "run/ro").chmod(0o555)
    b.root.chmod(0o2770)
    assert direct(ferry, a.at("run"), b.at()).status.state is JobState.DONE
    modes = [(b.root / "run" / name).stat().st_mode & 0o7777 for name in ("ro", "ro/tool", "private")]
    assert modes == [0o2555, 0o755, 0o600]


def test_a_side_with_no_shell_is_named_as_one_to_read_back(ferry, centers, a):
    b = centers.start("b", kind=Cluster, sshd=SFTP_ONLY)
    write(a.root / "f")
    assert direct(ferry, a.at("f"), b.at("x")).status.outcome == "1 file copied and verified"
    assert direct(ferry, a.at("f"), b.at("y"), verify=Verify.SIZE).status.outcome == "1 file copied and size-checked"
    assert [question.offer.read_back for question in ferry.questions if isinstance(question, ConfirmDirect)] == [
        ("b",),
        (),
    ]


def test_a_server_that_grants_few_sessions_is_only_slower(ferry, centers, a):
    b = centers.start("b", kind=Cluster, sshd="MaxSessions 2")
    for number in range(8):
        write(a.root / f"run/f{number}", noise(MIB, number))
    a.slow_rsync()
    assert (direct(ferry, a.at("run"), b.at()).files_copied, ferry.seen(Notice)) == (8, [])


def test_a_home_folder_is_sent_without_the_jobs_own_files(ferry, a, b):
    write(a.home / "f")
    assert (direct(ferry, "a:~", b.at()).status.state, names(b.root / "a.home")) == (JobState.DONE, ["f"])


def test_a_direct_move_takes_only_what_is_included(ferry, a, b):
    for name in ("out/a.nc", "out/a.log", "logs/b.log"):
        write(a.root / "run" / name)
    ended = direct(ferry, a.at("run"), b.at(), action=Action.MOVE, includes=("*.nc",))
    assert ended.status.state is JobState.DONE
    assert (names(b.root / "run"), names(b.root / "run/out")) == (["out"], ["a.nc"])
    assert names(a.root / "run/out") == ["a.log"]


@pytest.mark.parametrize("with_python", [True, False], ids=["mover", "rsync"])
def test_a_center_sends_what_links_lead_to_with_other_permissions(ferry, centers, with_python):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    if not with_python:
        a.without_python()
    write(a.root / "pool/grid", b"grid", mode=0o600)
    write(a.root / "run/own", mode=0o600)
    (a.root / "run/file").symlink_to("../pool/grid")
    (a.root / "run/folder").symlink_to("../pool")
    ended = direct(ferry, a.at("run"), b.at(), action=Action.MOVE, follow_links=True, chmod="g+r")
    assert ended.status.outcome == "3 files moved or copied and verified"
    assert not any("through this computer" in notice.message for notice in ferry.seen(Notice))
    assert [(b.root / "run" / name).lstat().st_mode for name in ("own", "file", "folder/grid")] == [0o100640] * 3
    assert (names(a.root / "run"), names(a.root / "pool")) == (["file", "folder"], ["grid"])


def test_a_watch_has_the_center_send_each_new_file(ferry, centers):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    write(a.root / "run/one")
    job = start_direct(ferry, a.at("run"), b.at(), answers=[AHEAD, AHEAD], action=Action.SYNC, watch=True)
    eventually(lambda: ferry.seen(ChangesSent))
    write(a.root / "run/two")
    eventually(lambda: ferry.engine.resume(job).result() or len(ferry.seen(ChangesSent)) == 2)
    assert (names(b.root / "run"), len(ferry.seen(Detached))) == (["one", "two"], 2)
