"""Closing, settings, help, and unexpected errors."""

import configparser
import shlex
import subprocess

import pytest
from PySide6.QtWidgets import QApplication, QSystemTrayIcon

from hpcferry.gui.commands import Command
from hpcferry.gui.program.failures import ErrorReporter
from hpcferry.gui.styling import apply_theme
from hpcferry.gui.tables import Table
from hpcferry.model.jobs.status import JobState
from hpcferry.model.settings import Theme
from tests.rig.trees import MIB, noise, write
from tests.rig.user import rows, words


@pytest.fixture
def a(centers):
    center = centers.start("a", faults={"hold": ["read"]})
    write(center.root / "big", noise(2 * MIB))
    write(center.root / "other")
    return center


@pytest.fixture
def user(open_window, a, b):
    """Returns a user whose window has one job. The job runs until the test removes the faults of center `a`."""
    user = open_window(a.at(), b.at())
    user.quits = []
    user.window.closing.quit_wanted.connect(lambda: user.quits.append(True))
    user.drag("big", user.left, user.right)
    user.job(1, JobState.RUNNING)
    return user


def test_closing_asks_while_a_job_runs_and_can_remember_the_answer(user, home):
    assert not user.window.close()
    user.click("Keep the window open")
    assert user.window.isVisible()
    assert user.quits == []
    user.window.close()
    user.click("Remember")
    user.click("Quit")
    user.until(lambda: user.quits)
    assert 'on_close = "quit"' in (home / "settings.toml").read_text()


@pytest.mark.qt_log_ignore("QObject::connect: No such signal QPlatformNativeInterface", extend=True)
def test_a_job_goes_on_in_the_tray(user, a, monkeypatch):
    monkeypatch.setattr(QSystemTrayIcon, "isSystemTrayAvailable", lambda: True)
    user.window.close()
    user.click("Continue in the background")
    user.until(user.window.isHidden)
    a.set_faults()
    user.until(lambda: user.window.closing.tray.toolTip() == "HPC Ferry: nothing is running")
    user.window.closing.tray.contextMenu().actions()[0].trigger()
    assert user.window.isVisible()
    assert user.job(1, JobState.DONE).status.progress.files_done == 1
    assert user.quits == []
    assert user.window.close() and user.quits


def test_an_unexpected_error_is_shown_once_and_logged_and_the_job_goes_on(user, a):
    failures = ErrorReporter(user.window, user.window.bridge)
    for _ in range(3):
        failures.hook(KeyError, KeyError("<b>surprise"))
    assert "KeyError: '<b>surprise'" in words(user.dialog())
    a.set_faults()
    user.job(1, JobState.DONE)
    user.click("Copy diagnostics")
    text = user.until(lambda: "surprise" in QApplication.clipboard().text() and QApplication.clipboard().text())
    assert text.count("Something unexpected") == 1
    assert "paramiko 5" in text


def test_a_job_can_be_put_first_and_limited_while_it_runs(user):
    user.drag("other", user.left, user.right)
    first = user.job(1, JobState.RUNNING)
    second = user.job(2, JobState.RUNNING)
    user.until(lambda: second.y() < first.y())
    for text in ("Send &first", "L&imit its speed…"):
        user.click(first.more_button)
        first.menu.close()
        next(action for action in first.menu.actions() if action.text() == text).trigger()
    user.enter("fast")
    assert "is not a rate" in words(user.dialog())
    user.press("Ctrl+A")
    user.enter("1,5 MB/s")
    user.until(lambda: "goes first, at most 1.5 MB/s" in first.route.text() and first.y() < second.y())


@pytest.mark.needs_linux("an autostart folder in the test's own home folder")
def test_settings_apply_at_once_and_the_start_at_login_ends_quietly_with_no_job(open_window, home, tmp_path, stack):
    stack.callback(apply_theme, Theme.SYSTEM)
    user = open_window()
    user.press("Ctrl+,")
    dialog = user.dialog()
    entry = tmp_path / "user/.xdg_config_home/autostart/hpcferry.desktop"
    user.press("End")
    user.click(dialog.section.at_login)
    user.until(lambda: entry.exists() and entry.read_text() and (home / "settings.toml").exists())
    user.until(lambda: dialog.palette().window().color().value() < 100)
    assert 'theme = "dark"' in (home / "settings.toml").read_text()
    parsed = configparser.ConfigParser(interpolation=None)
    parsed.read(entry)
    assert subprocess.run(shlex.split(parsed["Desktop Entry"]["Exec"])).returncode == 0
    user.click(dialog.section.at_login)
    user.until(lambda: not entry.exists())


def test_the_first_start_offers_hosts_presets_the_wizard_and_help(open_window, b):
    user = open_window()
    user.until(lambda: user.right.connect_page.hosts.count())
    user.click(" Migrate", user.right)
    user.until(lambda: user.window.stage.in_wizard and user.window.stage.wizard.isEnabled())
    user.click("Close", user.window.stage.wizard)
    user.click(" Add from a preset", user.right)
    user.until(lambda: "not been tried" in words(user.dialog()))
    user.press("Escape")
    user.press("Escape")
    user.press("F1")
    assert {"Go to the other pane", "Copy to the other pane", "Migrate an account"} < set(
        user.dialog().findChild(Table).rows
    )
    user.press("Escape")
    user.window.commands[Command.ABOUT].trigger()
    user.until(lambda: "HPC Ferry 0." in words(user.dialog()))


def test_the_first_rows_of_a_huge_folder_show_while_the_rest_is_listed(open_window, centers):
    slow = centers.start("slow", link=(400, 1000))
    (slow.root / "huge").mkdir()
    for number in range(9000):
        (slow.root / f"huge/{number}").touch()
    user = open_window(slow.at(), slow.root)
    seen = []
    user.left.navigator.arrived.connect(lambda listing, *_: seen.append((listing.partial, len(listing.entries))))
    user.left.open_path(bytes(slow.root / "huge"))
    user.until(lambda: len(seen) == 2)
    assert seen[0][0]
    assert seen[0][1] < 1000
    assert seen[1] == (False, 9000)
    user.until(lambda: user.left.table.folder.rowCount() == 9000)
    assert rows(user.left)[8:11] == ["8", "9", "10"]
