"""Renames a damaged file, so that its content is kept and a new file can be created."""

import contextlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path


def set_aside(path: Path, companions: Sequence[str] = ()) -> Path:
    """Renames a file to the first unused name of NAME.damaged, NAME.damaged-2, and so on. Raises `OSError`.

    `companions` are the suffixes of related files, which are renamed too. They are renamed first, so that a new file is
    never used together with the old related files.
    """
    names = (f"{path}.damaged" + (f"-{number}" if number > 1 else "") for number in itertools.count(1))
    aside = next(name for name in names if not os.path.lexists(name))
    for ending in companions:
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{path}{ending}", aside + ending)
    return path.rename(aside)
