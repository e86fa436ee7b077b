"""The commands that make folders, rename and delete, and the commands for the trash."""

import os
import shlex
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from hpcferry.cli import json_report
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location, SiteName
from hpcferry.model.files.search import Totals
from hpcferry.model.files.trash import PURGE_NOTE, QUOTA_NOTE, Disposal, TrashItem, amount_text
from hpcferry.model.text import counted, shown, size_text, time_text
from hpcferry.model.units.durations import parse_duration
from hpcferry.system.programs import has_terminal

if TYPE_CHECKING:
    from hpcferry.cli.driver import Driver

_locations = click.argument("locations", nargs=-1, required=True, metavar="LOCATION...")
_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask before deleting permanently.")


@click.command(epilog="Example: hpcferry mkdir -p fau:/lustre/run42/out")
@_locations
@click.option(
    "--parents", "-p", is_flag=True, help="Also make missing parent folders, and accept a folder that already exists."
)
@click.pass_obj
def mkdir(program: Program, locations: tuple[str, ...], parents: bool) -> None:
    """Make a folder, or a bucket in an S3 store."""
    places = list(map(Location.parse, locations))
    with program.driver() as driver:
        for place in places:
            if parents:
                driver.wait(driver.engine.changes.make_folders(place))
                continue
            above, name = paths.split(place.path.rstrip(b"/"))
            if name in (b"", b"~"):
                raise BadInput(f"{place} names no new folder.", "Add the name of the folder to the end.")
            folder = driver.wait(driver.engine.resolve(Location(place.site, above)))
            driver.wait(driver.engine.changes.make_folder(folder, name))


@click.command(epilog="Example: hpcferry rename fau:/lustre/run42 run42-old")
@click.argument("location")
@click.argument("new_name")
@click.pass_obj
def rename(program: Program, location: str, new_name: str) -> None:
    """Rename a file or folder.

    Nothing is replaced. To put it into another folder, use “hpcferry move”.
    """
    place = Location.parse(location)
    with program.driver() as driver:
        folder, entry = driver.wait(driver.engine.changes.locate(place))
        renamed = driver.wait(driver.engine.changes.rename(folder, entry.name, os.fsencode(new_name)))
    separator = ["--"] if renamed.old.startswith(b"-") else []
    undo = shlex.join(["hpcferry", "rename", *separator, str(folder.child(renamed.new)), shown(renamed.old)])
    say(f"Renamed. To undo it: {undo}")


