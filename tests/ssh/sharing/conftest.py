import pytest

from tests.rig.logins import KEY_AND_CODE


@pytest.fixture
def coded(centers):
    """The center "a", which wants a key and a single-use code."""
    return centers.start("a", **KEY_AND_CODE)


@pytest.fixture
def window(new_ferry):
    """An engine that offers its logins, as the window's engine does."""
    return new_ferry(offers_logins=True)
