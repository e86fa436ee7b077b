"""The commands for saved jobs, the history, filters and hooks."""

import dataclasses
import functools
from typing import Any

import click

from hpcferry.cli import json_report
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.file_commands import print_found, status_for
from hpcferry.cli.options import direct_options, rule_options, rules_from
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.errors import Refused
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.filters import Rules
from hpcferry.model.jobs.saved import SavedStatus, policies_for
from hpcferry.model.settings import Hook
from hpcferry.model.text import counted, shown, size_text, time_text

_hook = click.argument("event", type=click.Choice([hook.value for hook in Hook]))


@click.command()
@click.argument("name")
@direct_options
@json_option
@click.pass_obj
def run(program: Program, name: str, allow_login: bool, detach: bool, as_json: bool) -> Exit:
    """Run a saved job."""
    with program.driver(as_json=as_json) as driver:
        start = functools.partial(driver.engine.routine.run, name.strip())
        return driver.follow([start], allow_login=allow_login, detach=detach)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def saved(context: click.Context, as_json: bool) -> None:
    """List and change saved jobs.

    To save a job, add --save-as to copy, move or sync.
    """
    if context.invoked_subcommand:
        return
    with context.obj.driver(as_json=as_json) as driver:
        statuses = driver.wait(driver.engine.routine.saved_jobs())
    for status in statuses:
        if as_json:
            times = {"last_success": status.last_success, "next_run": status.next_run}
            json_report.emit("saved_job", name=status.job.name, **status.job.settings(), **times)
        else:
            _print_saved(status)
    if not statuses and not as_json:
        say("There are no saved jobs. To save one, give --save-as NAME to copy, move or sync.")


def _print_saved(status: SavedStatus) -> None:
    print(f"{shown(status.job.name)}: {status.job.request.description}")
    if status.next_run:
        print(f"  {shown(status.job.schedule)}; next at {time_text(status.next_run)}")
    print(f"  last success: {time_text(status.last_success) if status.last_success else 'none yet'}")
    if status.last_run and status.last_run.ended != status.last_success:
        print(f"  last run:     {time_text(status.last_run.ended)}, {status.last_run.result}")


@saved.command()
@click.argument("name")
@click.argument("when")
@click.pass_obj
def schedule(program: Program, name: str, when: str) -> None:
    """Set when a saved job runs.

    A schedule is like 'every 6 h', 'daily 02:00' or 'Monday 07:00', or never.
    """
    with program.driver() as driver:
        job = driver.wait(driver.engine.routine.saved_job(name.strip()))
        when = "" if when.strip().lower() == "never" else when.strip()
        driver.wait(driver.engine.routine.save_job(dataclasses.replace(job, schedule=when), replace=True))
    say(
        "Saved. It runs on schedule while the window is open or “hpcferry saved watch” is running."
        if when
        else "Saved."
    )


@saved.command("on-conflict", epilog="Example: hpcferry saved on-conflict results newer")
@click.argument("name")
@click.argument("choice", type=click.Choice(["ask", "skip", "overwrite", "newer", "rename"]))
@click.pass_obj
def set_on_conflict(program: Program, name: str, choice: str) -> None:
    """Set how a saved job handles conflicts.

    In a conflict, the destination has a different file of the same name.
    """
    with program.driver() as driver:
        job = driver.wait(driver.engine.routine.saved_job(name.strip()))
        if OnConflict(choice) not in policies_for(job.request.action):
            raise click.UsageError("For a sync, choose overwrite, newer or skip.")
        request = dataclasses.replace(job.request, on_conflict=OnConflict(choice))
        driver.wait(driver.engine.routine.save_job(dataclasses.replace(job, request=request), replace=True))
    say("Saved.")


@saved.command("remove")
@click.argument("name")
@click.pass_obj
def remove_saved(program: Program, name: str) -> None:
    """Remove a saved job. No file is touched."""
    with program.driver() as driver:
        driver.wait(driver.engine.routine.remove_job(name.strip()))
    say(f"Removed {shown(name)}.")


@saved.command()
@click.pass_obj
def file(program: Program) -> None:
    """Print the path of the file with the saved jobs."""
    with program.driver() as driver:
        print(driver.wait(driver.engine.routine.saved_jobs_file()))


@saved.command()
@json_option
@click.pass_obj
def watch(program: Program, as_json: bool) -> None:
    """Run saved jobs on their schedules.

    This runs until you press Ctrl+C. The window does the same while it is open.
    """
    with program.driver(as_json=as_json) as driver:
        due = [status for status in driver.wait(driver.engine.routine.saved_jobs()) if status.next_run]
        say(f"Watching {counted(len(due), 'job')} with a schedule.")
        driver.wait(driver.engine.routine.keep_schedule())


