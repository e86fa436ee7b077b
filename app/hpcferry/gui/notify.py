"""Shows desktop notifications, for a user who is working in another program."""

import contextlib
import html
import sys
import threading

from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget


class Notifier:
    def __init__(self, window: QWidget) -> None:
        self._window = window
        self._tray: QSystemTrayIcon | None = None

    def notify(self, title: str, text: str) -> None:
        QApplication.alert(self._window)
        if sys.platform == "linux":  # GNOME has no tray, but every desktop has the D-Bus notification service
            threading.Thread(target=_through_dbus, args=(title, text), daemon=True).start()
        elif QSystemTrayIcon.isSystemTrayAvailable():
            self._tray = self._tray or QSystemTrayIcon(self._window.windowIcon(), self._window)
            self._tray.show()
            self._tray.showMessage(title, text)


def _through_dbus(title: str, text: str) -> None:
    from jeepney import DBusAddress, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    name = "org.freedesktop.Notifications"
    service = DBusAddress("/org/freedesktop/Notifications", name, name)
    body: tuple[object, ...] = ("HPC Ferry", 0, "network-vpn", title, html.escape(text, quote=False), [], {}, -1)
    # If the bus or the service is missing, the user sees only the banner in the window.
    with contextlib.suppress(OSError, KeyError, ValueError), open_dbus_connection() as bus:
        bus.send_and_get_reply(new_method_call(service, "Notify", "susssasa{sv}i", body), timeout=5)
