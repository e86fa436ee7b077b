"""What happens when a shared login dies, or its holder goes away."""

import pytest

from hpcferry.model.errors import LinkLost, LoginFailed
from hpcferry.model.events import Asked, Notice, SiteChanged, SiteState, Withdrawn
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.request import Action
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import Secrets
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_TRANSPORTS, NOBODY_THERE, checkpointed
from tests.rig.logins import KEY_AND_CODE, records
from tests.rig.shortcuts import always_gain_by_more_logins
from tests.rig.trees import MIB, noise, write

SLOW = 8 * MIB  # bytes in a second


def log_in(program, center):
    program.answers = [center.next_code()]
    program.list(center.at())


def start_listing(program, center):
    return program.engine.list_folder(Location.parse(center.at()))


def is_disconnected(program):
    return program.seen(SiteChanged)[-1].state is SiteState.DISCONNECTED


@BOTH_TRANSPORTS
def test_after_a_lost_link_all_programs_need_one_code_between_them(window, new_ferry, coded):
    log_in(window, coded)
    first, second = new_ferry(), new_ferry()
    programs = [first, second, window]
    for program in programs:
        program.list(coded.at())
    coded.drop_connections()
    eventually(lambda: all(map(is_disconnected, programs)))
    first.answers = [NOBODY_THERE]
    listings = [start_listing(first, coded)]
    [asked] = eventually(lambda: first.seen(Asked))
    listings += [start_listing(program, coded) for program in (second, window)]
    first.engine.answer(asked.number, Secrets((coded.next_code(),)))
    assert [listing.result(45).entries for listing in listings] == [[], [], []]
    assert ([len(program.questions) for program in programs], coded.logins) == ([1, 0, 1], 2)


def test_a_program_with_nobody_to_ask_does_not_spoil_the_login_for_the_next(window, new_ferry, coded):
    log_in(window, coded)
    coded.drop_connections()
    eventually(lambda: is_disconnected(window))
    with pytest.raises(LoginFailed, match="asks for a password or code") as refusal:
        new_ferry().list(coded.at())
    assert refusal.value.site == "a"
    log_in(new_ferry(), coded)
    window.list(coded.at())
    assert (len(window.questions), coded.logins) == (1, 2)


def test_a_question_is_withdrawn_when_its_holder_quits_and_the_guest_logs_in_by_itself(window, ferry, coded):
    log_in(window, coded)
    coded.drop_connections()
    eventually(lambda: is_disconnected(window))
    ferry.answers = [NOBODY_THERE, coded.next_code()]
    listing = start_listing(ferry, coded)
    eventually(lambda: ferry.questions)
    window.engine.close()
    assert listing.result(45).entries == []
    assert len(ferry.seen(Withdrawn)) == 1


def test_a_login_that_died_in_silence_is_not_handed_out(window, ferry, centers, monkeypatch):
    monkeypatch.setattr("hpcferry.ssh.connection.PROBE_AFTER_SECONDS", 1)
    monkeypatch.setattr("hpcferry.ssh.connection.DEAD_AFTER_SECONDS", 3)
    center = centers.start("a", link=(0, 1000), **KEY_AND_CODE)
    log_in(window, center)
    center.set_link(up=False)
    sites = ferry.engine._sites
    with pytest.raises(LinkLost):  # this is how a hop finds out which network it is on
        ferry.engine._command(lambda: sites.for_browsing("a", centers.ssh_config, 0.2)).result()
    center.drop_connections()
    center.set_link(up=True)
    log_in(ferry, center)
    window.list(center.at())
    assert (len(window.questions), len(ferry.questions), center.logins) == (1, 1, 2)


@pytest.mark.parametrize("has_code", [True, False], ids=["with a code", "with nobody there"])
def test_nothing_is_lost_when_the_holder_quits_during_a_move(window, ferry, coded, home, tmp_path, has_code):
    content = noise(24 * MIB)
    source = write(tmp_path / "f", content)
    log_in(window, coded)
    ferry.answers = [coded.next_code()] if has_code else []
    job = ferry.start(source, coded.at(), action=Action.MOVE)
    ferry.engine.set_pace(job, limit=SLOW).result()
    eventually(lambda: checkpointed(home))
    window.engine.close()
    ferry.engine.set_pace(job, limit=0).result()
    ended = ferry.end()
    assert "has ended, because the window was closed" in ferry.seen(Notice)[0].message
    assert not records(home)
    if not has_code:
        assert (ended.status.state, source.read_bytes()) == (JobState.PAUSED, content)
        ferry.answers = [coded.next_code()]
        ended = ferry.resume(job)
    assert (ended.status.state, source.exists()) == (JobState.DONE, False)
    assert (coded.root / "f").read_bytes() == content


def test_disconnecting_a_site_in_a_guest_cuts_the_connection_for_all(window, ferry, a):
    window.list(a.at())
    ferry.list(a.at())
    ferry.engine.disconnect_site("a").result()
    eventually(lambda: is_disconnected(window))
    assert ferry.engine.logins.all().result() == []


@pytest.mark.parametrize(("options", "logins"), [({}, 2), (KEY_AND_CODE, 1)], ids=["key", "code"])
def test_a_guest_adds_real_logins_for_speed_only_if_they_need_no_code(
    window, ferry, centers, home, tmp_path, monkeypatch, options, logins
):
    always_gain_by_more_logins(monkeypatch)
    center = centers.start("a", **options | {"sshd": options.get("sshd", "") + "\nLogLevel VERBOSE"})
    (home / "sites.toml").write_text("version = 1\n[sites.a]\nmax_connections = 2\n")
    window.answers = [center.next_code()] if options else []
    window.list(center.at())
    assert ferry.copy(write(tmp_path / "f", noise(4 * MIB)), center.at()).files_copied == 1
    eventually(lambda: center.logins == logins)
    assert (center.log.count("Connection from"), ferry.questions) == (logins, [])
