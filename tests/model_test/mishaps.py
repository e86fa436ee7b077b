"""Making one mishap strike inside one run. All of this happens on the engine's thread."""

import asyncio
import os
from pathlib import Path

from hpcferry.model.errors import LinkLost
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Action, Route
from tests.model_test.choices import S3, AtPoint, BetweenVisits, Blow, CenterKills, Rewrite, Shape, Upload, Wait
from tests.model_test.invariants import Broken
from tests.model_test.tripwires import Watcher

REWRITTEN = "being-written"
_TOO_MANY_VISITS = 150
_TURNS_FOR_A_STOP = 30  # of the event loop; a command needs about six to cancel the job's tasks


def watcher_for(mishap, sequence, transfer):
    if isinstance(mishap, CenterKills):
        return KillWatcher(mishap, sequence, transfer)
    kinds = {AtPoint: PointWatcher, BetweenVisits: VisitWatcher, Upload: UploadWatcher, Rewrite: RewriteWatcher}
    if transfer.order.route is Route.DIRECT and not isinstance(mishap, AtPoint):
        mishap = None  # a center does the writing, so the model cannot step in at a chosen file
    return kinds.get(type(mishap), MishapWatcher)(mishap, sequence, transfer)


class MishapWatcher(Watcher):
    def __init__(self, mishap, sequence, transfer):
        self._mishap = mishap
        self._sequence = sequence
        self._transfer = transfer
        self.has_struck = False
        self.has_quit = False
        self.opposing = None  # the transfer of a job that is to start the other way
        self.opposing_job = None  # the future of that job's number, once it has started
        self.failure = None  # for the test's own thread to raise
        self._visits = []

    async def before_visit(self, sides):
        self._visits.append(set(sides))
        if len(self._visits) == _TOO_MANY_VISITS:
            self.failure = Broken(f"The hop does not end: it has made {_TOO_MANY_VISITS} visits.")
            self._sequence.program.kill()

    def _tell(self, kind, text):
        self.has_struck = True
        self._sequence.tell(f"    {text}", f"fault: {kind}, on the {self._transfer.order.route.value} route")

    def _strike(self, blow):
        program = self._sequence.program
        engine = program.engine
        if blow is Blow.KILL:
            program.kill()
        elif blow is Blow.OPPOSING_JOB:
            self.opposing_job = self._sequence.submit_beside(self._transfer, self.opposing)
        else:
            command = {Blow.PAUSE: engine.pause, Blow.QUIT: engine.leave, Blow.CANCEL: engine.cancel}[blow]
            program.in_background(command(program.running_job))
            self.has_quit = blow is Blow.QUIT

    def _lose_link(self, *, is_local):
        if is_local:
            raise LinkLost("the disk")
        for center in self._sequence.centers:
            center.drop_connections()


async def _let_a_stop_land():
    for _ in range(_TURNS_FOR_A_STOP):
        await asyncio.sleep(0)


class PointWatcher(MishapWatcher):
    def __init__(self, mishap, sequence, transfer):
        super().__init__(mishap, sequence, transfer)
        # Between two centers, the writes of the direct route happen out of the model's sight.
        is_with_store = S3 in (transfer.source.site, transfer.destination.site)
        self._awaits_write = mishap.after_first_write and (is_with_store or transfer.order.route is not Route.DIRECT)
        self._is_counting = not self._awaits_write
        self._points = 0
        if mishap.blow is Blow.OPPOSING_JOB:
            self.opposing = sequence.opposing_move(transfer)

    def before_writing(self, path, size):
        self._is_counting |= size > 0

    def before_center_writes(self):
        self._is_counting = True

    def _is_due(self, where):
        if self.has_struck or not self._is_counting or self._sequence.program.running_job is None:
            return False
        self._points += 1
        if self._points < self._mishap.point:
            return False
        since = "the first write" if self._awaits_write else "the start"
        blow = self._mishap.blow.value
        self._tell(blow, f"{blow.capitalize()} at {where}, {self._points} points after {since}.")
        return True

    async def before_call(self, *, is_local):
        if not self._is_due("a call"):
            return
        if self._mishap.blow is Blow.LOST_LINK:
            self._lose_link(is_local=is_local)
        else:
            self._strike(self._mishap.blow)
            await _let_a_stop_land()

    def before_journal_change(self):
        if self._mishap.blow is not Blow.LOST_LINK and self._is_due("a change to the journal"):
            self._strike(self._mishap.blow)


