"""Giving a copy its source's time and permission bits. A refusal is a warning, not a failure."""

from hpcferry.copy.items import Run
from hpcferry.model.errors import FileError


async def stamp(run: Run, path: bytes, mode: int | None, mtime: int | None) -> None:
    try:
        await run.destination.set_attributes(path, mode, mtime)
    except FileError:
        if mode is not None and mtime is not None:
            await stamp(run, path, mode, None)
            await stamp(run, path, None, mtime)
        else:
            warn_unkept(run, "times" if mode is None else "permissions")


def warn_unkept(run: Run, what: str) -> None:
    run.tally.warn(f"Some {what} could not be kept on {run.destination.label}. The contents are not affected.")
