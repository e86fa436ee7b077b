"""Starts Qt, the engine and the window, and ends them in order."""

import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from hpcferry.core.locations import Location
from hpcferry.core.shipped import resource
from hpcferry.core.sites import Transport
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.pretend_vpn import Networks
from hpcferry.gui.window import Window


def run_window(
    *,
    ssh_config: Path | None,
    home: Path | None = None,
    transport: Transport = Transport.AUTO,
    start: Sequence[Location] = (),
    demo: Networks | None = None,
) -> None:
    # An exception from a signal, raised inside one of Qt's calls back into Python, would crash the program.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    app = QApplication(sys.argv[:1])
    app.setApplicationName("hpcferry")
    app.setWindowIcon(QIcon(str(resource("icons/hpcferry.svg"))))
    bridge = Bridge(ssh_config, home, transport)
    layout = None
    try:
        window = Window(bridge, bridge.engine.load_layout().result(), start, demo=demo)
        window.show()
        ticker = QTimer(app)  # Python notices a signal only while it runs
        ticker.timeout.connect(lambda: app.exit() if stop.is_set() else None)
        ticker.start(250)
        app.exec()
        layout = window.saved_layout()
    finally:
        bridge.close(layout)
