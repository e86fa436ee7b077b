"""Keeps the computer from going to sleep during a transfer. The screen may still lock."""

import logging
import threading

# Shorter jobs end before any idle timer runs out, so they can skip the time that importing wakepy takes.
AFTER_SECONDS = 5.0

logging.getLogger("wakepy").addHandler(logging.NullHandler())


class StayAwake:
    def __init__(self) -> None:
        self._release: threading.Event | None = None

    def set(self, wanted: bool) -> None:
        if wanted and not self._release:
            self._release = threading.Event()
            threading.Thread(target=_hold, args=(self._release,), name="awake", daemon=True).start()
        elif not wanted and self._release:
            self._release.set()
            self._release = None


def _hold(release: threading.Event) -> None:
    """Keeps the computer awake until `release` is set.

    This needs its own thread, because Windows ties the request to the thread that made it.
    """
    if release.wait(AFTER_SECONDS):
        return
    from wakepy import keep

    with keep.running(on_fail="pass"):  # a server with no desktop does not sleep anyway
        release.wait()
