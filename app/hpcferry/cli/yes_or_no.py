"""Asks a question on the terminal whose usual answer is yes."""

import sys

from hpcferry.cli.prompts import say


def agrees(question: str) -> bool:
    """Call this only if there is a terminal. The end of the input counts as no."""
    say(f"{question} [Y/n] ", end="")
    line = sys.stdin.readline()
    return bool(line) and line.strip().lower() in ("", "y", "yes")
