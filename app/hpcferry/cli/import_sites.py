"""The command that imports the remotes of rclone, AWS, s3cmd and mc as sites."""

from collections.abc import Sequence
from pathlib import Path

import click

from hpcferry.cli import json_report
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.program import Program, json_option
from hpcferry.cli.prompts import say
from hpcferry.cli.yes_or_no import agrees
from hpcferry.model.errors import BadInput
from hpcferry.model.sites.kinds import settings_of
from hpcferry.model.sites.remotes import FoundRemotes, Remote, RemoteState, Tool
from hpcferry.model.text import counted, shown
from hpcferry.system.programs import has_terminal
from hpcferry.wording.remotes import NO_KEYRING, NOTHING_FOUND, origin_text, site_text, state_text


@click.command("import", epilog="Example: hpcferry sites import --from rclone lumi-o")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--all", "take_all", is_flag=True, help="Import everything that can be imported, without asking.")
@click.option(
    "--from",
    "tool",
    type=click.Choice([tool.value for tool in Tool], case_sensitive=False),
    help="Read only the settings of this tool.",
)
@click.option(
    "--file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read this file instead of the tool's usual file.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be imported, and change nothing.")
@json_option
@click.pass_obj
def import_sites(
    program: Program,
    names: tuple[str, ...],
    take_all: bool,
    tool: str | None,
    file: Path | None,
    dry_run: bool,
    as_json: bool,
) -> Exit:
    """Import S3 stores and WebDAV servers from rclone, AWS, s3cmd and mc.

    The command shows what it finds, and asks before it imports. With NAME, it imports only the remotes, profiles or
    aliases of that name. Secrets go to the keyring. No server is contacted, and the other tools' files are not changed.
    """
    if file and not tool:
        raise click.UsageError("--file needs --from, which says whose file it is.")
    if file and tool == Tool.AWS.value:
        raise click.UsageError("For AWS, set AWS_CONFIG_FILE and AWS_SHARED_CREDENTIALS_FILE in place of --file.")
    with program.driver() as driver:
        found = driver.wait(driver.engine.importing.find([Tool(tool)] if tool else list(Tool), file))
        remotes = _named(found.remotes, names) if names else list(found.remotes)
        wanted = [remote for remote in remotes if remote.can_be_imported]
        is_decided = bool(names or take_all) and not dry_run
        _print([remote for remote in remotes if not (is_decided and remote.can_be_imported)], as_json=as_json)
        if FoundRemotes(tuple(wanted), found.has_keyring).loses_secrets:
            say(NO_KEYRING)
        if not remotes:
            say(f"Nothing was found in the settings of {Tool(tool).title}." if tool else NOTHING_FOUND)
        elif not wanted:
            say("Nothing was imported, for the reasons above.")
        elif is_decided or (not dry_run and _confirms(wanted)):
            imported = driver.wait(driver.engine.importing.save(wanted))
            _print(imported, as_json=as_json)
            assert imported[0].site
            say(f"Imported {counted(len(imported), 'site')}. To test one: hpcferry check {imported[0].site.name}")
        else:
            say("Nothing was imported. To import without a question, give --all or the names of the remotes.")
    failures = (RemoteState.UNREADABLE, RemoteState.UNSUPPORTED) if names else (RemoteState.UNREADABLE,)
    return Exit.FAILED if any(remote.state in failures for remote in remotes) else Exit.OK


def _confirms(wanted: Sequence[Remote]) -> bool:
    return has_terminal() and agrees(f"Import {counted(len(wanted), 'site')}?")


def _named(remotes: Sequence[Remote], names: Sequence[str]) -> list[Remote]:
    """A name may be that in the other tool, or that which the site gets here."""
    chosen: list[Remote] = []
    for name in (typed.strip().removesuffix(":") for typed in names):  # rclone's users write "remote:"
        matches = [remote for remote in remotes if remote.name == name]
        matches = matches or [remote for remote in remotes if remote.site and remote.site.name == name]
        matches = matches or [remote for remote in remotes if remote.state is RemoteState.UNREADABLE]
        if not matches:
            raise BadInput(
                f"There is no remote “{shown(name[:80])}”.", "See them with: hpcferry sites import --dry-run"
            )
        chosen += matches
    return [remote for remote in remotes if remote in chosen]


def _print(remotes: Sequence[Remote], *, as_json: bool) -> None:
    for remote in remotes:
        if as_json:
            site = {"name": remote.site.name, **settings_of(remote.site)} if remote.site else None
            json_report.emit(
                "remote",
                tool=remote.tool.value,
                name=remote.name,
                state=remote.state.value,
                site=site,
                message=" ".join(remote.remarks),
            )
        else:
            print(f"{origin_text(remote)}: {state_text(remote)}")
            for line in filter(None, (remote.site and f"Site: {site_text(remote)}", *remote.remarks)):
                print(f"    {line}")
