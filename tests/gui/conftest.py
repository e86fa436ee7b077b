import contextlib

import pytest

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.window import Window
from hpcferry.model.files.locations import Location
from tests.rig.user import User


@pytest.fixture
def open_window(qtbot, centers, home):
    """Returns a function that opens the window on the given folders, or else with its saved layout."""
    with contextlib.ExitStack() as stack:

        def start(*places):
            bridge = Bridge(centers.ssh_config, home)
            locations = [Location.parse(str(place)) for place in places]
            user = User(qtbot, Window(bridge, bridge.engine.load_layout().result(), locations))
            stack.callback(user.quit)
            user.until(lambda: all(pane.location for pane in user.window.panes[: len(places)]))
            return user

        yield start
