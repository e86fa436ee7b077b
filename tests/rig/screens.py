"""A tour through the window's screens, on the demo's centers."""

import dataclasses
import sys
import tempfile
import time
from pathlib import Path

from PySide6.QtWidgets import QApplication, QDialog, QLabel, QPushButton, QTabWidget

from hpcferry.gui.commands import Command
from hpcferry.gui.program.failures import ErrorReporter
from hpcferry.gui.routine.job_menu import save
from hpcferry.gui.sites.import_dialog import ImportDialog
from hpcferry.model.events import Asked, Withdrawn
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.faster_route import Basis, DirectPath, DirectRate, FasterRoute
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.sites.remotes import FoundRemotes, Remote, RemoteState, Tool
from hpcferry.model.sites.s3 import S3Site
from hpcferry.model.sites.ssh import SshSite
from tests.rig.questions import example_questions
from tests.rig.trees import MIB, noise, write

# Each command that opens a dialog, with the name that must be selected for it.
DIALOGS = {
    Command.COPY_WITH_OPTIONS: b"run42",
    Command.MOVE: b"run42",
    Command.MOVE_BY_THIRD_SITE: b"run42",
    Command.DOWNLOAD: b"run42",
    Command.VIEW: b"README.txt",
    Command.EDIT: b"README.txt",
    Command.DELETE: b"run42",
    Command.PERMISSIONS: b"run42",
    Command.NEW_FOLDER: None,
    Command.RENAME: b"run42",
    Command.DELETE_PERMANENTLY: b"run42",
    Command.FIND: None,
    Command.SPEED_TEST: None,
    Command.TEST: None,
    Command.LOGINS: None,
    Command.MANUAL: None,
    Command.KEYS: None,
    Command.ABOUT: None,
}
MANY_JOBS = 200
LONG_SITE = "national-supercomputing-center-of-the-north"
LONG_NAME = b"simulation_output_with_parameters_0.25deg_1990_2020_ensemble_member_017_restart.nc"
ON_WINDOWS = sys.platform == "win32"
LONG_FOLDER = LONG_NAME[:20] if ON_WINDOWS else LONG_NAME[:-3]  # there, the demo's centers hold only short paths


