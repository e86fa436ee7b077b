"""The agent panel, and direct transfers from the window."""

import subprocess

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from hpcferry.demo.centers import practice_centers
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.window import Window
from hpcferry.model.events import SiteState
from hpcferry.model.jobs.status import JobState
from tests.rig.direct import Cluster
from tests.rig.servers import start_agent
from tests.rig.trees import names, write
from tests.rig.user import User, words


def request_of(user):
    return user.until(lambda: next(iter(user.window.lower_panel.agent.requests.values()), None))


def answers(user):
    history = user.window.lower_panel.agent.history
    return [history.topLevelItem(index).text(1) for index in range(history.topLevelItemCount())]


def test_a_direct_copy_is_allowed_in_the_panel_but_not_by_an_accidental_click(open_window, centers, monkeypatch):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    write(a.root / "<b>run/f")
    a.hold_rsync()
    monkeypatch.setattr("hpcferry.gui.agent.cards.ARMING_SECONDS", 1000)
    user = open_window(a.at(), b.at())
    user.select(user.left, "<b>run")
    user.press("Shift+F5")
    assert "a sends the files straight to b" in words(user.dialog())
    user.click("Start")
    card = request_of(user)
    assert card.text.text().endswith("with the key “made for this transfer”. The transfer <b>run needs this login.")
    assert user.window.lower_panel.tabs.tabText(1) == "Login requests (1)"
    assert not card.isAncestorOf(QApplication.focusWidget())
    for button in (card.mine, card.allow_button):
        QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    monkeypatch.setattr("hpcferry.gui.agent.cards.ARMING_SECONDS", 0)
    user.until(card.mine.isEnabled)
    assert not (card.mine.isChecked() or card.allow_button.isEnabled())
    user.click(card.mine)
    user.click(card.allow_button)
    user.until(lambda: "You can switch off this computer" in words(user.window.lower_panel.banner))
    assert user.job(1, JobState.RUNNING).route.text().startswith("Copy directly: a → b, into")
    user.quit()
    a.release()
    user = open_window()
    assert user.job(1, JobState.DONE).detail.text() == "1 file copied and verified"
    user.press("Ctrl+G")
    user.until(lambda: answers(user) == ["allowed"])


def test_when_a_direct_copy_is_impossible_the_window_says_why_and_offers_to_stream(open_window, centers):
    a, b = (centers.start(name, sshd="ForceCommand internal-sftp") for name in "ab")
    write(a.root / "f")
    user = open_window(a.at(), b.at())
    user.select(user.left, "f")
    user.press("Shift+F5")
    assert "a has no shell to start a transfer from." in words(user.dialog())
    user.click("Cancel", within=user.dialog())
    assert user.job(1, JobState.CANCELLED).reason.text() == ""
    assert names(b.root) == []
    user.select(user.left, "f")
    user.press("Shift+F5")
    user.click("Send through this computer")
    assert user.job(2, JobState.DONE).route.text().count("this computer") == 1
    assert names(b.root) == ["f"]


def test_the_demo_shows_an_expected_and_an_unexpected_request(qtbot, stack):
    demo = stack.enter_context(practice_centers())
    user = User(qtbot, Window(Bridge(demo.ssh_config, demo.home), {}, demo.start, demo=demo.networks))
    stack.callback(user.quit)
    panel = user.window.lower_panel.agent
    user.press("Ctrl+G")
    user.click("Show examples", within=panel)
    assert request_of(user).text.text() == (
        "lakeside asks to log in to hilltop as user demo, with the key “laptop”. The transfer run42 needs this login."
    )
    user.press("Ctrl+G", "Space")
    user.until(lambda: answers(user) == ["refused", "denied"])
    user.until(lambda: "Refused: lakeside asks to log in to hilltop as user root" in words(panel))
    user.click("Disconnect from lakeside", within=panel)
    user.until(lambda: user.window.bridge.state_of("lakeside") is SiteState.DISCONNECTED and not panel.alarms)


def test_keys_are_added_with_a_lifetime_and_removed(open_window, centers, stack, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(start_agent(stack, tmp_path)))
    user = open_window()
    keys = user.window.lower_panel.agent.keys
    user.press("Ctrl+G")
    user.until(lambda: "holds no keys" in words(keys))
    keys.ask_lifetime(str(centers.key))
    user.click("Add")
    user.until(lambda: keys.list.count() == 1)
    assert keys.list.item(0).text().split() == [
        "test",
        subprocess.check_output(["ssh-add", "-l"], text=True).split()[1],
    ]
    keys.list.setCurrentRow(0)
    user.click(keys.remove_button)
    user.until(lambda: keys.list.count() == 0)
    user.click("Protect terminal logins", within=keys)
    assert 'agent.sock"' in words(user.dialog())
