"""The byte stream that a transport provides and SFTP runs over."""

from collections.abc import Callable
from typing import Protocol


class ByteStream(Protocol):
    """Used from the engine's loop, where the callbacks run too. No method blocks."""

    def start(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None: ...

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...
