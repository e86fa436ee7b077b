import contextlib

import pytest

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.styling import apply_theme
from hpcferry.gui.window import Window
from hpcferry.model.files.locations import Location
from hpcferry.model.settings import Theme
from tests.rig.user import User


@pytest.fixture(autouse=True)
def theme(qapp):
    apply_theme(Theme.LIGHT)


@pytest.fixture
def open_window(qtbot, centers, home):
    """Returns a function that opens the window on the given folders, or else with its saved layout."""
    with contextlib.ExitStack() as stack:

        def start(*places):
            bridge = Bridge(centers.ssh_config, home)
            locations = [Location.parse(str(place)) for place in places]
            layout = bridge.engine.load_layout().result()
            window = Window(bridge, layout, locations)
            if not layout:
                window.resize(1280, 720)  # the offscreen platform's screen is smaller than any laptop's
            user = User(qtbot, window)
            stack.callback(user.quit)
            user.until(lambda: all(pane.location for pane in user.window.panes[: len(places)]))
            return user

        yield start
