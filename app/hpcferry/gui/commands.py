"""The window's commands and their keys, as data. On macOS, Qt reads Ctrl as Cmd."""

import enum
from dataclasses import dataclass


@dataclass(frozen=True)
class _Entry:
    menu: str
    text: str
    keys: tuple[str, ...] = ()
    icon: str = ""  # with one, it is on the toolbar
    hint: str = ""
    starts_group: bool = False


class Command(enum.Enum):
    COPY = _Entry("&File", "&Copy", ("F5",), "content-copy", "Copy to the other pane")
    MOVE = _Entry("&File", "&Move", ("F6",), "file-move-outline", "Move to the other pane")
    COPY_DIRECTLY = _Entry(
        "&File",
        "C&opy directly…",
        ("Shift+F5",),
        "transit-skip",
        "Copy from center to center, not through this computer",
    )
    MOVE_DIRECTLY = _Entry("&File", "Mo&ve directly…", ("Shift+F6",))
    NEW_FOLDER = _Entry("&File", "&New folder", ("F7", "Ctrl+Shift+N"), "folder-plus-outline", starts_group=True)
    RENAME = _Entry("&File", "&Rename", ("F2",), "pencil-outline")
    DELETE = _Entry("&File", "&Delete", ("F8", "Del", "Ctrl+Backspace"), "delete-outline")
    QUIT = _Entry("&File", "&Quit", ("Ctrl+Q",), starts_group=True)
    REFRESH = _Entry("&View", "&Refresh", ("Ctrl+R",), "refresh", starts_group=True)
    FILTER = _Entry("&View", "&Filter", ("Ctrl+F",))
    HIDDEN = _Entry("&View", "&Hidden files", ("Ctrl+.", "Ctrl+H"))
    TRANSFERS = _Entry("&View", "&Transfers", ("Ctrl+J",), starts_group=True)
    AGENT = _Entry("&View", "&Agent", ("Ctrl+G",))
    BACK = _Entry("&Go", "&Back", ("Alt+Left", "Ctrl+["))
    UP = _Entry("&Go", "&Up", ("Backspace", "Alt+Up"))
    HOME = _Entry("&Go", "&Home folder", ("Alt+Home", "Ctrl+Shift+H"))
    PATH = _Entry("&Go", "Type a &path", ("Ctrl+L",), starts_group=True)
    BOOKMARKS = _Entry("&Go", "Book&marks", ("Ctrl+B",))
    SITE = _Entry("&Sites", "&Choose a site", ("Ctrl+K",))
    SITES = _Entry("&Sites", "&Sites…", ("Ctrl+Shift+K",), "server", "Add, edit and test sites", starts_group=True)
    NEW_SITE = _Entry("&Sites", "&Add a site…")
    TEST = _Entry("&Sites", "&Test connection…")
    HOP_SETTINGS = _Entry("&Sites", "&VPNs and cache…", starts_group=True)
