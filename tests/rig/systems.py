"""Skips a test when the rig cannot give it what it needs on this system. On Linux, no test is ever skipped."""

import sys

import pytest

ON_LINUX = sys.platform == "linux"


def require_linux(what):
    if not ON_LINUX:
        pytest.skip(f"The tests have {what} only on Linux.")


def require_unix(what):
    if sys.platform == "win32":
        pytest.skip(f"Windows does not have {what}.")
