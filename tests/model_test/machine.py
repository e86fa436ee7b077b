"""The state machine: which steps Hypothesis may take, and the story that a failure tells."""

import contextlib
import itertools

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from hpcferry.model.jobs.request import Route
from tests.model_test import choices
from tests.model_test.sequence import Sequence

_NEARBY_ROUTES = choices.weighted({Route.HOP: 3, Route.STREAM: 2})
_ALL_ROUTES = choices.weighted({Route.DIRECT: 2, Route.STREAM: 1, Route.HOP: 1})
_MEMORY_PAIRS = st.sampled_from(list(itertools.permutations((None, *choices.MEMORY_SITES), 2)))
_STORE_PAIRS = st.sampled_from([(None, choices.S3), (choices.S3, None), (choices.S3, choices.S3)])
_SERVER_AND_STORE = st.sampled_from([("a", choices.S3), (choices.S3, "a")])
_MOSTLY_DIRECT = choices.weighted({Route.DIRECT: 5, Route.STREAM: 1})
_CHANGE_OR_NONE = choices.mixed((1, st.none()), (2, choices.changes))


class _Machine(RuleBasedStateMachine):
    """The steps that need no server."""

    def __init__(self, top, servers, tally):
        super().__init__()
        self._surroundings = top, servers, tally
        self._sequence = None
        self._has_failed = False

    @contextlib.contextmanager
    def _telling(self):
        try:
            yield self._sequence
        except Exception as error:
            self._has_failed = True
            story = "\n".join(self._sequence.story)
            raise AssertionError(f"{error}\n\nThe story of this sequence:\n{story}") from error

    def _begin(self, setup, job):
        self._sequence = Sequence(setup, *self._surroundings)
        self._start(job)

    def _start(self, job):
        with self._telling() as sequence:
            sequence.start(*job)

    @rule(change=choices.changes)
    def the_user_changes_a_disk(self, change):
        with self._telling() as sequence:
            sequence.change(change)

    @rule(
        pick=choices.picks,
        wait=st.none() | choices.waits,
        change=_CHANGE_OR_NONE,
        mishap=st.none() | choices.mishaps(Route.HOP),
        regardless=choices.weighted({False: 7, True: 1}),
    )
    def resume(self, pick, wait, change, mishap, regardless):
        with self._telling() as sequence:
            if wait:
                sequence.wait(wait)
            sequence.resume(pick, change, mishap, regardless=regardless)

    @rule(pick=choices.picks, cancels=choices.rarely)
    def cancel_or_mount_and_resume(self, pick, cancels):
        with self._telling() as sequence:
            if cancels:
                sequence.cancel(pick)
            else:
                sequence.mount_all()
                sequence.resume(pick, None, None, regardless=False)

    def teardown(self):
        if not self._sequence:
            return
        with contextlib.closing(self._sequence):
            if not self._has_failed:
                with self._telling() as sequence:
                    sequence.finish()


class OnThisComputer(_Machine):
    """Both disks are local, which is fast."""

    @initialize(setup=choices.setups(st.just((None, None))), job=choices.jobs(_NEARBY_ROUTES))
    def begin(self, setup, job):
        self._begin(setup, job)

    @rule(job=choices.jobs(_NEARBY_ROUTES))
    def start(self, job):
        self._start(job)


class WithMemorySites(_Machine):
    """At least one disk is in an in-memory site, which most often acts as an object store."""

    @initialize(setup=choices.setups(_MEMORY_PAIRS), job=choices.jobs(_NEARBY_ROUTES))
    def begin(self, setup, job):
        self._begin(setup, job)

    @rule(job=choices.jobs(_NEARBY_ROUTES))
    def start(self, job):
        self._start(job)


class WithARealStore(_Machine):
    """At least one disk is in a bucket of a real S3 server."""

    @initialize(setup=choices.setups(_STORE_PAIRS), job=choices.jobs(_NEARBY_ROUTES))
    def begin(self, setup, job):
        self._begin(setup, job)

    @rule(job=choices.jobs(_NEARBY_ROUTES))
    def start(self, job):
        self._start(job)


class WithServers(_Machine):
    """Both disks are at real OpenSSH servers, as the direct route and migrations need."""

    @initialize(setup=choices.setups(st.just(("a", "b"))), job=choices.jobs(_ALL_ROUTES))
    def begin(self, setup, job):
        self._begin(setup, job)

    @rule(job=choices.jobs(_ALL_ROUTES))
    def start(self, job):
        self._start(job)


class BetweenAServerAndAStore(_Machine):
    """One disk is at a real OpenSSH server and the other in a bucket, as the direct route with presigned URLs needs."""

    @initialize(setup=choices.setups(_SERVER_AND_STORE), job=choices.jobs(_MOSTLY_DIRECT))
    def begin(self, setup, job):
        self._begin(setup, job)

    @rule(job=choices.jobs(_MOSTLY_DIRECT))
    def start(self, job):
        self._start(job)


class Migrating(_Machine):
    """A migration between two servers, with catch-ups and proofs, and other jobs on the same folders."""

    @initialize(setup=choices.setups(st.just(("a", "b"))), route=_ALL_ROUTES, mishap=choices.migration_mishaps)
    def begin(self, setup, route, mishap):
        self._sequence = Sequence(setup, *self._surroundings)
        with self._telling() as sequence:
            sequence.migrate(route, mishap)

    @rule(change=choices.changes, mishap=choices.migration_mishaps, send=st.booleans())
    def catch_up_or_prove(self, change, mishap, send):
        with self._telling() as sequence:
            sequence.change(change)
            sequence.migrate(None, mishap, send=send)

    @rule(job=choices.jobs(_NEARBY_ROUTES))
    def start(self, job):
        self._start(job)
