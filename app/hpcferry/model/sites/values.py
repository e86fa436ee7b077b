"""Checks for single settings of a site. They are the same for the file, the window and the command line."""

import re

from hpcferry.model.errors import BadInput
from hpcferry.model.text import shown


def setting_name(typed: str) -> str:
    return re.sub(r"[- ]", "_", typed.strip().lower())


def checked_text(key: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise BadInput(f"“{key}” must be one word, number or line of text.", "Put text in quotes.")
    text = str(value).strip()
    if len(text) > 4096 or re.search(r"[\0\r\n\ud800-\udfff]", text):
        raise BadInput(f"“{key}” must be one line of Unicode text, of at most 4,096 characters.", "Correct it.")
    return text


def checked_number(key: str, text: str, maximum: int) -> int | None:
    """Returns the number, which must be from 1 to `maximum`. Returns None for empty text."""
    if text and not (re.fullmatch(r"[0-9]{1,6}", text) and 1 <= int(text) <= maximum):
        raise BadInput(f"“{key}” cannot be “{shown(text[:50])}”.", f"Give a whole number from 1 to {maximum}.")
    return int(text) if text else None


def checked_switch(key: str, value: object, *, default: bool = True) -> bool:
    """Returns the value of a true-or-false setting. Empty text stands for the default."""
    word = str(value).strip().lower()
    if word not in ("", "true", "yes", "false", "no"):
        raise BadInput(f"“{key}” cannot be “{shown(word[:50])}”.", "Give true or false.")
    return word in ("true", "yes") if word else default
