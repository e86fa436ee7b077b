"""The window's commands and their keys, as data. On macOS, Qt reads Ctrl as Cmd."""

import enum
from dataclasses import dataclass


@dataclass(frozen=True)
class _Entry:
    menu: str
    text: str
    keys: tuple[str, ...] = ()
    icon: str = ""
    hint: str = ""
    starts_group: bool = False
    only_in_pane: bool = False  # elsewhere, its keys keep their usual meaning for text


class Command(enum.Enum):
    COPY = _Entry("&File", "&Copy to the other pane", ("F5",), "content-copy")
    MOVE = _Entry(
        "&File",
        "&Move to the other pane…",
        ("F6",),
        "file-move-outline",
        "Copy to the other pane, verify the copies, and then delete the originals",
    )
    COPY_WITH_OPTIONS = _Entry("&File", "Copy wit&h options…", ("Ctrl+F5",))
    COPY_DIRECTLY = _Entry(
        "&File",
        "C&opy directly between centers…",
        ("Shift+F5",),
        "transit-skip",
        "Copy from center to center, not through this computer",
    )
    MOVE_DIRECTLY = _Entry("&File", "Mo&ve directly between centers…", ("Shift+F6",))
    COPY_BY_THIRD_SITE = _Entry("&File", "Copy &by way of a third site…")
    MOVE_BY_THIRD_SITE = _Entry("&File", "Move by &way of a third site…")
    DOWNLOAD = _Entry("&File", "Down&load to…")
    OPEN = _Entry("&File", "Open with the s&ystem's program", ("Shift+F3",), starts_group=True)
    VIEW = _Entry("&File", "V&iew", ("F3",))
    EDIT = _Entry("&File", "&Edit", ("F4",))
    PERMISSIONS = _Entry("&File", "&Permissions…", ("Alt+Return",))
    GROUP = _Entry("&File", "&Group…")
    FILE_MANAGER = _Entry("&File", "Show in &file manager")
    TERMINAL = _Entry("&File", "Open terminal here", ("Shift+F4",))
    NEW_FOLDER = _Entry("&File", "&New folder", ("F7", "Ctrl+Shift+N"), "folder-plus-outline", starts_group=True)
    RENAME = _Entry("&File", "&Rename", ("F2",), "pencil-outline")
    DELETE = _Entry(
        "&File",
        "Move to &trash…",
        ("F8", "Del", "Ctrl+Backspace"),
        "delete-outline",
        "Remove the selected files. You are asked first, and told whether you can get them back.",
    )
    DELETE_PERMANENTLY = _Entry("&File", "Delete perm&anently…", ("Shift+Del", "Shift+F8"))
    SETTINGS = _Entry("&File", "&Settings…", ("Ctrl+,",), starts_group=True)
    QUIT = _Entry("&File", "&Quit", ("Ctrl+Q",))
    UNDO = _Entry("&Edit", "&Undo", ("Ctrl+Z",))
    CUT = _Entry("&Edit", "Cu&t", ("Ctrl+X",), starts_group=True, only_in_pane=True)
    COPY_TO_CLIPBOARD = _Entry("&Edit", "&Copy to the clipboard", ("Ctrl+C",), only_in_pane=True)
    PASTE = _Entry("&Edit", "&Paste", ("Ctrl+V",), only_in_pane=True)
    COPY_PATH = _Entry("&Edit", "Copy p&ath", ("Ctrl+Shift+C",), starts_group=True)
    REFRESH = _Entry("&View", "Re&fresh", ("Ctrl+R",))
    FILTER = _Entry("&View", "F&ilter this folder by name", ("Ctrl+F",))
    HIDDEN = _Entry("&View", "&Hidden files", ("Ctrl+.", "Ctrl+H"))
    OWNERS = _Entry("&View", "&Owner and group", ("Ctrl+Shift+O",))
    SIDEBAR = _Entry("&View", "&Sidebar", ("Ctrl+Shift+B",), starts_group=True)
    PLACES = _Entry("&View", "Go to the p&laces", ("Ctrl+D",))
    TRANSFERS = _Entry("&View", "&Transfers", ("Ctrl+J",))
    AGENT = _Entry("&View", "Login &requests", ("Ctrl+G",))
    NEW_TAB = _Entry("&View", "New ta&b", ("Ctrl+T",), starts_group=True)
    CLOSE_TAB = _Entry("&View", "&Close tab", ("Ctrl+W",))
    NEXT_TAB = _Entry("&View", "Ne&xt tab", ("Ctrl+PgDown",))
    PREVIOUS_TAB = _Entry("&View", "&Previous tab", ("Ctrl+PgUp",))
    BACK = _Entry("&Go", "&Back", ("Alt+Left", "Ctrl+["))
    FORWARD = _Entry("&Go", "&Forward", ("Alt+Right", "Ctrl+]"))
    UP = _Entry("&Go", "&Up", ("Backspace", "Alt+Up"))
    HOME = _Entry("&Go", "&Home folder", ("Alt+Home", "Ctrl+Shift+H"))
    PATH = _Entry("&Go", "Type a &path", ("Ctrl+L",), starts_group=True)
    BOOKMARKS = _Entry("&Go", "Book&marks", ("Ctrl+B",))
    TRASH = _Entry("&Go", "Open the &trash of this site…", starts_group=True)
    COMPARE = _Entry(
        "&Tools",
        "&Compare…",
        ("F9",),
        "compare-horizontal",
        "Show how the two folders differ. You can then choose to sync them.",
        starts_group=True,
    )
    WATCH = _Entry(
        "&Tools",
        "&Keep up to date",
        ("Shift+F9",),
        "arrow-right-circle-outline",
        "Copy to the other pane, and keep copying what is added or changed here. It never deletes.",
    )
    FIND = _Entry(
        "&Tools", "&Find…", ("Ctrl+Shift+F",), "magnify", "Find files by name in this folder and its subfolders"
    )
    SIZES = _Entry("&Tools", "Measure folder &sizes", ("Ctrl+Shift+S",))
    MIGRATE = _Entry(
        "&Tools",
        "&Migrate an account…",
        ("Ctrl+Shift+M",),
        "truck-outline",
        "Copy a whole account to another center",
        starts_group=True,
    )
    SPEED_TEST = _Entry("&Tools", "Speed &test…")
    FILTERS = _Entry("&Tools", "F&ilters…", starts_group=True)
    BANDWIDTH = _Entry("&Tools", "Speed &limit…")
    HOOKS = _Entry("&Tools", "&Hooks…")
    EDITOR = _Entry("&Tools", "&Editor…")
    SITE = _Entry("&Sites", "&Choose a site", ("Ctrl+K",))
    SITES = _Entry("&Sites", "&Sites…", ("Ctrl+Shift+K",), "server", "Add, edit and test sites", starts_group=True)
    NEW_SITE = _Entry("&Sites", "&Add a site…")
    PRESET = _Entry("&Sites", "Add a site from a &preset…")
    IMPORT = _Entry("&Sites", "&Import from rclone, AWS, s3cmd or mc…")
    TEST = _Entry("&Sites", "&Test connection…")
    LOGINS = _Entry("&Sites", "&Logins…")
    HOP_SETTINGS = _Entry("&Sites", "&VPNs and cache…", starts_group=True)
    MANUAL = _Entry("&Help", "&Manual", ("Shift+F1",), hint="Open the manual at the page for this screen")
    KEYS = _Entry("&Help", "&Keyboard shortcuts", ("F1",))
    DEMO = _Entry("&Help", "Open the &demo")
    DIAGNOSTICS = _Entry("&Help", "&Copy diagnostics", starts_group=True)
    ABOUT = _Entry("&Help", "&About HPC Ferry")
