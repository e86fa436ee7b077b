"""The command that lists jobs, or the outcome of each file of one job."""

import re

import click

from hpcferry.cli import json_report, text_report
from hpcferry.cli.driver import Driver
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.errors import Refused
from hpcferry.model.jobs.outcomes import Outcome
from hpcferry.model.jobs.status import JobStatus

_PAGE_SIZE = 10_000  # Files are listed in pages, so that a million files need little memory.
_KINDS = [outcome.value.replace(" ", "-") for outcome in Outcome]


def _outcome(_context: click.Context, _option: click.Parameter, typed: str | None) -> Outcome | None:
    """Parses the value of --outcome. The spellings of the text output and of the JSON output are accepted too."""
    try:
        return None if typed is None else Outcome(re.sub(r"[-_ ]+", " ", typed.strip().lower()))
    except ValueError:
        raise click.BadParameter(f"It must be one of {', '.join(_KINDS)}.") from None


@click.command(epilog="Example: hpcferry jobs 12 --files --outcome failed")
@click.argument("job", type=int, required=False)
@click.option("--files", is_flag=True, help="List what became of each file of JOB.")
@click.option("--outcome", callback=_outcome, metavar="KIND", help=f"List only one kind: {', '.join(_KINDS)}.")
@json_option
@click.pass_obj
def jobs(program: Program, job: int | None, files: bool, outcome: Outcome | None, as_json: bool) -> None:
    """List jobs, finished or not, or the files of one."""
    if (files or outcome) and job is None:
        raise click.UsageError("Give the number of a job, as in: hpcferry jobs 12 --files")
    with program.driver() as driver:
        statuses = [status for status in driver.wait(driver.engine.jobs()) if job in (None, status.id)]
        if job is not None and not statuses:
            raise Refused(f"There is no job {job}.", "“hpcferry jobs” lists them.")
        if files or outcome:
            _list_files(driver, statuses[0], outcome, as_json=as_json)
            return
    for status in statuses:
        if as_json:
            json_report.emit_job(status)
        else:
            text_report.print_job(status)
    if job is not None and statuses[0].outcomes and not as_json:
        print(f"      {statuses[0].outcome}.")
    if not statuses and not as_json:
        say("There are no jobs.")


def _list_files(driver: Driver, status: JobStatus, only: Outcome | None, *, as_json: bool) -> None:
    after = b""
    while page := driver.wait(driver.engine.outcomes(status.id, only, after=after, most=_PAGE_SIZE)):
        for file in page:
            if as_json:
                json_report.emit_outcome(status.id, file)
            else:
                text_report.print_outcome(file)
        after = page[-1].path
    if status.state.unfinished:
        say(f"Job {status.id} is not finished. Files that it has not dealt with yet are not listed.")
    elif not status.outcomes:
        say(f"An earlier release ran job {status.id}, and recorded only the files that were copied or failed.")