@click.command(epilog="Example: hpcferry rm -r fau:/lustre/run42")
@_locations
@click.option("--recursive", "-r", "-R", is_flag=True, help="Also delete folders, with everything in them.")
@click.option("--permanent", is_flag=True, help="Delete permanently, without the trash. This cannot be undone.")
@click.option("--dry-run", is_flag=True, help="Only show how many files and bytes would be deleted.")
@_yes_option
@json_option
@click.pass_obj
def rm(
    program: Program,
    locations: tuple[str, ...],
    recursive: bool,
    permanent: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> Exit:
    """Move files and folders to the trash, or delete them.

    Every location is checked before anything is deleted. Deleting a link does not delete the data that it leads to.
    """
    places = list(map(Location.parse, locations))
    with program.driver() as driver:
        changes = driver.engine.changes
        targets = _targets(driver, places, recursive=recursive)
        disposals = dict.fromkeys(targets, Disposal.PERMANENT)
        for folder, names in () if permanent else targets.items():
            choice = driver.wait(changes.disposal_for(folder, names))
            if choice.why_permanent:
                raise Refused(choice.why_permanent, "Nothing was deleted. To delete permanently, add --permanent.")
            disposals[folder] = choice.disposal
        amounts = {
            folder.child(name): driver.wait(changes.count(folder, [name]))
            for folder, names in targets.items()
            for name in names
        }

        def report(folder: Location, names: Sequence[bytes]) -> None:
            for place in map(folder.child, names):
                _report_removal(place, amounts[place], disposals[folder], dry_run=dry_run, as_json=as_json)

        if permanent and not (dry_run or yes) and has_terminal() and not _confirms(Totals.sum_of(amounts.values())):
            return Exit.FAILED
        for folder, names in targets.items():
            if dry_run:
                report(folder, names)
            elif permanent:
                driver.wait(changes.delete_permanently(folder, names))
                report(folder, names)
            else:
                trashed = driver.wait(changes.move_to_trash(folder, names))
                report(folder, trashed.names)
                if trashed.failure:
                    raise trashed.failure
    if Disposal.SITE_TRASH in disposals.values() and not dry_run:
        say(f"{QUOTA_NOTE} See “hpcferry trash --help”.")
    return Exit.OK


def _targets(driver: "Driver", places: Sequence[Location], *, recursive: bool) -> dict[Location, list[bytes]]:
    """Returns the names to delete, by their folder. What lies inside another target is left out."""
    found = {}
    for place in places:
        folder, entry = driver.wait(driver.engine.changes.locate(place))
        if entry.kind is Kind.FOLDER and not recursive:
            raise Refused(f"{place} is a folder, so nothing was deleted.", "To delete it with its contents, add -r.")
        found[folder.child(entry.name)] = folder, entry.name
    targets: dict[Location, list[bytes]] = {}
    for folder, name in found.values():
        if not any(Location(folder.site, above) in found for above in paths.lineage(folder.path)):
            targets.setdefault(folder, []).append(name)
    return targets


def _report_removal(place: Location, totals: Totals, disposal: Disposal, *, dry_run: bool, as_json: bool) -> None:
    if as_json:
        fields = {"site": place.site, **json_report.path_fields("path", place.path), **vars(totals)}
        json_report.emit("would_remove" if dry_run else "removed", **fields, to=disposal.value)
    elif disposal is Disposal.PERMANENT:
        print(f"{'Would delete' if dry_run else 'Deleted'} permanently: {place} ({amount_text(totals)})")
    else:
        print(f"{'Would move' if dry_run else 'Moved'} to the trash: {place} ({amount_text(totals)})")


def _confirms(totals: Totals) -> bool:
    say(f"Delete {amount_text(totals)} permanently? This cannot be undone. [y/N] ", end="")
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    say("Nothing was deleted.")
    return False


@click.group()
def trash() -> None:
    """List, restore and empty the trash of an SSH site."""


def _items_from(driver: "Driver", text: str) -> tuple[list[TrashItem], Exit]:
    """Returns what is in the trash of a site, or only what was deleted in or below a folder there."""
    place = Location.parse(text)
    if not place.site and "/" not in text:
        place = Location(str(SiteName.parse(text)), b"")
    near = driver.wait(driver.engine.changes.absolute(place))
    contents = driver.wait(driver.engine.changes.trash_contents(near))
    for problem in contents.problems:
        say(f"Warning: {problem}")
    items = [item for item in contents.items if not place.path or near.path in paths.lineage(item.origin.path)]
    return items, Exit.FAILED if contents.problems else Exit.OK


@trash.command("list", epilog="Example: hpcferry trash list fau")
@click.argument("location", metavar="SITE[:FOLDER]")
@json_option
@click.pass_obj
def list_trash(program: Program, location: str, as_json: bool) -> Exit:
    """List the items in the trash, the newest first."""
    with program.driver() as driver:
        items, status = _items_from(driver, location)
        amounts = driver.wait(driver.engine.changes.count_in_trash(items[0].place.site, items)) if items else []
        whole = Totals.sum_of(amounts)
        for item, totals in zip(items, amounts, strict=True):
            if as_json:
                fields = json_report.path_fields("path", item.origin.path)
                fields |= json_report.path_fields("trash_path", item.place.path)
                json_report.emit("trash_item", **fields, kind=item.kind.value, deleted=item.deleted, **vars(totals))
            else:
                name = shown(item.origin.path) + ("/" if item.kind is Kind.FOLDER else "")
                remark = "" if item.came_from else "  (its old folder is not known)"
                print(f"{time_text(item.deleted)} {size_text(totals.size):>9} {totals.files:>9,}  {name}{remark}")
    say(f"In all: {amount_text(whole)}. {QUOTA_NOTE} {PURGE_NOTE}" if items else "Nothing was found in the trash.")
    return status


@trash.command(epilog="Example: hpcferry trash restore fau:/lustre/run42")
@_locations
@json_option
@click.pass_obj
def restore(program: Program, locations: tuple[str, ...], as_json: bool) -> None:
    """Restore the item that was last deleted at a location.

    If its name is taken, the item gets another name. A location may also be a path inside the trash.
    """
    by_site: dict[str | None, dict[Location, TrashItem]] = {}
    with program.driver() as driver:
        changes = driver.engine.changes
        for place in map(Location.parse, locations):
            above, name = paths.split(place.path)
            wanted = driver.wait(changes.absolute(Location(place.site, above))).child(name)
            items = driver.wait(changes.trash_contents(wanted)).items
            if not (item := next((item for item in items if wanted in (item.origin, item.place)), None)):
                raise Refused(
                    f"{wanted} is not in the trash.", f"“hpcferry trash list {place.site}” shows what is in the trash."
                )
            by_site.setdefault(place.site, {})[item.place] = item
        for site, chosen in by_site.items():
            restored = driver.wait(changes.restore(site, list(chosen.values())))
            for item, now in restored.places:
                if as_json:
                    json_report.emit("restored", site=site, **json_report.path_fields("path", now.path))
                else:
                    print(f"Restored: {now}" + ("" if now == item.origin else " (its old name was taken)"))
            if restored.failure:
                raise restored.failure


@trash.command(epilog="Example: hpcferry trash empty fau --older-than 30d")
@click.argument("location", metavar="SITE[:FOLDER]")
@click.option(
    "--older-than",
    metavar="TIME",
    help="Delete only items that have been in the trash for longer than TIME, such as 30d.",
)
@_yes_option
@click.pass_obj
def empty(program: Program, location: str, older_than: str | None, yes: bool) -> Exit:
    """Permanently delete the items in the trash.

    If you name a folder, only the items that came from that folder or its subfolders are deleted.
    """
    age = None if older_than is None else parse_duration(older_than)
    if not (yes or has_terminal()):
        raise click.UsageError("Emptying the trash cannot be undone. With no terminal, add --yes.")
    with program.driver() as driver:
        items, status = _items_from(driver, location)
        items = [item for item in items if age is None or item.deleted < time.time() - age]
        if not items:
            say("There is nothing to delete.")
            return status
        totals = driver.wait(driver.engine.changes.count_all_in_trash(items[0].place.site, items))
        if not (yes or _confirms(totals)):
            return Exit.FAILED
        driver.wait(driver.engine.changes.remove_from_trash(items[0].place.site, items))
    print(f"Deleted permanently: {counted(len(items), 'item')} ({amount_text(totals)})")
    return status


ALL = (mkdir, rename, rm, trash)