def until(condition, then_seconds=0.12):
    """Waits for the condition, and then lets the event loop turn a few times, so that layouts and timers catch up."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "the window never got there"
        QApplication.processEvents()
        time.sleep(0.01)
    for _ in range(round(100 * then_seconds)):  # counting turns gives a busy computer more time
        QApplication.processEvents()
        time.sleep(0.01)
    return result


def settle():
    until(lambda: True)


def dialog_of(parent):
    return until(lambda: next((dialog for dialog in parent.findChildren(QDialog) if dialog.isVisible()), None))


def is_working(screen):
    """Whether a label such as "Reading…" is on show."""
    return any(label.isVisible() and label.text().endswith("…") for label in screen.findChildren(QLabel))


def is_idle(window):
    return not any(status.state.active for status in window.lower_panel.jobs.statuses)


def opened(name, parent):
    """Yields the dialog that is about to open, and then closes it."""
    dialog = dialog_of(parent)
    if is_working(dialog):
        until(lambda: not is_working(dialog))
    yield name, dialog
    dialog.reject()


def open_folder(pane, folder):
    pane.navigator.open(folder)
    until(lambda: not pane.navigator.pending_location)


def press_default(dialog):
    next(button for button in dialog.findChildren(QPushButton) if button.isDefault()).click()


def copy(window, name, **options):
    left, right = (pane.location for pane in window.panes)
    job = window.bridge.engine.submit(Request(Action.COPY, left.site, (left.child(name).path,), right, **options))
    return until(lambda: window.lower_panel.jobs.rows.get(job.result()))


def dialogs_of_commands(window, commands):
    for command, selected in commands.items():
        window.panes[0].table.reset_view(selected)
        window.commands[command].trigger()
        yield from opened(command.name.lower().replace("_", " "), window)


def comparison(window):
    window.commands[Command.COMPARE].trigger()
    yield "how to compare", dialog_of(window)
    press_default(dialog_of(window))
    dialog_of(window).resize(1000, 540)
    yield from opened("compare", window)
    until(lambda: is_idle(window))


def dialogs(window):
    """Yields the name of each screen, and the widget that shows it. So do the other tours."""
    yield from dialogs_of_commands(window, DIALOGS)
    window.panes[0].table.reset_view(b"bathymetry.nc")
    window.commands[Command.VIEW].trigger()
    yield from opened("view of a file that is not text", window)
    window.panes[0].table.menu_wanted.emit(window.geometry().center())
    menu = until(QApplication.activePopupWidget)
    yield "right-click menu", menu
    menu.close()
    yield from comparison(window)
    window.lower_panel.jobs.clear_finished()
    left = window.panes[0]
    window.bridge.engine.changes.move_to_trash(left.location, [b"thesis-2019"]).result()
    window.commands[Command.TRASH].trigger()
    yield from opened("trash", window)
    with tempfile.TemporaryDirectory() as folder:  # the demo's centers have no groups
        (Path(folder) / "run42").mkdir()
        open_folder(left, Location.local(folder))
        if not ON_WINDOWS:
            yield from dialogs_of_commands(window, {Command.GROUP: b"run42"})
    ErrorReporter(window, window.bridge).hook(ValueError, ValueError("an example"))
    yield from opened("unexpected error", window)


def settings_and_sites(window):
    window.commands[Command.SETTINGS].trigger()
    dialog = dialog_of(window)
    for number, section in enumerate(dialog.sections):
        dialog.titles.setCurrentRow(number)
        settle()
        yield f"settings, {section.title}", dialog
    dialog.reject()
    window.commands[Command.SITES].trigger()
    dialog = dialog_of(window)
    dialog.form.key_wanted.emit()
    yield from opened("new key", dialog)
    dialog.remove_button.click()
    yield from opened("remove a site", dialog)
    dialog.preset_button.click()
    yield from opened("presets", dialog)
    new = Remote(Tool.RCLONE, "archive", RemoteState.NEW, S3Site("archive", url="https://s3.example.org"))
    other = Remote(Tool.RCLONE, "drive", RemoteState.UNSUPPORTED, remarks=("This type of remote is not supported.",))
    ImportDialog(dialog, FoundRemotes((new, other), has_keyring=True)).open()
    yield from opened("import", dialog)
    for number in range(dialog.form.kind_chooser.count()):
        dialog.form.kind_chooser.setCurrentIndex(number)
        tabs = next(tabs for tabs in dialog.findChildren(QTabWidget) if tabs.isVisible())
        for page in range(tabs.count() - bool(number)):  # the last page is the same for all kinds
            tabs.setCurrentIndex(page)
            settle()
            yield f"sites, {dialog.form.kind_chooser.currentData()}, {tabs.tabText(page)}", dialog
    dialog.hide()


def questions(window, site="lakeside", other="hilltop", name=b"run42"):
    for number, (title, question) in enumerate(example_questions(site, other, name).items(), 1000):
        window.bridge.happened.emit(Asked(number, question))
        yield title, dialog_of(window)
        window.bridge.happened.emit(Withdrawn(number))


def tabs(window):
    tabs = window.lower_panel.tabs
    for number in (*range(1, tabs.count()), 0):
        tabs.setCurrentIndex(number)
        settle()
        yield f"tab {tabs.tabText(number).partition(' (')[0]}", window


def transfers(window):
    lower = window.lower_panel
    for pane in window.panes:
        window.sidebar.areas.look(pane.site, asked=True)
    until(lambda: len(window.sidebar.areas.of_site) == 2)
    window.panes[0].table.reset_view(b"run42")
    done = copy(window, b"analysis")
    until(lambda: not done.status.state.active)
    row = copy(window, b"run42", pace=Pace(limit=20_000_000))
    lower.jobs.select(row.status.id)
    until(lambda: row.status.progress.fraction > 0.4)
    yield "window", window
    running = row.status
    lower.jobs.select(None)
    settle()
    yield "transfers", window
    window.bridge.engine.set_pace(row.status.id, limit=100_000).result()  # the next screens need a running job
    window.close()
    yield from opened("closing", window)
    row.more_button.click()
    yield "menu of a running job", until(QApplication.activePopupWidget)
    row.menu.close()
    row.menu.actions()[-1].trigger()
    yield from opened("speed limit of a job", window)
    window.bridge.engine.cancel(row.status.id).result()
    until(lambda: not row.status.state.active)
    offer = FasterRoute(DirectPath("lakeside", "hilltop"), DirectRate(50e6, Basis.ASSUMPTION), 18_000, 2100)
    while not row.offer.isVisible():  # reading the journal takes this made-up offer away again
        row.show_status(dataclasses.replace(running, faster_route=offer))
        settle()
    yield "offer of a faster route", window
    save(window, window.bridge, done.status.request)
    yield "save a job", dialog_of(window)
    press_default(dialog_of(window))
    until(lambda: lower.saved.table.rows)
    yield from tabs(window)
    lower.jobs.clear_finished()
    for name, options in ((b"analysis", {}), (b"run41", {"excludes": ("*.nc",), "on_conflict": OnConflict.SKIP})):
        row = copy(window, name, **options)
        until(lambda row=row: not row.status.state.active)
    yield "results", window
    row.left_out_button.click()
    yield from opened("left out", window)
    lower.jobs.clear_finished()

    window.pretend_vpn.box.setCurrentText("Lakeside only")
    row = copy(window, b"run42", on_conflict=OnConflict.OVERWRITE)
    press_default(dialog_of(window))
    until(lambda: lower.banner.picture.isVisible() and row.status.hop.asks_for_switch)
    yield "hop", window
    window.pretend_vpn.box.setCurrentIndex(0)
    window.bridge.engine.cancel(row.status.id).result()
    until(lambda: not row.status.state.active)
    lower.jobs.clear_finished()
    window.panes[1].chooser.other_wanted.emit()
    until(lambda: not lower.jobs.rows)
    yield "connecting", window


def login_requests(window):
    agent = window.lower_panel.agent
    if not ON_WINDOWS:
        agent.keys.terminal_button.click()
        yield from opened("terminal logins", window)
    window.bridge.engine.rehearse_login("lakeside", "hilltop", "run42")
    card = until(lambda: next(iter(agent.requests.values()), None))
    until(card.mine.isEnabled)
    yield "login request", window
    card.deny_button.click()
    until(lambda: agent.alarms)
    yield "login warning", window


def crowd(window):
    """Repeats the screens that show names, with long names, 30 sites and 200 jobs."""
    for name, screen in _crowded_screens(window):
        yield f"crowded, {name}", screen


def _crowded_screens(window):
    engine, lower, (left, right) = window.bridge.engine, window.lower_panel, window.panes
    site, other = f"{LONG_SITE}-1", f"{LONG_SITE}-2"
    for number in range(1, 28):
        name = f"{LONG_SITE}-{number}" if number < 6 else f"center-{number}"
        engine.save_site(SshSite(name, host="hilltop" if number == 2 else "lakeside")).result()
    window.directory.reload()
    for pane, name in ((left, site), (right, other)):
        open_folder(pane, Location(name, b"~"))
        for _ in range(2):
            engine.changes.make_folder(pane.location, LONG_FOLDER).result()
            open_folder(pane, pane.location.child(LONG_FOLDER))
    with tempfile.TemporaryDirectory() as folder:
        file = write(Path(folder) / LONG_NAME.decode(), noise(8 * MIB))
        engine.submit(Request(Action.COPY, None, (Location.local(file).path,), left.location))
        sources = (Location.local(write(Path(folder) / "notes.txt")).path,)
        for number in range(2, MANY_JOBS - 2):
            engine.submit(Request(Action.COPY, None, sources, Location.local(Path(folder) / str(number))))
            if number % 10 == 0 or number == MANY_JOBS - 3:
                until(lambda number=number: number in lower.jobs.rows and is_idle(window), 0)
    left.navigator.refresh(LONG_NAME)
    until(lambda: left.table.selected)
    failed = copy(window, LONG_NAME + b".missing")
    until(lambda: not failed.status.state.active)
    failed.failures_button.click()
    yield from opened("failed files", window)
    commands = Command.COPY_WITH_OPTIONS, Command.MOVE, Command.RENAME, Command.DELETE, Command.FIND, Command.SITES
    yield from dialogs_of_commands(window, dict.fromkeys((*commands, Command.NEW_FOLDER, Command.TEST), LONG_NAME))
    yield from comparison(window)
    row = copy(window, LONG_NAME, pace=Pace(limit=20_000))
    lower.jobs.poll()
    left.open_path(LONG_NAME + b".missing")
    until(left.messages.isVisible)
    yield "window", window
    left.messages.hide()
    lower.jobs.select(row.status.id)
    until(lambda: lower.transfers.details.table.rows)
    yield "details", window
    engine.cancel(row.status.id).result()
    lower.jobs.select(None)
    lower.tabs.setCurrentWidget(lower.history)
    right.chooser.other_wanted.emit()
    until(lambda: lower.history.table.rows)
    yield "history and connecting", window
    yield from questions(window, site, other, LONG_NAME)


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


TOURS = dialogs, settings_and_sites, questions, transfers, login_requests, wizard, crowd
