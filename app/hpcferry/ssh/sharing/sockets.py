"""Where a holder listens: on a Unix socket in a private folder, or on Windows on a named pipe.

Windows lets only the pipe's owner and the administrators write to such a pipe.
"""

import asyncio
import contextlib
import os
import secrets
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpcferry.ssh.sharing.link import Link

_SPARE_FOLDER_PREFIX = "hpcferry-login-"

if sys.platform == "win32":

    async def listen(path: Path, new_link: Callable[[], Link], opened: contextlib.ExitStack) -> str:
        """Listens until `opened` is closed, and returns the address."""
        loop: Any = asyncio.get_running_loop()
        address = rf"\\.\pipe\hpcferry-{path.stem}-{secrets.token_hex(16)}"
        for server in await loop.start_serving_pipe(new_link, address):
            opened.callback(server.close)
        return address

    async def connect(address: str, link: Link) -> None:
        loop: Any = asyncio.get_running_loop()
        await loop.create_pipe_connection(lambda: link, address)
        await asyncio.sleep(0)  # the link is told of its connection in the loop's next turn

    def remove(address: str) -> None:
        """A pipe disappears with its program."""

else:

    async def listen(path: Path, new_link: Callable[[], Link], opened: contextlib.ExitStack) -> str:
        """Listens until `opened` is closed, and returns the address."""
        loop = asyncio.get_running_loop()
        try:
            server = await loop.create_unix_server(new_link, path)
        except OSError:  # a socket's path holds about 100 bytes, and some file systems hold no sockets
            path = Path(tempfile.mkdtemp(prefix=_SPARE_FOLDER_PREFIX, dir="/tmp")) / path.name
            server = await loop.create_unix_server(new_link, path)
        opened.callback(remove, str(path))
        opened.callback(server.close)
        return str(path)

    async def connect(address: str, link: Link) -> None:
        await asyncio.get_running_loop().create_unix_connection(lambda: link, address)

    def remove(address: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(address)
            if (folder := Path(address).parent).name.startswith(_SPARE_FOLDER_PREFIX):
                folder.rmdir()
