"""Reads the settings files of other tools. They hold secrets, so no error quotes a line."""

import configparser
import re
from pathlib import Path

from hpcferry.config.toml_file import encoding_of
from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown

_LARGEST_FILE = 1 << 20
_COMMENT_AFTER_A_VALUE = re.compile(r"(?<=\s)#\s.*")  # a “#” with no space beside it may be part of a secret

Sections = dict[str, dict[str, str]]


def problem_in(path: Path, message: str, advice: str) -> BadInput:
    return BadInput(f"{shown(str(path))}: {message}", advice)


def read_text(path: Path) -> str:
    """Returns the text of the file, which is empty if there is no such file. It blocks."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise problem_in(path, f"It cannot be read: {error.strerror}.", "Check its permissions.") from None
    if len(data) > _LARGEST_FILE:
        raise problem_in(path, "It is larger than 1 MiB.", "Check that this is the right file.")
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise problem_in(path, f"Line {line} is not UTF-8.", "Save the file as UTF-8.") from None


def ini_sections(path: Path, text: str, *, nested: bool = False) -> Sections:
    """Returns the settings in each section. With `nested`, indented lines below "key =" are that key's value."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, default_section="\0")
    lines = [_COMMENT_AFTER_A_VALUE.sub("", line) for line in text.splitlines()]
    try:
        parser.read_file(_with_only_nested_lines_indented(lines) if nested else map(str.strip, lines))
    except configparser.ParsingError as error:
        if isinstance(error, configparser.MissingSectionHeaderError):
            message, advice = f"Line {error.lineno} is in no section.", "Begin the file with a line like [name]."
        else:
            message, advice = f"Line {error.errors[0][0]} cannot be read.", "Write it as [name] or as key = value."
        raise problem_in(path, message, advice) from None
    return {
        section.strip(): {key: _unquoted(value) for key, value in parser[section].items()}
        for section in parser.sections()
    }


def _with_only_nested_lines_indented(lines: list[str]) -> list[str]:
    """Removes all other indentation, since configparser would add such a line to the value before it."""
    result = []
    block_indent: int | None = None
    for line in lines:
        indent, text = len(line) - len(line.lstrip()), line.strip()
        if not text or text.startswith(("#", ";")):
            result.append("#")  # it keeps the numbers of the lines, and does not end a block
        elif block_indent is not None and indent > block_indent and not text.startswith("["):
            result.append(f" {text}")
        else:
            result.append(text)
            block_indent = indent if text.partition("=")[1:] == ("=", "") else None
    return result


def _unquoted(value: str) -> str:
    has_quotes = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'`"
    return value[1:-1] if has_quotes else value
