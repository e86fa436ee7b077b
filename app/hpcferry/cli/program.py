"""What all commands share: the options before the command's name, and access to the engine."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hpcferry.model.sites.ssh import Transport

if TYPE_CHECKING:
    from hpcferry.cli.driver import Driver

# The arguments are the SSH config, the transport, and whether to start in the tray, as --at-login does.
OpenWindow = Callable[[Path | None, Transport, bool], None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on each line.")


@dataclass
class Program:
    open_window: OpenWindow
    open_demo: Callable[[], None]
    ssh_config: Path | None = None
    transport: Transport = Transport.AUTO

    @contextlib.contextmanager
    def driver(self, *, as_json: bool = False, remember: bool = False) -> Iterator["Driver"]:
        from hpcferry.cli.driver import Driver  # Imported late, so that --help does not have to load paramiko.

        with contextlib.closing(Driver(self.ssh_config, self.transport, as_json=as_json, remember=remember)) as driver:
            yield driver
