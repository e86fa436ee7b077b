"""Hands files to the programs of this computer's desktop. All functions block for a moment."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from hpcferry.model.errors import Refused
from hpcferry.model.text import shown

_SECONDS_TO_FAIL = 2.0  # a program that still runs after this time has started
# Each terminal of Linux, with the options after which it takes a command.
_TERMINALS = {
    "xdg-terminal-exec": (),
    "x-terminal-emulator": ("-e",),
    "gnome-terminal": ("--",),
    "ptyxis": ("--",),
    "kgx": ("--",),
    "konsole": ("-e",),
    "xfce4-terminal": ("-x",),
    "mate-terminal": ("-x",),
    "alacritty": ("-e",),
    "kitty": (),
    "foot": (),
    "xterm": ("-e",),
}
# Without this, the terminal would close before the user can read why ssh has failed.
_WAIT_AFTER_FAILURE = '"$@"; if [ $? = 255 ]; then echo "Press Enter to close."; read -r line; fi'
_RUN_IN_APPLE_TERMINAL = """on run argv
tell application "Terminal"
activate
do script (item 1 of argv)
end tell
end run"""


def _starts(command: Sequence[str], folder: Path | None = None) -> bool:
    """Starts a program that may outlive this one. Returns False if it is missing, or fails at once."""
    quiet = subprocess.DEVNULL
    try:
        process = subprocess.Popen(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        return process.wait(_SECONDS_TO_FAIL) == 0
    except OSError:
        return False
    except subprocess.TimeoutExpired:
        threading.Thread(target=process.wait, daemon=True).start()
        return True


def open_with_system(path: Path) -> None:
    """Opens a file or folder, given by its absolute path, in the program that the system has for it."""
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            os.startfile(path)
            return
    elif sys.platform == "darwin":
        if _starts(["open", str(path)]):
            return
    elif _starts(["xdg-open", str(path)] if shutil.which("xdg-open") else ["gio", "open", str(path)]):
        return
    raise Refused(
        f"This computer has no program that opens “{shown(path.name)}”.",
        f"Install one, or choose one in your file manager. The path is {shown(str(path))}.",
    )


def show_in_file_manager(path: Path) -> None:
    """Opens the folder that holds `path`, and selects it there if the file manager can do that."""
    if sys.platform == "win32":
        _starts(["explorer", "/select,", str(path)])  # Explorer reports a failure even when it succeeds
    elif sys.platform == "darwin":
        if not _starts(["open", "-R", str(path)]):
            raise Refused(f"The Finder cannot show {shown(str(path))}.", "Check that it still exists.")
    elif not _selects_through_dbus(path):
        open_with_system(path.parent)


def _selects_through_dbus(path: Path) -> bool:
    from jeepney import DBusAddress, MessageType, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    name = "org.freedesktop.FileManager1"
    service = DBusAddress("/org/freedesktop/FileManager1", name, name)
    with contextlib.suppress(OSError, KeyError, ValueError), open_dbus_connection() as bus:
        reply = bus.send_and_get_reply(new_method_call(service, "ShowItems", "ass", ([path.as_uri()], "")), timeout=10)
        return bool(reply.header.message_type == MessageType.method_return)
    return False


def open_terminal(folder: Path, command: Sequence[str] = ()) -> None:
    """Opens a terminal window in a folder. It runs `command`, or else the user's shell."""
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            line = command or [os.environ.get("COMSPEC", "cmd.exe")]
            process = subprocess.Popen(line, cwd=folder, creationflags=subprocess.CREATE_NEW_CONSOLE)
            threading.Thread(target=process.wait, daemon=True).start()
            return
    elif sys.platform == "darwin":
        with_command = ["osascript", "-e", _RUN_IN_APPLE_TERMINAL, shlex.join(command)]
        if _starts(with_command if command else ["open", "-a", "Terminal", str(folder)]):
            return
    elif terminal := next(filter(shutil.which, [os.environ.get("TERMINAL", "").strip(), *_TERMINALS]), None):
        options = _TERMINALS.get(os.path.basename(terminal), ("-e",))
        arguments = [*options, "sh", "-c", _WAIT_AFTER_FAILURE, "sh", *command] if command else []
        if _starts([terminal, *arguments], folder):
            return
    advice = "Install one, or name yours in the variable TERMINAL." if sys.platform == "linux" else ""
    raise Refused("No terminal could be started.", advice)
