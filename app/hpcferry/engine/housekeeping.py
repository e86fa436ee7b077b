"""The engine's commands about the program itself."""

import platform
import shutil
from concurrent.futures import Future
from pathlib import Path

from hpcferry.config.settings_file import SettingsFile
from hpcferry.engine.loop import Loop
from hpcferry.model.errors import FerryError
from hpcferry.model.settings import OnClose, Theme
from hpcferry.system import autostart
from hpcferry.system.log_file import LogFile
from hpcferry.system.programs import version_of

_PACKAGES = ("hpcferry", "paramiko", "cryptography", "keyring")


class Housekeeping:
    def __init__(self, loop: Loop, settings: SettingsFile, log: LogFile) -> None:
        self._loop = loop
        self._settings = settings
        self._log = log

    def log_error(self, error: FerryError) -> Future[None]:
        return self._loop.blocking(lambda: self._log.write_error(error))

    def diagnostics(self) -> Future[str]:
        """Returns a text for a bug report. The text contains site names and paths, but no secrets."""

        def gather() -> str:
            lines = [f"{name} {version_of(name)}" for name in _PACKAGES]
            lines += [f"Python {platform.python_version()}", platform.platform(), f"ssh: {shutil.which('ssh')}"]
            text = "\n".join([*lines, "", f"The end of {self._log.path}:", self._log.tail(100)])
            return text.replace(str(Path.home()), "~")

        return self._loop.blocking(gather)

    def settings_file(self) -> Future[Path]:
        return self._loop.blocking(self._settings.ensure)

    def set_window(self, **chosen: Theme | OnClose) -> Future[None]:
        values = {key: choice.value for key, choice in chosen.items()}
        return self._loop.blocking(lambda: self._settings.set_values("window", values))

    def starts_at_login(self) -> Future[bool]:
        return self._loop.blocking(autostart.is_on)

    def start_at_login(self, *, wanted: bool) -> Future[None]:
        return self._loop.blocking(lambda: autostart.turn(on=wanted))
