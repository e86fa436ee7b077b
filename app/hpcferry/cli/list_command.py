"""The command that lists a folder."""

import contextlib
import dataclasses
from typing import TYPE_CHECKING

import click

from hpcferry.cli import json_report, text_report
from hpcferry.cli.program import Program, json_option
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.file_lists import below_one_folder

if TYPE_CHECKING:
    from hpcferry.cli.driver import Driver


@click.command(epilog="Example: hpcferry ls -l fau:/lustre")
@click.argument("location")
@click.option("--long", "-l", "is_long", is_flag=True, help="Also show owners, groups, and where links lead.")
@json_option
@click.pass_obj
def ls(program: Program, location: str, is_long: bool, as_json: bool) -> None:
    """List a folder, including hidden files.

    If the path contains wildcards, this lists what matches.
    """
    place = Location.parse(location)
    with program.driver() as driver:
        folder, entries = _entries_at(driver, place)
        has_permissions = driver.wait(driver.engine.has_permissions(place))
        links = [entry.name for entry in entries if entry.kind is Kind.LINK and (is_long or as_json)]
        targets = driver.wait(driver.engine.files.link_targets(folder, links)) if links else {}
    for entry in sorted(entries, key=lambda entry: entry.name):
        if as_json:
            json_report.emit_entry(entry, targets.get(entry.name), has_permissions=has_permissions)
        else:
            text_report.print_entry(entry, targets.get(entry.name), has_permissions=has_permissions, is_long=is_long)


def _entries_at(driver: "Driver", place: Location) -> tuple[Location, list[Entry]]:
    """Returns the entries to show, and the folder that their names start in."""
    matches = driver.wait(driver.engine.matches_of(place))
    entries = [driver.wait(future) for future in [driver.engine.look_up(match) for match in matches]]
    if matches != [place]:
        folder, names = below_one_folder(match.path for match in matches)
        renamed = [dataclasses.replace(entry, name=name) for entry, name in zip(entries, names, strict=True)]
        return Location(place.site, folder), renamed
    if entries[0].kind is Kind.FOLDER:
        return place, driver.wait(driver.engine.list_folder(place)).entries
    if entries[0].kind is Kind.LINK:
        with contextlib.suppress(FerryError):  # If the link leads to no folder, the link itself is shown.
            return place, driver.wait(driver.engine.list_folder(place)).entries
    return Location(place.site, paths.parent(place.path)), entries
