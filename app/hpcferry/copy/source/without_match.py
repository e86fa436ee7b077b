"""Finds the folders that hold nothing wanted, before a pass begins, so that it makes no empty copies of them."""

from collections.abc import Awaitable, Callable, Iterable

from hpcferry.copy.scope import Scope
from hpcferry.endpoints.tree import Place, descend
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind


async def folders_without_match(
    named: Iterable[bytes],
    scope: Scope,
    list_folder: Callable[[bytes], Awaitable[list[Entry]]],
    was_worked_in: Callable[[bytes], Awaitable[bool]],
) -> frozenset[bytes]:
    """Returns the folders in and below the `named` folders from which the job takes nothing.

    A folder that an earlier pass has worked in stays part of the job: a move may have emptied it, or its disk may be
    missing. So does a folder that cannot be read, so that the pass reports it.
    """
    seen: set[bytes] = set()
    needed: set[bytes] = set()

    async def visit(folder: bytes, relative: bytes) -> list[Place]:
        if scope.filter.wanted.takes_even_if_empty(relative):
            needed.update(paths.lineage(folder))
            return []
        seen.add(folder)
        try:
            entries = await list_folder(folder)
        except FileError:
            needed.update(paths.lineage(folder))
            return []
        taken = [
            entry
            for entry in entries
            if scope.concerns(folder, entry) and not scope.rule_against(paths.join(relative, entry.name), entry)
        ]
        subfolders = [entry.name for entry in taken if entry.kind is Kind.FOLDER]
        if len(subfolders) < len(taken) or await was_worked_in(folder):
            needed.update(paths.lineage(folder))
        return [(paths.join(folder, name), paths.join(relative, name)) for name in subfolders]

    await descend([(folder, b"") for folder in named], visit)
    return frozenset(seen - needed)
