"""All that Hypothesis draws. No choice depends on how a job went, so a seed always gives the same steps."""

import enum
from dataclasses import dataclass

from hypothesis import strategies as st

from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Route
from tests.model_test.disks import READ_ONLY_FOLDER

CACHE_BYTES = 140_000
PATHS = (
    "one",
    "two",
    "Run.log",
    "run.log",
    "scratch.tmp",
    "sub/three",
    "sub/four.tmp",
    "sub/deep/five",
    "Sub/three",
    f"{READ_ONLY_FOLDER}/six",
    "either",
    "either/seven",
)


IN_MEMORY = "memory"
OBJECT_STORE = "store"
MEMORY_SITES = (IN_MEMORY, OBJECT_STORE, f"other-{OBJECT_STORE}")
S3 = "s3"


class Shape(enum.Enum):
    """What is written. A number is the size of a file."""

    SMALL = 100
    MEDIUM = 50_000
    LARGER_THAN_THE_CACHE = 170_000
    EMPTY = 0
    LINK = "link"
    LINK_TO_THE_OTHER_DISK = "link to the same path on the other disk"


class Manner(enum.Enum):
    USUAL = "usual"
    CASE_BLIND = "case-blind"
    RENAME_REPLACES = "rename replaces"


class Sending(enum.Enum):
    """How the direct route works between two servers."""

    MOVER = "the mover"
    SEVERAL_LOGINS = "the mover and three logins"
    SINGLE_PURPOSE_KEY = "the mover and a single-purpose key"
    THIRD_SITE = "a third site"
    RSYNC = "rsync"


class Deed(enum.Enum):
    DELETE_FILE = "deletes a file"
    DELETE_FOLDER = "deletes a folder"
    DELETE_ALL = "deletes everything"
    EDIT = "edits a file"
    EDIT_KEEPING_SIZE = "edits a file and keeps its size"
    ADD = "writes a file"
    MOUNT = "mounts or unmounts"


class Blow(enum.Enum):
    PAUSE = "pause"
    KILL = "kill"
    QUIT = "quit"
    CANCEL = "cancel"
    LOST_LINK = "lost link"
    OPPOSING_JOB = "an opposing move starts"


class Wait(enum.Enum):
    """The value is how far the wall clock and the monotonic clock advance."""

    A_WEEK = (7 * 86400, 7 * 86400)
    AN_HOUR_ASLEEP = (3600, 0)
    AN_HOUR_WHILE_THE_CLOCK_IS_SET_BACK = (0, 3600)


@dataclass(frozen=True)
class Setup:
    sites: tuple[str | None, str | None]
    manners: tuple[Manner, Manner]
    skew: int
    files: tuple[dict[str, Shape], dict[str, Shape]]
    sending: Sending
    takes_shortcuts: bool


@dataclass(frozen=True)
class Order:
    """A job that the user asks for."""

    action: Action
    route: Route
    backwards: bool
    policy: OnConflict
    excludes: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()
    delete_extras: bool = False
    by_checksum: bool = False
    preview: bool = False


@dataclass(frozen=True)
class Change:
    """Something that the user does to the source or the destination of the latest job."""

    deed: Deed
    at_source: bool
    pick: int  # which of the entries that are there
    shape: Shape


@dataclass(frozen=True)
class AtPoint:
    """A blow at a call to a disk or a server, or at a change to the journal."""

    blow: Blow
    point: int
    after_first_write: bool  # whether counting begins only when data begins to flow


@dataclass(frozen=True)
class BetweenVisits:
    """The user changes something between two visits of a hop. A blow or a long wait may follow."""

    visit: int
    change: Change
    then: Blow | Wait | None


@dataclass(frozen=True)
class Upload:
    """Someone else uploads a file of the same name while one of ours is on its way."""

    files_before: int


@dataclass(frozen=True)
class Rewrite:
    """A program rewrites a new source file in place while it is being read."""


@dataclass(frozen=True)
class CenterKills:
    """A center kills the direct transfer, once a lane has sent this many bytes."""

    after_bytes: int
    center: int


def weighted(weights):
    return st.sampled_from([value for value, weight in weights.items() for _ in range(weight)])


def mixed(*weighted_strategies):
    """Like `one_of`, for pairs of a weight and a strategy."""
    choices = [strategy for weight, strategy in weighted_strategies for _ in range(weight)]
    return st.sampled_from(choices).flatmap(lambda strategy: strategy)


