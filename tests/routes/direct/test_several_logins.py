"""One approval can cover several logins, and one more than was approved is misuse."""

import pytest

from hpcferry.model.jobs.status import JobState
from tests.rig.center import USER
from tests.rig.direct import AHEAD, OWN_KEY, SINGLE_PURPOSE, alarms, direct, login_questions, save_sites
from tests.rig.trees import MIB, names, noise, snapshot, write


@pytest.fixture(autouse=True)
def data(a):
    write(a.root / "run/big", noise(8 * MIB))


def history(ferry):
    return sorted(record.text for record in ferry.engine.agent_history(100).result())


def test_one_answer_allows_all_the_announced_logins_and_each_is_counted(ferry, a, b):
    ferry.list(b.at())
    before = b.logins
    assert direct(ferry, a.at("run"), b.at(), answers=[OWN_KEY, True], logins=3).status.state is JobState.DONE
    [question] = login_questions(ferry)
    assert "login 1 of 3. Allowing this one allows all 3" in question.text
    assert [text.rpartition("It is ")[2] for text in history(ferry)] == [f"login {number} of 3" for number in (1, 2, 3)]
    assert (b.logins - before, alarms(ferry), snapshot(b.root / "run")) == (3, [], snapshot(a.root / "run"))


def test_one_denial_denies_them_all(ferry, a, b):
    ended = direct(ferry, a.at("run"), b.at(), answers=[OWN_KEY, False], logins=3)
    assert ("was not allowed" in str(ended.error), len(login_questions(ferry))) == (True, 1)
    assert (names(b.root), a.work_folders, b.work_folders) == (["run"], [], [])


def test_a_login_whose_host_is_not_proven_is_asked_about_by_itself(ferry, a, b):
    a.wrap("ssh", 'exec "$real" -o PubkeyAuthentication=unbound "$@"')
    ended = direct(ferry, a.at("run"), b.at(), answers=[AHEAD, True, True], logins=2)
    assert ended.status.state is JobState.DONE
    assert ["allows all" in question.text for question in login_questions(ferry)] == [False, False]


def test_one_more_login_than_was_approved_is_misuse(ferry, a, b):
    thief = f'mkdir {a.home}/once 2>/dev/null && "$real" -F config -l {USER} 127.0.0.1 true && touch {a.home}/stolen'
    a.around_login(before=f"{thief}; while [ ! -e {a.home}/stolen ]; do sleep 0.05; done")
    ended = direct(ferry, a.at("run"), b.at(), logins=2)
    assert "Another program at a asked for the login" in str(ended.error)
    assert ["needs only 2 logins" in record.text for record in alarms(ferry)] == [True]
    assert (names(b.root / "run"), a.work_folders, b.work_folders) == ([], [], [])


def test_a_single_purpose_key_makes_several_logins_within_the_sites_limit(ferry, a, b, home):
    save_sites(home, "[sites.b]\nmax_connections = 2")
    assert direct(ferry, a.at("run"), b.at(), answers=[SINGLE_PURPOSE], logins=4).status.state is JobState.DONE
    assert (len(history(ferry)), snapshot(b.root / "run")) == (2, snapshot(a.root / "run"))
