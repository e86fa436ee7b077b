import os
import shutil
import sys
import sysconfig

import pytest

from tests.installers import installs
from tests.installers.program import Program
from tests.rig.systems import require_linux, require_unix


def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:  # the test may have to wait for a build, on a busy machine
            item.add_marker(pytest.mark.timeout(600))


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder for all the workers of this run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture
def packages(shared):
    require_linux("a build of the packages for Linux")
    return installs.once(shared / "packages", installs.freeze)


@pytest.fixture
def without_python(tmp_path):
    """Returns a function that makes a Program whose PATH contains only ssh."""
    require_unix("a PATH that holds only a link to ssh")
    (tmp_path / "path").mkdir()
    (tmp_path / "path/ssh").symlink_to(shutil.which("ssh"))
    return lambda path: Program(path, tmp_path, PATH=tmp_path / "path")


@pytest.fixture
def frozen(packages, without_python):
    return without_python(packages / "a földer/hpcferry/hpcferry")


@pytest.fixture(params=["frozen", "wheel", "git"])
def installed(request, shared, without_python):
    if request.param == "frozen":
        return request.getfixturevalue("frozen")
    make = {"wheel": installs.from_wheel, "git": installs.from_git}[request.param]
    return without_python(installs.once(shared / request.param, make) / "hpcferry")


@pytest.fixture
def program(request, shared, tmp_path):
    """Returns the program to test.

    This is the program that HPCFERRY_UNDER_TEST names. If that is not set, it is the frozen build on Linux, and the
    checkout's command on other systems.
    """
    if chosen := os.environ.get("HPCFERRY_UNDER_TEST"):
        return Program(chosen, tmp_path)
    if sys.platform == "linux":
        return request.getfixturevalue("frozen")
    return Program(shutil.which("hpcferry", path=sysconfig.get_path("scripts")), tmp_path)
