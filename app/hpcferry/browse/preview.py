"""Lists the files that a request would take from its source. It needs no destination, and changes nothing."""

import dataclasses
import time

from hpcferry.browse.explore import OnFound
from hpcferry.copy.scope import Scope
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind, Unreadable
from hpcferry.model.files.search import Found, Totals
from hpcferry.model.jobs.request import Request
from hpcferry.model.jobs.wanted import with_unmet
from hpcferry.system.tasks import in_batches


async def files_to_take(source: Endpoint, request: Request, tell: OnFound) -> Totals:
    """Reports the files through `tell`, each with its path below the destination folder.

    The request's sources must be absolute. What would fail is reported as an `Unreadable` entry.
    """
    now = time.time() + ((await source.clock()).ahead_of_ours if request.goes_by_age else 0)
    scope = Scope(request.filter(now), moving=False, selection=None)
    totals = Totals()
    named_folders: list[Place] = []

    def report(found: list[Found]) -> None:
        failing = sum(file.entry.kind is Kind.SPECIAL for file in found)
        totals.files += len(found) - failing
        totals.unreadable += failing
        totals.size += sum(file.size for file in found)
        if found:
            tell(found)

    def report_failure(relative: bytes, error: FileError) -> None:
        report([Found(relative, Unreadable.named(paths.basename(relative), error.reason_and_advice), 0)])

    async def look_at_named(path: bytes) -> None:
        name = request.name_of(path)
        try:
            entry = await source.stat(path)
            if entry.kind is Kind.LINK and request.follow_links:
                entry = dataclasses.replace(await source.stat(await source.resolve(path)), name=entry.name)
        except FileError as error:
            report_failure(name, error)
            return
        if entry.kind is Kind.FOLDER:
            named_folders.append((path, name))
        elif not scope.rule_against(entry.name, entry):
            report([Found(name, entry, entry.data_size)])

    async def look_into(folder: bytes, relative: bytes) -> list[Place]:
        below_named = relative.partition(b"/")[2]
        try:
            entries = await source.list_completely(folder)
        except FileError as error:
            report_failure(relative, error)
            return []
        taken: list[tuple[bytes, Entry]] = [
            (paths.join(relative, entry.name), entry)
            for entry in with_unmet(entries, scope.filter.wanted.unmet(below_named, entries))
            if not scope.rule_against(paths.join(below_named, entry.name), entry)
        ]
        taken.sort(key=lambda pair: pair[0])
        report([Found(path, entry, entry.data_size) for path, entry in taken if entry.kind is not Kind.FOLDER])
        return [(paths.join(folder, entry.name), path) for path, entry in taken if entry.kind is Kind.FOLDER]

    await in_batches(look_at_named, request.sources)
    await descend(named_folders, look_into)
    return totals
