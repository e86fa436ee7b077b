"""Limits that stop a folder listing if the server never ends it."""

from collections.abc import Sequence

from hpcferry.model.errors import FileError

MAX_ENTRIES = 5_000_000
MAX_NAME_MIB = 512  # the total size of all names
MAX_REPEATS = 100_000  # a folder that changes while it is listed may show some names twice
_REPEATS_FOR_EMPTY_REPLY = 100


class ListingLimits:
    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self._listed = self._name_bytes = 0

    def count(self, reply: Sequence[bytes], *, distinct: int) -> None:
        """Counts the names in one reply, and raises `FileError` if a limit is exceeded.

        `distinct` is the number of different names so far, including the names in this reply.
        """
        self._listed += len(reply) or _REPEATS_FOR_EMPTY_REPLY
        self._name_bytes += sum(map(len, reply))
        if distinct > MAX_ENTRIES:
            raise FileError(self._folder, f"It lists more than {MAX_ENTRIES:,} entries.", "Split the folder.")
        if self._name_bytes > MAX_NAME_MIB << 20:
            raise FileError(self._folder, f"Its names take more than {MAX_NAME_MIB} MiB.", "Split the folder.")
        if self._listed - distinct > MAX_REPEATS:
            raise FileError(self._folder, "The server's listing never ends, and adds no new names.", "Tell the center.")
