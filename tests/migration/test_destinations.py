"""Destinations with a variable or a `~user` that only the new site can expand."""

import pytest

from hpcferry.model.errors import Refused
from tests.rig.center import USER
from tests.rig.trees import names, write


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


def test_a_destination_that_is_only_a_variable_is_the_folder_that_it_names(small):
    write(small.b.home / ".profile", f"export SCRATCH={small.b.root}".encode())
    small.plan('archives = ["one"]', to="$SCRATCH/")
    assert (small.run(), small.prove()) == ([], [])
    assert names(small.b.root) == ["one.tar", "two"] and "$SCRATCH" not in names(small.b.home)


def test_a_destination_that_is_only_a_user_is_the_home_of_that_user(small):
    small.plan(to=f"~{USER}")
    assert (small.run(), small.prove()) == ([], [])
    assert (small.b.home / "one/file").exists() and f"~{USER}" not in names(small.b.home)


def test_an_unknown_variable_as_a_source_fails_only_its_own_area(small):
    small.plan('[areas.lost]\nsource = "a:$NOWHERE"')
    assert (small.run(), small.prove()) == (["lost"], ["1 item could not be inspected"])
    assert names(small.copy) == ["one", "two"]
