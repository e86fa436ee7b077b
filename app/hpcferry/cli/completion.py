"""Shell completion for commands, options, sites and files on this computer."""

import contextlib
import os

import click
from click.shell_completion import CompletionItem, get_completion_class, shell_complete

from hpcferry.cli.program import Program
from hpcferry.model.errors import FerryError

_VARIABLE = "_HPCFERRY_COMPLETE"
_PLACES = ("location", "locations", "sources", "folder", "places", "a", "b")
# These replacements in click's scripts stop the shell from adding a space after "site:".
_NO_SPACE = {
    "COMPREPLY+=($value)": "COMPREPLY+=($value); [[ $value != *: ]] || compopt -o nospace",
    'completions+=("$key")': """[[ $key == *: ]] && compadd -U -S '' -- "$key" || completions+=("$key")""",
}


@click.command(epilog="""Example, for ~/.bashrc: eval "$(hpcferry completion bash)" """)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the shell script for Tab completion."""
    kind = get_completion_class(shell)
    assert kind
    script = kind(context.find_root().command, {}, "hpcferry", _VARIABLE).source()
    for plain, better in _NO_SPACE.items():
        script = script.replace(plain, better)
    print(script)


def complete_if_asked(root: click.Group, program: Program) -> bool:
    """Prints completions if the shell started the program to ask for them. Returns whether it did."""

    def sites(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        names: list[str] = []
        takes_path = parameter.name != "site"
        ending = ":" if takes_path else ""
        program.ssh_config = context.find_root().params.get("ssh_config")
        with contextlib.suppress(FerryError), program.driver() as driver:
            names += [site.name for site in driver.engine.saved_sites().result()]
            names += driver.engine.config_hosts().result()
        found = [CompletionItem(name + ending) for name in dict.fromkeys(names) if name.startswith(typed)]
        if takes_path and not found:
            return [CompletionItem(typed, type="file")]
        return found

    if not (instruction := os.environ.get(_VARIABLE)):
        return False
    for command in root.commands.values():
        command.params = [
            click.Argument([parameter.name], nargs=parameter.nargs, shell_complete=sites)
            if isinstance(parameter, click.Argument) and parameter.name and parameter.name in (*_PLACES, "site")
            else parameter
            for parameter in command.params
        ]
    shell_complete(root, {"obj": program}, "hpcferry", _VARIABLE, instruction)
    return True
