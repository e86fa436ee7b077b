"""Destinations that only the new site can spell out."""

import pytest

from hpcferry.core.errors import Refused
from tests.rig.trees import names


@pytest.mark.parametrize("place", ["$NOWHERE", "${NOWHERE}/", "~nobody-here", "$NOWHERE/x/.."])
def test_an_unknown_variable_or_user_is_refused_and_never_becomes_a_folder(small, place):
    small.plan(to=place)
    with pytest.raises(Refused):
        small.run()
    assert names(small.b.home) == []


def test_a_folder_that_is_really_named_like_a_variable_can_be_the_destination(small):
    small.plan(to="./$ODD")
    assert (small.run(), small.prove()) == ([], [])
    assert names(small.b.home / "$ODD") == ["one", "two"]
