"""The commands for migrations, storage areas and the speed test."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import click

from hpcferry.cli import json_report
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.files.locations import Location, SiteName
from hpcferry.model.jobs.request import Route
from hpcferry.model.migration.progress import ChangedCopy, Verdict
from hpcferry.model.migration.routes import Advice, deadline_text
from hpcferry.model.sites.storage import UNTESTED_PRESET_NOTE
from hpcferry.model.text import shown, size_text
from hpcferry.wording.migration import ROUTE_NAMES, amount_text, basis_text, estimate_texts

_BAR_WIDTH = 30
_MAX_LISTED_LINES = 10


@click.command(epilog="Example: hpcferry migrate plan.toml")
@click.argument("plan", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--proof/--no-proof", default=True, help="Whether to check everything afterwards, and write the report.")
@click.option(
    "--estimate",
    is_flag=True,
    help="Copy nothing. Measure your connection, try the direct route, and compare the routes.",
)
@click.option("--regardless", is_flag=True, help="Continue even if the destination seems to have too little space.")
@click.option("--allow-login", is_flag=True, help="Direct route: approve one login for each job in advance.")
@click.option(
    "--confirm-changed",
    is_flag=True,
    help="Confirm that you yourself changed the copies that the last report lists as changed.",
)
@click.option(
    "--confirm-deleted",
    is_flag=True,
    help="Confirm that the files which the last run reported as gone from the source were really deleted, and "
    "are not on an unmounted disk.",
)
@json_option
@click.pass_obj
def migrate(
    program: Program,
    plan: Path,
    proof: bool,
    estimate: bool,
    regardless: bool,
    allow_login: bool,
    confirm_changed: bool,
    confirm_deleted: bool,
    as_json: bool,
) -> Exit:
    """Copy a whole account, and prove that it has arrived.

    PLAN is the file that describes the migration. Run the command again to copy what has changed. The exit status is 0
    if it is safe to leave the old account. With --no-proof, it is 0 if every area was sent completely.
    """
    with program.driver(as_json=as_json) as driver:
        driver.allow_login = allow_login
        migration = driver.engine.migration
        driver.wait(migration.open(plan))
        if confirm_changed and (copies := driver.wait(migration.changed_copies())):
            driver.wait(migration.confirm_copies(copies))
        if confirm_deleted:
            driver.wait(migration.confirm_losses())
        if estimate:
            advice = driver.wait(migration.estimate())
            (_emit_advice if as_json else _print_advice)(advice)
            return Exit.OK
        unsent = driver.wait(migration.run(regardless=regardless))
        verdict = driver.wait(migration.prove()) if proof else None
        copies = driver.wait(migration.changed_copies()) if verdict else []
        driver.wait(driver.engine.routine.hooks_finished())
    if not verdict:
        if unsent:
            say(f"Not copied completely: {', '.join(unsent)}.")
        return Exit.FAILED if unsent else Exit.OK
    if as_json:
        _emit_verdict(verdict)
    else:
        _print_verdict(verdict, copies)
    return Exit.OK if verdict.safe else Exit.FAILED


def _emit_advice(advice: Advice) -> None:
    for option in advice.options:
        json_report.emit(
            "route",
            route=option.route.value,
            recommended=option is advice.options[0],
            possible=option.possible,
            message=option.reason,
            seconds=option.seconds if option.possible else None,
            switches=option.switches,
            switch_seconds=option.switch_seconds,
            in_time=deadline_text(option, advice.closes)[1] if option.possible and option.seconds is not None else None,
            trial=advice.trial.result.value if advice.trial and option.route is Route.DIRECT else None,
        )


def _print_advice(advice: Advice) -> None:
    print(f"To copy: {amount_text(advice.size, advice.files)}. Nothing was copied.")
    for option in advice.options:
        mark = " (recommended)" if option is advice.options[0] else "" if option.possible else " (not possible)"
        print(f'\n{ROUTE_NAMES[option.route]}{mark}: route = "{option.route.value}"')
        print(f"  {option.reason}")
        if option.possible:
            print(f"  {', '.join(estimate_texts(option))}. {deadline_text(option, advice.closes)[0]}")
    print(f"\n{basis_text(advice)}")
    print("To choose a route, write its line under [migration] in the plan.")


def _emit_verdict(verdict: Verdict) -> None:
    json_report.emit(
        "proof",
        safe=verdict.safe,
        doubts=verdict.doubts,
        report=verdict.report,
        manifest=verdict.manifest and str(verdict.manifest),
        changed_copies=verdict.changed_copies,
        emptied_copies=verdict.emptied_copies,
        unconfirmed_copies=verdict.unconfirmed_copies,
        gone=verdict.gone,
        links=verdict.links,
        unchecked_listings=verdict.unchecked_listings,
        notes=verdict.notes,
        total=verdict.total and dataclasses.asdict(verdict.total),
        to_do=verdict.to_do,
        package_lists=[
            {
                "environment": str(saved.environment),
                "packages": saved.count,
                "file": saved.file or None,
                "copy": saved.copy and str(saved.copy),
                "command": saved.command if saved.file else None,
                "remarks": saved.remarks,
            }
            for saved in verdict.package_lists
        ],
    )


def _print_verdict(verdict: Verdict, copies: Sequence[ChangedCopy]) -> None:
    print("Safe to leave." if verdict.safe else f"Not safe to leave yet: {'; '.join(verdict.doubts)}.")
    for line in (*(verdict.total.lines if verdict.total else ()), *verdict.notes):
        print(line)
    if verdict.to_do:
        print("What is left to do:")
    for number, step in enumerate(verdict.to_do, 1):
        print(f"  {number}. {step}")
    _print_question(
        "These folders are empty, or have lost most of their files:",
        verdict.gone,
        "Are their disks mounted? If you deleted the files, or there never were any, add --confirm-deleted.",
    )
    _print_question(
        "Links lead to these locations, which are not copied:",
        verdict.links,
        "Add each to the plan as an area, or list it in dismissed_links under [migration].",
    )
    _print_question(
        "These copies were changed at the new center:",
        [f"{copy.place}: {copy.text}" for copy in copies],
        "If you changed them yourself, add --confirm-changed. If not, delete them, and they are sent again.",
    )
    print(f"The report is {shown(verdict.report)}")


def _print_question(title: str, lines: Sequence[str], advice: str) -> None:
    if not lines:
        return
    print(title)
    for line in lines[:_MAX_LISTED_LINES]:
        print(f"  {line}")
    if len(lines) > _MAX_LISTED_LINES:
        print(f"  and {len(lines) - _MAX_LISTED_LINES:,} more, see the report")
    print(advice)


def _place(text: str) -> Location:
    """Parses SITE:FOLDER. A site alone, which may be written as host:port, stands for its home folder."""
    place = Location.parse(text)
    return place if place.site and not place.path.isdigit() else Location(str(SiteName.parse(text)), b"~")


@click.command(epilog="Example: hpcferry speedtest fau:/lustre/me zib")
@click.argument("a")
@click.argument("b")
@json_option
@click.pass_obj
def speedtest(program: Program, a: str, b: str, as_json: bool) -> None:
    """Measure the speed to and from two sites.

    The test uses your home folders. To test another disk, give SITE:FOLDER. The test takes about a minute.
    """
    places = _place(a), _place(b)
    with program.driver(as_json=as_json) as driver:
        say("Measuring…")
        speeds = driver.wait(driver.engine.migration.speed_test(*places, lambda _: None))
    fastest = max((measure.rate for measure in speeds.measures), default=1)
    width = max((len(measure.label) for measure in speeds.measures), default=0)
    for site, seconds in speeds.round_trips.items():
        if as_json:
            json_report.emit("round_trip", site=site, seconds=seconds)
        else:
            print(f"{site}: a round trip takes {1000 * seconds:.0f} ms")
        for measure in speeds.measures:
            if measure.site != site:
                continue
            if as_json:
                json_report.emit("speed", **vars(measure))
            else:
                bar = "█" * max(1, round(_BAR_WIDTH * measure.rate / fastest))
                print(f"  {measure.label:<{width}} {size_text(measure.rate):>8}/s {bar}")
    for finding in speeds.findings:
        if as_json:
            json_report.emit("finding", message=finding)
        else:
            print(finding)


@click.command()
@click.argument("site")
@json_option
@click.pass_obj
def areas(program: Program, site: str, as_json: bool) -> None:
    """List your storage areas and workspaces at a site."""
    with program.driver() as driver:
        found = driver.wait(driver.engine.migration.areas(str(SiteName.parse(site))))
    if not found and not as_json:
        say(f"No storage area was found. To see the folders: hpcferry ls {shown(site)}:")
    for area in found:
        if as_json:
            facts = {
                "title": area.rule.title,
                "kind": area.rule.kind.value,
                "expires": area.expires,
                "message": area.problem,
            }
            json_report.emit("area", **json_report.path_fields("path", area.place.path), **facts)
        else:
            print(f"{area.label:<36} {area.place}  {area.problem}".rstrip())


@click.command()
@click.pass_obj
def presets(program: Program) -> None:
    """List the centers and stores that “sites add --preset” knows."""
    with program.driver() as driver:
        for preset in driver.wait(driver.engine.migration.presets()):
            print(f"{shown(preset.key):<10} {preset.title:<16} {shown(preset.page)}")
    say(UNTESTED_PRESET_NOTE.replace("This preset", "Each"))


ALL = (migrate, speedtest, areas, presets)
