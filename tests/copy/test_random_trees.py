"""Any tree arrives whole, on any pair of sides."""

import itertools
import os

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from tests.rig.ferry import BOTH_ROUTES
from tests.rig.trees import MIB, noise, snapshot, write

pytestmark = BOTH_ROUTES

NAMES = (st.binary(min_size=1, max_size=12) | st.text(min_size=1, max_size=8).map(str.encode)).filter(
    lambda name: b"/" not in name and b"\0" not in name and name not in (b".", b"..")
)
TIMES = st.integers(0, 2**32 - 1)
SIZES = st.integers(0, 70_000) | st.sampled_from([32768, 261120, MIB - 1, MIB, MIB + 1, 2 * MIB + 4096])
CONTENTS = st.lists(st.tuples(SIZES, st.booleans()), max_size=2)  # runs of zeros or of noise
FILES = st.tuples(st.just("file"), CONTENTS, st.integers(0, 0o777), TIMES)
LINKS = st.tuples(st.just("link"), NAMES | st.sampled_from([b"..", b"/", b"../x/y"]), st.none(), st.none())


def folders(children):
    return st.tuples(st.just("folder"), st.dictionaries(NAMES, children, max_size=6), st.integers(0, 0o77), TIMES)


def build(path, node):
    kind, content, mode, mtime = node
    if kind == "link":
        path.symlink_to(os.fsdecode(content))
    elif kind == "file":
        data = b"".join(bytes(size) if zeros else noise(size, mtime) for size, zeros in content)
        write(path, data, mode=mode | 0o400, mtime=mtime)
    else:
        path.mkdir(parents=True)
        for name, child in content.items():
            build(path / os.fsdecode(name), child)
        path.chmod(mode | 0o700)
        os.utime(path, (mtime, mtime))


def test_random_trees_are_copied_and_moved_exactly(ferry, a, b, route):
    rounds = itertools.count()

    @seed(2026)
    @settings(
        max_examples=10 if route is Route.HOP else 30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(folders(st.recursive(FILES | LINKS, folders, max_leaves=12)), st.booleans(), st.booleans())
    def check(tree, from_site, to_site):
        top = str(next(rounds))
        build(a.root / top / "tree", tree)
        before = snapshot(a.root / top / "tree")
        source = a.at(f"{top}/tree") if from_site else a.root / top / "tree"
        copied, moved = (b.at(f"{top}/{name}") if to_site else b.root / top / name for name in ("copied", "moved"))
        assert ferry.copy(source, copied).status.state is JobState.DONE
        again = ferry.copy(source, copied)
        assert (again.files_copied, again.files_failed, again.bytes_sent) == (0, 0, 0)
        assert ferry.move(source, moved).status.state is JobState.DONE
        assert snapshot(b.root / top / "copied/tree") == snapshot(b.root / top / "moved/tree") == before
        assert os.listdir(a.root / top) == []

    check()
