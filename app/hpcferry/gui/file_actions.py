"""Copies, moves, pastes and renames files and makes folders: asks the user where needed, then calls the engine."""

import dataclasses
from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QLineEdit

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.dialogs.direct import third_site_dialog
from hpcferry.gui.panes.clipboard import FileClipboard
from hpcferry.gui.panes.dragged_files import DraggedFiles
from hpcferry.gui.panes.pane import Pane
from hpcferry.gui.routine.filters import FilterChooser
from hpcferry.gui.tools.opening import ask_where_to_download
from hpcferry.gui.undo import UndoSteps, rename_step
from hpcferry.gui.widgets import HintLabel, place_label
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location, site_label
from hpcferry.model.files.trash import Renamed
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.jobs.saved import usual_policy
from hpcferry.model.sites.s3 import BUCKET_NAME_ADVICE
from hpcferry.model.text import as_edited, items_text, shown


class FileActions:
    def __init__(self, bridge: Bridge, panes: tuple[Pane, Pane], filters: FilterChooser, undo: UndoSteps) -> None:
        self._bridge = bridge
        self._engine = bridge.engine
        self._panes = panes
        self._filters = filters
        self._undo = undo
        self.clipboard = FileClipboard()

    def submit(self, request: Request) -> None:
        request = dataclasses.replace(request, filter_sets=self._filters.names)
        self._bridge.when(self._engine.submit(request), lambda _: self._bridge.job_started.emit())

    def transfer(
        self, action: Action, files: DraggedFiles, folder: Location, route: Route = Route.AUTO, via: str = ""
    ) -> None:
        def start(_: object = None) -> None:
            request = Request(
                action, files.site, files.paths, folder, route=route, via=via
            ).with_folders_if_names_clash()
            self.submit(dataclasses.replace(request, offer_update=True, offer_route=True))
            if self.clipboard.contents() == (Action.MOVE, files) and action is Action.MOVE:
                self.clipboard.release()  # what was cut can be pasted only once

        if action is Action.COPY:
            start()
            return
        what = items_text([paths.basename(path) for path in files.paths])
        dialog = DecisionDialog(
            self._panes[0].window(), "Move", f"Move {what} to {site_label(folder.site)}?", "file-move-outline"
        )
        dialog.body.addWidget(place_label(f"into {folder}"))
        dialog.say(
            "Each file is copied, and its copy is verified by checksum. "
            "Only then is the original permanently deleted from "
            f"{site_label(files.site)}."
        )
        dialog.add_choice("&Move", lambda: True, default=True)
        dialog.add_cancel()
        dialog.ask(start)

    def copy_to_pane(self, pane: Pane, files: DraggedFiles) -> None:
        if not (folder := pane.location):
            pane.messages.show_warning("First open the folder that should receive the files in this pane.")
        elif not files.can_go_to(folder):
            pane.messages.show_warning(
                "Files cannot be copied to where they are, or into themselves. Open another folder."
            )
        else:
            pane.messages.hide()
            self.transfer(Action.COPY, files, folder)

    def keep_up_to_date(self, files: DraggedFiles, folder: Location) -> None:
        policy = usual_policy(Action.SYNC, watch=True)
        self.submit(Request(Action.SYNC, files.site, files.paths, folder, on_conflict=policy, preview=True, watch=True))

    def transfer_by_third_site(
        self, action: Action, files: DraggedFiles, folder: Location, third_sites: Sequence[str]
    ) -> None:
        what = items_text([paths.basename(path) for path in files.paths])
        heading = f"{action.value.capitalize()} {what} to {folder.site} by way of a third site"
        dialog = third_site_dialog(self._panes[0].window(), heading, third_sites, is_move=action is Action.MOVE)
        dialog.ask(lambda via: self.transfer(action, files, folder, Route.DIRECT, str(via)))

    def download(self, files: DraggedFiles) -> None:
        ask_where_to_download(self._panes[0].window(), files, lambda folder: self.transfer(Action.COPY, files, folder))

    def put_on_clipboard(self, pane: Pane, action: Action) -> None:
        if files := pane.table.dragged_files:
            self.clipboard.put(action, files)
            what = items_text([paths.basename(path) for path in files.paths])
            pane.show_briefly(f"Paste in another folder to {action.value} {what}.")

    def paste(self, pane: Pane) -> None:
        if not (folder := pane.location):
            return
        if not (contents := self.clipboard.contents()):
            pane.messages.show_warning("There are no files on the clipboard. Copy or cut some first.")
        elif not contents[1].can_go_to(folder):
            pane.messages.show_warning(
                "Files cannot be pasted where they are, or into themselves. Open another folder."
            )
        else:
            pane.messages.hide()
            self.transfer(*contents, folder)

    def new_folder(self, pane: Pane) -> None:
        def make(text: object) -> None:
            assert folder
            pane.messages.hide()
            name = as_edited(str(text), b"")
            work = self._engine.changes.make_folder(folder, name)
            new = folder.child(name)
            self._bridge.when(work, lambda _: self._refresh(new), self._on_failure(pane))

        if (folder := pane.location) and pane.shows_buckets:
            dialog = _name_dialog(
                pane, "New bucket", f"New bucket at {folder.site}", "database-plus-outline", "", "Create"
            )
            dialog.body.addWidget(HintLabel(BUCKET_NAME_ADVICE))
            dialog.ask(make)
        elif folder:
            dialog = _name_dialog(pane, "New folder", "Name the new folder", "folder-plus-outline", "", "Create")
            dialog.body.insertWidget(1, place_label(f"in {folder}"))
            dialog.ask(make)

    def rename(self, pane: Pane) -> None:
        if not (folder := pane.location) or len(selected := pane.table.selected) != 1 or pane.explains_unreadable():
            return
        old = selected[0].name

        def apply(text: object) -> None:
            if (new := as_edited(str(text), old)) != old:
                pane.messages.hide()
                self._bridge.when(self._engine.changes.rename(folder, old, new), done, self._on_failure(pane))

        def done(renamed: Renamed) -> None:
            self._refresh(folder.child(renamed.new))
            self._undo.add_and_offer(rename_step(renamed), pane, f"Renamed “{shown(old)}” to “{shown(renamed.new)}”.")

        _name_dialog(pane, "Rename", f"Rename “{shown(old)}”", "pencil-outline", shown(old), "Rename").ask(apply)

    def _refresh(self, select: Location | None) -> None:
        for pane in self._panes:
            pane.refresh_and_select(select)

    def _on_failure(self, pane: Pane) -> Callable[[FerryError], None]:
        def failed(error: FerryError) -> None:
            pane.messages.show_error(error)
            self._refresh(None)

        return failed


def _name_dialog(pane: Pane, title: str, heading: str, icon: str, name: str, verb: str) -> DecisionDialog:
    dialog = DecisionDialog(pane, title, heading, icon)
    field = QLineEdit(name)
    field.setAccessibleName("Name")
    dialog.body.addWidget(field)
    field.setFocus()
    field.setSelection(0, name.rfind(".") if "." in name[1:] else len(name))
    button = dialog.add_choice(verb, lambda: name if field.text() == name else field.text().strip(), default=True)
    button.setEnabled(bool(name))
    field.textChanged.connect(lambda text: button.setEnabled(bool(text.strip())))
    dialog.add_cancel()
    return dialog
