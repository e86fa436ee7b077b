"""Reads OpenSSH's config files: for the list of hosts, and for settings where there is no `ssh` to ask."""

import fnmatch
import getpass
import glob
import hashlib
import os
import re
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import SiteName
from hpcferry.model.text import shown
from hpcferry.system.programs import run_briefly

Options = dict[str, list[str]]

_LINE = re.compile(r"([A-Za-z0-9]+)[\s=]+(.*)")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'])+""")
_REPEATABLE_OPTIONS = ("identityfile", "certificatefile")
_MAX_INCLUDE_DEPTH = 16
_MAX_BYTES = 64 << 20


def ssh_home() -> Path:
    """Returns the home folder in the way that OpenSSH finds it: from the account, not from $HOME."""
    if sys.platform != "win32":
        import pwd

        try:
            return Path(pwd.getpwuid(os.getuid()).pw_dir)
        except KeyError:
            pass
    return Path.home()


def user_config(chosen: Path | None) -> Path:
    return chosen or ssh_home() / ".ssh" / "config"


def expand_home(text: str) -> str:
    return str(ssh_home()) + text[1:] if text == "~" or text.startswith("~/") else os.path.expanduser(text)


def token_expander(hostname: str, port: str, user: str, alias: str, key_alias: str | None) -> Callable[[str], str]:
    """Returns a function that expands tokens such as `%h` and `${NAME}` in a config value."""
    local = socket.gethostname()
    tokens = {
        "%": "%",
        "C": hashlib.sha1(os.fsencode(local + hostname + port + user), usedforsecurity=False).hexdigest(),
        "d": str(ssh_home()),
        "h": hostname,
        "i": str(os.getuid()) if hasattr(os, "getuid") else "0",
        "k": key_alias or alias,
        "L": local.partition(".")[0],
        "l": local,
        "n": alias,
        "p": port,
        "r": user,
        "u": getpass.getuser(),
    }

    def replace(match: re.Match[str]) -> str:
        return tokens.get(match[1], match[0]) if match[1] else os.environ.get(match[2], match[0])

    return lambda text: re.sub(r"%(.)|\$\{(\w+)\}", replace, text)


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Returns whether a name matches an OpenSSH pattern list. `*` and `?` are wildcards, and `!` excludes a name."""
    found = False
    for pattern in patterns:
        # Unlike a plain regular expression, fnmatch does not backtrack over many stars. In OpenSSH's patterns, "[" is
        # an ordinary character.
        if fnmatch.fnmatchcase(name, pattern.removeprefix("!").replace("[", "[[]")):
            if pattern.startswith("!"):
                return False
            found = True
    return found


def read_text(path: Path) -> str:
    """Returns the text of a file, or "" if there is no such file.

    It accepts a byte order mark, which Windows editors add, and UTF-16, which PowerShell's `>` writes.
    """
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ""
    except OSError as error:
        raise BadInput(f"{shown(str(path))} cannot be read: {error.strerror}.", "Check its permissions.") from error
    if len(data) > _MAX_BYTES:
        raise BadInput(f"{shown(str(path))} is larger than 64 MiB.", "Check that this is the right file.")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    return data.decode("utf-8-sig", "surrogateescape")


def _words(value: str) -> list[str]:
    found = []
    for word in _WORD.findall(value):
        if word.startswith("#"):
            break
        found.append(re.sub(r"""(["'])(.*?)\1""", r"\2", word))
    return found


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    for line in read_text(path).splitlines():
        if match := _LINE.fullmatch(line.strip()):
            yield match[1].lower(), match[2]


def _included(value: str, depth: int) -> Iterator[Path]:
    if depth >= _MAX_INCLUDE_DEPTH:
        raise BadInput("The SSH config includes itself.", "Check its Include lines.")
    for word in _words(value):
        pattern = os.path.join(ssh_home() / ".ssh", expand_home(word))
        yield from map(Path, sorted(glob.glob(pattern)))


def host_names(path: Path, depth: int = 0) -> list[str]:
    """Returns every host alias that has no wildcard, in the order of the file."""
    names: list[str] = []
    for key, value in _lines(path):
        if key == "host":
            names += [shown(word) for word in _words(value) if not re.search(r"[*?!]", word)]
        elif key == "include":
            names += [name for other in _included(value, depth) for name in host_names(other, depth + 1)]
    return list(dict.fromkeys(names))


def options_for(site: SiteName, path: Path) -> Options:
    """Returns the settings for a site, in the same form as `ssh -G`. The first value of each setting wins."""
    options: Options = {}
    if site.user:
        options["user"] = [site.user]
    if site.port:
        options["port"] = [str(site.port)]
    _collect(site, path, options, 0)
    options["hostname"] = [_hostname(site, options)]
    return options


def _hostname(site: SiteName, options: Options) -> str:
    return options.get("hostname", ["%h"])[0].replace("%h", site.host).lower()


def _collect(site: SiteName, path: Path, options: Options, depth: int) -> None:
    applies = True
    for key, value in _lines(path):
        if key == "host":
            applies = matches(site.host, _words(value))
        elif key == "match":
            applies = _criteria_hold(site, options, _words(value))
        elif applies and key == "include":
            for other in _included(value, depth):
                _collect(site, other, options, depth + 1)
        elif applies and (key in _REPEATABLE_OPTIONS or key not in options):
            options.setdefault(key, []).append(value if key == "proxycommand" else " ".join(_words(value)))


def _criteria_hold(site: SiteName, options: Options, criteria: list[str]) -> bool:
    facts = {
        "host": _hostname(site, options),
        "originalhost": site.host,
        "user": options.get("user", [getpass.getuser()])[0],
        "localuser": getpass.getuser(),
        "tagged": options.get("tag", [""])[0],
    }
    rest = iter(criteria)
    for word in rest:
        name = word.lower().removeprefix("!")
        if name in ("all", "final"):
            holds = True
        elif name in facts:
            holds = matches(facts[name], next(rest, "").split(","))
        elif name == "exec":
            expand = token_expander(facts["host"], options.get("port", ["22"])[0], facts["user"], site.host, None)
            holds = _succeeds(expand(next(rest, "")))
        else:
            return False  # canonical and localnetwork need OpenSSH itself
        if holds == word.startswith("!"):
            return False
    return True


def _succeeds(command: str) -> bool:
    try:
        return run_briefly(command).returncode == 0
    except subprocess.TimeoutExpired as error:
        raise BadInput("Reading the SSH config took too long.", "Check its “Match exec” lines.") from error
