"""A tour through all pages and dialogs of the migration wizard, on the demo's centers."""

import datetime

from PySide6.QtWidgets import QPushButton

from hpcferry.gui.commands import Command
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.survey import Hint
from tests.rig.screens import dialog_of, settle, until
from tests.rig.trees import LONG_AGO, write


def _click(screen, text):
    buttons = [button for button in screen.findChildren(QPushButton) if button.isVisible()]
    next(button for button in buttons if text in button.text().replace("&", "")).click()


def migration_tour(window, old_disk, new_disk, sites=("lakeside", "hilltop"), project="buoys"):
    """Yields the name of each screen, and the widget that shows it.

    The disks are the folders that hold the files of the two sites. `project` names a second area to copy.
    """
    for name in ("2025/drift.csv", "2026/drift.csv", "notes.txt"):
        write(old_disk / "projects" / project / name)
    write(old_disk / "pool/era5/wind.nc")
    (old_disk / "projects" / project / "era5").symlink_to("../../pool/era5")
    window.commands[Command.MIGRATE].trigger()
    wizard = window.stage.wizard
    guide = wizard.guide

    def wait():
        settle()
        until(lambda: not guide.busy)

    def press(button):
        until(button.isEnabled, 0)
        button.click()
        wait()

    def look_into(name, button_text):
        _click(wizard, button_text)
        dialog = dialog_of(window)
        yield name, dialog
        dialog.reject()

    until(wizard.isEnabled)
    yield "accounts, empty", window
    yield from look_into("add a site", "Add a site")
    for box, site in zip((wizard.page.old, wizard.page.new), sites, strict=True):
        box.activated.emit(box.findData(site))
        settle()
    wizard.page.closes.field.setText(str(datetime.date.today() + datetime.timedelta(days=60)))
    wizard.page.closes.field.editingFinished.emit()
    settle()
    yield "accounts", window

    press(wizard.next_button)
    yield from look_into("add a folder", "Add a folder")
    guide.engine.add_folder(Location(sites[0], f"/projects/{project}".encode())).result()
    settle()
    wizard.page.enter()
    wait()
    press(wizard.page.offers[Hint.ENVIRONMENT])
    yield "survey", window
    yield from look_into("links", "Review links")
    for name in ("places", "route", "run, ready"):
        press(wizard.next_button)
        yield name, window
    wizard.page.button.click()
    until(lambda: guide.progress.runs or any(job.progress.bytes_done for job in guide.jobs.values()), 0.2)
    yield "run, copying", window
    wait()
    yield "run, finished", window

    (old_disk / "projects" / project / "2025/drift.csv").unlink()
    press(wizard.page.button)
    yield "run, files gone", window
    (copy,) = new_disk.rglob("notes.txt")
    write(copy, b"edited at the new center", mtime=LONG_AGO + 60)
    press(wizard.next_button)
    yield "proof, not checked", window
    press(wizard.page.button)
    yield "proof, not safe", window
    yield from look_into("empty folders", "Review empty")
    yield from look_into("changed copies", "Review changed")
    for review, answer in (("losses", "Confirm"), ("copies", "Confirm"), ("links", "Copy none")):
        getattr(wizard.page, f"{review}_button").click()
        dialog = dialog_of(window)
        _click(dialog, answer)
        if dialog.isVisible():
            dialog.reject()
        settle()
    until(lambda: guide.progress.verdict.safe)
    yield "proof, safe", window
    yield from look_into("new migration", "New migration")
