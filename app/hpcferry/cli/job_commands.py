"""The commands that start jobs: copy, move, sync, compare and verify."""

import dataclasses
import functools
import os
from typing import Any

import click

from hpcferry.cli.exit_status import Exit
from hpcferry.cli.options import direct_options, rule_options, rules_from, source_options, together, with_source_options
from hpcferry.cli.pace_commands import PRIORITY
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.errors import Refused
from hpcferry.model.files.locations import Location, SiteName
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.direct import MOST_LOGINS, Way
from hpcferry.model.jobs.pace import Pace, parse_rate
from hpcferry.model.jobs.request import Action, Request, Route, Verify
from hpcferry.model.jobs.saved import SavedJob, saved_job_from, usual_policy
from hpcferry.model.jobs.watching import USUAL_QUIET_SECONDS, parse_quiet_time
from hpcferry.model.settings import parse_cache_limit
from hpcferry.model.text import shown
from hpcferry.system.programs import has_terminal

_SCHEDULE_NOTE = " It runs on schedule while the window is open or “hpcferry saved watch” is running."
_places = together(click.argument("sources", nargs=-1, required=True, metavar="SOURCE..."), click.argument("folder"))
_choosing = together(
    click.option(
        "--as",
        "target_name",
        default="",
        metavar="NAME",
        help="Use this name for the copy in FOLDER. There must be only one SOURCE.",
    ),
    click.option(
        "--filter",
        "filter_sets",
        multiple=True,
        metavar="NAME",
        help="Apply a saved filter. “hpcferry filters” lists them.",
    ),
    source_options,
    rule_options,
    json_option,
    click.pass_obj,
)
_by_checksum = click.option(
    "--checksum", is_flag=True, help="Compare the contents of files, not their sizes and times."
)
_sending = together(
    click.option(
        "--route",
        type=click.Choice([route.value for route in Route]),
        default="auto",
        help="How the data travels. stream: through this computer's memory. hop: through a cache on this computer, "
        "one VPN at a time. direct: from center to center. auto chooses stream or hop, but never direct.",
    ),
    click.option(
        "--verify",
        type=click.Choice([verify.value for verify in Verify]),
        default="checksum",
        show_default=True,
        help="How copies are checked. A move always uses checksums.",
    ),
    click.option(
        "--chmod",
        default="",
        metavar="MODE",
        help="Change the permissions of the copies, as in g+rwX. With “destination”, the copies get the permissions "
        "of FOLDER.",
    ),
    click.option("--cache-limit", metavar="SIZE", help="Maximum size of the cache for this job, such as '20 GB'."),
    click.option("--limit", default="", metavar="RATE", help="Speed limit for this job, such as '20 MB/s'."),
    click.option(
        "--priority",
        type=PRIORITY,
        default=0,
        metavar="NUMBER",
        help="Jobs with a higher NUMBER are sent first.  [default: 0]",
    ),
    click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing."),
    click.option(
        "--in-place",
        is_flag=True,
        help="Write directly under the final names, for a site that does not allow renaming or deleting. An "
        "interrupted file is then incomplete under its final name.",
    ),
    click.option(
        "--leave-out-links", is_flag=True, help="If the destination cannot keep links, leave them out and do not fail."
    ),
    click.option(
        "--substitute-names",
        is_flag=True,
        help="On Windows, store names such as “12:00.nc” with substitute characters. Uploads get the true names back.",
    ),
    click.option(
        "--save-as", default="", metavar="NAME", help="Also save the job, so that “hpcferry run NAME” can run it again."
    ),
    click.option(
        "--schedule",
        default="",
        metavar="WHEN",
        help="With --save-as: when to run the job, such as 'daily 02:00' or 'every 6 h'.",
    ),
    click.option(
        "--single-purpose-key",
        is_flag=True,
        help="Direct route: log in with a temporary key that works only for this transfer.",
    ),
    click.option("--slurm", is_flag=True, help="Direct route: run as a Slurm job, in the site's slurm_partition."),
    click.option(
        "--logins",
        type=click.IntRange(1, MOST_LOGINS),
        metavar="N",
        help="Direct route: use N logins with one approval. More logins are faster between distant centers. "
        "[default: 1]",
    ),
    click.option(
        "--via", default="", metavar="SITE", help="Direct route: send through a third site that can reach both centers."
    ),
    direct_options,
)


