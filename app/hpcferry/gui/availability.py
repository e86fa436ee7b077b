"""Decides which of the window's commands are enabled."""

from hpcferry.gui.commands import Command
from hpcferry.gui.panes.pane import Pane
from hpcferry.gui.sites.directory import KnownSites
from hpcferry.gui.tools.pane_tools import can_have_permissions, chosen_file
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.third_sites import ssh_site

_ALWAYS = (
    Command.QUIT,
    Command.TRANSFERS,
    Command.AGENT,
    Command.MIGRATE,
    Command.SITES,
    Command.NEW_SITE,
    Command.LOGINS,
    Command.HOP_SETTINGS,
    Command.FILTERS,
    Command.BANDWIDTH,
    Command.HOOKS,
    Command.EDITOR,
    Command.SETTINGS,
    Command.PRESET,
    Command.IMPORT,
    Command.MANUAL,
    Command.KEYS,
    Command.DEMO,
    Command.DIAGNOSTICS,
    Command.ABOUT,
)


def available(pane: Pane, there: Location | None, sites: KnownSites, *, can_undo: bool) -> dict[Command, bool]:
    """Returns for each command whether it can be used in `pane` now. `there` is the folder in the other pane."""
    general = dict.fromkeys(_ALWAYS, True) | {Command.SPEED_TEST: bool(sites.names)}
    if not pane.isVisibleTo(pane.window()):
        return dict.fromkeys(Command, False) | general
    here = pane.location
    online = bool(here) and not pane.navigator.offline
    files = pane.table.dragged_files if here else None
    can_send = bool(files and there and files.can_go_to(there))
    has_permissions = pane.table.folder.has_permissions and any(map(can_have_permissions, pane.table.selected))
    between_centers = bool(there and pane.site and there.site not in (None, pane.site))
    between_ssh_sites = between_centers and all(
        ssh_site(name, sites.saved) for name in (pane.site, there.site if there else None)
    )
    is_at_ssh_site = bool(here and here.site and ssh_site(here.site, sites.saved))
    is_local = bool(here and not here.site)
    return {
        **dict.fromkeys(Command, here is not None),
        **general,
        **dict.fromkeys((Command.SITE, Command.SIDEBAR, Command.PLACES), True),
        **dict.fromkeys((Command.COPY, Command.MOVE, Command.COPY_WITH_OPTIONS, Command.WATCH), can_send),
        **dict.fromkeys((Command.COPY_DIRECTLY, Command.MOVE_DIRECTLY), can_send and between_centers),
        **dict.fromkeys((Command.COPY_BY_THIRD_SITE, Command.MOVE_BY_THIRD_SITE), can_send and between_ssh_sites),
        **dict.fromkeys((Command.OPEN, Command.VIEW, Command.EDIT), chosen_file(pane) is not None),
        **dict.fromkeys((Command.NEW_FOLDER, Command.FIND, Command.SIZES), online),
        **dict.fromkeys((Command.CLOSE_TAB, Command.NEXT_TAB, Command.PREVIOUS_TAB), pane.tabs.count() > 1),
        Command.COMPARE: bool(
            here and there and here != there and paths.basename(here.path) and paths.basename(there.path)
        ),
        Command.PERMISSIONS: online and has_permissions,
        Command.GROUP: online and any(entry.owners and can_have_permissions(entry) for entry in pane.table.selected),
        Command.RENAME: online and bool(files and len(files.paths) == 1) and not pane.shows_buckets,
        **dict.fromkeys((Command.DELETE, Command.DELETE_PERMANENTLY), online and bool(files)),
        **dict.fromkeys((Command.CUT, Command.COPY_TO_CLIPBOARD), bool(files)),
        Command.UNDO: can_undo,
        Command.TRASH: online and is_at_ssh_site,
        Command.DOWNLOAD: bool(files and files.site),
        Command.FILE_MANAGER: is_local,
        Command.TERMINAL: is_local or is_at_ssh_site,
        Command.FORWARD: bool(pane.navigator.ahead),
        Command.BACK: bool(pane.navigator.history),
        Command.BOOKMARKS: bool(here and here.site),
        Command.TEST: bool(pane.site),
    }
