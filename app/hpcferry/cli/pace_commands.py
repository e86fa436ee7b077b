"""The commands for priorities and bandwidth limits."""

import dataclasses

import click

from hpcferry.cli import json_report
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.jobs.pace import Bandwidth, parse_rate

PRIORITY = click.IntRange(-1_000_000, 1_000_000)


@click.command(epilog="Example: hpcferry limit '10 MB/s' --hours 'weekdays 08:00-18:00'")
@click.argument("rate", required=False)
@click.option("--hours", metavar="WHEN", help="When the limit applies. Give '' for always.")
@click.option("--job", type=int, metavar="JOB", help="Limit only this job.")
@json_option
@click.pass_obj
def limit(program: Program, rate: str | None, hours: str | None, job: int | None, as_json: bool) -> None:
    """Show or set the speed limit.

    RATE is like '20 MB/s' or '100 Mbit/s', or none. A new limit applies to running jobs at once.
    """
    if job is not None and (rate is None or hours is not None):
        raise click.UsageError("--job needs a RATE, and cannot be combined with --hours.")
    with program.driver() as driver:
        if job is not None:
            pace = driver.wait(driver.engine.set_pace(job, limit=parse_rate(rate or "")))
            say(f"Job {job}: {str(pace) or 'no limit'}.")
            return
        bandwidth = driver.wait(driver.engine.settings()).bandwidth
        if rate is not None or hours is not None:
            bandwidth = Bandwidth(
                bandwidth.limit if rate is None else rate.strip(), bandwidth.hours if hours is None else hours.strip()
            )
            driver.wait(driver.engine.set_bandwidth(bandwidth))
    if as_json:
        json_report.emit("bandwidth", **dataclasses.asdict(bandwidth), rate=parse_rate(bandwidth.limit))
    else:
        print(f"{bandwidth}.")


@click.command(epilog="Example: hpcferry priority 12 1", context_settings={"ignore_unknown_options": True})
@click.argument("job", type=int)
@click.argument("number", type=PRIORITY)
@click.pass_obj
def priority(program: Program, job: int, number: int) -> None:
    """Set the priority of a job.

    Jobs with a higher NUMBER are sent first. The default is 0. Jobs with the same NUMBER share your connection.
    """
    with program.driver() as driver:
        pace = driver.wait(driver.engine.set_pace(job, priority=number))
        say(f"Job {job}: {str(pace) or 'normal priority'}.")


ALL = (limit, priority)
