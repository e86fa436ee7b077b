"""Regenerates the manual's screenshots from the demo, or saves all screens to look at them.

python -m tests.screenshots
QT_SCALE_FACTOR=2 python -m tests.screenshots --all-into FOLDER --theme dark
"""

import argparse
import contextlib
import os
from pathlib import Path

from PySide6.QtWidgets import QApplication

from hpcferry.demo.centers import practice_centers
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.styling import apply_theme
from hpcferry.gui.window import Window
from hpcferry.model.settings import Theme
from tests.rig.screens import TOURS, until

IMAGES = Path(__file__).parents[1] / "docs/images"


def main(all_into, theme):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    _app = QApplication([])
    apply_theme(theme)
    with practice_centers() as demo, contextlib.closing(Bridge(demo.ssh_config, demo.home)) as bridge:
        window = Window(bridge, {}, demo.start, demo=demo.networks)
        window.resize(1280, 720)
        window.show()
        until(lambda: all(pane.location for pane in window.panes))
        for tour in TOURS:
            for name, widget in tour(window):
                path = (all_into or IMAGES) / f"{name}.png"
                if all_into or path.exists():
                    assert widget.grab().save(str(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all-into", type=Path)
    parser.add_argument("--theme", type=Theme, default=Theme.LIGHT)
    main(**vars(parser.parse_args()))
