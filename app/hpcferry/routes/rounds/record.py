"""What the journal knows about a job's round."""

import dataclasses
import enum
import json
from dataclasses import dataclass, field

from hpcferry.journal.database import Database
from hpcferry.model.jobs.direct import Tool
from hpcferry.ssh.direct import logs


class Ending(enum.Enum):
    WHOLE = "whole"  # the center has done all that it could
    BROKEN = "broken"


@dataclass
class Round:
    """The part of a transfer that a center runs by itself.

    Paths are stored as Latin-1, which maps each byte to a character.
    """

    pushes: bool
    folder: str  # the work folder at the starting center; empty once it is removed
    socket: str  # of the login between two centers, if there is such a login
    tool: Tool = Tool.RSYNC
    read: list[int] = field(default_factory=list)  # how many bytes of each lane's log have been read
    # The target of each batch: a folder, ending in a slash, or the batch's only file.
    targets: list[str] = field(default_factory=list)
    since: int = 0  # when the round began, by the destination's clock; with curl, when its URLs were last signed
    files_before: int = 0
    bytes_before: int = 0
    ending: Ending | None = None
    errors: str = ""
    runs_on: str = ""  # with curl, the value of the `RunsOn` that the user has chosen
    via: str = ""  # the starter's name and address, if it is a third site
    via_address: str = ""
    side_folders: dict[str, str] = field(default_factory=dict)  # the mover's folder at each side
    bytes_moved: int = 0  # what the mover has logged as progress

    @property
    def error_summary(self) -> str:
        return logs.error_summary(self.errors.encode("latin-1"))


class RoundLog:
    def __init__(self, database: Database, job: int) -> None:
        self._database = database
        self._job = job

    async def round(self) -> Round | None:
        for (text,) in await self._database.rows("SELECT record FROM rounds WHERE job = ?", self._job):
            stored = json.loads(text)
            ending = stored["ending"] and Ending(stored["ending"])
            return Round(**stored | {"tool": Tool(stored["tool"]), "ending": ending})
        return None

    async def save(self, record: Round) -> None:
        text = json.dumps(dataclasses.asdict(record), default=lambda member: member.value)
        self._database.later("INSERT OR REPLACE INTO rounds VALUES (?, ?, ?)", self._job, text, not record.ending)
        await self._database.flush()

    async def _clear(self, *tables: str) -> None:
        for table in ("rounds", *tables):
            self._database.later(f"DELETE FROM {table} WHERE job = ?", self._job)
        await self._database.flush()
