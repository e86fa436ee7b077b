"""A TOML file that people may edit. It is read again for each use, and keeps its encoding and line endings."""

import contextlib
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.text import shown
from hpcferry.system.busy_files import when_free
from hpcferry.system.damaged import set_aside

VERSION = 1
_MAX_BYTES = 1 << 20
_CONTROLS = bytes(range(32)).translate(None, b"\t\n\r")


class TomlFile:
    """Reads and edits one TOML file. Every method blocks."""

    def __init__(
        self, home: Path, name: str, sections: tuple[str, ...], layout_advice: str, path: Path | None = None
    ) -> None:
        self.path = path or home / f"{name}.toml"
        self.layout_advice = layout_advice
        self._lock = home / "locks" / name
        self._sections = sections
        self._is_ours = path is None  # Only a file that HPC Ferry manages is renamed when it is damaged.
        self._aside = ""  # the name that the damaged file was given
        self._new_text = (
            f"# HPC Ferry's {name}. You may edit this file, and your comments are kept.\nversion = {VERSION}\n"
        )

    def read(self) -> dict[str, Any]:
        """Returns the sections of the file by name. A missing section is returned empty."""
        return self._parse(self._text())

    def ensure(self) -> Path:
        """Creates the file if it is missing, and returns its path."""
        if not self.path.exists():
            with self.editing():
                pass
        return self.path

    def problem(self, message: str, advice: str) -> BadInput:
        return BadInput(f"{shown(str(self.path))}: {message}", advice)

    def _bytes(self) -> bytes:
        try:
            with when_free(lambda: self.path.open("rb")) as file:
                data = file.read(_MAX_BYTES + 1)
        except FileNotFoundError:
            if self._aside:
                raise self._gone() from None
            return b""
        except OSError as error:
            raise self.problem(f"It cannot be read: {error.strerror}.", "Check its permissions.") from error
        if _is_garbage(data):
            raise self._set_aside()
        if len(data) > _MAX_BYTES:
            raise self.problem("It is larger than 1 MiB.", "Check that this is the right file.")
        return data

    def _set_aside(self) -> BadInput:
        if self._is_ours:
            with contextlib.suppress(OSError):
                self._aside = set_aside(self.path).name
                return self._gone()
        return self.problem("It is damaged, or is not a text file.", "Restore it from a backup, or move it away.")

    def _gone(self) -> BadInput:
        """Returns the error for a damaged file that was set aside.

        The error is repeated until there is a new file, because the first reader may be a background task.
        """
        return self.problem(
            f"It was damaged, and is set aside as {shown(self._aside)}.",
            "Restore it from a backup, or start HPC Ferry again to continue without it.",
        )

    def _text(self) -> str:
        data = self._bytes()
        try:
            return re.sub(r"\r\n?", "\n", data.decode(encoding_of(data)))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise self.problem(f"Line {line} is not UTF-8.", "Save the file as UTF-8.") from error

    def _parse(self, text: str) -> dict[str, Any]:
        try:
            stored = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
            advice = (
                "Correct that. Use plain spaces and straight quotes, and put a path with backslashes in single quotes."
            )
            raise self.problem(f"{shown(str(error))}.", advice) from error
        version = str(stored.pop("version", VERSION)).strip()
        if version != str(VERSION):
            raise self.problem(f"Its version is {shown(version[:20])}, not {VERSION}.", "Update HPC Ferry to use it.")
        for key, value in stored.items():
            if key not in self._sections or not isinstance(value, dict):
                raise self.problem(
                    f"“{shown(key[:100])}” is not allowed at this position in the file.", self.layout_advice
                )
        return {section: stored.get(section, {}) for section in self._sections}

    @contextlib.contextmanager
    def editing(self) -> Iterator[tuple[dict[str, Any], Callable[[Callable[[str], str]], None]]]:
        """Locks the file, yields its sections and a function that edits its text, and then writes the file."""
        text = ""
        self._aside = ""

        def change(edit: Callable[[str], str]) -> None:
            nonlocal text
            text = edit(text)

        try:
            with filelock.FileLock(self._lock, timeout=10):
                old = self._bytes()
                text = self._text()
                text = text if text.strip() else self._new_text
                yield self._parse(text), change
                self._write(text, old)
        except OSError as error:
            reason = error.strerror or "another program is changing it"
            raise Refused(f"{shown(str(self.path))} cannot be written: {reason}.", "Nothing was changed.") from error

    def _write(self, text: str, old: bytes) -> None:
        try:
            self._parse(text)
        except BadInput as error:
            raise Refused(
                f"{shown(str(self.path))} has a layout that HPC Ferry cannot change.", "Edit it by hand."
            ) from error
        data = (text.replace("\n", "\r\n") if b"\r" in old else text).encode(encoding_of(old))
        if len(data) > _MAX_BYTES:
            raise Refused(f"{shown(str(self.path))} would become larger than 1 MiB.", "Remove what you no longer need.")
        target = self.path.resolve()  # The path may be a link into the user's dotfiles.
        draft = target.with_name(f".{target.name}.new")
        try:
            with draft.open("wb") as file:
                draft.chmod(target.stat().st_mode & 0o777 if target.exists() else 0o600)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            when_free(lambda: draft.replace(target))
        finally:
            draft.unlink(missing_ok=True)


def _is_garbage(data: bytes) -> bool:
    """Returns whether the data has many control characters, and is not UTF-16 text.

    A crash or a failing disk can leave such data, but an editor does not.
    """
    control_characters = len(data) - len(data.translate(None, _CONTROLS))
    if control_characters <= 2 + len(data) // 50:
        return False
    wide = (data.decode(encoding, "replace") for encoding in ("utf-16-le", "utf-16-be"))
    return not any(sum(" " <= char <= "~" for char in text) > len(text) // 2 for text in wide)


def encoding_of(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    return "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "utf-8"
