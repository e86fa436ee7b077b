"""A tour through the window's screens, on the demo's centers."""

import time

from PySide6.QtWidgets import QApplication, QDialog, QPushButton

from hpcferry.gui.commands import Command
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action, Request

# Each command that opens a dialog, with the name that must be selected for it.
DIALOGS = {
    Command.COPY_WITH_OPTIONS: b"run42",
    Command.MOVE: b"run42",
    Command.VIEW: b"README.txt",
    Command.PERMISSIONS: b"run42",
    Command.NEW_FOLDER: None,
    Command.RENAME: b"run42",
    Command.DELETE_PERMANENTLY: b"run42",
    Command.TRASH: None,
    Command.FIND: None,
    Command.SPEED_TEST: None,
    Command.SITES: None,
    Command.LOGINS: None,
    Command.MANUAL: None,
    Command.KEYS: None,
    Command.ABOUT: None,
}


def until(condition, then_seconds=0.3):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "the window never got there"
        QApplication.processEvents()
        time.sleep(0.01)
    deadline = time.monotonic() + then_seconds
    while time.monotonic() < deadline:
        QApplication.processEvents()
        time.sleep(0.01)
    return result


def settle():
    until(lambda: True)


def dialog_of(window):
    return until(lambda: next((dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()), None))


def press_default(dialog):
    next(button for button in dialog.findChildren(QPushButton) if button.isDefault()).click()


def copy(window, name, **options):
    left, right = (pane.location for pane in window.panes)
    job = window.bridge.engine.submit(Request(Action.COPY, left.site, (left.child(name).path,), right, **options))
    return until(lambda: window.jobs.rows.get(job.result()))


def dialogs(window):
    """Yields the name of each screen, and the widget that shows it. So do the other tours."""
    for command, selected in DIALOGS.items():
        window.panes[0].table.reset_view(selected)
        window.commands[command].trigger()
        dialog = dialog_of(window)
        yield command.name.lower(), dialog
        dialog.reject()
    window.commands[Command.SETTINGS].trigger()
    dialog = dialog_of(window)
    for number, section in enumerate(dialog.sections):
        dialog.titles.setCurrentRow(number)
        settle()
        yield f"settings, {section.title}", dialog
    dialog.reject()
    window.commands[Command.COMPARE].trigger()
    yield "how to compare", dialog_of(window)
    press_default(dialog_of(window))
    dialog = dialog_of(window)
    dialog.resize(1000, 520)
    settle()
    yield "compare", dialog
    dialog.reject()
    until(lambda: not window.jobs.statuses[0].state.active)
    window.jobs.clear_finished()


def transfers(window):
    for pane in window.panes:
        window.sidebar.areas.look(pane.site, asked=True)
    until(lambda: len(window.sidebar.areas.of_site) == 2)
    window.panes[0].table.reset_view(b"run42")
    done = copy(window, b"analysis")
    until(lambda: not done.status.state.active)
    row = copy(window, b"run42", pace=Pace(limit=20_000_000))
    until(lambda: row.status.progress.fraction > 0.4, 0.1)
    yield "window", window
    window.jobs.select(row.status.id)
    settle()
    yield "details", window
    window.jobs.select(None)
    window.bridge.engine.cancel(row.status.id).result()
    for number in (*range(1, window.tabs.count()), 0):
        window.tabs.setCurrentIndex(number)
        settle()
        yield f"tab {window.tabs.tabText(number)}", window
    window.jobs.clear_finished()

    window.pretend_vpn.box.setCurrentText("Lakeside only")
    row = copy(window, b"run42")
    yield "plan of a hop", dialog_of(window)
    press_default(dialog_of(window))
    until(lambda: window.banner.picture.isVisible() and row.status.hop.asks_for_switch)
    yield "hop", window
    window.pretend_vpn.box.setCurrentIndex(0)
    until(lambda: not row.status.state.active)
    window.panes[1].chooser.other_wanted.emit()
    settle()
    yield "connecting", window


def wizard(window):
    window.commands[Command.MIGRATE].trigger()
    wizard = window.stage.wizard
    until(wizard.isEnabled)
    for box in (wizard.page.old, wizard.page.new):
        box.activated.emit(0)
        settle()
    yield "migrate, accounts", window
    for name in ("migrate", "migrate, places", "migrate, route", "migrate, run"):
        until(wizard.next_button.isEnabled, 0)
        wizard.next_button.click()
        settle()
        until(lambda: wizard.guide.plan.parts and not wizard.guide.busy)
        yield name, window


TOURS = dialogs, transfers, wizard
