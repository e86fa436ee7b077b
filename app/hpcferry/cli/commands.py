"""The commands and their options."""

import contextlib
import functools
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hpcferry.cli import exit_status, json_report, text_report
from hpcferry.cli.agent_commands import agent
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.hop_commands import cache, vpns
from hpcferry.cli.program import OpenWindow, Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.cli.site_commands import check, sites
from hpcferry.core.conflicts import OnConflict
from hpcferry.core.direct import Way
from hpcferry.core.entries import Kind
from hpcferry.core.errors import FerryError, as_ferry_error
from hpcferry.core.jobs import Action, JobState, Request, Route, Verify
from hpcferry.core.locations import Location
from hpcferry.core.settings import parse_cache_limit
from hpcferry.core.sites import Transport


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-F",
    "ssh_config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="SSH_CONFIG",
    help="Use this file in place of ~/.ssh/config.",
)
@click.option(
    "--transport",
    type=click.Choice(["auto", "builtin", "openssh"]),
    default="auto",
    help="How to connect. With auto, each site's own setting holds, and the system's ssh is used where needed.",
)
@click.version_option(package_name="hpcferry", message="HPC Ferry %(version)s")
@click.pass_context
def _hpcferry(context: click.Context, ssh_config: Path | None, transport: str) -> None:
    """Move data between supercomputing centers. With no command, the window opens.

    A location is SITE:PATH, or a path on this computer. A site is one that you saved, a host from your SSH config,
    user@host, or user@host:port.
    """
    context.obj.ssh_config, context.obj.transport = ssh_config, Transport(transport)
    if context.invoked_subcommand is None:
        context.obj.open_window(ssh_config, context.obj.transport)


for _command in (sites, check, vpns, cache, agent):
    _hpcferry.add_command(_command)


@_hpcferry.command()
@click.pass_obj
def demo(program: Program) -> None:
    """Open the window on two practice centers."""
    program.open_demo()


@_hpcferry.command()
@click.argument("location")
@json_option
@click.pass_obj
def ls(program: Program, location: str, as_json: bool) -> None:
    """List a folder, hidden files included."""
    place = Location.parse(location)
    with program.driver() as driver:
        entries = [driver.wait(driver.engine.look_up(place))]
        if entries[0].kind is Kind.FOLDER:
            entries = driver.wait(driver.engine.list_folder(place)).entries
        elif entries[0].kind is Kind.LINK:
            with contextlib.suppress(FerryError):  # it leads to no folder, so show the link itself
                entries = driver.wait(driver.engine.list_folder(place)).entries
    for entry in sorted(entries, key=lambda entry: entry.name):
        (json_report.emit_entry if as_json else text_report.print_entry)(entry)


def _direct_options(command: Callable[..., Exit]) -> Callable[..., Exit]:
    allow = click.option("--allow-login", is_flag=True, help="Direct: approve the job's one login ahead.")
    detach = click.option("--detach", is_flag=True, help="Direct: return once it runs at the center, with status 4.")
    return allow(detach(command))


def _transfer_command(action: Action, summary: str) -> None:
    @_hpcferry.command(
        action.value,
        short_help=summary,
        help=f"{summary}\n\nAs with a drag, a:/x/run into b:/y gives b:/y/run. FOLDER is made if it is missing.",
        epilog=f"Example: hpcferry {action.value} fau:/lustre/run42 dresden:/data --exclude '*.tmp'",
    )
    @click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
    @click.argument("folder")
    @click.option(
        "--route",
        type=click.Choice(["auto", "stream", "hop", "direct"]),
        default="auto",
        help="How the bytes travel. auto hops through the cache when the sites' VPNs exclude each other. "
        "direct goes from center to center, and is never chosen by itself.",
    )
    @click.option(
        "--verify",
        type=click.Choice([verify.value for verify in Verify]),
        default="checksum",
        show_default=True,
        help="How copies are checked. A move always uses checksums.",
    )
    @click.option("--cache-limit", metavar="SIZE", help="The most that a hop keeps on this computer.")
    @click.option(
        "--on-conflict",
        type=click.Choice(["ask", "skip", "overwrite", "newer", "rename"]),
        default="ask",
        show_default=True,
        help="What to do where a different file has the same name.",
    )
    @click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out what matches, as in .gitignore.")
    @click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing.")
    @click.option("--single-purpose-key", is_flag=True, help="Direct: log in with a key that can do nothing else.")
    @click.option("--slurm", is_flag=True, help="Direct: run as a Slurm job, in the site's slurm_partition.")
    @_direct_options
    @json_option
    @click.pass_obj
    def command(program: Program, /, **given: Any) -> Exit:
        requests = _requests(action, **given)
        with program.driver(as_json=given["as_json"]) as driver:
            starts = [functools.partial(driver.engine.submit, request) for request in requests]
            return driver.follow(starts, allow_login=given["allow_login"], detach=given["detach"])


