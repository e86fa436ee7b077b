"""Lets the user edit a remote file in their own editor. A private local copy is uploaded whenever it is saved."""

import asyncio
import contextlib
import hashlib
import io
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hpcferry.browse.explore import plain_file
from hpcferry.browse.pipes import ReconnectingEndpoint, read_to_stream, write_from_stream
from hpcferry.copy.checksums import Checksums
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FerryError, FileError, Refused
from hpcferry.model.events import EditSaved, Emit, Notice
from hpcferry.model.files import paths, windows_names
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict, other_names
from hpcferry.model.questions import Asker, EditedMeanwhile
from hpcferry.model.text import shown, size_text
from hpcferry.system.tasks import in_thread

MAX_FILE_SIZE = 100_000_000
POLL_SECONDS = 0.4


@dataclass
class _Edit:
    place: Location
    side: ReconnectingEndpoint
    file: Path
    remote_entry: Entry  # the remote file as it was at the last download or upload
    content: bytes  # the content at the last download or upload
    tried: tuple[int, ...] = ()  # the local copy's time, size and inode at the last attempt to upload it


class Edits:
    def __init__(self, home: Path, asker: Asker, emit: Emit) -> None:
        self._folder = home / "edits"
        self._asker = asker
        self._emit = emit
        self._open: dict[Path, _Edit] = {}
        self._watchers: dict[Path, asyncio.Task[None]] = {}

    async def begin(self, place: Location, side: ReconnectingEndpoint, *, watch: bool) -> Path:
        real, entry = await side.do(lambda endpoint: plain_file(endpoint, place.path))
        if entry.size > MAX_FILE_SIZE:
            raise Refused(
                f"{place} is larger than {size_text(MAX_FILE_SIZE)}.", "Copy it to this computer to work on it."
            )
        place = Location(place.site, real)
        for edit in self._open.values():
            if edit.place == place and (
                entry.matches(edit.remote_entry) or await self._unsent_content(edit) is not None
            ):
                edit.tried = ()  # so a save that could not be sent is tried again
                return edit.file
        content = io.BytesIO()
        entry = await read_to_stream(side, real, content.write)
        file = await in_thread(lambda: self._write_local_copy(paths.basename(real), content.getvalue()))
        self._open[file] = edit = _Edit(place, side, file, entry, content.getvalue())
        if watch:
            self._watchers[file] = asyncio.create_task(self._watch(edit))
        return file

    def _write_local_copy(self, name: bytes, content: bytes) -> Path:
        """Writes the local copy, and returns its path.

        The name keeps its extension, which the editor needs. Characters that are special to a shell or to Windows are
        replaced.
        """
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            plain = re.sub(r"[^\w.+-]", "_", name.decode(errors="replace"))[-60:].rstrip(".") or "file"
            if windows_names.problem_with(plain.encode()):
                plain = "_" + plain
            file = Path(tempfile.mkdtemp(prefix="", dir=self._folder)) / plain
            file.touch(0o600)
            file.write_bytes(content)
        except OSError as error:
            raise Refused(f"No copy can be kept in {shown(str(self._folder))}: {error.strerror}.") from error
        return file

    async def _unsent_content(self, edit: _Edit) -> bytes | None:
        with contextlib.suppress(OSError):  # editors remove a file for a moment as they save it
            if (content := await in_thread(edit.file.read_bytes)) != edit.content:
                return content
        return None

    async def _watch(self, edit: _Edit) -> None:
        """Uploads the local copy after each save, as soon as the file has stayed unchanged for a moment."""

        def stamp() -> tuple[int, ...]:
            with contextlib.suppress(OSError):
                status = edit.file.stat()
                return status.st_mtime_ns, status.st_size, status.st_ino
            return ()

        seen = tuple[int, ...]()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            previous = seen
            seen = await in_thread(stamp)
            if seen == previous and seen != edit.tried:
                edit.tried = seen
                try:
                    await self.send(edit.file)
                except FerryError as error:
                    self._emit(Notice(None, str(error)))

    async def keep(self, file: Path) -> None:
        """Stops tracking a local copy, so that `close` does not delete it."""
        del self._open[file]
        if watcher := self._watchers.pop(file, None):
            watcher.cancel()

    async def send(self, file: Path) -> bool:
        edit = self._open[file]
        if (content := await self._unsent_content(edit)) is None:
            return False
        try:
            await self._send(edit, content)
        except FerryError as error:
            kept = f"Your version is {shown(str(file))}."
            raise FerryError(f"{edit.place} was not saved. {error.message}", kept) from error
        self._emit(EditSaved(edit.place))
        return True

    async def _send(self, edit: _Edit, content: bytes) -> None:
        async def look(endpoint: Endpoint) -> tuple[Entry | None, bool]:
            """Returns the remote file's entry, and whether the file is unchanged.

            The contents are compared too, because a change can keep the size and the time.
            """
            if not (now := await endpoint.find(edit.place.path)) or not now.matches(edit.remote_entry):
                return now, False
            digests = await Checksums(endpoint, edit.side.budget).of(edit.place.path, now.size, at_site=True)
            return now, all(
                hashlib.sha256(edit.content[segment.start : segment.end]).digest() == digests[segment]
                for segment in digests
            )

        async def free_name(endpoint: Endpoint) -> bytes:
            folder, name = paths.split(edit.place.path)
            taken = {entry.name for entry in await endpoint.list_folder(folder)}
            return paths.join(folder, next(candidate for candidate in other_names(name) if candidate not in taken))

        now, unchanged = await edit.side.do(look)
        target = edit.place.path
        if not unchanged:
            choice = await self._asker.ask(EditedMeanwhile(edit.place, now))
            if choice is OnConflict.RENAME:
                now = None
                target = await edit.side.do(free_name)
            elif choice is not OnConflict.OVERWRITE:
                raise FileError(target, "It has changed there since you opened it.")
        mode = (now or edit.remote_entry).mode & 0o777
        edit.remote_entry = await write_from_stream(edit.side, target, io.BytesIO(content).read, now, mode)
        edit.content = content
        edit.place = Location(edit.place.site, target)

    async def close(self) -> None:
        """Stops watching, and deletes the local copies. A copy with changes that were not uploaded is kept."""
        for watcher in self._watchers.values():
            watcher.cancel()
        for edit in self._open.values():
            if await self._unsent_content(edit) is None:
                with contextlib.suppress(OSError):  # other files that the editor has saved in the folder are kept
                    await in_thread(edit.file.unlink)
                    await in_thread(edit.file.parent.rmdir)

    def left_over(self) -> list[Path]:
        """Returns the local copies that are on the disk but not open for editing. This call blocks."""
        return [file for file in sorted(self._folder.glob("*/*")) if file not in self._open]
