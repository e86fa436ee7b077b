"""Reads OpenSSH's config files: for the list of hosts, and for settings where there is no `ssh` to ask."""

import contextlib
import getpass
import glob
import hashlib
import ipaddress
import os
import re
import socket
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import SiteName
from hpcferry.model.text import shown
from hpcferry.ssh import config_keywords
from hpcferry.ssh.config_syntax import matches, matches_pattern, words
from hpcferry.system.programs import run_briefly

Options = dict[str, list[str]]

_LINE = re.compile(r"([A-Za-z0-9]+)(?:[ \t]*=|[ \t])[ \t]*(.*)")
_REPEATABLE_OPTIONS = ("identityfile", "certificatefile")
_COMMAND_OPTIONS = ("proxycommand", "knownhostscommand", "localcommand", "remotecommand")
SYSTEM_FOLDER = Path(os.environ.get("PROGRAMDATA", ""), "ssh") if sys.platform == "win32" else Path("/etc/ssh")
_MAX_INCLUDE_DEPTH = 16
_MAX_BYTES = 64 << 20


class NameNotFound(Exception):
    """The config asks for the full name of a host, and this network does not know the host."""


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


def token_expander(name: SiteName, options: Options) -> Callable[[str], str]:
    """Returns a function that expands tokens such as `%h` and `${NAME}` in a config value."""
    local = socket.gethostname()
    hostname = _first(options, "hostname", name.host)
    port = _first(options, "port", "22")
    user = _first(options, "user") or getpass.getuser()
    last_jump = _first(options, "proxyjump", "none").rpartition(",")[2]
    jump = "" if last_jump.lower() == "none" else re.sub(r"^.*@|:[0-9]+$", "", last_jump)
    tokens = {
        "%": "%",
        "C": hashlib.sha1(os.fsencode(local + hostname + port + user + jump), usedforsecurity=False).hexdigest(),
        "d": str(ssh_home()),
        "h": hostname,
        "i": str(os.getuid()) if hasattr(os, "getuid") else "0",
        "j": jump,
        "k": _first(options, "hostkeyalias", name.host),
        "L": local.partition(".")[0],
        "l": local,
        "n": name.host,
        "p": port,
        "r": user,
        "u": getpass.getuser(),
    }

    def replace(match: re.Match[str]) -> str:
        return tokens.get(match[1], match[0]) if match[1] else os.environ.get(match[2], match[0])

    return lambda text: re.sub(r"%(.)|\$\{(\w+)\}", replace, text)


def _first(options: Options, key: str, default: str = "") -> str:
    return options.get(key, [default])[0]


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


@dataclass(frozen=True)
class _Line:
    key: str
    value: str
    file: Path
    number: int

    def mistake(self, what: str) -> BadInput:
        where = f"{shown(str(self.file))} line {self.number}"
        return BadInput(f"The SSH config cannot be used: {where}: {what}.", "Correct that line.")

    def words(self) -> list[str]:
        try:
            return words(self.value)
        except ValueError as error:
            raise self.mistake(str(error)) from error


def _lines(path: Path) -> Iterator[_Line]:
    for number, line in enumerate(re.split(r"\r\n|\r|\n", read_text(path)), 1):
        if match := _LINE.fullmatch(line.strip()):
            yield _Line(config_keywords.current_name(match[1]), match[2], path, number)


def _included(patterns: list[str], folder: Path, depth: int) -> Iterator[Path]:
    if depth >= _MAX_INCLUDE_DEPTH:
        raise BadInput("The SSH config includes itself.", "Check its Include lines.")
    for pattern in patterns:
        yield from map(Path, sorted(glob.glob(os.path.join(folder, expand_home(pattern)))))


def _values_of(keyword: str, path: Path, depth: int = 0) -> Iterator[str]:
    """Yields the words after a keyword, for any host, in a file and in the files that it includes."""
    for line in _lines(path):
        with contextlib.suppress(ValueError):  # the mistake is named when a host is used
            if line.key == keyword:
                yield from words(line.value)
            elif line.key == "include":
                for other in _included(words(line.value), ssh_home() / ".ssh", depth):
                    yield from _values_of(keyword, other, depth + 1)


def host_names(path: Path) -> list[str]:
    """Returns every host alias that has no wildcard, in the order of the file."""
    return list(dict.fromkeys(shown(word) for word in _values_of("host", path) if re.fullmatch(r"[^*?!]+", word)))


