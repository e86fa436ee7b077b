"""Leaving files out by pattern."""

from collections.abc import Sequence

from hpcferry.core.errors import BadInput
from hpcferry.core.text import shown


class Excludes:
    """Patterns as in a `.gitignore` file that lies in the folder being copied."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._spec = None
        if not patterns:
            return
        from pathspec import GitIgnoreSpec  # slow to import, and most jobs have no patterns

        # On a command line a leading "#" is part of a name (an Emacs backup, say), not a comment.
        lines = ["\\" + pattern if pattern.startswith("#") else pattern for pattern in patterns]
        try:
            self._spec = GitIgnoreSpec.from_lines(lines)
        except ValueError as error:
            raise BadInput(f"{shown(str(error))}.", "Write exclude patterns as in a .gitignore file.") from error

    def cover(self, relative: bytes, *, folder: bool) -> bool:
        if self._spec is None:
            return False
        return self._spec.match_file(relative.decode("utf-8", "surrogateescape") + ("/" if folder else ""))
