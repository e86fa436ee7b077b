"""Regenerates the manual's screenshots from the demo, or saves all screens to look at them.

python -m tests.screenshots
QT_SCALE_FACTOR=2 python -m tests.screenshots --all-into FOLDER --theme dark
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import shiboken6
from PySide6.QtWidgets import QApplication

from hpcferry.demo.centers import practice_centers
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.styling import apply_theme
from hpcferry.gui.window import Window
from hpcferry.model.settings import Theme
from tests.rig.screens import TOURS, until
from tests.rig.wizard_screens import migration_tour

IMAGES = Path(__file__).parents[1] / "docs/images"


def start_qt():
    """Starts Qt on a screen of 1280 by 720 points that nobody sees, unless QT_QPA_PLATFORM names a real one."""
    if sys.platform == "win32":  # only the real screen has the system's fonts and sizes
        return QApplication([])
    scale = float(os.environ.get("QT_SCALE_FACTOR", 1))
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "screen.json"
        config.write_text(json.dumps({"screens": [{"width": int(1280 * scale), "height": int(720 * scale)}]}))
        os.environ.setdefault("QT_QPA_PLATFORM", f"offscreen:configfile={config}")
        return QApplication([])


def whole_wizard(window, demo):
    top = demo.ssh_config.parent
    for name, screen in migration_tour(window, top / "lakeside", top / "hilltop"):
        yield f"wizard, {name}", screen


def screens_of(tour):
    """Each tour gets a new demo, as it does in the tests."""
    with practice_centers() as demo, contextlib.closing(Bridge(demo.ssh_config, demo.home)) as bridge:
        window = Window(bridge, {}, demo.start, demo=demo.networks)
        window.resize(1280, 720)
        window.show()
        until(lambda: all(pane.location for pane in window.panes))
        yield from tour(window, demo) if tour is whole_wizard else tour(window)
    shiboken6.delete(window)


def main(all_into, theme, tours):
    folder = all_into or IMAGES
    folder.mkdir(parents=True, exist_ok=True)
    _app = start_qt()
    apply_theme(theme)
    for tour in (*TOURS, whole_wizard):
        if not tours or tour.__name__ in tours:
            for name, widget in screens_of(tour):
                path = folder / f"{name}.png"
                if all_into or path.exists():
                    assert widget.grab().save(str(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all-into", type=Path)
    parser.add_argument("--theme", type=Theme, default=Theme.LIGHT)
    parser.add_argument("tours", nargs="*", help="names from tests/rig/screens.py; by default, all")
    main(**vars(parser.parse_args()))
