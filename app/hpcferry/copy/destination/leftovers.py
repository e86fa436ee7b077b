"""Removing what a job has left at its destination: temporary files, unfinished uploads, and old files put aside."""

import contextlib
from collections.abc import Collection

from hpcferry.copy.gate.replacing import recover_asides
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.temporary import remove_leftovers
from hpcferry.journal.job_log import JobLog
from hpcferry.model.errors import FileError
from hpcferry.model.files import paths
from hpcferry.system.tasks import in_batches

_LISTINGS_AT_ONCE = 16


async def clean_up(
    destination: Endpoint, log: JobLog, tag: str, keep: Collection[bytes] = (), *, may_have_leftovers: bool = True
) -> None:
    """Removes the job's temporary files and unfinished uploads, and recovers its interrupted replacements.

    The uploads for the targets in `keep` are not removed, so that a retry can resume them. Without
    `may_have_leftovers`, the open folders are closed without being listed.
    """
    folders = await log.open_folders()
    if (folders and may_have_leftovers) or await log.asides():
        await destination.settle()
    await recover_asides(destination, log)
    kept = {
        target: destination.temporary_name_in(draft.token) for target, draft in log.drafts.items() if target in keep
    }

    async def discard_upload(target: bytes) -> None:
        await destination.discard_upload(target, log.drafts[target].token)
        log.clear_draft(target)

    await in_batches(discard_upload, [target for target in log.drafts if target not in kept])

    async def clear_folder(folder: bytes) -> None:
        with contextlib.suppress(FileError):
            names = [entry.name for entry in await destination.list_roughly(folder)] if may_have_leftovers else []
            await remove_leftovers(destination, folder, names, tag, set(kept.values()))
        if not any(paths.parent(target) == folder for target in kept):
            log.close_folder(folder)

    await in_batches(clear_folder, folders, _LISTINGS_AT_ONCE)
