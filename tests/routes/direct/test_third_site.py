"""A third site passes the data on between two centers that cannot reach each other."""

import pytest

from hpcferry.model.events import Detached
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from tests.rig.center import eventually
from tests.rig.direct import (
    AHEAD,
    OWN_KEY,
    SINGLE_PURPOSE,
    Cluster,
    alarms,
    direct,
    login_questions,
    save_sites,
    start_direct,
)
from tests.rig.trees import MIB, drafts, names, noise, snapshot, write

MARK = b"only the two centers store this"


@pytest.fixture
def c(centers, a, b, home):
    save_sites(home, "[sites.a]\noutgoing_ssh = false\n[sites.b]\noutgoing_ssh = false")
    write(a.root / "run/big", MARK + noise(5 * MIB))
    write(a.root / "run/sub/small", MARK)
    return centers.start("c", kind=Cluster).without_python()


def assert_tidy(*centers):
    assert [center.work_folders + drafts(center.root) for center in centers] == [[]] * len(centers)


def test_it_goes_on_while_the_program_is_closed_and_stores_no_data_or_key(command, a, b, c):
    a.hold_movers()
    started = command("copy", a.at("run"), b.at(), "--route=direct", "--via=c", "--allow-login", "--detach")
    assert (started.returncode, "c passes the files from a on to b" in started.stderr) == (4, True)
    a.release()
    eventually(lambda: list(c.home.glob(".hpcferry-*/ended")))
    stored = b"".join(file.read_bytes() for file in c.home.rglob("*") if file.is_file())
    assert MARK not in stored and b"PRIVATE" not in stored and b"secret" not in stored
    assert "2 files copied and verified" in command("resume").stdout
    assert snapshot(b.root / "run") == snapshot(a.root / "run")
    assert len(command("agent", "history", "--json").events) == 2
    assert_tidy(a, b, c)


def test_the_login_at_each_side_is_asked_about(ferry, a, b, c):
    before = snapshot(a.root / "run")
    ended = direct(ferry, a.at("run"), b.at(), answers=[OWN_KEY, True, True], via="c", action=Action.MOVE)
    assert (ended.status.outcome, names(a.root), snapshot(b.root / "run")) == ("2 files moved and verified", [], before)
    assert [" to a " in question.text for question in login_questions(ferry)] == [True, False]


def test_single_purpose_keys_serve_at_both_sides(ferry, a, b, c):
    ended = direct(ferry, a.at("run"), b.at(), answers=[SINGLE_PURPOSE], via="c", logins=2)
    assert (ended.status.state, snapshot(b.root / "run")) == (JobState.DONE, snapshot(a.root / "run"))
    assert (ferry.engine.issued_keys().result(), list(a.home.glob(".ssh/*")), list(b.home.glob(".ssh/*"))) == (
        [],
        [],
        [],
    )


def test_the_login_for_one_side_cannot_be_used_twice_in_place_of_the_other(ferry, a, b, c):
    c.around_login(after=f'mkdir {c.home}/once && "$real" -F config 127.0.0.1 touch {a.home}/stolen')
    direct(ferry, a.at("run"), b.at(), via="c")
    assert (len(alarms(ferry)), (a.home / "stolen").exists()) == (1, False)


def test_a_denied_second_login_leaves_nothing_open(ferry, a, b, c):
    assert "of c at b was not allowed" in str(
        direct(ferry, a.at("run"), b.at(), answers=[OWN_KEY, True, False], via="c").error
    )
    eventually(lambda: not c.detached())
    assert_tidy(a, b, c)


@pytest.mark.parametrize("then", ["resume", "cancel"])
def test_after_the_third_site_has_killed_it_the_job_can_go_on_or_be_cancelled(ferry, a, b, c, then):
    job = start_direct(ferry, a.at("run"), b.at(), via="c", pace=Pace(limit=1000))
    eventually(lambda: drafts(b.root) and ferry.seen(Detached))
    c.kill_detached()
    assert "The transfer at c stopped before the end" in ferry.end().status.message
    if then == "resume":
        ferry.engine.set_pace(job, limit=0).result()
        ferry.answers.append(AHEAD)
        assert ferry.resume(job).status.state is JobState.DONE
        assert snapshot(b.root / "run") == snapshot(a.root / "run")
    else:
        ferry.engine.cancel(job).result()
    assert_tidy(a, b, c)


def test_what_keeps_a_third_site_from_working_is_explained(ferry, a, b, c):
    assert "cannot be the third site" in str(direct(ferry, a.at("run"), b.at(), answers=[], via="a").error)
    b.without_python()
    assert "b has no shell with Python" in str(direct(ferry, a.at("run"), b.at(), answers=[], via="c").error)
    assert_tidy(a, b, c)
