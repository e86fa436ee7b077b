"""The menu for a job that has ended: run it again, save it, or verify its copy."""

import dataclasses

from PySide6.QtWidgets import QMenu, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.routine.save_dialog import ask_to_save
from hpcferry.model.jobs.request import Action, Request
from hpcferry.model.jobs.saved import SavedJob


def run_again(bridge: Bridge, request: Request) -> None:
    """Submits the request again. A sync first shows its preview, where the user must choose again whether to delete."""
    action = Action.COMPARE if request.action is Action.SYNC and not request.watch else request.action
    again = dataclasses.replace(
        request.as_typed(),
        action=action,
        preview=action is Action.COMPARE or request.watch,
        saved_as="",
        delete_extras=False,
        offer_route=not request.watch,
        unattended=False,
    )
    bridge.when(bridge.engine.submit(again))


def save(parent: QWidget, bridge: Bridge, request: Request) -> None:
    ask_to_save(parent.window(), bridge, SavedJob(request.title[:100].strip(), request), is_new=True)


def can_repeat(request: Request) -> bool:
    return request.action is not Action.MOVE


def fill_menu(menu: QMenu, bridge: Bridge, job: int, request: Request) -> None:
    menu.clear()
    menu.addAction("Run &again", lambda: run_again(bridge, request)).setEnabled(can_repeat(request))
    menu.addAction("&Save as a job…", lambda: save(menu.parentWidget() or menu, bridge, request))
    menu.addAction("&Verify the copy", lambda: bridge.when(bridge.engine.verify(job))).setEnabled(can_repeat(request))
