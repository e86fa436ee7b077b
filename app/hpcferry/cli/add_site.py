"""The command that saves a new site of any type, and then offers to log in to a store or a WebDAV server."""

import os
from collections.abc import Mapping
from typing import Any

import click
from click.core import ParameterSource

from hpcferry.cli.check_command import print_findings, run_check, status_of
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.options import together
from hpcferry.cli.program import Program
from hpcferry.cli.prompts import say
from hpcferry.cli.yes_or_no import agrees
from hpcferry.model.errors import BadInput
from hpcferry.model.sites.kinds import SITE_KINDS, kind_of, site_from
from hpcferry.model.sites.site import KIND_SETTING, Site
from hpcferry.model.sites.storage import UNTESTED_PRESET_NOTE, Preset
from hpcferry.model.sites.webdav import WebDavLogin
from hpcferry.model.text import shown
from hpcferry.system.programs import has_terminal

_EXAMPLES = """\b
Examples:
  hpcferry sites add cscs me@daint.alps.cscs.ch --jump ela.cscs.ch --key ~/.ssh/cscs-key
  hpcferry sites add store --type s3 --url https://s3.example.org
  hpcferry sites add cloud --type webdav --url https://cloud.example.org --user me
  hpcferry sites add lumi-o --preset lumi-o"""

_FILE_SETTINGS = ("key", "ca_file")

_common_options = together(
    click.option("--type", type=click.Choice(list(SITE_KINDS), case_sensitive=False), help="[default: ssh]"),
    click.option("--preset", metavar="CENTER", help="Start from a center's preset. “hpcferry presets” lists them."),
    click.option("--user", metavar="USER", help="SSH, WebDAV: your user name, if HOST does not include it."),
    click.option("--vpn", metavar="NAME", help="A name of your choice for the VPN that the site needs."),
    click.option("--bookmark", "bookmarks", multiple=True, metavar="PATH", help="A folder to bookmark in the window."),
)
_ssh_options = together(
    click.option("--port", metavar="PORT", help="SSH: the port, if HOST does not include it."),
    click.option("--shell-vpn", metavar="NAME", help="SSH: the VPN of the shell host, if it is different."),
    click.option("--shell-host", metavar="HOST", help="SSH: where to compute checksums if HOST has no shell."),
    click.option("--jump", metavar="HOSTS", help="SSH: jump hosts in order, separated by commas."),
    click.option("--key", metavar="FILE", help="SSH: a private key to try first."),
    click.option(
        "--transport", type=click.Choice(["auto", "builtin", "openssh"]), help="SSH: which SSH client to use."
    ),
    click.option("--renew-command", metavar="COMMAND", help="SSH: a command that renews an expired certificate."),
    click.option("--max-connections", metavar="N", help="SSH: maximum number of connections.  [default: 4]"),
    click.option("--max-channels", metavar="N", help="SSH: maximum number of channels on one login.  [default: 8]"),
    click.option(
        "--outgoing-ssh/--no-outgoing-ssh",
        help="SSH: whether the center allows outgoing SSH, which it needs to start a direct transfer.",
    ),
    click.option(
        "--agent-forwarding/--no-agent-forwarding",
        help="SSH: whether the center allows agent forwarding. If not, it starts direct transfers only with --slurm.",
    ),
    click.option(
        "--direct-host",
        metavar="HOST",
        help="SSH: the address that other centers use for this site, if it is not HOST.",
    ),
    click.option("--slurm-partition", metavar="NAME", help="SSH: the Slurm partition for data transfers."),
    click.option("--slurm-options", metavar="OPTIONS", help="SSH: more options for sbatch, such as --account=p123."),
)
_web_options = together(
    click.option("--url", metavar="URL", help="S3, WebDAV: the address. It may end in a bucket or a folder."),
    click.option(
        "--ca-file", metavar="FILE", help="S3, WebDAV: the certificates to trust, if the center signs its own."
    ),
    click.option("--access-key", metavar="ID", help="S3: the key's id. The secret key is asked for at login."),
    click.option("--profile", metavar="NAME", help="S3: take both keys from this profile of your AWS settings."),
    click.option("--anonymous", is_flag=True, help="S3: use no key, because the data is public."),
    click.option("--region", metavar="REGION", help="S3: the region, if it is not found automatically."),
    click.option("--bucket-in-host", is_flag=True, help="S3: put the bucket's name into the host name."),
    click.option(
        "--direct-uploads",
        is_flag=True,
        help="S3: let centers upload directly. On Ceph before 19.2.6 and 20.2.4, "
        "a center could then read all that your key can read.",
    ),
    click.option(
        "--login",
        type=click.Choice([login.value for login in WebDavLogin], case_sensitive=False),
        help="WebDAV: how to log in. Only Nextcloud has the browser login.  [default: password]",
    ),
    click.option("--secret-command", metavar="COMMAND", help="WebDAV: a command that prints the password or token."),
)


