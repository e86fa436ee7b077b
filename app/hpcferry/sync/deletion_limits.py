"""Stops a sync before it deletes more than the user can have intended."""

from hpcferry.model.errors import Refused
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.comparison import Comparison
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Request
from hpcferry.model.text import counted
from hpcferry.sync.roots import SyncRoots


def require_within_limits(request: Request, comparison: Comparison) -> None:
    if not request.delete_extras:
        return
    if comparison.emptied and not request.allow_empty_source:
        folder, files = next(iter(comparison.emptied.items()))
        place = Location(request.source_site, SyncRoots(request).path(Side.SOURCE, folder))
        raise Refused(
            f"{place} holds no files, but its copy holds {files:,}. Its disk may not be mounted. Nothing was changed.",
            "If it really is empty, sync again with --allow-empty-source.",
        )
    if request.max_delete is not None and comparison.files_to_delete > request.max_delete:
        raise Refused(
            f"The sync would delete {counted(comparison.files_to_delete, 'file')}, but its limit is "
            f"{request.max_delete:,}. Nothing was changed.",
            "Check the source. If it is right, sync again with a higher --max-delete.",
        )
