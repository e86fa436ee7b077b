"""What the journal keeps for the agent panel: requests and their answers, and single-purpose keys."""

import os
from dataclasses import dataclass
from pathlib import Path

from hpcferry.journal.database import Database
from hpcferry.model.agent import AgentRecord, IssuedKey, Ruling

_KEPT = 10_000


@dataclass(frozen=True)
class KeyLine:
    """A line that we added to an authorized_keys file."""

    key: IssuedKey
    added: bytes
    file: bytes
    made_file: bool
    config: Path | None
    address: str | None
    spent: bool = False  # the job no longer needs the key


class AgentLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def keep(self, record: AgentRecord) -> None:
        self._database.later(
            "INSERT OR REPLACE INTO agent_history VALUES (?, ?, ?, ?, ?, ?, ?)",
            record.id,
            record.time,
            record.text,
            record.ruling.value,
            record.warning,
            record.count,
            record.site,
        )
        # Each ruling has its own limit, so that a flood of refusals cannot push out the record of an allowed login.
        self._database.later(
            """DELETE FROM agent_history WHERE id IN
            (SELECT id FROM agent_history WHERE ruling = ? ORDER BY time DESC LIMIT -1 OFFSET ?)""",
            record.ruling.value,
            _KEPT,
        )
        await self._database.flush()

    async def history(self, most: int) -> list[AgentRecord]:
        """Returns the latest `most` records, oldest first."""
        rows = await self._database.rows("SELECT * FROM agent_history ORDER BY time DESC LIMIT ?", most)
        return [AgentRecord(name, time, text, Ruling(ruling), *rest) for name, time, text, ruling, *rest in rows[::-1]]

    async def note_key(self, line: KeyLine) -> None:
        key = line.key
        config = os.fsencode(line.config) if line.config else None
        self._database.later(
            "INSERT INTO issued_keys VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            line.added,
            line.file,
            line.made_file,
            config,
            line.address,
            key.site,
            key.folder,
            key.expires,
            key.job,
        )
        await self._database.flush()

    def spend_keys(self, job: int) -> None:
        self._database.later("UPDATE issued_keys SET spent = 1 WHERE job = ?", job)

    async def clear_key(self, line: KeyLine) -> None:
        self._database.later("DELETE FROM issued_keys WHERE added = ?", line.added)
        await self._database.flush()

    async def key_lines(self) -> list[KeyLine]:
        """Returns the added lines, newest first. Removing them in this order leaves a file exactly as it was before."""
        rows = await self._database.rows("SELECT * FROM issued_keys ORDER BY rowid DESC")
        return [
            KeyLine(
                IssuedKey(*key), added, file, bool(made), config and Path(os.fsdecode(config)), address, bool(spent)
            )
            for added, file, made, config, address, *key, spent in rows
        ]
