"""Starts Qt, the engine and the window, and ends them in order."""

import contextlib
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication, QMessageBox

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.pretend_vpn import Networks
from hpcferry.gui.program.failures import Failures
from hpcferry.gui.program.settings import apply_theme
from hpcferry.gui.widgets import tooltip
from hpcferry.gui.window import Window
from hpcferry.model.errors import FerryError
from hpcferry.model.files.locations import Location
from hpcferry.model.sites.ssh import Transport
from hpcferry.system.programs import has_terminal
from hpcferry.system.shipped import resource


def favor_the_window() -> None:
    """Each of a repaint's hundreds of calls into Python waits for a busy engine to hand over the interpreter."""
    sys.setswitchinterval(0.001)


def run_window(
    *,
    ssh_config: Path | None,
    home: Path | None = None,
    transport: Transport = Transport.AUTO,
    start: Sequence[Location] = (),
    demo: Networks | None = None,
    aside: bool = False,
) -> None:
    # An exception from a signal, raised inside one of Qt's calls back into Python, would crash the program.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    favor_the_window()
    app = QApplication(sys.argv[:1])
    app.setApplicationName("hpcferry")
    app.setDesktopFileName("hpcferry")
    app.setWindowIcon(QIcon(str(resource("icons/hpcferry.svg"))))
    app.setQuitOnLastWindowClosed(False)  # it may be in the tray
    try:
        bridge = Bridge(ssh_config, home, transport)
    except FerryError as error:
        if not has_terminal() and app.platformName() != "offscreen":  # started from a menu, it would just not appear
            QMessageBox(QMessageBox.Icon.Critical, "HPC Ferry", tooltip(str(error))).exec()
        raise
    layout, hook = None, sys.excepthook
    try:
        with contextlib.suppress(FerryError):  # the window tells of that
            apply_theme(bridge.engine.settings().result().theme)
        window = Window(bridge, bridge.engine.load_layout().result(), start, demo=demo)
        sys.excepthook = Failures(window, bridge).hook
        window.closing.quit_wanted.connect(app.exit)
        (window.closing.step_aside if aside else window.show)()
        ticker = QTimer(app)  # Python notices a signal only while it runs
        ticker.timeout.connect(lambda: app.exit() if stop.is_set() else None)
        ticker.start(250)
        app.exec()
        layout = window.saved_layout()
    finally:
        sys.excepthook = hook
        bridge.close(layout)
