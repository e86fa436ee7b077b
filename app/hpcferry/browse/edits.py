"""A remote file in the user's own editor: a private copy here, sent back whenever it is saved."""

import asyncio
import contextlib
import hashlib
import io
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hpcferry.browse.explore import plain_file
from hpcferry.browse.pipes import ReconnectingEndpoint, read_out, write_in
from hpcferry.copy.checksums import Checksums
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FerryError, FileError, Refused
from hpcferry.model.events import EditSaved, Emit, Notice
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict, other_names
from hpcferry.model.questions import Asker, EditedMeanwhile
from hpcferry.model.text import shown, size_text
from hpcferry.system.tasks import in_thread

LARGEST = 100_000_000
LOOK_SECONDS = 0.4


@dataclass
class _Edit:
    place: Location
    side: ReconnectingEndpoint
    file: Path
    there: Entry  # as of the last download or upload
    content: bytes  # likewise
    tried: tuple[int, ...] = ()  # the state of the copy when it was last to be sent


class Edits:
    def __init__(self, home: Path, asker: Asker, emit: Emit) -> None:
        self._folder, self._asker, self._emit = home / "edits", asker, emit
        self._open: dict[Path, _Edit] = {}
        self._watchers: dict[Path, asyncio.Task[None]] = {}

    async def begin(self, place: Location, side: ReconnectingEndpoint, *, watch: bool) -> Path:
        real, entry = await side.do(lambda endpoint: plain_file(endpoint, place.path))
        if entry.size > LARGEST:
            raise Refused(f"{place} is larger than {size_text(LARGEST)}.", "Copy it to this computer to work on it.")
        place = Location(place.site, real)
        for edit in self._open.values():
            if edit.place == place and (entry.matches(edit.there) or await self._unsent(edit) is not None):
                edit.tried = ()  # so a save that could not be sent is tried again
                return edit.file
        content = io.BytesIO()
        entry = await read_out(side, real, content.write)
        file = await in_thread(lambda: self._keep(paths.basename(real), content.getvalue()))
        self._open[file] = edit = _Edit(place, side, file, entry, content.getvalue())
        if watch:
            self._watchers[file] = asyncio.create_task(self._watch(edit))
        return file

    def _keep(self, name: bytes, content: bytes) -> Path:
        """The name keeps its ending, for the editor's sake, and loses all that a shell or Windows would read."""
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            plain = re.sub(r"[^\w.+-]", "_", name.decode(errors="replace"))[-60:].rstrip(".") or "file"
            file = Path(tempfile.mkdtemp(prefix="", dir=self._folder)) / (
                "_" * bool(paths.windows_name_problem(plain.encode())) + plain
            )
            file.touch(0o600)
            file.write_bytes(content)
        except OSError as error:
            raise Refused(f"No copy can be kept in {shown(str(self._folder))}: {error.strerror}.") from error
        return file

    async def _unsent(self, edit: _Edit) -> bytes | None:
        with contextlib.suppress(OSError):  # editors remove a file for a moment as they save it
            if (content := await in_thread(edit.file.read_bytes)) != edit.content:
                return content
        return None

    async def _watch(self, edit: _Edit) -> None:
        """A save counts once the file has stood still for a moment."""

        def stamp() -> tuple[int, ...]:
            with contextlib.suppress(OSError):
                status = edit.file.stat()
                return status.st_mtime_ns, status.st_size, status.st_ino
            return ()

        seen = tuple[int, ...]()
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if seen == (seen := await in_thread(stamp)) and seen != edit.tried:
                edit.tried = seen
                try:
                    await self.send(edit.file)
                except FerryError as error:
                    self._emit(Notice(None, str(error)))

    async def keep(self, file: Path) -> None:
        del self._open[file]

    async def send(self, file: Path) -> bool:
        edit = self._open[file]
        if (content := await self._unsent(edit)) is None:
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
            """A change can keep size and time."""
            if not (now := await endpoint.find(edit.place.path)) or not now.matches(edit.there):
                return now, False
            digests = await Checksums(endpoint, edit.side.budget).of(edit.place.path, now.size, in_place=True)
            return now, all(
                hashlib.sha256(edit.content[one.start : one.end]).digest() == digests[one] for one in digests
            )

        async def free_name(endpoint: Endpoint) -> bytes:
            folder, name = paths.split(edit.place.path)
            taken = {entry.name for entry in await endpoint.list_folder(folder)}
            return paths.join(folder, next(one for one in other_names(name) if one not in taken))

        (now, unchanged), target = await edit.side.do(look), edit.place.path
        if not unchanged:
            choice = await self._asker.ask(EditedMeanwhile(edit.place, now))
            if choice is OnConflict.RENAME:
                now, target = None, await edit.side.do(free_name)
            elif choice is not OnConflict.OVERWRITE:
                raise FileError(target, "It has changed there since you opened it.")
        edit.there = await write_in(edit.side, target, io.BytesIO(content).read, now, (now or edit.there).mode & 0o777)
        edit.content, edit.place = content, Location(edit.place.site, target)

    async def close(self) -> None:
        """A copy with changes that were not sent stays."""
        for watcher in self._watchers.values():
            watcher.cancel()
        for edit in self._open.values():
            if await self._unsent(edit) is None:
                with contextlib.suppress(OSError):  # what the editor has saved beside it stays
                    await in_thread(edit.file.unlink)
                    await in_thread(edit.file.parent.rmdir)

    def left_over(self) -> list[Path]:
        """Blocks."""
        return [file for file in sorted(self._folder.glob("*/*")) if file not in self._open]
