"""Asks before a deletion, says how much would go and whether it can be undone, and then calls the engine."""

from collections.abc import Sequence
from concurrent.futures import Future

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.panes.pane import Pane
from hpcferry.gui.undo import Step, UndoSteps, trash_step
from hpcferry.gui.widgets import HintLabel, bold
from hpcferry.model.errors import FerryError, Refused
from hpcferry.model.files.locations import Location, site_label
from hpcferry.model.files.search import Totals
from hpcferry.model.files.trash import QUOTA_NOTE, Disposal, DisposalChoice, Trashed, amount_text
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import counted, items_text, shown

_MOST_NAMES_SHOWN = 8
_IN_SYSTEM_TRASH = "To get files back from the trash of this computer, use your file manager."
_IN_TRASH_OF_SITE = "To get files back, use Undo, or Go > Open the trash of this site."


def may_have_trash(pane: Pane) -> bool:
    """This computer and SSH sites can have a trash. Whether it can be used is found out before each deletion."""
    return pane.saved_site is None or isinstance(pane.saved_site, SshSite)


class Deleting:
    def __init__(self, bridge: Bridge, panes: tuple[Pane, Pane], undo: UndoSteps) -> None:
        self._bridge = bridge
        self._changes = bridge.engine.changes
        self._panes = panes
        self._undo = undo

    def delete(self, pane: Pane, *, permanently: bool = False) -> None:
        if not (folder := pane.location) or not pane.table.selected or pane.explains_unreadable():
            return
        names = [entry.name for entry in pane.table.selected]
        are_buckets = pane.shows_buckets

        def ask(choice: DisposalChoice) -> None:
            if permanently or choice.disposal is Disposal.PERMANENT:
                self._ask_to_delete_permanently(pane, folder, names, choice.why_permanent, are_buckets=are_buckets)
            else:
                self._ask_to_trash(pane, folder, names)

        self._bridge.when(self._changes.disposal_for(folder, names), ask, pane.messages.show_error)

    def _ask_to_trash(self, pane: Pane, folder: Location, names: list[bytes]) -> None:
        def start(_: object) -> None:
            pane.messages.hide()
            pane.show_activity(f"Moving {items_text(names)} to the trash…")
            work = self._changes.move_to_trash(folder, names)
            self._bridge.when(
                work, lambda trashed: self._trashed(pane, folder, names, trashed), lambda error: self._end(pane, error)
            )

        where = f" at {folder.site}" if folder.site else ""
        dialog = DecisionDialog(
            pane, "Move to trash", f"Move {items_text(names)} to the trash{where}?", "delete-outline", page="trash.md"
        )
        self._describe(dialog, folder, names)
        hint = f"{_IN_TRASH_OF_SITE} {QUOTA_NOTE}" if folder.site else _IN_SYSTEM_TRASH
        dialog.body.addWidget(HintLabel(hint))
        dialog.add_choice("Move to &trash", lambda: True, default=True)
        dialog.add_cancel()
        dialog.ask(start)

    def _trashed(self, pane: Pane, folder: Location, names: list[bytes], trashed: Trashed) -> None:
        self._end(pane, None)
        if trashed.items:
            text = f"Moved {items_text(trashed.names)} to the trash, which counts against your quota."
            self._undo.add_and_offer(trash_step(trashed.items), pane, text)
        elif trashed.names:
            self._undo.add(Step("", why_final=_IN_SYSTEM_TRASH))
        if trashed.failure:
            moved = set(trashed.names)
            rest = [name for name in names if name not in moved]
            remedy = "Delete permanently…", lambda: self._ask_to_delete_permanently(pane, folder, rest, "")
            can_help = isinstance(trashed.failure, Refused) or not folder.site
            pane.messages.show_error(trashed.failure, remedy if can_help else None)

    def _ask_to_delete_permanently(
        self, pane: Pane, folder: Location, names: list[bytes], why: str, *, are_buckets: bool = False
    ) -> None:
        what = items_text(names)
        if are_buckets:
            what = f"the bucket {what}" if len(names) == 1 else counted(len(names), "bucket")

        def start(_: object) -> None:
            pane.messages.hide()
            pane.show_activity(f"Deleting {what}…")
            self._undo.forget([folder.child(name) for name in names])  # a trash may lie inside
            self._undo.add(Step("", why_final=f"Deleting {what} was permanent, and cannot be undone."))
            self._bridge.when(self._changes.delete_permanently(folder, names), end, end)

        def end(error: FerryError | None) -> None:
            self._end(pane, error)

        heading = f"Delete {what} from {site_label(folder.site)} permanently?"
        dialog = DecisionDialog(pane, "Delete", heading, "delete-alert-outline", look.bad, page="trash.md")
        self._describe(dialog, folder, names)
        dialog.say(f"{why} This cannot be undone.".strip())
        dialog.add_choice("&Delete permanently", lambda: True)
        dialog.add_cancel(default=True)
        dialog.ask(start)

    def _describe(self, dialog: DecisionDialog, folder: Location, names: Sequence[bytes]) -> None:
        if len(names) > 1:
            more = ", …" if len(names) > _MOST_NAMES_SHOWN else ""
            dialog.say(", ".join(map(shown, names[:_MOST_NAMES_SHOWN])) + more)
        show_amount(dialog, self._bridge, self._changes.count(folder, names))

    def _end(self, pane: Pane, error: FerryError | None) -> None:
        pane.show_activity("")
        if error:
            pane.messages.show_error(error)
        for each_pane in self._panes:
            each_pane.navigator.auto_refresh()


def show_amount(dialog: DecisionDialog, bridge: Bridge, counting: Future[Totals]) -> None:
    """Adds a line with the number of files and bytes. The user need not wait for it, because counting can take long."""
    line = dialog.say("Counting the files…")
    line.setFont(bold(dialog.font()))

    def show(text: str) -> None:
        line.setText(text)
        dialog.resize(dialog.width(), max(dialog.height(), dialog.heightForWidth(dialog.width())))

    bridge.when(
        counting,
        lambda totals: show(f"In all: {amount_text(totals)}"),
        lambda error: show(f"The files could not be counted. {error.message}"),
        owner=dialog,
    )
    dialog.finished.connect(lambda: counting.cancel())
