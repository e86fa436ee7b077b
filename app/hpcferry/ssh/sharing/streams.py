"""What the streams of this package have in common."""

from collections.abc import Callable

from hpcferry.system.streams import ByteStream


class Inbox:
    """The receiving half of a byte stream. It keeps all that arrives before `start` is called."""

    def __init__(self) -> None:
        self.ended = False
        self._early: list[bytes] = []
        self._on_data: Callable[[bytes], None] = self._early.append
        self._on_end: Callable[[], None] = lambda: None

    def start(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        has_ended = self.ended
        self._on_data = on_data
        self._on_end = on_end
        if early := b"".join(self._early):
            self._early.clear()
            on_data(early)
        if has_ended:
            on_end()

    def deliver(self, data: bytes) -> None:
        if not self.ended:
            self._on_data(data)

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self._on_end()


def splice(first: ByteStream, second: ByteStream) -> None:
    """Passes the data of each stream on to the other. When one ends, the other is closed."""
    first.start(second.write, second.close)
    second.start(first.write, first.close)
