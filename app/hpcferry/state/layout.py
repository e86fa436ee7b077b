"""What the window looked like when it was closed."""

import json
import os
from pathlib import Path
from typing import Any

VERSION = 1


class LayoutFile:
    def __init__(self, home: Path) -> None:
        self._path = home / "window.json"
        self._from_newer_release = False

    def load(self) -> dict[str, Any]:
        """Empty if there is nothing usable. A damaged file is set aside, and a newer one is left alone."""
        try:
            layout = json.loads(self._path.read_bytes())
            self._from_newer_release = layout.pop("version") > VERSION
        except OSError:
            return {}
        except (ValueError, KeyError, TypeError, AttributeError):
            self._path.replace(self._path.with_suffix(".damaged"))
            return {}
        return {} if self._from_newer_release else dict(layout)

    def save(self, layout: dict[str, Any]) -> None:
        if not self._from_newer_release:
            draft = self._path.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps({"version": VERSION, **layout}, indent=2))
            draft.replace(self._path)
