"""The engine's commands for looking into a job."""

import contextlib
import secrets
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from hpcferry.engine.loop import Loop
from hpcferry.jobs.details import JobInspector
from hpcferry.model.errors import Refused
from hpcferry.model.jobs.details import JobDetails
from hpcferry.model.jobs.files_csv import csv_header, csv_lines
from hpcferry.model.jobs.job_files import FileQuery, JobFile
from hpcferry.model.text import shown
from hpcferry.system.busy_files import when_free
from hpcferry.system.tasks import in_thread


class DetailCommands:
    def __init__(self, loop: Loop, inspector: JobInspector) -> None:
        self._loop = loop
        self._inspector = inspector

    def of(self, job: int) -> Future[JobDetails]:
        return self._loop.command(lambda: self._inspector.details(job))

    def first_files(self, job: int, query: FileQuery, most: int) -> Future[list[JobFile]]:
        async def work() -> list[JobFile]:
            files: list[JobFile] = []
            async with contextlib.aclosing(self._inspector.pages(job, query)) as pages:
                while len(files) < most and (page := await anext(pages, None)):
                    files += page
            return files[:most]

        return self._loop.command(work)

    def pages(self, job: int, query: FileQuery) -> Callable[[], Future[list[JobFile]]]:
        """Returns a command that gives the next files each time that it is called, and an empty list at the end."""
        pages = self._inspector.pages(job, query)

        async def next_page() -> list[JobFile]:
            return await anext(pages, None) or []

        return lambda: self._loop.command(next_page)

    def export(self, job: int, query: FileQuery, path: Path) -> Future[int]:
        """Writes the files as CSV, and returns their number. A file at `path` is replaced only by a whole export."""
        draft = path.with_name(f".hpcferry-{secrets.token_hex(6)}.part")

        def append(data: bytes) -> None:
            with draft.open("ab") as file:
                file.write(data)

        async def write(data: bytes) -> None:
            await in_thread(lambda: append(data))

        async def work() -> int:
            count = 0
            try:
                await write(csv_header())
                async for page in self._inspector.pages(job, query):
                    await write(csv_lines(page))
                    count += len(page)
                await in_thread(lambda: when_free(lambda: draft.replace(path)))
            except OSError as error:
                message = f"The list cannot be saved as {shown(str(path))}: {error.strerror}."
                raise Refused(message, "Choose another folder or name.") from error
            finally:
                with contextlib.suppress(OSError):
                    await in_thread(draft.unlink)
            return count

        return self._loop.command(work)