_SHAPE_WEIGHTS = {
    Shape.SMALL: 5,
    Shape.MEDIUM: 6,
    Shape.LARGER_THAN_THE_CACHE: 1,
    Shape.EMPTY: 1,
    Shape.LINK: 1,
    Shape.LINK_TO_THE_OTHER_DISK: 1,
}
shapes = weighted(_SHAPE_WEIGHTS)
rarely = weighted({False: 3, True: 1})
picks = st.sampled_from(range(24))
waits = st.sampled_from(Wait)


def _trees(gaps):
    shape_or_gap = weighted(_SHAPE_WEIGHTS | {None: gaps})
    drawn = st.fixed_dictionaries(dict.fromkeys(PATHS, shape_or_gap))
    return drawn.map(lambda tree: {path: shape for path, shape in tree.items() if shape})


def setups(sites):
    manners = weighted({Manner.USUAL: 3, Manner.CASE_BLIND: 1, Manner.RENAME_REPLACES: 1})
    skews = weighted({0: 2, 30: 1, -30: 1, 7200: 1, -7200: 1})
    files = st.tuples(_trees(gaps=10), mixed((1, st.just({})), (1, _trees(gaps=40))))
    return st.builds(
        Setup,
        sites,
        st.tuples(manners, manners),
        skews,
        files,
        weighted(dict.fromkeys(Sending, 1) | {Sending.THIRD_SITE: 2}),
        st.booleans(),
    )


_policies = weighted(
    {OnConflict.SKIP: 3, OnConflict.ASK: 2, OnConflict.OVERWRITE: 2, OnConflict.NEWER: 1, OnConflict.RENAME: 1}
)
_filters = weighted({(): 4, ("*.tmp",): 1, ("deep", "two"): 1})
_includes = weighted({(): 5, ("*.log", "three", "deep", "either"): 1})


def orders(routes):
    shared = {"route": routes, "backwards": rarely, "excludes": _filters, "includes": _includes}
    plain = st.builds(Order, action=weighted({Action.MOVE: 2, Action.COPY: 1}), policy=_policies, **shared)
    sync = st.builds(
        Order,
        action=st.just(Action.SYNC),
        policy=weighted({OnConflict.OVERWRITE: 3, OnConflict.NEWER: 1}),
        delete_extras=weighted({True: 3, False: 1}),
        by_checksum=rarely,
        preview=st.booleans(),
        **shared,
    )
    return mixed((3, plain), (1, sync))


changes = st.builds(
    Change, weighted(dict.fromkeys(Deed, 1) | {Deed.MOUNT: 2}), weighted({False: 3, True: 2}), picks, shapes
)
_blows = weighted({Blow.PAUSE: 4, Blow.KILL: 4, Blow.QUIT: 1, Blow.CANCEL: 1, Blow.LOST_LINK: 1, Blow.OPPOSING_JOB: 1})
_points = st.sampled_from([*range(1, 100), *range(100, 300, 4)])  # a small job has between 100 and 400
_at_point = st.builds(AtPoint, _blows, _points, weighted({True: 2, False: 1}))
_between_visits = st.builds(
    BetweenVisits,
    st.sampled_from(range(2, 7)),
    changes,
    st.sampled_from([None, None, Blow.PAUSE, Blow.KILL, Blow.LOST_LINK, *Wait]),
)
_uploads = st.builds(Upload, st.sampled_from(range(3)))


def mishaps(route):
    choices = [(2, st.none()), (7, _at_point)]
    if route is Route.DIRECT:
        choices.append(
            (6, st.builds(CenterKills, st.sampled_from([0, 300, 20_000, 45_000, 70_000]), st.sampled_from(range(3))))
        )
    else:
        choices += [(2, _uploads), (1, st.just(Rewrite()))]
    if route is Route.HOP:
        choices.append((6, _between_visits))
    return mixed(*choices)


def jobs(routes):
    """Draws an order together with a mishap that suits its route."""
    return orders(routes).flatmap(lambda order: st.tuples(st.just(order), mishaps(order.route)))


migration_mishaps = mixed(
    (1, st.none()),
    (1, st.builds(AtPoint, st.sampled_from([Blow.PAUSE, Blow.KILL]), st.sampled_from(range(1, 250)), st.just(False))),
)