def _on_conflict(*choices: str, default: str) -> Any:
    text = f"What to do if the destination has a different file of the same name.  [default: {default}]"
    return click.option("--on-conflict", type=click.Choice(choices), help=text)


def _transfer_command(action: Action, summary: str) -> click.Command:
    @click.command(
        action.value,
        short_help=summary,
        help=f"{summary}\n\nThe source a:/x/run and the FOLDER b:/y give b:/y/run. FOLDER is made if it is missing.",
        epilog=f"Example: hpcferry {action.value} fau:/lustre/run42 dresden:/data --exclude '*.tmp'",
    )
    @together(_places, _on_conflict("ask", "skip", "overwrite", "newer", "rename", default="ask"), _sending, _choosing)
    def command(program: Program, /, **given: Any) -> Exit:
        return _run(program, action, given)

    return command


@click.command(epilog="Example: hpcferry sync fau:/lustre/run42 dresden:/data --delete")
@_places
@click.option(
    "--delete",
    is_flag=True,
    help="Also delete files that exist only at the destination, unless a filter leaves them out.",
)
@click.option("--allow-empty-source", is_flag=True, help="With --delete: continue even if the source has no files.")
@click.option(
    "--max-delete",
    type=click.IntRange(0, 10**12 - 1),
    metavar="NUMBER",
    help="With --delete: change nothing if more than NUMBER files would be deleted.",
)
@click.option(
    "--yes",
    "-y",
    is_flag=True,
    help="Do not ask for confirmation after the preview. With no terminal, sync never asks for it.",
)
@click.option(
    "--watch", is_flag=True, help="Keep sending new and changed files until you press Ctrl+C. Nothing is deleted."
)
@click.option(
    "--quiet-for",
    default="",
    metavar="TIME",
    help="With --watch: send a file once it has not changed for TIME. Log files are sent without this wait. "
    "[default: 1 min]",
)
@together(_by_checksum, _on_conflict("overwrite", "newer", "skip", default="overwrite; with --watch, newer"))
@together(_sending, _choosing)
def sync(program: Program, /, **given: Any) -> Exit:
    """Bring a copy up to date, after a preview.

    FOLDER is the folder that contains the copy: “sync a:/x/run b:/y” updates b:/y/run.
    """
    if not given["delete"] and (given["allow_empty_source"] or given["max_delete"] is not None):
        raise click.UsageError("--allow-empty-source and --max-delete need --delete.")
    if given["quiet_for"] and not given["watch"]:
        raise click.UsageError("--quiet-for needs --watch.")
    if given["watch"] and given["detach"]:
        raise click.UsageError("--watch needs this computer, so it cannot be combined with --detach.")
    return _run(program, Action.SYNC, given)


@click.command()
@_places
@click.option("--all", "lists_same", is_flag=True, help="Also list the files that are the same.")
@together(_by_checksum, _choosing)
def compare(program: Program, /, **given: Any) -> Exit:
    """Show how a copy differs from its source.

    FOLDER is the folder that contains the copy: “compare a:/x/run b:/y” compares a:/x/run with b:/y/run.
    """
    return _run(program, Action.COMPARE, given)


@click.command(epilog="Examples: hpcferry verify 12, or hpcferry verify fau:/lustre/run42 dresden:/data")
@click.argument("places", nargs=-1, required=True, metavar="JOB | SOURCE... FOLDER")
@_choosing
def verify(program: Program, /, places: tuple[str, ...], **given: Any) -> Exit:
    """Check an earlier copy by checksum.

    Give the number of the job, or the same SOURCE and FOLDER that you gave to copy. The exit status is 1 if any file is
    missing or different.
    """
    if len(places) > 1:
        return _run(program, Action.VERIFY, given | {"sources": places[:-1], "folder": places[-1], "checksum": True})
    if not places[0].isdecimal():
        raise click.UsageError("Give a job's number, or the source and the folder that it was copied into.")
    with program.driver(as_json=given["as_json"]) as driver:
        return driver.follow([functools.partial(driver.engine.verify, int(places[0][:18]))])


