"""The commands for single files and folders: pipes, find, du, chmod, chgrp and edit."""

import os
import subprocess
import sys
import time
from pathlib import Path

import click

from hpcferry.cli import json_report
from hpcferry.cli.closed_pipe import is_closed_pipe
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.errors import FileError, Refused
from hpcferry.model.files.entries import Kind, Unreadable
from hpcferry.model.files.locations import Location
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.files.search import Found, Totals
from hpcferry.model.text import counted, shown, shown_text, size_text
from hpcferry.model.units.sizes import parse_size
from hpcferry.system.programs import editor_line


@click.command(epilog="Example: hpcferry cat fau:run42/out.tar | tar x")
@click.argument("location")
@click.option("--tail", metavar="SIZE", help="Print only the last SIZE of the file, such as '20 kB'.")
@click.pass_obj
def cat(program: Program, location: str, tail: str | None) -> None:
    """Write a file to standard output.

    The exit status is 1 if the file changed while it was read. On a terminal, control characters are shown as text.
    """
    place = Location.parse(location)
    size = None if tail is None else parse_size(tail)
    write_errors: list[OSError] = []
    descriptor = sys.stdout.fileno()
    terminal = sys.stdout.isatty()

    def write(data: bytes) -> None:
        """Writes to standard output without Python's buffer.

        With the buffer, a blocked thread would still hold the buffer's lock when the program quits.
        """
        rest = memoryview(shown_text(data).encode() if terminal else data)
        try:
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        except OSError as error:
            write_errors.append(error)
            raise Refused(f"The output cannot be written: {error.strerror}.") from error

    with program.driver() as driver:
        try:
            driver.wait(driver.engine.files.read_to_stream(place, write, size))
        except Refused:
            if write_errors and is_closed_pipe(write_errors[0]):
                raise write_errors[0] from None
            raise


@click.command(epilog="Example: tar c run42 | hpcferry put dresden:/data/run42.tar")
@click.argument("location")
@click.option(
    "--on-conflict",
    type=click.Choice(["fail", "overwrite"]),
    default="fail",
    help="What to do if the file already exists.",
)
@click.option(
    "--mode", metavar="MODE", help="The file's permissions, such as 644.  [default: 600, or those of the old file]"
)
@json_option
@click.pass_obj
def put(program: Program, location: str, on_conflict: str, mode: str | None, as_json: bool) -> None:
    """Write standard input to a file.

    The file gets its final name only after it is verified.
    """
    place = Location.parse(location)
    change = None if mode is None else ModeChange.parse(mode)
    if sys.stdin.isatty():
        raise click.UsageError("Pipe data into this command, or redirect a file with <.")

    def read(size: int) -> bytes:
        data = bytearray()
        while len(data) < size and (more := os.read(0, size - len(data))):
            data += more
        return bytes(data)

    with program.driver() as driver:
        entry = driver.wait(driver.engine.files.put(place, read, change, overwrite=on_conflict == "overwrite"))
    if as_json:
        json_report.emit("finished", job=None, files_copied=1, files_skipped=0, files_failed=0, bytes_sent=entry.size)
    else:
        say(f"{size_text(entry.size)} written and verified.")


def print_found(found: list[Found], event: str, *, as_json: bool) -> None:
    for match in found:
        if as_json:
            fields = json_report.path_fields("path", match.path)
            json_report.emit(event, **fields, **json_report.entry_fields(match.entry) | {"size": match.size})
        else:
            size = "" if event == "found" else f"{size_text(match.size):>9}  "
            slash = "/" if match.entry.kind is Kind.FOLDER else ""
            print(f"{size}{shown(match.path)}{slash}")


def status_for(totals: Totals) -> Exit:
    if totals.unreadable:
        say(f"Warning: {counted(totals.unreadable, 'item')} could not be read.")
    return Exit.FAILED if totals.unreadable else Exit.OK


@click.command(epilog="Example: hpcferry find fau:/lustre/run42 '*.nc'")
@click.argument("location")
@click.argument("name")
@json_option
@click.pass_obj
def find(program: Program, location: str, name: str, as_json: bool) -> Exit:
    """Find files by name, in a folder and its subfolders.

    NAME matches any part of a name. With * or ?, it must match the whole name. Upper and lower case do not matter.
    """
    with program.driver() as driver:
        tell = driver.relayed(lambda found: print_found(found, "found", as_json=as_json))
        return status_for(driver.wait(driver.engine.files.find(Location.parse(location), name, tell)))


