"""Bringing one file or link to the destination and, in a move, letting go of its source."""

import contextlib
import enum

from hpcferry.copy.gate.receipts import CopyChanged, Moment, Receipt, points_to
from hpcferry.copy.gate.removing import remove_as_seen, remove_to_replace
from hpcferry.copy.hard_links import link_to_twin
from hpcferry.copy.items import Item, Run
from hpcferry.copy.links import require_link_may_replace
from hpcferry.copy.one_file import FileCopy
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.model.errors import FileError, Mismatch
from hpcferry.model.events import WouldCopy
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.segments import Digests, segments_of, total


class Result(enum.Enum):
    COPIED = "copied"
    ALREADY_THERE = "already there"
    DIFFERS = "differs"  # what looked like a copy is none, so this is a conflict after all
    NOT_SENT = "not sent"  # by the center that it was handed to


async def deliver(run: Run, item: Item) -> Result:
    """If something exists there and is not to be replaced, it is compared instead. Records the item's outcome."""
    if item.folder.problem:
        raise item.folder.problem.with_traceback(None)
    if item.handed_over:
        return await _adopt(run, item)
    if run.relay:
        run.relay.check_ready(item)
    compare = item.existing is not None and not item.replace
    if item.entry.kind is Kind.LINK:
        return await (_compare_link if compare else _make_link)(run, item)
    if run.request.dry_run:
        return _note_already_there(run, item) if compare else _note_would_copy(run, item)
    return await (_compare_file if compare else _copy_file)(run, item)


def _note_already_there(run: Run, item: Item) -> Result:
    run.log.outcomes.note_already_there(item.folder.source, item.entry)
    return Result.ALREADY_THERE


def _note_would_copy(run: Run, item: Item) -> Result:
    run.services.emit(WouldCopy(item.source, item.target, item.entry.data_size, item.replace))
    run.log.note_arrival(item.folder.source, item.entry, item.entry.mtime, checked="")
    return Result.COPIED


def _note_found_equal(run: Run, item: Item, copy_mtime: int, checked: str) -> Result:
    """A copy of this job's that a crash has kept out of the journal counts as copied."""
    if not item.may_be_ours:
        return _note_already_there(run, item)
    run.note_arrival(item, copy_mtime, checked)
    return Result.COPIED


async def _adopt(run: Run, item: Item) -> Result:
    assert run.carrier
    item.handed_over = False
    if (adopted := await run.carrier.adopt(item)) is None:
        item.name, item.existing = item.first_name, item.folder.present.get(item.first_name)
        return Result.NOT_SENT
    digests, copy_mtime = adopted
    run.note_arrival(item, copy_mtime)
    await _let_go(run, item, copy_mtime, digests, source_hashed=True)
    return Result.COPIED


async def _copy_file(run: Run, item: Item) -> Result:
    if linked := await link_to_twin(run, item):
        run.note_arrival(item, linked.mtime)
        item.existing = linked
        if run.moving and await _compare_file(run, item) is Result.DIFFERS:
            return Result.DIFFERS
        return Result.COPIED
    if run.carrier:
        await run.carrier.send(item)
    copying = FileCopy(run, item)
    copy = await copying.run()
    run.note_arrival(item, copy.mtime)
    await _let_go(run, item, copy.mtime, copying.digests)
    return Result.COPIED


async def _compare_file(run: Run, item: Item) -> Result:
    """Equal size and time never justify deleting a source, or calling a copy verified."""
    assert item.existing
    size, sums, proven = item.entry.size, run.destination_sums, run.destination_shell_proven
    if run.relay and run.relay.known_to_differ(item):
        return Result.DIFFERS
    if run.relay and run.moving:  # the source is compared with these digests when it is in reach again
        digests = await sums.of(item.target, size, in_place=proven)
        equal = total(digests) == size
    else:
        digests = await run.source_sums.of(item.source, size, in_place=run.source_shell_proven)
        is_whole = len(digests) == len(segments_of(size))
        equal = is_whole and not await sums.differing(item.target, digests, size, in_place=proven)
    if not equal:
        return Result.DIFFERS
    result = _note_found_equal(run, item, item.existing.mtime, "checksum")
    await _let_go(run, item, item.existing.mtime, digests, source_hashed=True)
    return result


async def _make_link(run: Run, item: Item) -> Result:
    destination, replacing = run.destination, item.existing if item.replace else None
    if replacing:
        await require_link_may_replace(run, item, replacing)
    if run.request.dry_run:
        return _note_would_copy(run, item)
    link = await run.source.read_link(item.source)
    await run.require_folder(item.folder)
    if replacing and run.request.in_place:
        await remove_to_replace(destination, item.target, replacing)
        replacing = None
    path = paths.join(item.folder.target, temporary_name(run.tag)) if replacing else item.target
    await run.space.guard(item.folder.target, lambda: destination.make_link(path, link))
    with contextlib.suppress(FileError):  # many servers cannot, and nothing depends on a link's time
        await destination.set_link_time(path, item.entry.mtime)
    if not await points_to(destination, path, link):
        await remove_as_seen(destination, path, await destination.stat(path))
        raise Mismatch(item.source, "link target")
    if replacing:
        try:
            await run.replacer.put_in_place(path, item.target, replacing)
        except FileError:
            await discard(destination, path)
            raise
    # Not every server sets a link's time, and a migration knows its own by that.
    made = await destination.stat(item.target) if run.log.deliveries else item.entry
    run.note_arrival(item, made.mtime, "target")
    await _let_go(run, item, made.mtime, {}, link)
    return Result.COPIED


async def _compare_link(run: Run, item: Item) -> Result:
    assert item.existing
    link = await run.source.read_link(item.source)
    if not await points_to(run.destination, item.target, link):
        return Result.DIFFERS
    result = _note_found_equal(run, item, item.existing.mtime, "target")
    await _let_go(run, item, item.existing.mtime, {}, link, source_hashed=True)
    return result


async def _let_go(
    run: Run, item: Item, copy_mtime: int, digests: Digests, link: bytes = b"", *, source_hashed: bool = False
) -> None:
    """In a move, flushes the copy and takes its receipt to the gate.

    `source_hashed` is true where the copy was found there and compared, and did not pass through this computer.
    """
    if not run.moving or run.request.dry_run:
        return
    await _flush(run, item)
    receipt = Receipt(item.source, item.entry, item.target, copy_mtime, digests, link, Moment.now())
    if run.relay:
        run.relay.hand_over(receipt, look_alike=source_hashed)
        return
    try:
        await run.gate.delete(receipt, run.copies, shell_proven=run.source_shell_proven, hash_again=not source_hashed)
    except CopyChanged:
        await run.destination_folder.require_marker()
        run.log.outcomes.forget(item.source)
        raise


async def _flush(run: Run, item: Item) -> None:
    if item.entry.kind is Kind.LINK:
        with contextlib.suppress(FileError):  # a link lives in its folder, which not every server can flush
            await run.destination.flush(item.folder.target)
    elif not await run.destination.flush(item.target):
        run.tally.warn(
            f"{run.destination.label} offers no way to force files onto its disks. "
            "Sources are deleted once their copies have been read back and found equal."
        )
