"""The commands that list jobs, look into one job, and pause jobs."""

import re
import sys

import click

from hpcferry.cli import json_report, text_report
from hpcferry.cli.driver import Driver
from hpcferry.cli.exit_status import Exit, for_error
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.errors import FerryError
from hpcferry.model.jobs.files_csv import csv_header, csv_lines
from hpcferry.model.jobs.job_files import ALL_STATES, DONE, WITH_OUTCOME, FileQuery, FileState
from hpcferry.model.jobs.status import JobState, JobStatus

_KINDS = {state.value.replace(" ", "-"): frozenset({state}) for state in FileState} | {"done": DONE, "all": ALL_STATES}


def _states(_context: click.Context, _option: click.Parameter, typed: str | None) -> frozenset[FileState] | None:
    """Parses the value of --outcome. The spellings of the text output and of the JSON output are accepted too."""
    try:
        return None if typed is None else _KINDS[re.sub(r"[-_ ]+", "-", typed.strip().lower())]
    except KeyError:
        raise click.BadParameter(f"It must be one of {', '.join(_KINDS)}.") from None


@click.command(epilog="Example: hpcferry jobs 12 --files --outcome failed")
@click.argument("job", type=int, required=False)
@click.option("--files", is_flag=True, help="List the outcome of each file of JOB.")
@click.option(
    "--outcome", "states", callback=_states, metavar="KIND", help=f"List only files of this kind: {', '.join(_KINDS)}."
)
@click.option("--search", metavar="TEXT", help="List the files with TEXT in their path, or with a name like '*.nc'.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the files as CSV, for a spreadsheet.")
@json_option
@click.pass_obj
def jobs(
    program: Program,
    job: int | None,
    files: bool,
    states: frozenset[FileState] | None,
    search: str | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """List all jobs, or show the details of one job.

    With JOB, this shows the job's size, its time, and what limits its speed now.
    """
    wants_any_state = search is not None or as_csv
    lists_files = files or states or wants_any_state
    if lists_files and job is None:
        raise click.UsageError("Give the number of a job, as in: hpcferry jobs 12 --files")
    if as_csv and as_json:
        raise click.UsageError("Choose either --csv or --json.")
    with program.driver() as driver:
        if job is None:
            _list_jobs(driver, as_json=as_json)
            return
        details = driver.wait(driver.engine.details.of(job))
        if lists_files:
            query = FileQuery(states or (ALL_STATES if wants_any_state else WITH_OUTCOME), search or "")
            _list_files(driver, details.status, query, as_csv=as_csv, as_json=as_json)
        elif as_json:
            json_report.emit_job(details.status, details)
        else:
            text_report.print_details(details)


def _list_jobs(driver: Driver, *, as_json: bool) -> None:
    statuses = driver.wait(driver.engine.jobs())
    for status in statuses:
        if as_json:
            json_report.emit_job(status)
        else:
            text_report.print_job(status)
    if not statuses and not as_json:
        say("There are no jobs.")


def _list_files(driver: Driver, status: JobStatus, query: FileQuery, *, as_csv: bool, as_json: bool) -> None:
    """Prints the files in pages, so that a million files need little memory."""
    next_page, is_empty = driver.engine.details.pages(status.id, query), True
    if as_csv:
        sys.stdout.buffer.write(csv_header())
    while page := driver.wait(next_page()):
        is_empty = False
        if as_csv:
            sys.stdout.buffer.write(csv_lines(page))
        elif as_json:
            for file in page:
                json_report.emit_file(status.id, file)
        else:
            for file in page:
                text_report.print_file(file)
    if is_empty and query.search:
        say("No file matches the search.")
    if status.state.unfinished and query.states == WITH_OUTCOME:
        say(f"Job {status.id} is not finished. To list its remaining files too, add: --outcome all")
    elif status.state.unfinished and query.states <= WITH_OUTCOME:
        say(f"Job {status.id} is not finished, so this list may grow.")
    elif not (status.state.unfinished or status.outcomes):
        say(f"An earlier release ran job {status.id}, and recorded only the files that were copied or failed.")


@click.command(epilog="Example: hpcferry pause 12")
@click.argument("job", type=int, required=False)
@click.pass_obj
def pause(program: Program, job: int | None) -> Exit:
    """Pause a job, or all running jobs.

    This also works for a job that the window or another command is running. To continue later, run “hpcferry resume”.
    """
    with program.driver() as driver:
        if job is not None:
            return _pause(driver, job)
        statuses = driver.wait(driver.engine.jobs())
        chosen = [status.id for status in statuses if status.state.unfinished and status.state is not JobState.PAUSED]
        if not chosen:
            say("No job is running.")
        return max((_pause(driver, number) for number in chosen), default=Exit.OK)


def _pause(driver: Driver, job: int) -> Exit:
    try:
        was_stopped_here = driver.wait(driver.engine.pause_anywhere(job))
    except FerryError as error:
        text_report.print_error(error)
        return for_error(error)
    if not was_stopped_here:  # the report of a run that ends in this program has said the same
        say(f"Job {job} is paused. To continue: hpcferry resume {job}")
    return Exit.OK
