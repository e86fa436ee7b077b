"""The commands for the agent and its guard."""

from concurrent.futures import Future
from pathlib import Path

import click

from hpcferry.cli import json_report
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.cli.text_report import agent_text
from hpcferry.model.agent import parse_lifetime
from hpcferry.model.errors import Refused
from hpcferry.model.text import duration_text, shown, time_text
from hpcferry.system.programs import has_terminal


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def agent(context: click.Context, as_json: bool) -> None:
    """Manage your SSH agent's keys and the agent guard.

    With no command, this lists the keys in your agent, and any single-purpose keys that have not been removed yet. The
    guard controls how a center may use your keys.
    """
    if context.invoked_subcommand:
        return
    with context.obj.driver() as driver:
        issued = driver.wait(driver.engine.issued_keys())
        try:
            if not (keys := driver.wait(driver.engine.agent_keys())):
                say("The agent holds no keys.")
        except Refused as error:
            keys = []
            say(str(error))
    for key in keys:
        if as_json:
            json_report.emit("agent_key", **vars(key))
        else:
            print(f"{key.fingerprint}  {key.kind}  {key.name}")
    for issued_key in issued:
        if as_json:
            folder = json_report.path_fields("path", issued_key.folder)
            json_report.emit(
                "issued_key", site=issued_key.site, **folder, expires=int(issued_key.expires), job=issued_key.job
            )
        else:
            expires = time_text(issued_key.expires)
            print(f"Single-purpose key at {issued_key.site} for {shown(issued_key.folder)}, good until {expires}")


@agent.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--lifetime", default="8 h", show_default=True, metavar="TIME", help="How long the agent keeps the key.")
@click.pass_obj
def add(program: Program, file: Path, lifetime: str) -> None:
    """Add a key to your SSH agent for a limited time."""
    seconds = parse_lifetime(lifetime)
    with program.driver() as driver:
        driver.wait(driver.engine.add_agent_key(file, seconds))
    say(f"Added, for {duration_text(seconds)}.")


@agent.command()
@click.argument("key")
@click.pass_obj
def remove(program: Program, key: str) -> None:
    """Remove a key from the agent, by its name or fingerprint."""
    with program.driver() as driver:
        driver.wait(driver.engine.remove_agent_key(key.strip()))
    say("Removed.")


@agent.command()
@click.option(
    "--last",
    default=100,
    show_default=True,
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Show only the last N entries.",
)
@json_option
@click.pass_obj
def history(program: Program, last: int, as_json: bool) -> None:
    """List the requests of centers to use your keys, and the answers."""
    with program.driver() as driver:
        records = driver.wait(driver.engine.agent_history(last))
    for record in records:
        if as_json:
            json_report.emit_agent_record(record)
        else:
            print(f"{time_text(record.time, seconds=True)}  {agent_text(record)}")
    if not records and not as_json:
        say("No center has asked for your agent yet.")


@agent.command()
@click.pass_obj
def withdraw(program: Program) -> None:
    """Remove leftover single-purpose keys.

    This logs in to each site that still has such a key.
    """
    with program.driver() as driver:
        driver.wait(driver.engine.withdraw_keys())
        left = driver.wait(driver.engine.issued_keys())
    say("Keys that running jobs still need were not removed." if left else "No single-purpose key is left in place.")


@agent.command()
@json_option
@click.pass_obj
def guard(program: Program, as_json: bool) -> None:
    """Guard the agent that you forward with ssh.

    This runs until you press Ctrl+C. The window does the same while it is open.
    """
    with program.driver(as_json=as_json) as driver:
        line = driver.wait(driver.engine.serve_guard())
        say(f"The guard is running. In your SSH config, replace “ForwardAgent yes” with:\n  {shown(line)}")
        if not has_terminal():
            say("There is no terminal in which to ask you, so every request is denied.")
        driver.wait(Future[None]())
