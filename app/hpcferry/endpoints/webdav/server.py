"""The parts that work together on one server."""

import asyncio
from dataclasses import dataclass

from hpcferry.endpoints.webdav.api import Api
from hpcferry.endpoints.webdav.removing import Remover
from hpcferry.endpoints.webdav.renaming import Renamer
from hpcferry.endpoints.webdav.trials import Trials


@dataclass(frozen=True)
class Server:
    api: Api
    trials: Trials
    renamer: Renamer
    remover: Remover
    streams: asyncio.Semaphore  # limits the uploads that occupy one of the server's workers for a whole file
    is_nextcloud: bool
    chunks: Api | None  # leads to the folder in which Nextcloud collects the chunks of uploads
