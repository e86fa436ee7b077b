"""The commands for sites: listing, adding, removing and testing them."""

import dataclasses
import getpass
import os
import textwrap
from pathlib import Path

import click

from hpcferry.cli import json_report
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.checks import CheckResult
from hpcferry.model.sites.kinds import settings_of, site_from
from hpcferry.model.sites.ssh import require_ssh
from hpcferry.model.sites.storage import UNTESTED_PRESET_NOTE
from hpcferry.model.text import counted, shown
from hpcferry.system.programs import has_terminal


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def sites(context: click.Context, as_json: bool) -> None:
    """List, add and remove sites."""
    if context.invoked_subcommand is None:
        context.invoke(list_sites, as_json=as_json)


@sites.command("list")
@json_option
@click.pass_obj
def list_sites(program: Program, as_json: bool) -> None:
    """List the saved sites and the hosts of your SSH config."""
    with program.driver() as driver:
        saved = {site.name: site for site in driver.wait(driver.engine.saved_sites())}
        names = list(dict.fromkeys([*saved, *driver.wait(driver.engine.config_hosts())]))
    width = max(map(len, names), default=0)
    for name in names:
        site = saved.get(name)
        if as_json:
            json_report.emit("site", name=name, saved=bool(site), **(settings_of(site) if site else {}))
        else:
            print(f"{name:<{width}}  {site.address_text if site else '(from the SSH config)'}")
    if not names and not as_json:
        say("There are no sites yet. Add one with: hpcferry sites add NAME user@host")


@sites.command(epilog="Example: hpcferry sites add cscs me@daint.alps.cscs.ch --jump ela.cscs.ch --key ~/.ssh/cscs-key")
@click.argument("name")
@click.argument("host", required=False, default="")
@click.option("--preset", default="", metavar="CENTER", help="Begin with the settings of one that “presets” lists.")
@click.option("--user", default="", metavar="USER", help="The account, if HOST does not name it.")
@click.option("--port", default="", metavar="PORT", help="The port, if HOST does not name it.")
@click.option("--vpn", default="", metavar="NAME", help="The VPN that HOST needs.")
@click.option("--shell-vpn", default="", metavar="NAME", help="The VPN of the shell host, if it is another.")
@click.option("--shell-host", default="", metavar="HOST", help="Where to compute checksums if HOST has no shell.")
@click.option("--jump", default="", metavar="HOSTS", help="Jump hosts in order, with commas between them.")
@click.option("--key", default="", metavar="FILE", help="A private key to try first.")
@click.option("--transport", default="auto", type=click.Choice(["auto", "builtin", "openssh"]), help="How to connect.")
@click.option("--renew-command", default="", metavar="COMMAND", help="Run when the certificate has expired.")
@click.option("--max-connections", default="", metavar="N", help="The most logins for one transfer.  [default: 4]")
@click.option("--max-channels", default="", metavar="N", help="The most channels on one login.  [default: 6]")
@click.option("--outgoing-ssh/--no-outgoing-ssh", default=True, help="Whether it may start direct transfers.")
@click.option("--agent-forwarding/--no-agent-forwarding", default=True, help="Whether it may be given the guard.")
@click.option("--direct-host", default="", metavar="HOST", help="How other centers reach it, if not as HOST.")
@click.option("--slurm-partition", default="", metavar="NAME", help="Its partition for moving data.")
@click.option("--slurm-options", default="", metavar="OPTIONS", help="More for sbatch, such as --account=p123.")
@click.option("--bookmark", "bookmarks", multiple=True, metavar="PATH", help="A folder to offer in the window.")
@click.pass_obj
def add(program: Program, /, name: str, key: str, **given: object) -> None:
    """Save a site. HOST is [user@]host[:port], or a host of your SSH config; it defaults to NAME."""
    key = key if not key.strip() or key.startswith("~") else os.path.abspath(key)
    site = site_from(name, given | {"key": key})
    with program.driver() as driver:
        if site.preset:
            user = require_ssh(site, "A preset").user
            start = driver.wait(driver.engine.migration.site_for(site.preset, user, site.name))
            site = site_from(name, start.settings() | site.settings() | {"preset": start.preset})
            say(UNTESTED_PRESET_NOTE)
        driver.wait(driver.engine.save_site(site))
    say(f"Saved. To test it: hpcferry check {site.name}")


@sites.command()
@click.argument("name")
@click.pass_obj
def remove(program: Program, name: str) -> None:
    """Remove a saved site. No file at the center is touched."""
    with program.driver() as driver:
        driver.wait(driver.engine.remove_site(name.strip()))
    say(f"Removed {shown(name)}.")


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
    """Remove a site's passwords and passphrases from the keyring."""
    with program.driver() as driver:
        site = driver.wait(driver.engine.site(str(SiteName.parse(name))))
        say(f"Forgot {counted(driver.wait(driver.engine.forget_secrets(site)), 'secret')}.")


@sites.command("new-key")
@click.argument("name")
@click.option("--no-passphrase", is_flag=True, help="Leave the key unprotected. Many centers forbid that.")
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), help="Where to put it.  [default: ~/.ssh]")
@click.pass_obj
def new_key(program: Program, name: str, no_passphrase: bool, folder: Path | None) -> None:
    """Make a key for a site, and print its public half."""
    with program.driver() as driver:
        site = require_ssh(driver.wait(driver.engine.site(str(SiteName.parse(name)))), "A key")
        key = driver.wait(driver.engine.make_key(site.name, "" if no_passphrase else _new_passphrase(), folder))
        say(f"The key is {shown(key.file)}. Paste this line into the center's portal:")
        print(key.public, flush=True)
        driver.wait(driver.engine.save_site(dataclasses.replace(site, key=key.file), site.name))
    before = f", in place of {shown(site.key)}" if site.key else ""
    say(f"{site.name} now tries this key first{before}.")


def _new_passphrase() -> str:
    if not has_terminal():
        raise BadInput("There is no terminal to ask for a passphrase on.", "Use one, or give --no-passphrase.")
    try:
        while True:
            passphrase = getpass.getpass("Passphrase for the new key: ")
            if passphrase and passphrase == getpass.getpass("Once more: "):
                return passphrase
            say("Those differ." if passphrase else "Give one, or start again with --no-passphrase.")
    except EOFError:
        raise KeyboardInterrupt from None


@click.command()
@click.argument("site")
@click.option("--remember", is_flag=True, help="Keep the password or passphrase in the keyring if it works.")
@json_option
@click.pass_obj
def check(program: Program, site: str, remember: bool, as_json: bool) -> Exit:
    """Test the connection to a site, step by step."""
    name = str(SiteName.parse(site))
    with program.driver(as_json=as_json, remember=remember) as driver:
        findings = driver.wait(driver.engine.check(driver.wait(driver.engine.site(name))))
    for finding in findings:
        if as_json:
            json_report.emit(
                "check",
                step=finding.step.name.lower(),
                result=finding.verdict.value,
                message=finding.text,
                advice=finding.advice,
            )
        else:
            mark = "FAILED" if finding.verdict is CheckResult.FAILED else finding.verdict.value
            print(f"{finding.step.title:<11} {mark:<8} {finding.text}")
            if finding.advice:
                print(textwrap.indent(finding.advice, " " * 21))
    return Exit.NO_CONNECTION if any(finding.verdict is CheckResult.FAILED for finding in findings) else Exit.OK