def _requests(
    action: Action,
    *,
    sources: tuple[str, ...],
    folder: str,
    route: str,
    verify: str,
    cache_limit: str | None,
    on_conflict: str,
    exclude: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    single_purpose_key: bool,
    slurm: bool,
    allow_login: bool,
    detach: bool,
) -> list[Request]:
    """One for each site among the sources."""
    limit = None if cache_limit is None else parse_cache_limit(cache_limit)
    flags = {"--single-purpose-key": single_purpose_key, "--slurm": slurm, "--detach": detach}
    if route != "direct" and (flag := next(filter(flags.get, flags), None)):
        raise click.UsageError(f"{flag} needs --route direct.")
    if single_purpose_key and slurm:
        raise click.UsageError("A Slurm job logs in by itself, so it takes no --single-purpose-key.")
    way = Way.SLURM if slurm else Way.SINGLE_PURPOSE_KEY if single_purpose_key else None
    by_site: dict[str | None, list[bytes]] = {}
    for source in map(Location.parse, sources):
        by_site.setdefault(source.site, []).append(source.path)
    destination = Location.parse(folder)
    return [
        Request(
            action,
            site,
            tuple(paths),
            destination,
            Verify(verify),
            OnConflict(on_conflict),
            exclude,
            dry_run,
            route=Route(route),
            cache_limit=limit,
            way=way,
        )
        for site, paths in by_site.items()
    ]


_transfer_command(Action.COPY, "Copy files and folders into a folder.")
_transfer_command(Action.MOVE, "Copy, verify, and then delete at the source.")


@_hpcferry.command()
@json_option
@click.pass_obj
def jobs(program: Program, as_json: bool) -> None:
    """List jobs, finished or not."""
    with program.driver() as driver:
        statuses = driver.wait(driver.engine.jobs())
    for status in statuses:
        (json_report.emit_job if as_json else text_report.print_job)(status)
    if not statuses and not as_json:
        say("There are no jobs.")


@_hpcferry.command()
@click.argument("job", type=int, required=False)
@_direct_options
@json_option
@click.pass_obj
def resume(program: Program, job: int | None, allow_login: bool, detach: bool, as_json: bool) -> Exit:
    """Go on with a job, or with every unfinished one.

    For a job in which files failed, name it to try those again.
    """
    with program.driver(as_json=as_json) as driver:
        statuses = driver.wait(driver.engine.jobs())
        if any(status.id == job and status.state is JobState.DONE for status in statuses):
            say(f"Job {job} is already done.")
            return Exit.OK
        chosen = [job] if job is not None else [status.id for status in statuses if status.state.stopped_midway]
        if not chosen:
            elsewhere = any(status.elsewhere for status in statuses)
            say("All unfinished jobs are running already." if elsewhere else "There is nothing to resume.")
        starts = [functools.partial(driver.engine.resume, one) for one in chosen]
        return driver.follow(starts, allow_login=allow_login, detach=detach)


@_hpcferry.command()
@click.argument("job", type=int)
@click.pass_obj
def cancel(program: Program, job: int) -> None:
    """Give up a job and remove its temporary files.

    Files that have arrived stay.
    """
    with program.driver() as driver:
        driver.wait(driver.engine.cancel(job))
        later = next(status.message for status in driver.wait(driver.engine.jobs()) if status.id == job)
    say(f"Job {job} is cancelled. {later}".strip())


def run_command_line(arguments: list[str], open_window: OpenWindow, open_demo: Callable[[], None]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        program = Program(open_window, open_demo)
        with _hpcferry.make_context("hpcferry", list(arguments), obj=program) as context:
            status = _hpcferry.invoke(context)
        if sys.stdout:
            sys.stdout.flush()
        return int(status or Exit.OK)
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.ClickException as error:
        error.show()
        return Exit.USAGE
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on its way out
        return Exit.INTERRUPTED
    except Exception as caught:
        failure = as_ferry_error(caught)
        text_report.print_error(failure)
        return exit_status.for_error(failure)
