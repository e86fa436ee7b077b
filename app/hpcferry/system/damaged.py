"""Setting a damaged file aside, so that nothing of it is lost and a new one can begin."""

import contextlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path


def set_aside(path: Path, companions: Sequence[str] = ()) -> Path:
    """Gives it the first free name of NAME.damaged, NAME.damaged-2, ... Raises `OSError`.

    Files whose names are its own plus one of `companions` go with it, and first, so that no new file meets them.
    """
    names = (f"{path}.damaged" + (f"-{number}" if number > 1 else "") for number in itertools.count(1))
    aside = next(name for name in names if not os.path.lexists(name))
    for ending in companions:
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{path}{ending}", aside + ending)
    return path.rename(aside)
