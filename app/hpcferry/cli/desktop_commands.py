"""The commands that hand a file or a folder to another program: open and terminal."""

import subprocess

import click

from hpcferry.cli.exit_status import Exit
from hpcferry.cli.program import Program
from hpcferry.cli.prompts import say
from hpcferry.model.errors import Refused
from hpcferry.model.files.locations import Location
from hpcferry.model.text import shown
from hpcferry.system.local_paths import expand_local, for_other_programs

_SSH_HAS_FAILED = 255


@click.command("open", epilog="Example: hpcferry open fau:/lustre/run42/out.nc")
@click.argument("location")
@click.option("--file-manager", is_flag=True, help="Show the file in the file manager instead.")
@click.pass_obj
def open_file(program: Program, location: str, file_manager: bool) -> Exit:
    """Open a file with this computer's default program.

    A remote file is downloaded first. Changes to that copy are not sent back. To change a file, use “hpcferry edit”.
    """
    place = Location.parse(location)
    with program.driver() as driver:
        desktop = driver.engine.desktop
        if file_manager and not place.site:
            path = for_other_programs(expand_local(place.path))
        else:
            path, download = driver.wait(desktop.prepare_to_open(place))
            if download:
                if status := driver.follow([lambda: driver.engine.submit(download)]):
                    return status
                say(f"The copy is {shown(str(path))}. Changes to it are not sent back.")
        driver.wait(desktop.show_in_file_manager(path) if file_manager else desktop.open_file(path))
    return Exit.OK


@click.command(epilog="Example: hpcferry terminal fau:/lustre/run42")
@click.argument("location")
@click.pass_obj
def terminal(program: Program, location: str) -> Exit:
    """Start a shell in a folder at an SSH site.

    This runs this computer's ssh with the site's settings. That is a new login, so it may ask for a password or code.
    """
    place = Location.parse(location)
    if not place.site:
        raise Refused(f"{place} is on this computer.", "Use cd, or give SITE:FOLDER.")
    with program.driver() as driver:
        if not place.path.startswith(b"/"):
            place = driver.wait(driver.engine.resolve(place))
        command = driver.wait(driver.engine.desktop.shell_command(place))
    return Exit.NO_CONNECTION if subprocess.run(command).returncode == _SSH_HAS_FAILED else Exit.OK


ALL = (open_file, terminal)