@click.command()
@click.argument("location")
@json_option
@click.pass_obj
def du(program: Program, location: str, as_json: bool) -> Exit:
    """Show the size of each item in a folder."""
    whole = Totals()
    with program.driver() as driver:
        listing = driver.wait(driver.engine.list_folder(Location.parse(location)))
        for entry in sorted(listing.entries, key=lambda entry: entry.name):
            totals = Totals(1, entry.data_size, int(isinstance(entry, Unreadable)))
            try:
                if entry.kind is Kind.FOLDER:
                    totals = driver.wait(driver.engine.files.measure(listing.location.child(entry.name)))
            except FileError:
                totals = Totals(unreadable=1)
            whole.add(totals)
            if as_json:
                json_report.emit("size", **json_report.path_fields("name", entry.name), **vars(totals))
            else:
                name = shown(entry.name) + ("/" if entry.kind is Kind.FOLDER else "")
                print(f"{size_text(totals.size):>9} {totals.files:>11,}  {name}")
    if not as_json:
        print(f"{size_text(whole.size)} in {counted(whole.files, 'file')}.")
    return status_for(whole)


@click.command(epilog="Example: hpcferry chmod -R g+rX,o= fau:/lustre/run42")
@click.argument("mode")
@click.argument("locations", nargs=-1, required=True, metavar="LOCATION...")
@click.option(
    "--recursive", "-R", is_flag=True, help="Also change everything inside folders. Links inside are not followed."
)
@click.pass_obj
def chmod(program: Program, mode: str, locations: tuple[str, ...], recursive: bool) -> None:
    """Change the permissions of files and folders."""
    change = ModeChange.parse(mode)
    places = list(map(Location.parse, locations))
    with program.driver() as driver:
        for place in places:
            driver.wait(driver.engine.files.change_modes(place, [], change, inside=recursive))
        sites = [driver.wait(driver.engine.site(place.site)) for place in places if place.site]
    for note in {site.permissions_note for site in sites} - {""}:
        say(note)


@click.command(epilog="Example: hpcferry chgrp -R --for-new-files climate fau:/lustre/project/run42")
@click.argument("group")
@click.argument("locations", nargs=-1, required=True, metavar="LOCATION...")
@click.option(
    "--recursive", "-R", is_flag=True, help="Also change everything inside folders. Links inside are not followed."
)
@click.option("--for-new-files", is_flag=True, help="Also give this group to files that are made in the folders later.")
@click.pass_obj
def chgrp(program: Program, group: str, locations: tuple[str, ...], recursive: bool, for_new_files: bool) -> None:
    """Change the group of files and folders.

    GROUP must be one of your groups.
    """
    places = list(map(Location.parse, locations))
    with program.driver() as driver:
        for place in places:
            driver.wait(
                driver.engine.files.change_group(place, [], group, inside=recursive, for_new_files=for_new_files)
            )


_SHORTEST_EDIT_SECONDS = 2.0  # An editor that ends sooner has probably left its window open in the background.


@click.command()
@click.argument("location")
@click.pass_obj
def edit(program: Program, location: str) -> None:
    """Edit a file in $VISUAL or $EDITOR.

    The file is sent back when you close the editor.
    """
    place = Location.parse(location)
    with program.driver() as driver:
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
        editor_line(editor, Path())  # This checks the editor's command before the file is downloaded.
        copy = driver.wait(driver.engine.files.begin_edit(place, watch=False))
        started = time.monotonic()
        status = subprocess.run(editor_line(editor, copy)).returncode
        if not place.site:
            return
        if status:
            driver.wait(driver.engine.files.keep_edit(copy))
            raise Refused(
                f"The editor ended with status {status}, so nothing was sent.", f"Your copy is {shown(str(copy))}."
            )
        if driver.wait(driver.engine.files.send_edit(copy)):
            return
        if time.monotonic() - started < _SHORTEST_EDIT_SECONDS:
            driver.wait(driver.engine.files.keep_edit(copy))
            advice = (
                "Make the editor wait until you close the file, as in VISUAL='code --wait'. "
                f"What you save in {shown(str(copy))} is not sent."
            )
            raise Refused("The editor's command ended at once.", advice)
        say("Nothing has changed.")


ALL = (cat, put, find, du, chmod, chgrp, edit)
