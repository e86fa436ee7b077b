"""The renames and deletions of this window, and undoing them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from PySide6.QtCore import QObject, Signal

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.panes.pane import Pane
from hpcferry.gui.widgets import breakable
from hpcferry.model.errors import ConnectError, FerryError
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.files.trash import Renamed, Restored, TrashItem
from hpcferry.model.text import items_text, shown


@dataclass(frozen=True, eq=False)
class Step:
    """A change that the user has made. A final change is a step too, so that Undo never skips it without a word."""

    title: str  # follows the word "Undo"; empty for a final step
    renamed: Renamed | None = None
    items: tuple[TrashItem, ...] = ()
    why_final: str = ""


def rename_step(renamed: Renamed) -> Step:
    return Step(f"renaming “{shown(renamed.old)}”", renamed=renamed)


def trash_step(items: tuple[TrashItem, ...]) -> Step:
    return Step(f"deleting {items_text([item.name for item in items])}", items=items)


class UndoSteps(QObject):
    changed = Signal()

    def __init__(self, bridge: Bridge, panes: tuple[Pane, Pane]) -> None:
        super().__init__()
        self._bridge = bridge
        self._panes = panes
        self._steps: list[Step] = []
        self._is_busy = False
        self._offers: dict[Pane, tuple[Step, str]] = {}  # the last message with an Undo button in each pane

    @property
    def next_step(self) -> Step | None:
        return self._steps[-1] if self._steps and not self._is_busy else None

    def add(self, step: Step) -> None:
        self._steps.append(step)
        self.changed.emit()

    def add_and_offer(self, step: Step, pane: Pane, text: str) -> None:
        self.add(step)
        self._offers[pane] = step, text
        pane.messages.show_success(text, ("Undo", lambda: self.undo(pane, step)))

    def _withdraw_offer(self, step: Step) -> None:
        for pane, (offered, text) in self._offers.items():
            if offered is step and pane.messages.message.text() == breakable(text):
                pane.messages.hide()

    def forget(self, gone: Collection[Location]) -> None:
        """Stops offering to restore the items of a trash that lay at or below these places."""
        places = set(gone)

        def is_kept(item: TrashItem) -> bool:
            return places.isdisjoint(Location(item.place.site, path) for path in paths.lineage(item.place.path))

        for index, step in reversed(list(enumerate(self._steps))):
            kept = tuple(filter(is_kept, step.items))
            if len(kept) < len(step.items):
                self._withdraw_offer(step)
                self._steps[index : index + 1] = [trash_step(kept)] if kept else []
        self.changed.emit()

    def undo(self, pane: Pane, step: Step | None = None) -> None:
        """Undoes `step`, or else the last step. The result is shown in `pane`."""
        if not (step := step or self.next_step) or step not in self._steps:
            return
        self._steps.remove(step)
        self._withdraw_offer(step)
        changes = self._bridge.engine.changes
        failed = self._on_failure(pane, step)
        if renamed := step.renamed:
            text = f"“{shown(renamed.new)}” is named “{shown(renamed.old)}” again."
            old_place = renamed.folder.child(renamed.old)
            self._bridge.when(changes.undo_rename(renamed), lambda _: self._succeeded(pane, text, old_place), failed)
        elif step.items:
            restoring = changes.restore(step.items[0].place.site, step.items)
            self._bridge.when(restoring, lambda restored: self._restored(pane, step, restored), failed)
        else:
            pane.messages.show_warning(step.why_final)
        self._is_busy = not step.why_final
        pane.show_activity("Undoing…" if self._is_busy else "")
        self.changed.emit()

    def _restored(self, pane: Pane, step: Step, restored: Restored) -> None:
        if restored.failure:
            back = {item for item, _ in restored.places}
            rest = replace(step, items=tuple(item for item in step.items if item not in back))
            self._on_failure(pane, rest)(restored.failure)
        else:
            self._succeeded(pane, restored.text, restored.places[0][1])

    def _on_failure(self, pane: Pane, step: Step) -> Callable[[FerryError], None]:
        def failed(error: FerryError) -> None:
            if isinstance(error, ConnectError):  # it may work once the site answers again
                self._steps.append(step)
            pane.messages.show_error(error)
            self._finish(pane, None)

        return failed

    def _succeeded(self, pane: Pane, text: str, place: Location) -> None:
        pane.messages.show_success(text)
        self._finish(pane, place)

    def _finish(self, pane: Pane, select: Location | None) -> None:
        self._is_busy = False
        pane.show_activity("")
        for each_pane in self._panes:
            each_pane.refresh_and_select(select)
        self.changed.emit()
