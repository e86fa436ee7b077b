"""Options that several commands share."""

import dataclasses
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from hpcferry.model.errors import BadInput
from hpcferry.model.files import paths
from hpcferry.model.jobs.file_lists import LARGEST_LIST, paths_in_list
from hpcferry.model.jobs.filters import LIMITS, Rules, patterns_in
from hpcferry.model.jobs.request import Request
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
    click.option("--allow-login", is_flag=True, help="Direct route: approve the job's logins in advance."),
    click.option(
        "--detach", is_flag=True, help="Direct route: exit with status 4 as soon as the transfer runs at the center."
    ),
)
rule_options = together(
    click.option(
        "--exclude",
        multiple=True,
        metavar="PATTERN",
        help="Leave out files and folders that match PATTERN, as in .gitignore.",
    ),
    click.option(
        "--exclude-from",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Read --exclude patterns from this file.",
    ),
    click.option(
        "--exclude-larger",
        "larger_than",
        default="",
        metavar="SIZE",
        help="Leave out files larger than SIZE, such as '10 GB'.",
    ),
    click.option(
        "--exclude-smaller", "smaller_than", default="", metavar="SIZE", help="Leave out files smaller than SIZE."
    ),
    click.option(
        "--exclude-older",
        "older_than",
        default="",
        metavar="AGE",
        help="Leave out files last changed more than AGE ago, such as '1 year'.",
    ),
    click.option(
        "--exclude-newer",
        "newer_than",
        default="",
        metavar="AGE",
        help="Leave out files last changed less than AGE ago, such as '10 min'.",
    ),
)
source_options = together(
    click.option(
        "--include",
        multiple=True,
        metavar="PATTERN",
        help="Use only files that match PATTERN, such as '*.nc'. No empty folders are made.",
    ),
    click.option(
        "--files-from",
        multiple=True,
        metavar="LIST",
        help="Use only the paths in the file LIST: one on each line, relative to SOURCE. There must be only one "
        "SOURCE. If LIST is -, read standard input.",
    ),
    click.option(
        "--follow-links",
        is_flag=True,
        help="Use the data that links lead to, not the links. A move deletes neither a followed link nor its data.",
    ),
)


def with_source_options(requests: list[Request], given: dict[str, Any]) -> list[Request]:
    """Adds what `source_options` and the wildcards in the sources say to each request."""
    lists = given["files_from"]
    if len(lists) > 1 or (lists and len(given["sources"]) > 1):
        raise click.UsageError(
            "--files-from needs exactly one list and one source. "
            "The source is the folder in which the list's paths start."
        )
    if lists == ("",):
        raise click.UsageError("--files-from needs the name of a file.")
    listed: tuple[bytes, ...] = ()
    if lists == ("-",):
        listed = paths_in_list(sys.stdin.buffer.read(LARGEST_LIST + 1), "The list", requests[0].sources[0])
    return [
        dataclasses.replace(
            request,
            includes=given["include"],
            follow_links=given["follow_links"],
            listed=listed,
            list_file=os.path.abspath(os.path.expanduser(lists[0])) if lists and not listed else "",
            has_wildcards=any(map(paths.has_wildcards, request.sources)),
        )
        for request in requests
    ]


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
