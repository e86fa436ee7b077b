"""What the window looked like when it was closed."""

import json
import os
from pathlib import Path
from typing import Any

from hpcferry.system.damaged import set_aside

VERSION = 1


class LayoutFile:
    def __init__(self, home: Path) -> None:
        self._path = home / "window.json"

    def load(self) -> dict[str, Any]:
        """Empty if there is nothing usable."""
        return self._stored() or {}

    def save(self, layout: dict[str, Any]) -> None:
        if self._stored() is not None:  # another program may have written it since it was loaded
            draft = self._path.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps({"version": VERSION, **layout}, indent=2))
            draft.replace(self._path)

    def _stored(self) -> dict[str, Any] | None:
        """A damaged file is set aside. None for one that must be left alone: it is newer, or out of reach."""
        try:
            try:
                layout = json.loads(self._path.read_bytes())
                return None if layout.pop("version") > VERSION else dict(layout)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                set_aside(self._path)
                return {}
        except OSError as error:
            return {} if isinstance(error, FileNotFoundError) else None
