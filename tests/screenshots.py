"""Regenerates the manual's screenshots from the demo. Usage: python -m tests.screenshots [FOLDER]"""

import contextlib
import os
import sys
import time
from pathlib import Path

from PySide6.QtWidgets import QApplication, QPushButton

from hpcferry.demo.centers import practice_centers
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.commands import Command
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.window import Window
from hpcferry.model.jobs.pace import Pace
from hpcferry.model.jobs.request import Action, Request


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


def dialog_of(window):
    return until(lambda: next((dialog for dialog in window.findChildren(DecisionDialog) if dialog.isVisible()), None))


def press_default(dialog):
    next(button for button in dialog.findChildren(QPushButton) if button.isDefault()).click()


def copy(window, name, **options):
    left, right = (pane.location for pane in window.panes)
    job = window.bridge.engine.submit(Request(Action.COPY, left.site, (left.child(name).path,), right, **options))
    return until(lambda: window.jobs.rows.get(job.result()))


def scenes(window):
    """Yields the name of each screenshot, and the widget to capture for it."""
    until(lambda: all(pane.location for pane in window.panes))
    window.commands[Command.COMPARE].trigger()
    press_default(dialog_of(window))
    dialog = dialog_of(window)
    dialog.resize(1000, 520)
    until(lambda: True)
    yield "compare", dialog
    dialog.reject()
    until(lambda: not window.jobs.statuses[0].state.active)
    window.jobs.clear_finished()

    done = copy(window, b"analysis")
    row = copy(window, b"run42", pace=Pace(limit=20_000_000))
    until(lambda: row.status.progress.fraction > 0.5 and not done.status.state.active, 0)
    yield "window", window
    window.bridge.engine.cancel(row.status.id).result()
    window.jobs.clear_finished()

    window.pretend_vpn.box.setCurrentText("Lakeside only")
    row = copy(window, b"run42")
    press_default(dialog_of(window))
    until(lambda: window.banner.picture.isVisible() and row.status.hop.asks_for_switch)
    yield "hop", window
    window.pretend_vpn.box.setCurrentIndex(0)
    until(lambda: not row.status.state.active)

    window.commands[Command.MIGRATE].trigger()
    wizard = window.stage.wizard
    until(wizard.isEnabled)
    for box in (wizard.page.old, wizard.page.new):
        box.activated.emit(0)
        until(lambda: True)
    wizard.next_button.click()
    until(lambda: wizard.guide.plan.parts and not wizard.guide.busy)
    yield "migrate", window


def main(folder):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    _app = QApplication([])
    with practice_centers() as demo, contextlib.closing(Bridge(demo.ssh_config, demo.home)) as bridge:
        window = Window(bridge, {}, demo.start, demo=demo.networks)
        window.resize(1200, 660)
        window.show()
        for name, widget in scenes(window):
            assert widget.grab().save(str(folder / f"{name}.png"))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs/images")
