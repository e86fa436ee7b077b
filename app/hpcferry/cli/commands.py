"""The `hpcferry` command: its global options, its list of subcommands, and its entry point."""

import functools
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import click

from hpcferry.cli import (
    change_commands,
    desktop_commands,
    exit_status,
    file_commands,
    job_commands,
    login_commands,
    migration_commands,
    pace_commands,
    routine_commands,
    text_report,
)
from hpcferry.cli.agent_commands import agent
from hpcferry.cli.check_command import check
from hpcferry.cli.closed_pipe import is_closed_pipe
from hpcferry.cli.completion import complete_if_asked, completion
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.hop_commands import cache, vpns
from hpcferry.cli.job_listing import jobs, pause
from hpcferry.cli.list_command import ls
from hpcferry.cli.options import direct_options
from hpcferry.cli.program import OpenWindow, Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.cli.site_commands import sites
from hpcferry.model.errors import as_ferry_error
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import Transport

_EXAMPLES = """\b
Examples:
  hpcferry demo
  hpcferry check fau
  hpcferry login fau
  hpcferry copy fau:/lustre/run42 dresden:/data
  hpcferry sync fau:/lustre/run42 dresden:/data --delete
  hpcferry resume"""


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}, epilog=_EXAMPLES)
@click.option(
    "-F",
    "ssh_config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="SSH_CONFIG",
    help="Use this file instead of ~/.ssh/config.",
)
@click.option(
    "--transport",
    type=click.Choice(["auto", "builtin", "openssh"]),
    default="auto",
    help="Which SSH client to use. With auto, each site's own setting applies, and the system's ssh is used "
    "where needed.",
)
@click.option(
    "--at-login", is_flag=True, help="Start in the system tray if a job was interrupted. Otherwise, exit at once."
)
@click.version_option(package_name="hpcferry", message="HPC Ferry %(version)s")
@click.pass_context
def _hpcferry(context: click.Context, ssh_config: Path | None, transport: str, at_login: bool) -> None:
    """Move data between supercomputing centers. With no command, the window opens.

    A location is SITE:PATH, or a path on this computer. SITE is the name of a saved site, a host from your SSH config,
    user@host, or user@host:port.
    """
    context.obj.ssh_config = ssh_config
    context.obj.transport = Transport(transport)
    if context.invoked_subcommand is None and (not at_login or _has_interrupted_job(context.obj)):
        context.obj.open_window(ssh_config, context.obj.transport, at_login)


def _has_interrupted_job(program: Program) -> bool:
    with program.driver() as driver:
        return any(status.state is JobState.INTERRUPTED for status in driver.wait(driver.engine.jobs()))


for _command in (
    sites,
    check,
    vpns,
    cache,
    agent,
    completion,
    jobs,
    pause,
    ls,
    *login_commands.ALL,
    *job_commands.ALL,
    *file_commands.ALL,
    *change_commands.ALL,
    *desktop_commands.ALL,
    *pace_commands.ALL,
    *routine_commands.ALL,
    *migration_commands.ALL,
):
    _hpcferry.add_command(_command)


@_hpcferry.command()
@click.pass_obj
def demo(program: Program) -> None:
    """Open the window with two practice centers and a store."""
    program.open_demo()


@_hpcferry.command(epilog="Example: hpcferry resume 12")
@click.argument("job", type=int, required=False)
@click.option(
    "--route",
    type=click.Choice(["stream", "hop"]),
    help="Change the route. stream sends the rest of a direct transfer through this computer. hop carries the "
    "rest through the cache, for sites that you can reach only one at a time.",
)
@click.option("--regardless", is_flag=True, help="Continue even if a folder of the job is gone or was replaced.")
@direct_options
@json_option
@click.pass_obj
def resume(
    program: Program,
    job: int | None,
    route: str | None,
    regardless: bool,
    allow_login: bool,
    detach: bool,
    as_json: bool,
) -> Exit:
    """Continue a job, or all unfinished jobs.

    To retry the failed files of a job, give its number as JOB.
    """
    if regardless and job is None:
        raise click.UsageError("--regardless needs the number of a job.")
    if route == "hop" and job is None:
        raise click.UsageError("--route hop needs the number of a job.")
    with program.driver(as_json=as_json) as driver:
        statuses = driver.wait(driver.engine.jobs())
        if any(status.id == job and status.state is JobState.DONE for status in statuses):
            say(f"Job {job} is already done.")
            return Exit.OK
        chosen = [job] if job is not None else [status.id for status in statuses if status.state.stopped_midway]
        if not chosen:
            elsewhere = any(status.elsewhere for status in statuses)
            say("All unfinished jobs are running already." if elsewhere else "There is nothing to resume.")
        starts = [
            functools.partial(
                driver.engine.resume, job_id, stream=route == "stream", in_loads=route == "hop", regardless=regardless
            )
            for job_id in chosen
        ]
        return driver.follow(starts, allow_login=allow_login, detach=detach)


@_hpcferry.command()
@click.argument("job", type=int)
@click.pass_obj
def cancel(program: Program, job: int) -> None:
    """Cancel a job and remove its temporary files.

    Files that have arrived stay.
    """
    with program.driver() as driver:
        driver.wait(driver.engine.cancel(job))
        message = next(status.message for status in driver.wait(driver.engine.jobs()) if status.id == job)
    say(f"Job {job} is cancelled. {message}".strip())


@_hpcferry.command()
@click.pass_obj
def diagnostics(program: Program) -> None:
    """Print versions and the end of the log, for a bug report."""
    with program.driver() as driver:
        print(driver.wait(driver.engine.program.diagnostics()))


def run_command_line(arguments: list[str], open_window: OpenWindow, open_demo: Callable[[], None]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            # Windows would write files and pipes in an old code page, which lacks most characters.
            reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        program = Program(open_window, open_demo)
        if complete_if_asked(_hpcferry, program):
            return Exit.OK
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
    except Exception as caught:
        if is_closed_pipe(caught):
            # Python flushes standard output when it exits, and would report the broken pipe again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return Exit.INTERRUPTED
        failure = as_ferry_error(caught)
        text_report.print_error(failure)
        return exit_status.for_error(failure)