def has_keyword(path: Path, keyword: str) -> bool:
    return any(_values_of(keyword, path))


def options_for(name: SiteName, chosen: Path | None, *, is_jump: bool) -> Options:
    """Returns the settings for a host, in the same form as `ssh -G`. Raises `BadInput` and `NameNotFound`."""
    reader = _Reader(name, is_jump)
    options = reader.options
    reader.read_all(chosen)
    canonicalizes = _first(options, "canonicalizehostname", "no").lower() not in ("no", "false")
    hostname = _canonical_name(reader.hostname.lower(), options) if canonicalizes else reader.hostname.lower()
    options["hostname"] = [hostname]
    if canonicalizes or reader.wants_final_pass:
        reader.is_final_pass = True
        reader.read_all(chosen)
    if "user" in options and not name.user:
        options["user"] = [token_expander(name, options)(options["user"][0])]
    if "hostkeyalias" in options:
        options["hostkeyalias"] = [options["hostkeyalias"][0].lower()]
    expand = token_expander(name, options)
    for key in {"setenv", "controlpath"} & options.keys():
        options[key] = [expand(expand_home(value)) for value in options[key]]
    return options


class _Reader:
    """Collects the settings for one host. The first value of each setting wins.

    Like `ssh`, it can read the files a second time, in which `Host` and `Match` see the host's final name.
    """

    def __init__(self, name: SiteName, is_jump: bool) -> None:
        self._name = name
        self._is_jump = is_jump
        self.options: Options = {
            key: [str(given)] for key, given in (("user", name.user), ("port", name.port)) if given
        }
        self.wants_final_pass = False
        self.is_final_pass = False

    @property
    def hostname(self) -> str:
        if self.is_final_pass:
            return self.options["hostname"][0]
        tokens = {"%h": self._name.host, "%%": "%"}
        return re.sub("%[h%]", lambda token: tokens[token[0]], _first(self.options, "hostname", "%h"))

    def _expand(self, text: str) -> str:
        return token_expander(self._name, self.options | {"hostname": [self.hostname]})(text)

    def read_all(self, chosen: Path | None) -> None:
        self._read(user_config(chosen), ssh_home() / ".ssh", 0)
        if not chosen:
            self._read(SYSTEM_FOLDER / "ssh_config", SYSTEM_FOLDER, 0)

    def _read(self, path: Path, include_folder: Path, depth: int, *, may_apply: bool = True) -> None:
        """A file that is included for another host is read too, because its `Match final` asks for a second pass."""
        applies = may_apply
        for line in _lines(path):
            if line.key == "host":
                applies = may_apply and matches(self.hostname if self.is_final_pass else self._name.host, line.words())
            elif line.key == "match":
                applies = self._criteria_hold(line, may_apply)
            elif line.key == "include":
                for other in _included(list(map(self._expand, line.words())), include_folder, depth):
                    self._read(other, include_folder, depth + 1, may_apply=applies)
            elif applies:
                self._set(line)

    def _set(self, line: _Line) -> None:
        options = self.options
        key = line.key
        values = [line.value] if key in _COMMAND_OPTIONS else line.words()
        if key == "refuseconnection":
            raise refused_by_config(" ".join(values))
        if key not in config_keywords.KNOWN and matches(key, _first(options, "ignoreunknown").lower().split(",")):
            return
        if not values:
            raise line.mistake("the value is missing")
        if key == "sendenv":
            self._change_sent_variables(values)
        elif key == "setenv":
            if not all("=" in value for value in values):
                raise line.mistake("SetEnv takes NAME=VALUE")
            first_of_each_name = {value.partition("=")[0]: value for value in reversed(values)}
            options.setdefault(key, [value for value in dict.fromkeys(values) if value in first_of_each_name.values()])
        elif key in _REPEATABLE_OPTIONS:
            options.setdefault(key, []).append(" ".join(values))
        elif key == "proxyjump" and values[0].lower() != "none":
            if not {"proxyjump", "proxycommand"} & options.keys():  # of these two settings, the first one wins
                options |= {"proxyjump": [values[0]], "proxycommand": ["none"]}
        else:
            options.setdefault(key, [" ".join(values)])

    def _change_sent_variables(self, patterns: list[str]) -> None:
        sent = self.options.setdefault("sendenv", [])
        for pattern in patterns:
            if pattern.startswith("-"):
                sent[:] = [earlier for earlier in sent if not matches_pattern(earlier, pattern[1:])]
            else:
                sent.append(pattern)

    def _criteria_hold(self, line: _Line, may_apply: bool) -> bool:
        all_hold = may_apply
        rest = iter(line.words())
        for word in rest:
            criterion, has_argument, argument = word.removeprefix("!").partition("=")
            criterion = criterion.lower()
            if criterion not in ("all", "final", "canonical") and not has_argument:
                argument = next(rest, "")
            if word.lower() == "final":
                self.wants_final_pass = True
            if all_hold:  # no command is run for a line that cannot match any more
                all_hold = self._holds(criterion, argument, line) != word.startswith("!")
        return all_hold

    def _holds(self, criterion: str, argument: str, line: _Line) -> bool:
        names = {"host": self.hostname, "originalhost": self._name.host}
        facts = {
            "user": _first(self.options, "user") or getpass.getuser(),
            "localuser": getpass.getuser(),
            "tagged": _first(self.options, "tag"),
            "command": "" if self._is_jump else "sftp",
            "sessiontype": "none" if self._is_jump else "subsystem",
            "version": "",  # there is no OpenSSH that could have a version
        }
        if criterion in names:
            return matches(names[criterion].lower(), argument.lower().split(","))
        if criterion in facts:
            return matches(facts[criterion], argument.split(",")) if facts[criterion] else not argument
        if criterion in ("all", "final", "canonical"):
            return criterion == "all" or self.is_final_pass
        if criterion == "exec":
            return run_briefly(self._expand(argument)).returncode == 0
        if criterion == "localnetwork":
            try:
                return any(map(_has_address_in, argument.split(",")))
            except ValueError as error:
                raise line.mistake("localnetwork takes networks such as 192.0.2.0/24") from error
        raise line.mistake(f"Match does not know “{shown(criterion[:50])}”")


