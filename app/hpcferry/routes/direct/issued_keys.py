"""Adds single-purpose keys to a site's authorized_keys, and removes them again."""

import asyncio
import contextlib
import re
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from hpcferry.agent.signatures import PrivateKey
from hpcferry.endpoints.attributes import set_attributes
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.sites import Sites
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.journal.agent_log import AgentLog, KeyLine
from hpcferry.journal.jobs import Journal
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.agent import IssuedKey
from hpcferry.model.errors import FerryError, FileError, NotFound
from hpcferry.model.events import Emit, Notice
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.text import shown
from hpcferry.routes.direct.pair import Center
from hpcferry.routes.rounds.starter import Unsuitable
from hpcferry.ssh.direct import restricted_key
from hpcferry.system.tasks import all_of, both

_LARGEST_FILE = 4 << 20


@dataclass(frozen=True)
class Confinement:
    """What a single-purpose key may do."""

    folder: bytes  # it contains all of the round's files at that side
    writes: bool
    mover: bytes  # the command that runs the mover; without it, rrsync confines the key


async def why_key_cannot_be_confined(center: Center, folder: bytes, *, needs_rrsync: bool) -> str | None:
    """Returns the reason why a key cannot be confined to this folder, or None if it can."""
    other = center.files
    shell = await center.ssh.shell()
    home = await other.resolve(b"~")
    can_edit_keys = other.renaming and other.renaming.replaces_atomically
    if not needs_rrsync and not can_edit_keys:
        return f"{other.label} cannot replace a file in one step, so its authorized_keys cannot be edited safely."
    if needs_rrsync and not (shell and can_edit_keys and await restricted_key.find_rrsync(shell)):
        return f"{other.label} has no rrsync (part of rsync 3.2.4 or newer), which limits the key to one folder."
    if re.search(rb"[\0-\x1f\x7f]", folder):
        return "authorized_keys cannot name a folder with control characters."
    hidden = any(paths.parent(path) == home and paths.basename(path).startswith(b".") for path in paths.lineage(folder))
    with contextlib.suppress(FileError):
        start_up_files, real_paths = await both(
            all_of(other.find(paths.join(folder, name)) for name in restricted_key.START_UP_FILES),
            all_of([_keys_file(other), *(_real_path_in_home(other, name) for name in restricted_key.RUN_AT_LOGIN)]),
        )
        if not (any(start_up_files) or hidden or any(folder in paths.lineage(path) for path in (home, *real_paths))):
            return None
    return f"The key would give access to {shown(folder)}, and so to .ssh or to start-up files."


async def _real_path_in_home(endpoint: Endpoint, name: bytes) -> bytes:
    """Resolves a name in the home folder, since start-up files are often links into a folder of dotfiles.

    Returns "/" if the name cannot be resolved.
    """
    with contextlib.suppress(FileError):
        return await endpoint.resolve(b"~/" + name)
    return b"/"


async def _keys_file(endpoint: Endpoint) -> bytes:
    """Returns the real path of authorized_keys. The file or its folder may be a link."""
    for known, rest in ((b"~/.ssh/authorized_keys", b""), (b"~/.ssh", b"/authorized_keys")):
        with contextlib.suppress(NotFound):
            return await endpoint.resolve(known) + rest
    return paths.join(await endpoint.resolve(b"~"), b".ssh/authorized_keys")


async def _read(endpoint: Endpoint, file: bytes) -> tuple[Entry | None, bytes]:
    if not (entry := await endpoint.find(file)):
        return None, b""
    if entry.size > _LARGEST_FILE:
        raise FileError(file, "It is larger than 4 MiB.")
    reader = await endpoint.open_reader(file, entry.size)
    try:
        return entry, await reader.read(0, entry.size)
    finally:
        reader.release()


class IssuedKeys:
    def __init__(self, sites: Sites, journal: Journal, emit: Emit) -> None:
        self._sites = sites
        self._journal = journal
        self._log = AgentLog(journal.database)
        self._emit = emit
        self._editing = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def issued(self, center: Center, job: StoredJob, confinement: Confinement) -> AsyncIterator[PrivateKey]:
        """Yields a new key that is confined at `center`, and withdraws the key afterwards.

        A login stays open after its key is withdrawn. So the key is needed only briefly, and the private key is never
        written to a disk.
        """
        other, folder = center.files, confinement.folder
        key = PrivateKey()
        shell = await center.ssh.shell()
        problem, now = await both(
            why_key_cannot_be_confined(center, folder, needs_rrsync=not confinement.mover),
            restricted_key.local_time(shell) if shell else asyncio.sleep(0),
        )
        command = confinement.mover
        if shell and not command and (rrsync := await restricted_key.find_rrsync(shell)):
            command = restricted_key.rrsync_command(rrsync, folder, writes=confinement.writes)
        if problem or not (shell and command and now):
            raise Unsuitable(
                f"A single-purpose key is not possible. {problem or f'The shell at {other.label} has failed.'}"
            )
        issued = IssuedKey(other.label, folder, time.time() + restricted_key.LIFETIME.total_seconds(), job.id)
        try:
            async with self._editing:
                file = await _keys_file(other)
                entry, content = await _read(other, file)
                added = b"\n" if content and not content.endswith(b"\n") else b""
                added += restricted_key.line_for(key.public_line, command, now)
                await self._log.note_key(KeyLine(issued, added, file, not entry, job.ssh_config, center.ssh.address))
                if not await restricted_key.append(shell, file, added):
                    raise Unsuitable(f"The key cannot be added to {shown(file)} at {other.label}.")
            yield key
        finally:
            await self.spend(job.id)

    async def spend(self, job: int) -> None:
        self._log.spend_keys(job)
        await self.withdraw(log_in=False)

    async def withdraw(self, *, log_in: bool) -> None:
        """Removes all keys that no job is about to use.

        Without `log_in`, this is done only at sites that are connected, and a failure gives a notice instead of an
        error.
        """
        for line in await self._log.key_lines():
            may_contact = log_in or self._sites.is_connected(line.key.site)
            if may_contact and (line.spent or not await self._in_use(line)):
                try:
                    endpoint, _ = await self._sites.for_job(
                        line.key.site, line.config, line.address, unattended=not log_in
                    )
                    async with self._editing:
                        await _remove_key_line(endpoint, line)
                    await self._log.clear_key(line)
                except FerryError as error:
                    if log_in:
                        raise
                    later = (
                        f"A single-purpose key is still installed at {line.key.site}. "
                        "It is removed at the next connection."
                    )
                    self._emit(Notice(None, f"{later} {error.message}"))

    async def _in_use(self, line: KeyLine) -> bool:
        return any(record.locked for record in await self._journal.records() if record.id == line.key.job)


async def _remove_key_line(endpoint: Endpoint, line: KeyLine) -> None:
    entry, content = await _read(endpoint, line.file)
    if not entry or (rest := restricted_key.without(content, line.added)) == content:
        return
    if line.made_file and not rest:
        await endpoint.remove(line.file)
        return
    draft = paths.join(paths.parent(line.file), temporary_name(secrets.token_hex(4)))
    try:
        await endpoint.write_small(draft, rest)
        await set_attributes(endpoint, draft, mode=entry.mode)
        await endpoint.flush(draft)
        if (await _read(endpoint, draft))[1] != rest or (await _read(endpoint, line.file))[1] != content:
            raise FileError(line.file, "It changed while it was being edited.")
        assert endpoint.renaming  # keys are issued only at sites that can rename
        await endpoint.renaming.replace(draft, line.file)
    finally:
        await discard(endpoint, draft)
