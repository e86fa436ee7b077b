"""The commands for the hop route's settings: the cache, and how VPNs are switched."""

import dataclasses
import os

import click

from hpcferry.cli import json_report
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.model.text import shown, size_text
from hpcferry.vpn import presets


@click.command()
@click.option(
    "--folder",
    metavar="FOLDER",
    help="The folder for the cache, for example on an external disk. Give '' for the default.",
)
@click.option("--limit", metavar="SIZE", help="Maximum size of the cache. Give '' for half of the free space.")
@json_option
@click.pass_obj
def cache(program: Program, folder: str | None, limit: str | None, as_json: bool) -> None:
    """Show or set the cache for transfers between VPNs."""
    with program.driver() as driver:
        settings = driver.wait(driver.engine.settings())
        if folder is not None or limit is not None:
            if folder is None:
                new_folder = settings.cache_folder
            else:
                new_folder = os.path.abspath(os.path.expanduser(folder)) if folder.strip() else ""
            new_limit = settings.cache_limit if limit is None else limit.strip()
            driver.wait(driver.engine.set_cache(new_folder, new_limit))
        path, used, allowed = driver.wait(driver.engine.cache_use())
    if as_json:
        json_report.emit("cache", **json_report.path_fields("path", bytes(path)), bytes_cached=used, limit=allowed)
    else:
        usage = f"{size_text(used)} of {size_text(allowed)} used" if allowed else "cannot be reached"
        print(f"{shown(str(path))}: {usage}")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def vpns(context: click.Context, as_json: bool) -> None:
    """List or set the commands that switch VPNs."""
    if context.invoked_subcommand:
        return
    with context.obj.driver() as driver:
        known = driver.wait(driver.engine.settings()).vpns
    for vpn in known.values():
        if as_json:
            json_report.emit("vpn", **vars(vpn))
        else:
            print(f"{shown(vpn.name)} ({'automatic' if vpn.automatic else 'on request'})")
            print(f"  connect:    {shown(vpn.connect)}\n  disconnect: {shown(vpn.disconnect)}")
    if not known and not as_json:
        say("No VPN has commands yet, so you are asked to switch. See: hpcferry vpns set --help")


@vpns.command("presets")
def list_presets() -> None:
    """List the ready-made commands for this system."""
    for preset in presets.presets():
        print(f"{preset.key:<15} {preset.title}; the profile is {preset.asks_for}. {preset.note}".strip())


@vpns.command("set", epilog="Example: hpcferry vpns set TUD --preset networkmanager --profile 'TU Dresden' --automatic")
@click.argument("name")
@click.option("--preset", metavar="PRESET", help="Use the commands of a preset. “hpcferry vpns presets” lists them.")
@click.option("--profile", default="", metavar="TEXT", help="With --preset: the name of this VPN in your VPN client.")
@click.option("--connect", metavar="COMMAND", help="Your own command that connects the VPN.")
@click.option("--disconnect", metavar="COMMAND", help="Your own command that disconnects the VPN.")
@click.option("--automatic/--on-request", default=None, help="Whether HPC Ferry switches to this VPN automatically.")
@click.pass_obj
def set_vpn(
    program: Program,
    name: str,
    preset: str | None,
    profile: str,
    connect: str | None,
    disconnect: str | None,
    automatic: bool | None,
) -> None:
    """Set the commands that connect and disconnect a VPN.

    NAME is the name of the VPN in the settings of your sites.
    """
    with program.driver() as driver:
        vpn = driver.wait(driver.engine.settings()).vpn(name.strip())
        before = presets.commands(preset, profile) if preset else (vpn.connect, vpn.disconnect)
        vpn = dataclasses.replace(
            vpn,
            connect=before[0] if connect is None else connect.strip(),
            disconnect=before[1] if disconnect is None else disconnect.strip(),
            automatic=vpn.automatic if automatic is None else automatic,
        )
        driver.wait(driver.engine.save_vpn(vpn))
    say(f"Saved. {shown(vpn.name)} is switched {'automatically' if vpn.automatic else 'on a click in the window'}.")


@vpns.command()
@click.argument("name")
@click.pass_obj
def remove(program: Program, name: str) -> None:
    """Remove the commands of a VPN."""
    with program.driver() as driver:
        driver.wait(driver.engine.remove_vpn(name.strip()))
    say(f"Removed {shown(name)}.")
