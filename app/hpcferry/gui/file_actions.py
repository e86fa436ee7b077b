"""Copies, moves, renames and deletes files and makes folders: asks the user where needed, then calls the engine."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import Future

from PySide6.QtWidgets import QLineEdit

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.dialogs.direct import third_site_dialog
from hpcferry.gui.panes.dragged_files import DraggedFiles
from hpcferry.gui.panes.pane import Pane
from hpcferry.gui.routine.filters import FilterChooser
from hpcferry.gui.widgets import HintLabel, breakable
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind, Unreadable
from hpcferry.model.files.locations import Location, site_label
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.sites.s3 import BUCKET_NAME_ADVICE
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.webdav import WebDavSite
from hpcferry.model.text import as_edited, counted, items_text, shown


class FileActions:
    def __init__(self, bridge: Bridge, panes: tuple[Pane, Pane], filters: FilterChooser) -> None:
        self._bridge = bridge
        self._engine = bridge.engine
        self._panes = panes
        self._filters = filters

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

        if action is Action.COPY:
            start()
            return
        what = items_text([paths.basename(path) for path in files.paths])
        dialog = DecisionDialog(self._panes[0].window(), "Move", f"Move {what} to {folder}?", "file-move-outline")
        dialog.say(f"Each file is deleted from {site_label(files.site)} once its copy is verified by checksum.")
        dialog.add_choice("&Move", lambda: True, default=True)
        dialog.add_cancel()
        dialog.ask(start)

    def transfer_by_third_site(
        self, action: Action, files: DraggedFiles, folder: Location, third_sites: Sequence[str]
    ) -> None:
        what = items_text([paths.basename(path) for path in files.paths])
        heading = f"{action.value.capitalize()} {what} to {folder.site} by way of a third site"
        dialog = third_site_dialog(self._panes[0].window(), heading, third_sites)
        dialog.ask(lambda via: self.transfer(action, files, folder, Route.DIRECT, str(via)))

    def new_folder(self, pane: Pane) -> None:
        def make(text: object) -> None:
            assert folder
            name = as_edited(str(text), b"")
            self._track(self._engine.make_folder(folder, name), pane, folder, name)

        if (folder := pane.location) and pane.shows_buckets:
            dialog = _name_dialog(
                pane, "New bucket", f"New bucket at {folder.site}", "database-plus-outline", "", "Create"
            )
            dialog.body.addWidget(HintLabel(BUCKET_NAME_ADVICE))
            dialog.ask(make)
        elif folder:
            _name_dialog(pane, "New folder", f"New folder in {folder}", "folder-plus-outline", "", "Create").ask(make)

    def rename(self, pane: Pane) -> None:
        if not (folder := pane.location) or len(selected := pane.table.selected) != 1 or _explains_unreadable(pane):
            return
        old = selected[0].name

        def apply(text: object) -> None:
            if (new := as_edited(str(text), old)) != old:
                self._track(self._engine.rename(folder, old, new), pane, folder, new)

        _name_dialog(pane, "Rename", f"Rename “{shown(old)}”", "pencil-outline", shown(old), "Rename").ask(apply)

    def delete(self, pane: Pane) -> None:
        if not (folder := pane.location) or not (selected := pane.table.selected) or _explains_unreadable(pane):
            return
        names = [entry.name for entry in selected]
        what = items_text(names)
        if pane.shows_buckets:
            buckets = f"the bucket {what}" if len(names) == 1 else counted(len(names), "bucket")
            dialog = DecisionDialog(
                pane, "Delete", f"Delete {buckets} from {folder.site}?", "delete-alert-outline", look.bad
            )
            dialog.say("A bucket goes with all that is in it. A store has no trash, so this cannot be undone.")
        elif folder.site:
            dialog = DecisionDialog(
                pane, "Delete", f"Delete {what} from {folder.site}?", "delete-alert-outline", look.bad
            )
            has_folders = any(entry.kind is Kind.FOLDER for entry in selected)
            contents = "Folders go with all that is in them. " if has_folders else ""
            dialog.say(f"{contents}{_about_undoing(pane.saved_site)}")
        else:
            dialog = DecisionDialog(pane, "Delete", f"Move {what} to the trash?", "delete-outline")
        if len(names) > 1:
            dialog.say(breakable(", ".join(map(shown, names[:8]))) + (", …" if len(names) > 8 else ""))
        dialog.add_choice("&Delete" if folder.site else "Move to &trash", lambda: True, default=not folder.site)
        dialog.add_cancel(default=bool(folder.site))
        dialog.ask(lambda _: self._track(self._engine.delete(folder, names), pane, folder, None, f"Deleting {what}…"))

    def _track(self, work: Future[None], pane: Pane, folder: Location, select: bytes | None, doing: str = "") -> None:
        """Shows the text `doing` in the pane until `work` ends. Then shows any error and refreshes both panes."""

        def finish(error: FerryError | None) -> None:
            pane.show_activity("")
            if error:
                pane.messages.show_error(error)
            for each_pane in self._panes:
                if each_pane is pane and pane.location == folder and not error:
                    pane.navigator.refresh(select)
                else:
                    each_pane.navigator.auto_refresh()

        pane.messages.hide()
        pane.show_activity(doing)
        self._bridge.when(work, finish, finish)


def _about_undoing(site: Site | None) -> str:
    if site and site.has_buckets:
        return "A store has no trash, so this cannot be undone."
    if isinstance(site, WebDavSite):
        return "HPC Ferry cannot undo this. Only some servers, such as Nextcloud, have a trash of their own."
    return "A center has no trash, so this cannot be undone."


def _explains_unreadable(pane: Pane) -> bool:
    """Says why a selected entry cannot be changed from here, and returns whether there is such an entry.

    The name of an odd key is made up, so the store would answer that there is no such file.
    """
    unreadable = next((entry for entry in pane.table.selected if isinstance(entry, Unreadable)), None)
    if unreadable:
        pane.messages.show_warning(f"Nothing was changed. {unreadable.reason}")
    return unreadable is not None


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
