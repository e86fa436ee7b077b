"""A trash in an area that is migrated."""

from tests.rig.account import report_of
from tests.rig.trees import names, write


def test_a_trash_is_not_copied_and_the_report_says_so(small):
    write(small.a.root / ".hpcferry-trash-me/slot/deleted")
    small.plan()
    assert (small.run(), small.prove()) == ([], [])
    assert names(small.copy) == ["one", "two"]
    assert "The trash of HPC Ferry" in report_of(small.path)