def refused_by_config(reason: str) -> BadInput:
    message = f"Your SSH config forbids this connection. It says: “{shown(reason[:300])}”"
    return BadInput(message, "See the line with RefuseConnection.")


def _has_address_in(text: str) -> bool:
    """Returns whether this computer has an address in a network. Connecting a UDP socket sends nothing."""
    network = ipaddress.ip_network(text)
    family = socket.AF_INET if network.version == 4 else socket.AF_INET6
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((str(network[min(1, network.num_addresses - 1)]), 22))
        return ipaddress.ip_address(probe.getsockname()[0]) in network
    return False


def canonical_candidates(hostname: str, options: Options) -> list[str]:
    """Returns the full names that `CanonicalizeHostname` tries for a name, in order."""
    mode = _first(options, "canonicalizehostname", "no").lower()
    is_direct = all(_first(options, key, "none").lower() == "none" for key in ("proxyjump", "proxycommand"))
    is_address = ":" in hostname or re.fullmatch(r"[0-9.]+", hostname)
    if mode in ("no", "false") or is_address or not (is_direct or mode == "always"):
        return []
    if hostname.endswith("."):
        return [hostname[:-1]]
    most_dots = _first(options, "canonicalizemaxdots", "1")
    if most_dots.isdecimal() and hostname.count(".") > int(most_dots):
        return []
    return [f"{hostname}.{domain}" for domain in canonical_domains(options)]


def canonical_domains(options: Options) -> list[str]:
    return [domain.rstrip(".") for domain in _first(options, "canonicaldomains").lower().split() if domain != "none"]


def _canonical_name(hostname: str, options: Options) -> str:
    candidates = canonical_candidates(hostname, options)
    rules = [
        rule.split(":", 1) for rule in _first(options, "canonicalizepermittedcnames").lower().split() if ":" in rule
    ]
    for candidate in candidates:
        with contextlib.suppress(OSError, UnicodeError):
            real = socket.getaddrinfo(f"{candidate}.", None, flags=socket.AI_CANONNAME)[0][3].lower().rstrip(".")
            may_follow = any(matches(candidate, old.split(",")) and matches(real, new.split(",")) for old, new in rules)
            return real if real and may_follow else candidate
    if candidates and _first(options, "canonicalizefallbacklocal", "yes").lower() in ("no", "false"):
        raise NameNotFound(hostname)
    return hostname
