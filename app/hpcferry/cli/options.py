"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from hpcferry.model.errors import BadInput
from hpcferry.model.jobs.filters import LIMITS, Rules, patterns_in
from hpcferry.model.text import shown

Command = TypeVar("Command", bound=Callable[..., Any])

_LARGEST_PATTERN_FILE = 1 << 20


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Combines several click decorators into a single decorator."""

    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


direct_options = together(
    click.option("--allow-login", is_flag=True, help="Direct: approve the job's logins ahead."),
    click.option("--detach", is_flag=True, help="Direct: return once it runs at the center, with status 4."),
)
rule_options = together(
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out what matches, as in .gitignore."),
    click.option(
        "--exclude-from",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Read such patterns from a file.",
    ),
    click.option("--exclude-larger", "larger_than", default="", metavar="SIZE", help="Leave out larger files."),
    click.option("--exclude-smaller", "smaller_than", default="", metavar="SIZE", help="Leave out smaller files."),
    click.option(
        "--exclude-older", "older_than", default="", metavar="AGE", help="Leave out files not changed in AGE."
    ),
    click.option(
        "--exclude-newer", "newer_than", default="", metavar="AGE", help="Leave out files changed within AGE."
    ),
)


def rules_from(given: dict[str, Any]) -> Rules:
    patterns = [pattern for file in given["exclude_from"] for pattern in _patterns_of(file)]
    return Rules((*patterns, *given["exclude"]), *(given[key].strip() for key in LIMITS))


def _patterns_of(file: Path) -> tuple[str, ...]:
    with file.open("rb") as opened:
        data = opened.read(_LARGEST_PATTERN_FILE + 1)
    if len(data) > _LARGEST_PATTERN_FILE:
        raise BadInput(f"{shown(str(file))} is larger than 1 MiB.", "Check that this is the right file.")
    try:
        return patterns_in(data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{shown(str(file))} is not UTF-8.", "Save it as UTF-8.") from None
