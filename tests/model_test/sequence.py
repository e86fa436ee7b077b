"""One sequence of steps on two disks and one journal. Each step is checked, and is told in a story."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path

import pytest

from hpcferry.model.errors import FerryError
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.jobs.status import JobState
from tests.model_test import manners
from tests.model_test.bucket_disks import BucketDisk, use_small_parts
from tests.model_test.choices import CACHE_BYTES, IN_MEMORY, MEMORY_SITES, S3, Manner, Order, Sending
from tests.model_test.disks import FOLDER, Contents, Disk, remove_tree
from tests.model_test.invariants import Ledger, Migration, Transfer, require
from tests.model_test.memory_disks import MemoryDisk
from tests.model_test.mishaps import watcher_for
from tests.model_test.program import UNEXPECTED, Program
from tests.model_test.tripwires import Tripwires, Watcher
from tests.model_test.user import User
from tests.rig.buckets import save_site
from tests.rig.center import eventually
from tests.rig.direct import SINGLE_PURPOSE
from tests.rig.memory_site import Store, add_memory_sites
from tests.rig.shortcuts import take_every_shortcut

_FAILED = (JobState.INCOMPLETE, JobState.FAILED)


class Sequence:
    def __init__(self, setup, top: Path, servers, tally):
        self.story = []
        self.centers = servers.centers if "a" in setup.sites else ()
        self._tally = tally
        self._top = Path(tempfile.mkdtemp(dir=top))
        self._patch = pytest.MonkeyPatch()
        self._transfers = {}  # by the number of the job
        self._states = {}
        self._running = []  # the transfers of this step
        self._migration = None
        self._migration_is_open = False
        self._went_direct = False
        self._sending = setup.sending if setup.sites == ("a", "b") else Sending.MOVER
        self.contents = Contents(compressible=setup.takes_shortcuts)
        self._disks = self._make_disks(setup.sites, servers)
        self._latest = Transfer(None, *self._disks)
        self.user = User(self._disks, self.contents)
        self._set_up(setup)
        self.ledger = Ledger(self._disks)
        self._tripwires = Tripwires(self._patch)
        self.program = Program(self._top / "home", servers.ssh_config, self._tripwires, self._compared)
        if self._sending is Sending.SINGLE_PURPOSE_KEY:
            self.program.direct_choice = SINGLE_PURPOSE

    def _make_disks(self, sites, servers):
        stores = {site: Store(is_object_store=site != IN_MEMORY) for site in sites if site in MEMORY_SITES}
        add_memory_sites(self._patch, self._top / "home", stores)

        def disk(name, site):
            if site in stores:
                return MemoryDisk(self._top, name, site, self.contents, stores[site])
            if site == S3:
                save_site(self._top / "home", S3, type="s3", url=servers.bucket.server.url, direct_uploads=True)
                use_small_parts(self._patch)
                return BucketDisk(self._top, name, site, self.contents, servers.bucket)
            return Disk(self._top, name, site, self.contents)

        return [disk(name, site) for name, site in zip("ab", sites, strict=True)]

    def _set_up(self, setup):
        manners.shorten_sleeps(self._patch)
        manners.use_few_workers(self._patch)
        self._clock = manners.Clock(self._patch, setup.skew)
        self._tally[f"sequences between {' and '.join(site or 'this computer' for site in setup.sites)}"] += 1
        if setup.sites == ("a", "b"):
            self.tell(f"Direct transfers use {self._sending.value}.", f"setup: direct with {self._sending.value}")
        if self._sending is Sending.RSYNC:
            for center in self.centers:
                center.without_python()
        if setup.takes_shortcuts:
            take_every_shortcut(self._patch)
            self.tell("Even small files are batched, compressed, checked early and reused.", "setup: every shortcut")
        if setup.skew:
            self.tell(f"This computer's clock is off by {setup.skew} s.", "setup: skewed clock")
        for disk, manner, files in zip(self._disks, setup.manners, setup.files, strict=True):
            self.tell(f"The disk {disk.name} is at {disk.site or 'this computer'}.")
            if manner is Manner.RENAME_REPLACES and disk.can_go:
                manners.make_rename_replace(self._patch, disk)
                self.tell("    Its rename replaces.", "setup: rename replaces")
            elif manner is Manner.CASE_BLIND and not disk.site:
                manners.make_case_blind(self._patch, disk)
                self.tell("    It is case-blind.", "setup: case-blind disk")
            for path, shape in files.items():
                self.user.write(disk, path, shape, recent=False)
        self._tell_disks()

    def close(self):
        try:
            self._tripwires.watcher = Watcher()
            self.program.engine.close()
            for center in self.centers:
                center.kill_detached()
                center.unwrap("python3")
                center.unwrap("ssh")
        finally:
            self._patch.undo()
        remove_tree(self._top)

    # The story

    def tell(self, text, kind=None):
        self.story.append(text.replace(f"{self._top}/", ""))
        if kind:
            self._tally[kind] += 1

    def _tell_disks(self):
        for disk in self._disks:
            for layer, tree in disk.layers().items():
                label = f"{disk.name}'s mount point" if layer else disk.name
                hidden = "" if layer == disk.visible_layer else " (hidden)"
                files = ", ".join(f"{path}={item.content}" for path, item in tree.items() if item.content != FOLDER)
                if files or not hidden:
                    self.tell(f"        {label}{hidden}: {files or 'no files'}")

    # Steps without a job

    def change(self, change, transfer=None):
        transfer = transfer or self._latest
        disk = transfer.source if change.at_source else transfer.destination
        if text := self.user.change(disk, change):
            side = "source" if change.at_source else "destination"
            self.tell(text, f"user: {change.deed.value} at the {side}")
            self.ledger.accept()

    def mount_all(self):
        for disk in self._disks:
            if disk.is_away:
                disk.mount()
                self.tell(f"The disk {disk.name} comes back.", "step: a disk comes back")

    def wait(self, wait):
        wall, monotonic = wait.value
        self._clock.advance(wall=wall, monotonic=monotonic)
        words = wait.name.lower().replace("_", " ")
        self.tell(f"Time passes: {words}.", f"wait: {words}")

    # Jobs

    def _new_transfer(self, order):
        source, destination = reversed(self._disks) if order.backwards else self._disks
        return Transfer(order, source, destination)

    def _submit(self, transfer):
        order = transfer.order
        sending = self._sending if order.route is Route.DIRECT else None
        request = Request(
            order.action,
            transfer.source.site,
            (transfer.source.place(transfer.source.run).path,),
            transfer.destination.place(transfer.destination.root),
            on_conflict=order.policy,
            excludes=order.excludes,
            includes=order.includes,
            route=order.route,
            # The product takes a repeated request for a resume, so each job gets a limit of its own.
            cache_limit=CACHE_BYTES + len(self.story),
            by_checksum=order.by_checksum,
            delete_extras=order.delete_extras,
            preview=order.preview,
            logins=3 if sending is Sending.SEVERAL_LOGINS else 1,
            via="c" if sending is Sending.THIRD_SITE else "",
        )
        return self.program.engine.submit(request)

    def start(self, order, mishap):
        if not self._new_transfer(order).source.holds(""):
            order = dataclasses.replace(order, backwards=not order.backwards)
        transfer = self._new_transfer(order)
        flags = [name for name in ("delete_extras", "by_checksum", "preview") if getattr(order, name)]
        flags += [f"only {' or '.join(order.includes)}"] if order.includes else []
        options = ", ".join(
            [f"on conflict {order.policy.value}", *flags, *(f"without {pattern}" for pattern in order.excludes)]
        )
        kind = f"{order.action.value} by {order.route.value}"
        self.tell(f"Start: {kind}, {transfer.source.name} to {transfer.destination.name}, {options}.", f"job: {kind}")
        for job, other in self._transfers.items():
            if self._states[job].stopped_midway and other.source is transfer.destination:
                self.tell(f"    It opposes job {job}, which is stopped.", "step: a job opposes a stopped job")
        self._run(transfer, mishap, lambda: self._submit(transfer).result())

    def opposing_move(self, transfer):
        return self._new_transfer(
            Order(Action.MOVE, transfer.order.route, not transfer.order.backwards, OnConflict.SKIP)
        )

    def submit_beside(self, transfer, opposing):
        """Starts a second job while the first is running. Returns the future of its number."""
        transfer.ran_beside_another = True
        opposing.ran_beside_another = True
        self._running.append(opposing)
        return self._submit(opposing)

    def _stopped_jobs(self):
        return [job for job, state in self._states.items() if state.stopped_midway]

    def _jobs_to_resume(self, pick):
        """With no stopped job, one time in three the user turns to a job that failed."""
        failed = [job for job, state in self._states.items() if state in _FAILED]
        return self._stopped_jobs() or (failed if pick % 3 == 0 else [])

    def resume(self, pick, change, mishap, *, regardless):
        if jobs := self._jobs_to_resume(pick):
            job = jobs[-1 - pick % len(jobs)]
            if change:
                self.change(change, self._transfers[job])
            self._resume(job, mishap, regardless=regardless)

    def _resume(self, job, mishap, *, regardless):
        transfer = self._transfers[job]
        kind = "resume regardless" if regardless else "resume"
        self.tell(f"{kind.capitalize()}: job {job}.", f"step: {kind}")
        if regardless:
            transfer.accept_other_folders()

        def begin():
            self.program.resume(job, regardless=regardless).result()
            return job

        self._run(transfer, mishap, begin)

    def cancel(self, pick):
        if jobs := self._jobs_to_resume(pick):
            job = jobs[pick % len(jobs)]
            self.tell(f"Cancel: job {job}.", "step: cancel")
            with self._step(self._transfers[job], None):
                self.program.result_of(self.program.engine.cancel(job))
            self._judge([job])

    def _run(self, transfer, mishap, begin):
        with self._step(transfer, mishap) as watcher:
            jobs = [begin()]
            self._transfers[jobs[0]] = transfer
            self.program.wait_until(lambda: jobs[0] in self.program.ended)
            if watcher.opposing_job:
                jobs.append(watcher.opposing_job.result())
                self._transfers[jobs[1]] = watcher.opposing
                self.program.wait_until(lambda: jobs[1] in self.program.ended)
        self._judge(jobs)

    @contextlib.contextmanager
    def _step(self, transfer, mishap):
        """Lets the product work on the disks. Afterwards nothing is running, here or at a server."""
        self._latest = transfer
        self._running = [transfer]
        self._went_direct |= transfer.order.route is Route.DIRECT
        watcher = watcher_for(mishap, self, transfer)
        transfer.take_over()
        self.program.begin_step()
        self._tripwires.watcher = watcher
        yield watcher
        self._tripwires.watcher = Watcher()
        self.program.finish_commands()
        for center in self.centers:
            center.unwrap("ssh")
            center.end_stalls()
        if self._tripwires.is_dead or watcher.has_quit:
            self.program.restart()
        if self._went_direct:
            eventually(lambda: not any(map(_is_sending, self.centers)))
        if watcher.failure:
            self._tell_disks()
            raise watcher.failure

    def _compared(self, job):
        self._running[0].confirm_sync()

    def _check_step(self):
        self._tell_disks()
        for ended in self.program.ended.values():
            if ended.error:
                require(UNEXPECTED not in ended.error.message, f"The job crashed: {ended.error.detail}")
        self.ledger.check(self._running)
        for transfer in self._running:
            transfer.hand_back()
            transfer.in_window = set()

    def _judge(self, jobs):
        statuses = self.program.statuses()
        outcomes = {}
        for job in jobs:
            status = statuses[job]
            self._states[job] = status.state
            self.tell(f"    Job {job} is {status.state.value}. {status.message}", f"end: {status.state.value}")
            if status.state in (JobState.DONE, JobState.INCOMPLETE):
                outcomes[job] = self.program.outcomes(job)
                for path, kind, reason in outcomes[job]:
                    if reason:
                        self.tell(f"        {path.decode()}: {kind}. {reason}")
        self._check_step()
        for job, found in outcomes.items():
            is_done = statuses[job].state is JobState.DONE
            if is_done:
                self._transfers[job].check_done()
            self._transfers[job].check_outcomes(found, self.program.counts(statuses[job]), is_done=is_done)

    # Migrations

    def migrate(self, route, mishap, *, send=True):
        """The first call chooses the route. Without `send`, only the proof is made."""
        source, destination = self._disks
        plan = self._top / "plan.toml"
        if not self._migration:
            self._migration = Migration(Order(Action.SYNC, route, False, OnConflict.ASK), source, destination)
            area = f'source = "a:{source.run}"\ndestination = "b:{destination.run}"'
            plan.write_text(f'[migration]\nroute = "{route.value}"\n[areas.run]\n{area}\n')
            send = True
        kind = f"{'migration' if send else 'proof'} by {self._migration.order.route.value}"
        self.tell(f"Start: {kind}.", f"job: {kind}")
        verdict = None
        with self._step(self._migration, mishap):
            if not self._migration_is_open:
                self._migration.begin_anew()
            try:
                verdict = self._send_and_prove(plan, send=send)
            except FerryError as error:
                require(UNEXPECTED not in error.message, f"The migration crashed: {error.detail}")
                self.tell(f"    It stops. {error}")
        self._migration_is_open = verdict is None
        if verdict:
            words = "safe to leave" if verdict.safe else "not safe to leave"
            self.tell(f"    It is {words}. {'; '.join(verdict.doubts)}", f"end: {words}")
        self._check_step()
        if verdict and verdict.safe:
            self._migration.check_safe()

    def _send_and_prove(self, plan, *, send):
        """Returns the verdict, or None if the program was killed."""
        migration = self.program.engine.migration
        self.program.result_of(migration.open(plan))
        if send and self.program.result_of(migration.run()) is None:
            return None
        return self.program.result_of(migration.prove())

    # The end

    def finish(self):
        """The disks come back, and every stopped job must come to an end. One may have to wait for another."""
        self.mount_all()
        for regardless in (False, True, True):
            if self._migration_is_open and not regardless:
                self.migrate(None, None)
            for job in self._stopped_jobs():
                self._resume(job, None, regardless=regardless)
        stuck = self._stopped_jobs()
        require(not stuck, f"The jobs {stuck} cannot be brought to an end.")


def _is_sending(center):
    """A job that is killed just after its login leaves an idle `ssh` at the center for a while. That does not count."""
    for pid in center.detached():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().strip() != "ssh":
                return True
    return False
