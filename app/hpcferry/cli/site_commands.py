"""The commands for sites: listing and removing them, and their keys and secrets."""

import dataclasses
import getpass
from pathlib import Path

import click

from hpcferry.cli import json_report
from hpcferry.cli.add_site import add
from hpcferry.cli.import_sites import import_sites
from hpcferry.cli.login_commands import emit_login
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.kinds import settings_of
from hpcferry.model.sites.logins import HeldBy, LoginState, SharedLogin
from hpcferry.model.sites.ssh import require_ssh
from hpcferry.model.text import counted, shown
from hpcferry.system.programs import has_terminal
from hpcferry.wording.logins import state_text


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def sites(context: click.Context, as_json: bool) -> None:
    """List, add, import and remove sites."""
    if context.invoked_subcommand is None:
        context.invoke(list_sites, as_json=as_json)


@sites.command("list")
@json_option
@click.pass_obj
def list_sites(program: Program, as_json: bool) -> None:
    """List the saved sites and the hosts of your SSH config, and show which are logged in."""
    with program.driver() as driver:
        saved = {site.name: site for site in driver.wait(driver.engine.saved_sites())}
        names = list(dict.fromkeys([*saved, *driver.wait(driver.engine.config_hosts())]))
        logins = driver.wait(driver.engine.logins.all())
        # A login of the same name may have been made with another SSH config, or before the site was changed.
        logged_in = {login.site for login in logins if login.state is not LoginState.NO_ANSWER}
        serving = {name: driver.wait(driver.engine.logins.serving(name)) for name in logged_in}
    if as_json:
        for name in names:
            site = saved.get(name)
            json_report.emit(
                "site", name=name, saved=bool(site), **(settings_of(site.split_secret()[0]) if site else {})
            )
        for login in logins:
            emit_login(login)
        return
    addresses = {name: shown(saved[name].address_text) if name in saved else "(from the SSH config)" for name in names}
    _print_table(_site_rows(addresses, logins, serving))
    if not names:
        say("There are no sites yet. Add one with: hpcferry sites add NAME user@host")
        say("To import the sites of rclone, AWS, s3cmd or mc: hpcferry sites import")


def _site_rows(
    addresses: dict[str, str], logins: list[SharedLogin], serving: dict[str, list[SharedLogin]]
) -> list[tuple[str, str, str]]:
    """Returns a row for each site with the state of its login, and then a row for each further login."""
    states: dict[str, str] = {}
    further = []
    for login in sorted(logins, key=lambda login: login.held_by is HeldBy.WINDOW):
        if login.site in serving and login.id not in {served.id for served in serving[login.site]}:
            further.append((login.title, login.address, f"{state_text(login)} (with other settings)"))
        elif login.site in addresses and login.site not in states and not login.is_shell_host:
            states[login.site] = state_text(login)
        else:
            further.append((login.title, login.address, state_text(login)))
    return [(name, address, states.get(name, "")) for name, address in addresses.items()] + further


def _print_table(rows: list[tuple[str, str, str]]) -> None:
    name_width = max((len(name) for name, _, _ in rows), default=0)
    address_width = max((len(address) for _, address, _ in rows), default=0)
    for name, address, state in rows:
        print(f"{name:<{name_width}}  {address:<{address_width}}  {state}".rstrip())


sites.add_command(add)
sites.add_command(import_sites)


@sites.command()
@click.argument("name")
@click.option(
    "--forget", is_flag=True, help="S3, WebDAV: also remove the site's password or secret key from the keyring."
)
@click.pass_obj
def remove(program: Program, name: str, forget: bool) -> None:
    """Remove a saved site. No file at the center is touched."""
    with program.driver() as driver:
        note = driver.wait(driver.engine.remove_site(name.strip(), forget=forget))
    say(f"Removed {shown(name)}. {note}".strip())


@sites.command()
@click.pass_obj
def file(program: Program) -> None:
    """Print the path of the file that holds the sites."""
    with program.driver() as driver:
        print(driver.wait(driver.engine.sites_file()))


@sites.command()
@click.argument("name")
@click.pass_obj
def forget(program: Program, name: str) -> None:
    """Remove a site's passwords, passphrases and secret keys from the keyring."""
    with program.driver() as driver:
        site = driver.wait(driver.engine.site(str(SiteName.parse(name))))
        say(f"Forgot {counted(driver.wait(driver.engine.forget_secrets(site)), 'secret')}.")


@sites.command("new-key")
@click.argument("name")
@click.option("--no-passphrase", is_flag=True, help="Make the key without a passphrase. Many centers forbid that.")
@click.option(
    "--folder", type=click.Path(file_okay=False, path_type=Path), help="The folder for the key.  [default: ~/.ssh]"
)
@click.pass_obj
def new_key(program: Program, name: str, no_passphrase: bool, folder: Path | None) -> None:
    """Make an SSH key for a site, and print the public key."""
    with program.driver() as driver:
        site = require_ssh(driver.wait(driver.engine.site(str(SiteName.parse(name)))), "A new key")
        key = driver.wait(driver.engine.make_key(site.name, "" if no_passphrase else _new_passphrase(), folder))
        say(f"The key is {shown(key.file)}. Paste this line into the center's portal:")
        print(key.public, flush=True)
        driver.wait(driver.engine.save_site(dataclasses.replace(site, key=key.file), site.name))
    before = f", in place of {shown(site.key)}" if site.key else ""
    say(f"{site.name} now tries this key first{before}.")


def _new_passphrase() -> str:
    if not has_terminal():
        raise BadInput(
            "There is no terminal in which to ask for a passphrase.", "Run this in a terminal, or give --no-passphrase."
        )
    try:
        while True:
            passphrase = getpass.getpass("Passphrase for the new key: ")
            if passphrase and passphrase == getpass.getpass("Once more: "):
                return passphrase
            say(
                "The two passphrases are different."
                if passphrase
                else "Enter a passphrase, or start again with --no-passphrase."
            )
    except EOFError:
        raise KeyboardInterrupt from None
