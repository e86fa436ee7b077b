"""The commands that keep a login in the background, and that end shared logins."""

import click

from hpcferry.cli import json_report
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.logins import USUAL_SPAN, HeldBy, SharedLogin, parse_span
from hpcferry.model.text import counted
from hpcferry.wording.logins import state_text


def emit_login(login: SharedLogin) -> None:
    json_report.emit(
        "login",
        site=login.site,
        shell_host=login.is_shell_host,
        address=login.address,
        state=login.state.value,
        held_by=login.held_by.value,
        until=login.until,
        process=login.process,
    )


@click.command(epilog="Example: hpcferry login fau --for 12h")
@click.argument("site")
@click.option(
    "--for", "span", default=USUAL_SPAN, show_default=True, metavar="TIME", help="How long to keep the login, from now."
)
@json_option
@click.pass_obj
def login(program: Program, site: str, span: str, as_json: bool) -> None:
    """Log in once, and keep the login in the background.

    Commands, scheduled jobs and the window then use this login, and ask for no password or code. To change how long the
    login is kept, run this command again.
    """
    name = str(SiteName.parse(site))
    seconds = parse_span(span)
    with program.driver(as_json=as_json) as driver:
        if {login.held_by for login in driver.wait(driver.engine.logins.serving(name))} == {HeldBy.WINDOW}:
            say(f"The window is logged in to {name}, but only until it closes. So this is a second login.")
        kept = driver.wait(driver.engine.logins.keep(name, seconds))
    for kept_login in kept:
        if as_json:
            emit_login(kept_login)
        else:
            say(f"{kept_login.title if kept_login.is_shell_host else name}: {state_text(kept_login)}.")
    if not as_json:
        say(f"Commands, scheduled jobs and the window now use this login. To end it: hpcferry logout {name}")


@click.command()
@click.argument("site", required=False)
@click.pass_obj
def logout(program: Program, site: str | None) -> None:
    """End the shared login to a site, or all shared logins.

    This ends the window's login too.
    """
    name = None if site is None else str(SiteName.parse(site))
    with program.driver() as driver:
        ended = driver.wait(driver.engine.logins.log_out(name))
    for ended_login in ended:
        in_use = f" It was in use by {counted(ended_login.users, 'program')}." if ended_login.users else ""
        where = " in the window" if ended_login.held_by is HeldBy.WINDOW else ""
        say(f"Logged out of {ended_login.title}{where}.{in_use}")
    if not ended:
        say(f"There is no shared login to {name}." if name else "There is no shared login.")


@click.command("hold-login", hidden=True)
@click.argument("site")
@click.option("--shell-host", is_flag=True)
@click.pass_obj
def hold_login(program: Program, site: str, shell_host: bool) -> None:
    """The program in the background. Only `hpcferry login` starts it."""
    from hpcferry.engine import logins  # Imported late, so that --help does not have to load paramiko.

    logins.hold_login(site, program.ssh_config, program.transport, of_shell=shell_host)


ALL = (login, logout, hold_login)
