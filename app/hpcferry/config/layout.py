"""Saves the layout of the window when it closes, and loads that layout at the next start."""

import json
import os
from pathlib import Path
from typing import Any

from hpcferry.system.busy_files import when_free
from hpcferry.system.damaged import set_aside

VERSION = 1


class LayoutFile:
    def __init__(self, home: Path) -> None:
        self._path = home / "window.json"

    def load(self) -> dict[str, Any]:
        """Returns the saved layout, or an empty dictionary if there is no usable layout."""
        return self._stored() or {}

    def save(self, layout: dict[str, Any]) -> None:
        if self._stored() is not None:  # A newer release may have written the file since we loaded it.
            draft = self._path.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps({"version": VERSION, **layout}, indent=2))
            when_free(lambda: draft.replace(self._path))

    def _stored(self) -> dict[str, Any] | None:
        """Returns the layout in the file. A damaged file is set aside and counts as empty.

        Returns None if the file must not be overwritten, because it is from a newer release or cannot be read.
        """
        try:
            try:
                layout = json.loads(when_free(self._path.read_bytes))
                return None if layout.pop("version") > VERSION else dict(layout)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                set_aside(self._path)
                return {}
        except OSError as error:
            return {} if isinstance(error, FileNotFoundError) else None
