"""Runs first in a frozen program, and gives ssh, editors, hooks and VPN commands the user's own environment.

PyInstaller points the search for libraries at our folder. A child that inherits this loads our OpenSSL, and fails.
"""

import os
import sys


def _restore_environment() -> None:
    # If these variables stayed, an hpcferry that a hook starts would assume that its libraries are already set up.
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    if sys.platform == "win32":
        import ctypes

        os.add_dll_directory(vars(sys)["_MEIPASS"])  # unlike the setting below, this is not inherited
        ctypes.windll.kernel32.SetDllDirectoryW(None)
    elif (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is not None:
        os.environ["LD_LIBRARY_PATH"] = original  # our own loader has already read the variable
    else:
        os.environ.pop("LD_LIBRARY_PATH", None)


_restore_environment()
