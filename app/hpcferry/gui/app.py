"""Starts Qt, the engine and the window, and ends them in order."""

import contextlib
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication, QMessageBox

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.pretend_vpn import PretendNetworks
from hpcferry.gui.program.failures import ErrorReporter
from hpcferry.gui.styling import apply_theme
from hpcferry.gui.widgets import tooltip
from hpcferry.gui.window import Window
from hpcferry.model.errors import FerryError
from hpcferry.model.files.locations import Location
from hpcferry.model.settings import Theme
from hpcferry.model.sites.ssh import Transport
from hpcferry.system.programs import has_terminal
from hpcferry.system.shipped import resource


def shorten_thread_switch_interval() -> None:
    """Makes Python switch between threads more often, so that the window stays responsive.

    A repaint makes hundreds of calls into Python. While the engine is busy, each call waits for the interpreter lock.
    """
    sys.setswitchinterval(0.0002)


def run_window(
    *,
    ssh_config: Path | None,
    home: Path | None = None,
    transport: Transport = Transport.AUTO,
    start: Sequence[Location] = (),
    demo: PretendNetworks | None = None,
    secrets: Mapping[str, str] | None = None,
    aside: bool = False,
) -> None:
    # An exception from a signal, raised inside one of Qt's calls back into Python, would crash the program.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    shorten_thread_switch_interval()
    app = QApplication(sys.argv[:1])
    app.setApplicationName("hpcferry")
    app.setDesktopFileName("hpcferry")
    app.setWindowIcon(QIcon(str(resource("icons/hpcferry.svg"))))
    app.setQuitOnLastWindowClosed(False)  # the program may keep running in the system tray
    try:
        bridge = Bridge(ssh_config, home, transport)
    except FerryError as error:
        # A program that was started from a desktop menu has no terminal, so the user would never see the error.
        if not has_terminal() and app.platformName() != "offscreen":
            QMessageBox(QMessageBox.Icon.Critical, "HPC Ferry", tooltip(str(error))).exec()
        raise
    bridge.engine.use_secrets(secrets or {})
    layout = None
    previous_hook = sys.excepthook
    try:
        theme = Theme.SYSTEM
        with contextlib.suppress(FerryError):  # the window reports settings that cannot be read
            theme = bridge.engine.settings().result().theme
        apply_theme(theme)
        window = Window(bridge, bridge.engine.load_layout().result(), start, demo=demo)
        sys.excepthook = ErrorReporter(window, bridge).hook
        window.closing.quit_wanted.connect(app.exit)
        if aside:
            window.closing.minimize_to_tray()
        else:
            window.show()
        ticker = QTimer(app)  # Python handles a signal only while Python code is running
        ticker.timeout.connect(lambda: app.exit() if stop.is_set() else None)
        ticker.start(250)
        app.exec()
        layout = window.saved_layout()
    finally:
        sys.excepthook = previous_hook
        bridge.close(layout)