@click.command()
@click.option(
    "--last",
    default=50,
    show_default=True,
    type=click.IntRange(1, 5000),
    metavar="N",
    help="Show only the last N entries.",
)
@json_option
@click.pass_obj
def history(program: Program, last: int, as_json: bool) -> None:
    """List past runs with their results."""
    with program.driver() as driver:
        runs = driver.wait(driver.engine.routine.history(last))
    for record in runs:
        if as_json:
            facts = {"name": record.request.saved_as, "ended": int(record.ended), "bytes_sent": record.bytes_sent}
            json_report.emit(
                "run",
                job=record.job,
                state=record.state.value,
                **json_report.request_fields(record.request),
                **facts,
                message=record.result,
            )
        else:
            print(f"{record.job:>4}  {time_text(record.ended)}  {record.state.value:<11} {record.request.description}")
            print(f"      {record.result}")
    if not runs and not as_json:
        say("No job has ended yet.")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def filters(context: click.Context, as_json: bool) -> None:
    """List or set filters, which leave files out of a job."""
    if context.invoked_subcommand:
        return
    with context.obj.driver() as driver:
        known = driver.wait(driver.engine.settings()).filters
    for name, rules in known.items():
        if as_json:
            json_report.emit("filter", name=name, **rules.settings())
        else:
            print(f"{shown(name)}: leaves out {rules}")
    if not known and not as_json:
        say("There are no filters. See: hpcferry filters set --help")


@filters.command("set", epilog="Example: hpcferry filters set lean --exclude '*.tmp' --exclude-larger '10 GB'")
@click.argument("name")
@rule_options
@click.pass_obj
def set_filter(program: Program, /, name: str, **given: Any) -> None:
    """Make or replace a filter, for --filter NAME."""
    if (rules := rules_from(given)) == Rules():
        raise click.UsageError("Give at least one thing to leave out.")
    with program.driver() as driver:
        driver.wait(driver.engine.routine.save_filter(name.strip(), rules))
    say(f"Saved. It leaves out {rules}.")


@filters.command("try")
@click.argument("name")
@click.argument("location")
@json_option
@click.pass_obj
def try_filter(program: Program, name: str, location: str, as_json: bool) -> Exit:
    """List what a filter would leave out of a folder."""
    with program.driver() as driver:
        rules = driver.wait(driver.engine.settings()).filter(name.strip())
        tell = driver.relayed(lambda found: print_found(found, "would_leave_out", as_json=as_json))
        totals = driver.wait(driver.engine.files.left_out(Location.parse(location), rules, tell))
    say(f"It would leave out {counted(totals.files, 'file')}, {size_text(totals.size)}.")
    return status_for(totals)


@filters.command("remove")
@click.argument("name")
@click.pass_obj
def remove_filter(program: Program, name: str) -> None:
    """Remove a filter. Saved jobs that use it then refuse to run."""
    with program.driver() as driver:
        driver.wait(driver.engine.routine.remove_filter(name.strip()))
    say(f"Removed {shown(name)}.")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def hooks(context: click.Context, as_json: bool) -> None:
    """List or set commands that run when a job ends or waits."""
    if context.invoked_subcommand:
        return
    with context.obj.driver() as driver:
        known = driver.wait(driver.engine.settings()).hooks
    for hook in Hook:
        if as_json:
            json_report.emit("hook", on=hook.value, command=known.get(hook, ""))
        else:
            print(f"{hook.value:<13} {shown(known.get(hook, '(none)'))}")


@hooks.command(
    "set", epilog="""Example: hpcferry hooks set failed 'notify-send "$HPCFERRY_TITLE" "$HPCFERRY_MESSAGE"'"""
)
@_hook
@click.argument("command")
@click.pass_obj
def set_hook(program: Program, event: str, command: str) -> None:
    """Set the command for an event. Give '' to remove it.

    The command gets the details in HPCFERRY_* variables, and as JSON on its standard input.
    """
    with program.driver() as driver:
        driver.wait(driver.engine.routine.set_hooks({Hook(event): command.strip()}))
    say(f"Saved. To test it: hpcferry hooks try {event}" if command.strip() else "Removed.")


@hooks.command("try")
@_hook
@click.pass_obj
def try_hook(program: Program, event: str) -> None:
    """Run the command of an event with example details."""
    with program.driver() as driver:
        if not (command := driver.wait(driver.engine.settings()).hooks.get(Hook(event))):
            raise Refused(f"There is no command for “{event}”.", "Give it one with “hpcferry hooks set”.")
        driver.wait(driver.engine.routine.try_hook(Hook(event), command))
    say("The command ran successfully.")


ALL = (run, saved, history, filters, hooks)
