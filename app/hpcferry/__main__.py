"""Starts a front end. Qt is imported only when a window is wanted."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hpcferry.model.sites.ssh import Transport


def _open_window(ssh_config: Path | None, transport: "Transport", in_background: bool) -> None:
    from hpcferry.gui.display import require_display

    require_display()
    from hpcferry.gui.app import run_window

    run_window(ssh_config=ssh_config, transport=transport, aside=in_background)


def _open_demo() -> None:
    from hpcferry.gui.display import require_display

    require_display()
    from hpcferry.demo.centers import practice_centers
    from hpcferry.gui.app import run_window

    with practice_centers() as demo:
        run_window(
            ssh_config=demo.ssh_config, home=demo.home, start=demo.start, demo=demo.networks, secrets=demo.secrets
        )


def tune_python() -> None:
    gc.set_threshold(30_000)  # imports and listings create many objects, but very few reference cycles
    sys.modules["invoke"] = None  # type: ignore[assignment]  # paramiko loads it for a parser that is not used


def main() -> None:
    tune_python()
    if sys.platform == "darwin":
        from hpcferry.system.login_shell import adopt_shell_variables

        adopt_shell_variables()
    from hpcferry.cli.commands import run_command_line

    status = run_command_line(sys.argv[1:], _open_window, _open_demo)
    gc.freeze()  # skips the garbage collections at exit
    sys.exit(status)


if __name__ == "__main__":
    main()
