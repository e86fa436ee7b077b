"""The byte stream that a transport provides and SFTP runs over."""

from collections.abc import Callable
from typing import Protocol


class ByteStream(Protocol):
    """A two-way stream of bytes. Its methods and callbacks run on the engine's loop. No method blocks."""

    def start(self, on_data: Callable[[bytes], None], on_end: Callable[[], None]) -> None: ...

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...
