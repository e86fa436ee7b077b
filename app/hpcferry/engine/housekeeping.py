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

_PARTS = ("hpcferry", "paramiko", "cryptography", "keyring")


class Housekeeping:
    def __init__(self, loop: Loop, settings: SettingsFile, log: LogFile) -> None:
        self._loop, self._settings, self._log = loop, settings, log

    def log_error(self, error: FerryError) -> Future[None]:
        return self._loop.blocking(lambda: self._log.write_error(error))

    def diagnostics(self) -> Future[str]:
        """For a bug report. It names sites and paths, but no secret."""

        def gather() -> str:
            lines = [f"{name} {version_of(name)}" for name in _PARTS]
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