def _run(program: Program, action: Action, given: dict[str, Any]) -> Exit:
    requests = with_source_options(_requests(action, given), given)
    name = given.get("save_as", "").strip()
    if given.get("schedule") and not name:
        raise click.UsageError("--schedule needs --save-as.")
    if name and len(requests) > 1:
        raise Refused("The sources are on several sites.", "Save one job for each site.")
    with program.driver(as_json=given["as_json"]) as driver:
        driver.list_same_files(given.get("lists_same", False))
        config = program.ssh_config and program.ssh_config.absolute()
        job = SavedJob(name, requests[0], given.get("schedule", "").strip(), config)

        @functools.cache
        def save() -> None:
            if name:
                driver.engine.routine.save_job(job).result()
                say(f"Saved as {shown(name)}." + (_SCHEDULE_NOTE if job.schedule else ""))

        if name and job.request.preview and not job.request.watch:
            # A saved job later runs without asking, so it is saved only if the user approves the preview.
            # Its settings are checked now, so that a mistake is reported before the preview.
            saved_job_from(name, job.settings() | {"sources": ["/"], "destination": "/"})
            driver.on_approval = save
        else:
            save()
        starts = [
            functools.partial(driver.engine.submit, dataclasses.replace(request, saved_as=name)) for request in requests
        ]
        status = driver.follow(starts, allow_login=given.get("allow_login", False), detach=given.get("detach", False))
        if status is Exit.OK:
            save()
        return status


def _way(given: dict[str, Any]) -> Way | None:
    flag = next((name for name in ("single_purpose_key", "slurm", "detach", "logins", "via") if given.get(name)), None)
    if flag and given["route"] != "direct":
        raise click.UsageError(f"--{flag.replace('_', '-')} needs --route direct.")
    if given.get("single_purpose_key") and given["slurm"]:
        raise click.UsageError("A Slurm job logs in by itself, so it cannot be combined with --single-purpose-key.")
    return {"slurm": Way.SLURM, "single_purpose_key": Way.SINGLE_PURPOSE_KEY}.get(flag or "")


def _requests(action: Action, given: dict[str, Any]) -> list[Request]:
    """Returns one request for each site among the sources."""
    rules = rules_from(given)
    limit = given.get("cache_limit")
    first = Request(
        action,
        None,
        (),
        Location.parse(given["folder"]),
        Verify(given.get("verify", "checksum")),
        OnConflict(given.get("on_conflict") or usual_policy(action, watch=given.get("watch", False)).value),
        rules.exclude,
        given.get("dry_run", False),
        route=Route(given.get("route", "auto")),
        cache_limit=None if limit is None else parse_cache_limit(limit),
        way=_way(given),
        rules=dataclasses.replace(rules, exclude=()),
        filter_sets=tuple(name.strip() for name in given["filter_sets"]),
        target_name=os.fsencode(given["target_name"]),
        by_checksum=given.get("checksum", False),
        delete_extras=given.get("delete", False),
        allow_empty_source=given.get("allow_empty_source", False),
        max_delete=given.get("max_delete"),
        in_place=given.get("in_place", False),
        leave_out_links=given.get("leave_out_links", False),
        substitute_names=given.get("substitute_names", False),
        logins=given.get("logins") or 1,
        via=str(SiteName.parse(given["via"])) if given.get("via") else "",
        pace=Pace(given.get("priority", 0), parse_rate(given.get("limit", ""))),
        chmod=given.get("chmod", "").strip(),
        watch=given.get("watch", False),
        quiet_seconds=parse_quiet_time(given["quiet_for"]) if given.get("quiet_for") else USUAL_QUIET_SECONDS,
        preview=action is Action.SYNC and not given["yes"] and has_terminal(),
    )
    by_site: dict[str | None, list[bytes]] = {}
    for source in map(Location.parse, given["sources"]):
        by_site.setdefault(source.site, []).append(source.path)
    if (first.target_name or first.delete_extras) and len(by_site) > 1:
        raise click.UsageError("With --as or --delete, all sources must be on one site.")
    return [dataclasses.replace(first, source_site=site, sources=tuple(paths)) for site, paths in by_site.items()]


ALL = (
    _transfer_command(Action.COPY, "Copy files and folders into a folder."),
    _transfer_command(Action.MOVE, "Copy, verify, and then delete at the source."),
    sync,
    compare,
    verify,
)
