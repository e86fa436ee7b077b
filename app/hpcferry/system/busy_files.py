"""Windows refuses to replace a file while somebody reads it, and to read it while it is being replaced."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0) if sys.platform == "win32" else ()


def when_free(call: Callable[[], T], may_try_again: Callable[[], bool] = lambda: True) -> T:
    """Runs a call to a file. On Windows, a call that is denied is tried again for about two seconds."""
    for pause in _PAUSES:
        try:
            return call()
        except PermissionError:
            time.sleep(pause)
            if not may_try_again():
                raise
    return call()
