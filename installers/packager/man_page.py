"""Writes the man page from the help texts of the real commands."""

import datetime
import inspect
from collections.abc import Iterator

import click

from hpcferry.cli.commands import _hpcferry
from hpcferry.cli.exit_status import Exit
from installers.packager import product

_EXIT_MEANINGS = {
    Exit.OK: "The command has done what was asked.",
    Exit.FAILED: "Some files did not arrive, no file matched, or the job was refused.",
    Exit.USAGE: "The command or its options were wrong.",
    Exit.NO_CONNECTION: "HPC Ferry could not connect or log in.",
    Exit.PAUSED: "The job is paused, and you can resume it.",
    Exit.INTERRUPTED: "The job was interrupted by Ctrl+C or SIGTERM, and you can resume it.",
}
_ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti"})


def text() -> str:
    """Returns the page in the format of man(7)."""
    top = click.Context(_hpcferry, info_name="hpcferry")
    lines = [
        f'.TH HPCFERRY 1 {datetime.date.today()} "{product.NAME} {product.VERSION}"',
        ".nh",  # a hyphen at the end of a line would look like a part of an option
        ".ad l",
        ".SH NAME",
        r"hpcferry \- move research data between supercomputing centers",
        ".SH SYNOPSIS",
        _usage(top),
        ".SH DESCRIPTION",
        *_help(top),
        ".SH COMMANDS",
        *_subcommands(top),
        ".SH EXIT STATUS",
        *(f".TP\n.B {status.value}\n{_EXIT_MEANINGS[status]}" for status in Exit),
        ".SH SEE ALSO",
        ".BR ssh_config (5)",
        ".PP",
        "The Help menu of the window has the whole manual.",
    ]
    return "\n".join(lines) + "\n"


def _subcommands(parent: click.Context) -> Iterator[str]:
    commands = parent.command.commands if isinstance(parent.command, click.Group) else {}
    for name, command in sorted(commands.items()):
        if not command.hidden:
            context = click.Context(command, info_name=name, parent=parent)
            yield f".SS {_escaped(context.command_path)}"
            yield _usage(context)
            yield from _help(context)
            yield from _subcommands(context)


def _usage(context: click.Context) -> str:
    arguments = " ".join(context.command.collect_usage_pieces(context))
    return rf"\fB{_escaped(context.command_path)}\fR {_escaped(arguments)}"


def _help(context: click.Context) -> Iterator[str]:
    yield from _paragraphs(context.command.help)
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            yield f".TP\n.B {_escaped(record[0])}\n{_escaped(record[1])}"
    yield from _paragraphs(context.command.epilog)


def _paragraphs(help_text: str | None) -> Iterator[str]:
    for paragraph in filter(None, inspect.cleandoc(help_text or "").split("\n\n")):
        if paragraph.startswith("\b\n"):  # with this mark, click keeps the line breaks
            yield f".PP\n.nf\n{_escaped(paragraph[2:])}\n.fi"
        else:
            yield f".PP\n{_escaped(paragraph)}"


def _escaped(plain: str) -> str:
    """Escapes text for roff, in which a line that begins with a dot is a command."""
    return "\n".join(rf"\&{line}" if line.startswith(".") else line for line in plain.translate(_ESCAPES).split("\n"))
