"""Several logins, a third site, and the offer of a faster route, in the window."""

import pytest
from PySide6.QtWidgets import QCheckBox, QComboBox, QSpinBox

from hpcferry.gui.commands import Command
from hpcferry.model.jobs.pace import Bandwidth
from hpcferry.model.jobs.status import JobState
from tests.rig.direct import Cluster, save_sites
from tests.rig.long_copies import SLOW_LINE, offer_routes_at_once
from tests.rig.trees import MIB, noise, snapshot, write
from tests.rig.user import words


@pytest.fixture
def a(centers):
    return centers.start("a", kind=Cluster)


@pytest.fixture
def b(centers):
    return centers.start("b", kind=Cluster)


def test_far_sites_are_proposed_four_logins_and_one_approval_covers_the_chosen_number(open_window, a, b, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.direct.feasibility._FAR_PROBE_SECONDS", -1000)
    monkeypatch.setattr("hpcferry.gui.agent.cards.ARMING_SECONDS", 0)
    write(a.root / "run/big", noise(4 * MIB))
    user = open_window(a.at(), b.at())
    user.select(user.left, "run")
    user.press("Shift+F5")
    dialog = user.dialog()
    assert (dialog.findChild(QSpinBox).value(), "4 logins are probably faster" in words(dialog)) == (4, True)
    dialog.findChild(QSpinBox).setValue(2)
    assert "Approve these 2 logins" in dialog.findChild(QCheckBox).text()
    user.click("Start")
    card = user.until(lambda: next(iter(user.window.lower_panel.agent.requests.values()), None))
    assert card.text.text().endswith("login 1 of 2. Allowing this one allows all 2.")
    user.click(card.mine)
    user.click("Allow 2 logins", within=card)
    assert user.job(1, JobState.DONE).status.request.logins == 2
    history = user.window.lower_panel.agent.history
    user.until(lambda: history.topLevelItemCount() == 2)
    answers = sorted(history.topLevelItem(index).text(1) for index in range(2))
    assert answers == ["allowed, login 1 of 2", "approved ahead, login 2 of 2"]


def test_a_third_site_is_offered_when_the_centers_cannot_reach_each_other_and_is_saved(
    open_window, centers, a, b, home
):
    centers.start("c", kind=Cluster)
    save_sites(
        home, "[sites.a]\noutgoing_ssh = false\n[sites.b]\noutgoing_ssh = false\n[sites.d]\noutgoing_ssh = false"
    )
    write(a.root / "run/big", noise(2 * MIB))
    user = open_window(a.at(), b.at())
    user.until(lambda: "c" in user.window.directory.names)
    user.select(user.left, "run")
    user.press("Shift+F5")
    assert "a allows no outgoing SSH" in words(user.dialog())
    sites = user.dialog().findChild(QComboBox)
    assert [sites.itemText(index) for index in range(sites.count())] == ["c"]
    user.click("Try the third site")
    user.until(lambda: "c passes the files from a on to b" in words(user.dialog()))
    user.dialog().findChild(QSpinBox).setValue(2)
    user.click("Approve these 4 logins")
    user.click("Start")
    row = user.job(1, JobState.DONE)
    assert row.route.text().startswith("Copy by way of c: a → c → b, into")
    assert snapshot(b.root / "run") == snapshot(a.root / "run")

    user.click(row.more_button)
    row.menu.hide()
    row.menu.actions()[1].trigger()
    assert "It is sent by way of c, with 2 logins." in words(user.dialog())
    user.click("Save")
    [saved] = user.until(lambda: user.window.bridge.engine.routine.saved_jobs().result())
    assert (saved.job.request.via, saved.job.request.logins) == ("c", 2)

    user.select(user.left, "run")
    user.window.commands[Command.COPY_BY_THIRD_SITE].trigger()
    user.click("Continue")
    user.until(lambda: "Send run by way of c?" in words(user.dialog()))


def test_a_long_drag_is_offered_the_direct_route_in_its_row(open_window, a, b, monkeypatch):
    offer_routes_at_once(monkeypatch)
    write(a.root / "run/big", noise(32 * MIB))
    user = open_window(a.at(), b.at())
    user.window.bridge.engine.set_bandwidth(Bandwidth(limit=str(SLOW_LINE))).result()
    user.drag("run", user.left, user.right)
    row = user.job(1, JobState.RUNNING)
    user.until(row.offer.isVisible)
    assert all(part in words(row.offer) for part in ("instead of", "This estimate assumes", "of a at b"))
    user.click("Send directly", within=row)
    assert "Send the rest of run directly?" in words(user.dialog())
    user.click("Approve")
    user.click("Start")
    assert user.job(1, JobState.DONE).route.text().startswith("Copy directly: a → b")
    assert (snapshot(b.root / "run"), row.offer.isVisible()) == (snapshot(a.root / "run"), False)
