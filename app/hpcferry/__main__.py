"""Starts a front end. Qt is imported only when a window is wanted."""

import sys
from pathlib import Path

from hpcferry.cli.commands import run_command_line
from hpcferry.core.sites import Transport


def _open_window(ssh_config: Path | None, transport: Transport, aside: bool) -> None:
    from hpcferry.gui.display import require_display

    require_display()
    from hpcferry.gui.app import run_window

    run_window(ssh_config=ssh_config, transport=transport, aside=aside)


def _open_demo() -> None:
    from hpcferry.gui.display import require_display

    require_display()
    from hpcferry.demo.centers import practice_centers
    from hpcferry.gui.app import run_window

    with practice_centers() as demo:
        run_window(ssh_config=demo.ssh_config, home=demo.home, start=demo.start, demo=demo.networks)


def main() -> None:
    sys.exit(run_command_line(sys.argv[1:], _open_window, _open_demo))


if __name__ == "__main__":
    main()
