"""A TOML file that people may edit. It is read anew each time, and written back in the form it was saved in."""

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
from hpcferry.system.damaged import set_aside

VERSION = 1
_MAX_BYTES = 1 << 20
_CONTROLS = bytes(range(32)).translate(None, b"\t\n\r")


class TomlFile:
    """Every method blocks."""

    def __init__(
        self, home: Path, name: str, sections: tuple[str, ...], layout_advice: str, path: Path | None = None
    ) -> None:
        self.path, self.layout_advice = path or home / f"{name}.toml", layout_advice
        self._lock, self._sections = home / "locks" / name, sections
        self._is_ours, self._aside = path is None, ""
        self._new_text = (
            f"# HPC Ferry's {name}. You may edit this file, and your comments are kept.\nversion = {VERSION}\n"
        )

    def read(self) -> dict[str, Any]:
        """Each section, empty if it is missing."""
        return self._parse(self._text())

    def ensure(self) -> Path:
        if not self.path.exists():
            with self.editing():
                pass
        return self.path

    def problem(self, message: str, advice: str) -> BadInput:
        return BadInput(f"{shown(str(self.path))}: {message}", advice)

    def _bytes(self) -> bytes:
        try:
            with self.path.open("rb") as file:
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
        return self.problem("It is damaged, or is no text file.", "Restore it from a backup, or move it away.")

    def _gone(self) -> BadInput:
        """Said until there is a new file, since the first to hear it may be something in the background."""
        return self.problem(
            f"It was damaged, and is set aside as {shown(self._aside)}.",
            "Restore it from a backup, or start HPC Ferry again to go on without it.",
        )

    def _text(self) -> str:
        data = self._bytes()
        try:
            return re.sub(r"\r\n?", "\n", data.decode(_encoding(data)))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise self.problem(f"Line {line} is not UTF-8.", "Save the file as UTF-8.") from error

    def _parse(self, text: str) -> dict[str, Any]:
        try:
            stored = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
            advice = (
                "Correct that. Use plain spaces and straight quotes, and single ones around a path with backslashes."
            )
            raise self.problem(f"{shown(str(error))}.", advice) from error
        if (version := str(stored.pop("version", VERSION)).strip()) != str(VERSION):
            raise self.problem(f"Its version is {shown(version[:20])}, not {VERSION}.", "Update HPC Ferry to use it.")
        for key, value in stored.items():
            if key not in self._sections or not isinstance(value, dict):
                raise self.problem(f"“{shown(key[:100])}” is out of place.", self.layout_advice)
        return {section: stored.get(section, {}) for section in self._sections}

    @contextlib.contextmanager
    def editing(self) -> Iterator[tuple[dict[str, Any], Callable[[Callable[[str], str]], None]]]:
        text = self._aside = ""

        def change(edit: Callable[[str], str]) -> None:
            nonlocal text
            text = edit(text)

        try:
            with filelock.FileLock(self._lock, timeout=10):
                old, text = self._bytes(), self._text()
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
                f"{shown(str(self.path))} cannot be changed as it is laid out.", "Edit it by hand."
            ) from error
        data = (text.replace("\n", "\r\n") if b"\r" in old else text).encode(_encoding(old))
        if len(data) > _MAX_BYTES:
            raise Refused(f"{shown(str(self.path))} would grow past 1 MiB.", "Remove what you no longer need.")
        target = self.path.resolve()  # it may be a link into the user's dotfiles
        draft = target.with_name(f".{target.name}.new")
        try:
            with draft.open("wb") as file:
                draft.chmod(target.stat().st_mode & 0o777 if target.exists() else 0o600)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _is_garbage(data: bytes) -> bool:
    """What a crash or a failing disk leaves, and no editor: many control characters, and not as UTF-16 has them."""
    if len(data) - len(data.translate(None, _CONTROLS)) <= 2 + len(data) // 50:
        return False
    wide = (data.decode(encoding, "replace") for encoding in ("utf-16-le", "utf-16-be"))
    return not any(sum(" " <= char <= "~" for char in text) > len(text) // 2 for text in wide)


def _encoding(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    return "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "utf-8"