@click.command(epilog=_EXAMPLES)
@click.argument("name")
@click.argument("host", required=False)
@_common_options
@_ssh_options
@_web_options
@click.option("--no-check", is_flag=True, help="S3, WebDAV: do not offer to log in and test the site.")
@click.pass_context
def add(context: click.Context, /, name: str, no_check: bool, **options: Any) -> Exit:
    """Save a site: an SSH host, an S3 store or a WebDAV server.

    HOST is only for SSH sites. It is [user@]host[:port], or a host of your SSH config. The default is NAME.

    There are no options for passwords and secret keys. You are asked for them, and they go to the keyring. If rclone,
    AWS, s3cmd or mc already knows the site, use “sites import”.
    """
    program: Program = context.obj
    given = _given_settings(context, options)
    with program.driver(remember=True) as driver:
        key = given.pop("preset", "")
        preset = driver.wait(driver.engine.migration.preset(key)) if key else None
        site = _site(context, name, given, preset)
        note = driver.wait(driver.engine.save_site(site))
        if preset:
            say(UNTESTED_PRESET_NOTE)
        for text in filter(None, (note, site.warning and f"Warning: {site.warning}")):
            say(text)
        if not site.secret_name:
            say(f"Saved. To test it: hpcferry check {site.name}")
            return Exit.OK
        again = f"hpcferry check {site.name} --remember"
        if no_check or not has_terminal() or not _wants_check(preset, driver.wait(driver.engine.has_keyring())):
            say(f"Saved. To test it and remember its login: {again}")
            return Exit.OK
        findings = run_check(driver, site.name)
        print_findings(findings, as_json=False)
        if (status := status_of(findings)) is Exit.OK:
            say(f"{site.name} is saved, and it works. To see its files: hpcferry ls {site.name}:")
        else:
            file = shown(str(driver.wait(driver.engine.sites_file())))
            say(f"{site.name} is saved, but the test failed. Its settings are in {file}. To test again: {again}")
        return status


def _wants_check(preset: Preset | None, has_keyring: bool) -> bool:
    for step in preset.checklist if preset else ():
        say(shown(step))
    if has_keyring:
        say("A password or key that you enter is kept in this computer's keyring, once it has worked.")
    return agrees("Log in and test it now?")


def _given_settings(context: click.Context, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that the user has typed. Empty text counts as not typed, so a preset's value stays."""
    given = {
        setting: value
        for setting, value in options.items()
        if context.get_parameter_source(setting) is not ParameterSource.DEFAULT and str(value).strip()
    }
    for setting in _FILE_SETTINGS:
        if setting in given and not given[setting].startswith("~"):
            given[setting] = os.path.abspath(given[setting])
    return given


def _site(context: click.Context, name: str, given: dict[str, Any], preset: Preset | None) -> Site:
    kind = preset.kind if preset else kind_of(given)
    if preset and given.get(KIND_SETTING, kind.kind) != kind.kind:
        raise BadInput(
            f"The preset {shown(preset.key)} is for the type {kind.kind}, not {given[KIND_SETTING]}.",
            "Leave out --type, or choose another preset from “hpcferry presets”.",
        )
    has_url = "url" in given or any(
        text.strip().lower().startswith(("http://", "https://", "s3://")) for text in (name, given.get("host", ""))
    )
    if has_url and not preset and KIND_SETTING not in given:
        raise BadInput(
            "A site with a URL needs a type.", "Write it as: hpcferry sites add NAME --type s3|webdav --url URL"
        )
    if "url" in kind.defaults() and "host" in given:
        if "url" in given:
            raise BadInput("The address is given twice: after the name, and as --url.", "Remove one.")
        given["url"] = given.pop("host")
    _require_fitting_options(context, kind, given)
    if preset:
        return preset.site_named(name, given)
    if "url" in kind.defaults() and "url" not in given:
        raise BadInput(
            f"A site of the type {kind.kind} needs --url.",
            "Give the address as the center wrote it. “hpcferry presets” and “hpcferry sites import” may know it.",
        )
    return site_from(name, given)


def _require_fitting_options(context: click.Context, kind: type[Site], given: Mapping[str, object]) -> None:
    for parameter in context.command.params:
        setting = parameter.name or ""
        if setting in given and setting not in (KIND_SETTING, *kind.defaults()):
            option = (parameter.secondary_opts if given[setting] is False else parameter.opts)[0]
            fitting = " or ".join(name for name, other in SITE_KINDS.items() if setting in other.defaults())
            wants_access_key = setting in ("user", "key") and "access_key" in kind.defaults()
            raise BadInput(
                f"{option} is for sites of the type {fitting}, but this site has the type {kind.kind}.",
                "Use --access-key for the id of your key."
                if wants_access_key
                else "Remove it, or give another --type.",
            )