class KillWatcher(MishapWatcher):
    """The lanes stall after some bytes, so that the kill lands in the middle of even a small transfer."""

    def __init__(self, mishap, sequence, transfer):
        super().__init__(mishap, sequence, transfer)
        for center in sequence.centers:
            center.stall_lanes_after(mishap.after_bytes)

    async def before_call(self, *, is_local):
        centers = self._sequence.centers
        if starter := next((center for center in centers if center.has_stalled), None):
            killer = centers[self._mishap.center]
            killer.kill_movers()
            starter.end_stalls()
            if not self.has_struck:
                self._tell(
                    "a center kills the transfer",
                    f"After {self._mishap.after_bytes} bytes, {killer.name} kills the transfer.",
                )


class VisitWatcher(MishapWatcher):
    def __init__(self, mishap, sequence, transfer):
        super().__init__(mishap, sequence, transfer)
        self._link_will_be_lost = False

    async def before_visit(self, sides):
        await super().before_visit(sides)
        if len(self._visits) != self._mishap.visit:
            return
        then = self._mishap.then
        names = " or ".join(side.value for side in sides)
        self._tell("a change between visits", f"Before visit {len(self._visits)}, to the {names}:")
        try:
            self._let_the_user_in()
        except Exception as error:
            self.failure = error
        if isinstance(then, Wait):
            self._sequence.wait(then)
        elif then is Blow.LOST_LINK:
            self._link_will_be_lost = True
        elif then:
            self._tell(then.value, f"{then.value.capitalize()} before that visit.")
            self._strike(then)
            await _let_a_stop_land()

    def _let_the_user_in(self):
        transfer = self._transfer
        transfer.hand_back()
        self._sequence.ledger.check([transfer])
        copies = transfer.destination.tree()
        layer = transfer.destination.visible_layer
        self._sequence.change(self._mishap.change, transfer)
        if self._is_in_documented_window():
            copies_now = transfer.destination.layers()[layer]
            transfer.in_window = {item.content for path, item in copies.items() if copies_now.get(path) != item}
        transfer.take_over()

    def _is_in_documented_window(self):
        """A hop move has had its last look at the destination, and goes straight on to delete at the source."""
        previous, coming = self._visits[-2:]
        goes_straight_on = self._mishap.then is None and Side.DESTINATION in previous and Side.SOURCE in coming
        return goes_straight_on and self._transfer.order.action is Action.MOVE

    async def before_call(self, *, is_local):
        if self._link_will_be_lost:
            self._link_will_be_lost = False
            self._tell(Blow.LOST_LINK.value, "Lost link at the first call of that visit.")
            self._lose_link(is_local=is_local)


class UploadWatcher(MishapWatcher):
    def __init__(self, mishap, sequence, transfer):
        super().__init__(mishap, sequence, transfer)
        self._files = 0

    def before_writing(self, path, size):
        """A temporary name does not tell which file it is for, but its folder and its size do."""
        disk = self._transfer.destination
        folder = Path(os.fsdecode(path)).parent
        files = self._transfer.source_files()
        names = {name for name, item in files if item.size == size and (disk.run / name).parent == folder}
        if self.has_struck or not size or len(names) != 1:
            return
        name = names.pop()
        self._files += 1
        if self._files <= self._mishap.files_before or disk.holds(name):
            return
        if disk.is_case_blind:
            return  # there the name could be taken by a twin whose rename is under way
        if item := self._sequence.user.write(disk, name, Shape.SMALL, recent=True):
            self._sequence.ledger.note_written(disk, name, item.content)
            self._transfer.note_upload(name, item)
            self._tell("an upload by someone else", f"Someone else uploads {item.content} to {disk.name}/{name}.")


class RewriteWatcher(MishapWatcher):
    """The file keeps its size, and gets its times from the true clock. Over SFTP, they may well look unchanged."""

    def __init__(self, mishap, sequence, transfer):
        super().__init__(mishap, sequence, transfer)
        disk = transfer.source
        self._file = disk.run / REWRITTEN
        self._old = None
        if disk.tree():
            self._old = sequence.user.write(disk, REWRITTEN, Shape.MEDIUM, recent=True)
        if self._old:
            disk.touch(REWRITTEN)
            sequence.ledger.accept()
            sequence.tell(f"    A program has just written {self._old.content} to {disk.name}/{REWRITTEN}.")

    def before_reading(self, path):
        if self.has_struck or not self._old or path != os.fsencode(self._file):
            return None
        disk = self._transfer.source
        data = self._sequence.contents.new_bytes(self._old.size, exact=True)
        content = self._sequence.contents.name_of(data)
        self._tell("a rewrite during a read", f"The program rewrites that file as {content} while it is read.")
        self._sequence.ledger.note_written(disk, REWRITTEN, content, in_place_of=self._old.content)
        disk.write_over(REWRITTEN, data[: len(data) // 2])

        def finish():
            disk.write_over(REWRITTEN, data)
            self._transfer.note_rewrite(REWRITTEN, disk.item(REWRITTEN))

        return finish
