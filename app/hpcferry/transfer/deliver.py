"""Bringing one file or link to the destination and, in a move, letting go of its source."""

import contextlib
import enum
import posixpath

from hpcferry.core import paths
from hpcferry.core.entries import Entry, Kind
from hpcferry.core.errors import FileError, Mismatch
from hpcferry.core.events import WouldCopy
from hpcferry.core.segments import Digests, segments_of, total
from hpcferry.core.tasks import both
from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.draft import Draft, discard
from hpcferry.transfer.hard_links import link_to_twin
from hpcferry.transfer.run import Item, Run
from hpcferry.transfer.stream import FileCopy
from hpcferry.transfer.verify import Checksums


class Outcome(enum.Enum):
    COPIED = "copied"
    ALREADY_THERE = "already there"
    DIFFERS = "differs"  # what looked like a copy is none, so this is a conflict after all
    NOT_SENT = "not sent"  # by the center that it was handed to


async def deliver(run: Run, item: Item) -> Outcome:
    """If something exists there and is not to be replaced, it is compared instead."""
    if item.handed_over:
        return await _adopt(run, item)
    compare = item.existing is not None and not item.replace
    if run.request.dry_run and not (compare and item.entry.kind is Kind.LINK):
        if not compare:
            run.services.emit(WouldCopy(item.source, item.target, item.entry.data_size, item.replace))
        return Outcome.ALREADY_THERE if compare else Outcome.COPIED
    if run.relay:
        run.relay.check_ready(item)
    carry = _link if item.entry.kind is Kind.LINK else _file
    if not await carry(run, item, compare):
        return Outcome.DIFFERS
    return Outcome.ALREADY_THERE if compare else Outcome.COPIED


async def _adopt(run: Run, item: Item) -> Outcome:
    assert run.carrier
    item.handed_over = False
    if (digests := await run.carrier.adopt(item)) is None:
        item.name, item.existing = item.first_name, item.folder.present.get(item.first_name)
        return Outcome.NOT_SENT
    run.log.note_arrival(item.folder.source, item.entry, item.entry.mtime, moved=False)
    if run.moving:
        # On record first, or after a crash it would count as a file that vanished before it was verified.
        await both(_flush(run, item.target), run.journal.database.flush())
        await _let_go(run, item, digests, item.entry.mtime, look_alike=True)  # its source was hashed just now
    return Outcome.COPIED


async def _file(run: Run, item: Item, compare: bool) -> bool:
    if linked := await link_to_twin(run, item):
        run.log.note_arrival(item.folder.source, item.entry, linked.mtime, moved=False)
        if not run.moving:
            return True
        item.existing, compare = linked, True
    if compare and run.relay:
        if run.relay.known_to_differ(item):
            return False
        digests = await run.destination_sums.of(item.target, item.entry.size, in_place=run.destination_shell_proven)
        if total(digests) != item.entry.size:
            return False
        copy_mtime = item.entry.mtime
    elif compare:
        # Only a move comes here: equal size and time never justify deleting the source.
        size = item.entry.size
        digests = await run.source_sums.of(item.source, size, in_place=run.source_shell_proven)
        if len(digests) != len(segments_of(size)) or await run.destination_sums.differing(
            item.target, digests, size, in_place=run.destination_shell_proven
        ):
            return False
        copy_mtime = item.entry.mtime
    else:
        if run.carrier:
            await run.carrier.send(item)
        copying = FileCopy(run, item)
        copy_mtime, digests = (await copying.run()).mtime, copying.digests
        run.log.note_arrival(item.folder.source, item.entry, copy_mtime, moved=False)
    if run.moving:
        await _flush(run, item.target)
        await _let_go(run, item, digests, copy_mtime, look_alike=compare)
    return True


async def _link(run: Run, item: Item, compare: bool) -> bool:
    destination = run.destination
    points_to = await run.source.read_link(item.source)
    if not compare:
        draft = Draft(destination, item.target, run.tag) if item.replace else None
        path = draft.path if draft else item.target
        await run.space.guard(item.folder.target, lambda: destination.make_link(path, points_to))
        with contextlib.suppress(FileError):  # many servers cannot, and nothing depends on a link's time
            await destination.set_link_time(path, item.entry.mtime)
        if not await _points_to(destination, path, points_to):
            await discard(destination, path)
            raise Mismatch(item.source, "link target")
        if draft:
            await draft.commit(item.existing, run.log)
    elif not await _points_to(destination, item.target, points_to):
        return False
    if not compare:
        # Not every server sets a link's time, and a migration knows its own by that.
        made = await destination.stat(item.target) if run.log.deliveries else item.entry
        run.log.note_arrival(item.folder.source, item.entry, made.mtime, moved=False)
    if run.moving and not run.request.dry_run:
        with contextlib.suppress(FileError):  # a link lives in its folder, which not every server can flush
            await destination.flush(item.folder.target)
        await _let_go(run, item, {}, item.entry.mtime, look_alike=compare)
    return True


async def _points_to(endpoint: Endpoint, link: bytes, wanted: bytes) -> bool:
    """Some servers respell a relative target when asked for it. Then its meaning and its length must agree."""
    if (found := await endpoint.read_link(link)) == wanted:
        return True
    one, other = (posixpath.normpath(posixpath.join(paths.parent(link), target)) for target in (found, wanted))
    return one == other and len(found) != (await endpoint.stat(link)).size == len(wanted)


async def _flush(run: Run, path: bytes) -> None:
    if not await run.destination.flush(path):
        run.tally.warn(
            f"{run.destination.label} offers no way to force files onto its disks. "
            "Sources are deleted once their copies have been read back and found equal."
        )


async def _let_go(run: Run, item: Item, digests: Digests, copy_mtime: int, *, look_alike: bool) -> None:
    if run.relay:
        run.relay.hand_over(item, digests, look_alike=look_alike)
        return
    sent = None if look_alike else digests
    await delete_source(run.live_source, run.source_sums, item.source, item.entry, sent, run.source_shell_proven)
    run.log.note_arrival(item.folder.source, item.entry, copy_mtime, moved=True)


async def delete_source(
    source: Endpoint, sums: Checksums, path: bytes, entry: Entry, sent: Digests | None, in_place: bool
) -> None:
    """`sent` is checked against the source once more, since a change can keep size and time."""
    changed = sent and await sums.differing(path, sent, entry.size, in_place=in_place)
    if changed or not (await source.stat(path)).unchanged_since(entry):
        raise FileError(path, "It changed after it was copied, so it was not deleted.", "Retry to move it as it is.")
    try:
        await source.remove(path)
    except FileError as error:
        raise FileError(path, f"It was copied and verified, but could not be deleted. {error.reason}") from error
