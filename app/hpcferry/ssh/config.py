"""How to reach one site, according to the user's SSH config."""

import dataclasses
import functools
import getpass
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hpcferry.model.errors import BadInput, LoginFailed, Unreachable
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh import config_file, config_keywords, config_syntax, cygwin_paths
from hpcferry.ssh.config_algorithms import SHORTEST_RSA_BITS, Algorithms
from hpcferry.ssh.config_file import Options, expand_home, token_expander
from hpcferry.system.programs import run_briefly

T = TypeVar("T")

_DEFAULT_KEYS = ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"]
_GLOBAL_KNOWN_HOSTS = "{0} {0}2".format(config_file.SYSTEM_FOLDER / "ssh_known_hosts")
_APPLE_SSH = "/usr/bin/ssh" if sys.platform == "darwin" else ""
_METHOD_SWITCHES = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}
_FOR_TERMINALS = re.compile(r"LANG|LANGUAGE|LC_\w+|XMODIFIERS|TERM\w*|COLORTERM|NO_COLOR")
_MAX_JUMPS = 8
CONNECT_SECONDS = 15


@dataclass(frozen=True)
class AgentLimits:
    """The limits of a key that is added to the user's agent."""

    seconds: int  # 0 means no limit
    confirm: bool


@dataclass(frozen=True)
class HostConfig:
    site: str  # the name to use in messages
    alias: str
    hostname: str
    other_names: tuple[str, ...]  # what `hostname` may be on another network
    port: int
    user: str
    identity_files: tuple[Path, ...]
    own_key: Path | None  # from the site's settings; the first of `identity_files`
    keys_are_chosen: bool  # true if the config names key files, instead of using OpenSSH's defaults
    certificate_files: tuple[Path, ...]
    identities_only: bool
    agent_socket: str | None  # None means no agent, and "" means the system's default agent
    add_to_agent: AgentLimits | None  # None means that a key from a file is not added to the agent
    methods: tuple[str, ...]
    password_tries: int
    prompt_devices: str
    known_hosts: tuple[Path, ...]  # new host keys are added to the first file
    key_alias: str | None
    hash_known_hosts: bool
    refuses_new_hosts: bool
    proxy_command: str | None
    jump: "HostConfig | None"
    config: Path | None
    control_path: str | None
    master_asks: bool  # the user confirms each use of their ControlMaster
    kerberos: bool
    uses_keychain: bool  # Apple's ssh takes the passphrases of keys from the keychain
    algorithms: Algorithms
    compression: bool
    rekey_bytes: int  # 0 means no limit
    rekey_seconds: int  # 0 means no limit
    send_env: tuple[str, ...]  # patterns for the names of local variables
    set_env: tuple[str, ...]  # each is NAME=VALUE
    beyond_builtin: tuple[str, ...]  # options in use that only OpenSSH knows
    overruled: tuple[str, ...]  # options in use that neither transport follows
    connection_attempts: int
    probe_timeout: float = CONNECT_SECONDS  # seconds to wait for the host's first response
    vpn: str = ""  # from the site's settings
    is_hurried: bool = False  # the caller only wants to know quickly whether the host answers on this network

    @property
    def address(self) -> str:
        return str(SiteName(self.hostname, self.user, self.port))

    @property
    def identity(self) -> str:
        """The address, plus the host key alias if there is one.

        Different centers may use the same private host name. The SSH config then tells the machines apart by an alias.
        """
        return f"{self.address} ({shown(self.key_alias)})" if self.key_alias else self.address

    @property
    def known_as(self) -> str:
        return self.key_alias or (self.hostname if self.port == 22 else f"[{self.hostname}]:{self.port}")

    def environment(self) -> dict[str, str]:
        """Returns the variables to send to the host with each channel."""
        patterns = self.send_env
        sent = {
            name: value
            for name, value in os.environ.items()
            if any(config_syntax.matches_pattern(name, pattern) for pattern in patterns)
        }
        return sent | {name: value for name, _, value in (setting.partition("=") for setting in self.set_env)}

    def chosen_variables(self) -> tuple[tuple[str, str], ...]:
        """Returns the variables that may choose a project, without those that many configs send to every host."""
        return tuple(sorted(pair for pair in self.environment().items() if not _FOR_TERMINALS.fullmatch(pair[0])))

    def require_network_of(self, address: str) -> None:
        """Raises `Unreachable` if `address` is this host under a name that it has only on another network."""
        if name := next((name for name in self.other_names if f"@{name}:" in address), None):
            raise Unreachable(
                self.site,
                f"On this network, {self.site} does not lead to {shown(name)}.",
                "Check your network, and whether this site needs its VPN.",
                step=Step.NAME,
            )

    def with_probe_timeout(self, seconds: float) -> "HostConfig":
        """Returns a copy with a new probe timeout for the first hop.

        The timeout does not change for a host behind a ProxyCommand, because that command may have to log in somewhere
        first.
        """
        if self.jump:
            return dataclasses.replace(self, jump=self.jump.with_probe_timeout(seconds))
        if self.proxy_command:
            return self
        return dataclasses.replace(self, probe_timeout=seconds, connection_attempts=1, is_hurried=True)

    @property
    def hops(self) -> list["HostConfig"]:
        """The jump hosts in order, followed by this host."""
        return [*(self.jump.hops if self.jump else ()), self]


def resolve(site: SshSite, config: Path | None) -> HostConfig:
    """Returns the SSH settings for a site. This call blocks while `ssh -G` runs.

    Raises `Unreachable` if the settings depend on the network, and cannot be found out on this one.
    """
    network = "your network, and whether this site needs its VPN"
    try:
        if config and not config.exists():
            raise BadInput(f"The SSH config {shown(str(config))} does not exist.", "Restore it, or name another.")
        return dataclasses.replace(_resolve(site, site.name, site.login, config, site.jump or None, 0), vpn=site.vpn)
    except BadInput as error:
        raise LoginFailed(site.name, error.message, error.advice, step=Step.NAME) from error
    except config_file.NameNotFound as error:
        message = f"The host {shown(str(error))} was not found."
        raise Unreachable(site.name, message, f"Check its spelling, {network}.", step=Step.NAME) from error
    except subprocess.TimeoutExpired as error:
        advice = f"Check its “Match exec” and “CanonicalizeHostname” lines, {network}."
        raise Unreachable(site.name, "Reading the SSH config took too long.", advice, step=Step.NAME) from error


def _resolve(
    site: SshSite, label: str, name: SiteName, config: Path | None, jumps: str | None, depth: int
) -> HostConfig:
    if depth > _MAX_JUMPS:
        raise BadInput(f"The way to {site.name} leads through more than {_MAX_JUMPS} jump hosts.", "Check ProxyJump.")
    options, unknown = _options(name, config, is_jump=depth > 0)

    def option(key: str, default: str = "") -> str:
        return options.get(key, [default])[0]

    def unless_none(key: str) -> str | None:
        return None if option(key).lower() in ("", "none") else option(key)

    def parsed(keyword: str, parse: Callable[[str], T], default: str) -> T:
        try:
            return parse(option(keyword.lower(), default))
        except ValueError as error:
            message = f"The SSH config gives {label} “{keyword} {shown(option(keyword.lower())[:50])}”."
            raise BadInput(message, f"Correct that line: {error}.") from error

    def files(listed: list[str]) -> tuple[Path, ...]:
        return tuple(_local_file(expand(expand_home(file))) for file in listed if file.lower() != "none")

    hostname = option("hostname")
    user = option("user") or getpass.getuser()
    port_text = option("port", "22")
    if depth and site.jump and not name.user and user == getpass.getuser():
        user = site.login.user or user  # a center's jump host uses the account at the center, not the local user name
    if not (re.fullmatch(r"[0-9]{1,5}", port_text) and 0 < int(port_text) < 65536):
        raise BadInput(f"The SSH config gives {label} the port “{shown(port_text)}”.", "Use a number up to 65535.")
    expand = token_expander(name, options | {"user": [user]})

    jump = None
    chain = jumps or unless_none("proxyjump")
    if chain and chain != "none":
        earlier, _, last = expand(chain).rpartition(",")
        via = SiteName.parse(last)
        jump = _resolve(site, str(via), via, config, earlier or None, depth + 1)
    command = None if chain else unless_none("proxycommand")
    known = [
        *_file_list(option("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2")),
        *_file_list(option("globalknownhostsfile", _GLOBAL_KNOWN_HOSTS)),
    ]
    preferred = option("preferredauthentications", ",".join(_METHOD_SWITCHES)).split(",")
    keys = options.get("identityfile", _DEFAULT_KEYS)
    own_key = Path(expand_home(site.key)) if site.key else None
    key_files = (own_key, *files(keys)) if own_key else files(keys)
    rekey_bytes, rekey_seconds = parsed("RekeyLimit", _rekey_limits, "default")
    return HostConfig(
        site=label,
        alias=name.host,
        hostname=hostname,
        other_names=_other_names(hostname, options),
        port=int(port_text),
        user=user,
        identity_files=tuple(dict.fromkeys(key_files)),
        own_key=own_key,
        keys_are_chosen=not set(_DEFAULT_KEYS) <= set(keys),
        certificate_files=tuple(dict.fromkeys(files(options.get("certificatefile", [])))),
        identities_only=_is_on(option("identitiesonly", "no")),
        agent_socket=_agent_socket(option("identityagent"), expand),
        add_to_agent=parsed("AddKeysToAgent", _agent_limits, "no"),
        methods=tuple(
            method
            for method in preferred
            if method in _METHOD_SWITCHES and _is_on(option(_METHOD_SWITCHES[method], "yes"))
        ),
        password_tries=parsed("NumberOfPasswordPrompts", _number, "3"),
        prompt_devices=option("kbdinteractivedevices"),
        known_hosts=files(known),
        key_alias=unless_none("hostkeyalias"),
        hash_known_hosts=_is_on(option("hashknownhosts", "no")),
        refuses_new_hosts=option("stricthostkeychecking").lower() in ("yes", "true"),
        proxy_command=expand(command) if command else None,
        jump=jump,
        config=config,
        control_path=unless_none("controlpath"),
        master_asks=option("controlmaster").lower().endswith("ask"),
        kerberos=_is_on(option("gssapiauthentication", "no")) or _is_on(option("gssapikeyexchange", "no")),
        uses_keychain=shutil.which("ssh") == _APPLE_SSH and _is_on(option("usekeychain", "no")),
        algorithms=Algorithms.allowed_by(options, parsed("RequiredRSASize", _number, str(SHORTEST_RSA_BITS))),
        compression=_is_on(option("compression", "no")),
        rekey_bytes=rekey_bytes,
        rekey_seconds=rekey_seconds,
        send_env=tuple(dict.fromkeys(options.get("sendenv", []))),
        set_env=tuple(options.get("setenv", [])),
        beyond_builtin=(*config_keywords.in_effect(config_keywords.NEED_OPENSSH, options), *unknown),
        overruled=config_keywords.in_effect(config_keywords.OVERRULED, options),
        connection_attempts=max(1, parsed("ConnectionAttempts", _number, "1")),
        probe_timeout=parsed("ConnectTimeout", config_syntax.seconds, "none") or CONNECT_SECONDS,
    )


def _other_names(hostname: str, options: Options) -> tuple[str, ...]:
    """Returns the names that `CanonicalizeHostname` may give to the same host on another network."""
    shortened = (hostname.removesuffix(f".{domain}") for domain in config_file.canonical_domains(options))
    short_names = [name for name in {hostname, *shortened} if config_file.canonical_candidates(name, options)]
    full_names = [full for short in short_names for full in config_file.canonical_candidates(short, options)]
    return tuple(sorted({*short_names, *full_names} - {hostname}))


def _number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text):
        raise ValueError("it takes a whole number")
    return int(text)


def _rekey_limits(text: str) -> tuple[int, int]:
    size, _, interval = text.partition(" ")
    return config_syntax.size(size), config_syntax.seconds(interval or "none")


def _agent_limits(text: str) -> AgentLimits | None:
    mode, _, lifetime = text.lower().partition(" ")
    if mode in ("no", "false", "ask"):
        return None
    if mode not in ("yes", "true", "confirm"):
        lifetime = mode
    return AgentLimits(config_syntax.seconds(lifetime or "none"), mode == "confirm")


def _is_on(value: str) -> bool:
    return value.lower() not in ("no", "false")


def _file_list(value: str) -> list[str]:
    """Splits a list of paths from `ssh -G`.

    `ssh -G` joins paths with spaces and does not quote them, so this splits only where a new path begins.
    """
    return [os.devnull] if value.lower() == "none" else re.split(r" (?=[/~%]|[A-Za-z]:|__PROGRAMDATA__)", value)


def _local_file(path: str) -> Path:
    """Returns the file that `ssh` means by a path. Each kind of `ssh` for Windows has its own way to write paths."""
    if sys.platform != "win32":
        return Path(path)
    if (ssh := shutil.which("ssh")) and (root := cygwin_paths.root_of(ssh)):
        return Path(cygwin_paths.windows_path(path, root))
    path = path.replace("__PROGRAMDATA__", str(config_file.SYSTEM_FOLDER.parent))
    return Path(os.devnull if path == "/dev/null" else re.sub(r"^/(?=[A-Za-z]:)", "", path))


def _agent_socket(setting: str, expand: Callable[[str], str]) -> str | None:
    value = expand(expand_home(setting))
    if value.lower() == "none":
        return None
    if value.startswith("$"):
        return os.environ.get(value[1:])
    return "" if value == "SSH_AUTH_SOCK" else value


def _options(name: SiteName, config: Path | None, *, is_jump: bool) -> tuple[Options, list[str]]:
    """Returns the settings for a host, and those of its keywords that are set but unknown to this program.

    They come from `ssh -G`, unless `ssh` is not installed or could not read the encoding of the config file.
    """
    ssh = shutil.which("ssh")
    if not ssh or _has_byte_order_mark(config_file.user_config(config)):
        options = config_file.options_for(name, config, is_jump=is_jump)
        return options, [shown(key) for key in options if key not in config_keywords.KNOWN]
    options = _ask_openssh(ssh, name, config, is_jump=is_jump)
    if ssh == _APPLE_SSH and config_file.has_keyword(config_file.user_config(config), "usekeychain"):
        # Apple's ssh follows this keyword, but does not print it.
        options["usekeychain"] = config_file.options_for(name, config, is_jump=is_jump).get("usekeychain", ["no"])
    unknown = [key for key in options if key not in config_keywords.KNOWN]
    return options, [shown(key) for key in unknown if options[key] != _defaults_of(ssh).get(key)]


@functools.cache
def _defaults_of(ssh: str) -> Options:
    return _ask_openssh(ssh, SiteName("localhost"), "/dev/null", is_jump=False)  # every ssh for Windows knows it too


def _ask_openssh(ssh: str, name: SiteName, config: Path | str | None, *, is_jump: bool) -> Options:
    command = [ssh, "-G", "-T", "-o", "RemoteCommand=none"]
    for flag, given in (("-F", config), ("-l", name.user), ("-p", name.port)):
        if given:
            command += [flag, str(given)]
    # `Match sessiontype` and `Match command` must see what `sftp` would ask for.
    result = run_briefly([*command, *(("-N", "--", name.host) if is_jump else ("-s", "--", name.host, "sftp"))])
    if result.returncode:
        complaint = shown_lines(result.stderr)
        if missing := re.search(r'Could not resolve host(?:name)? "?([^\s":]+)', complaint):
            raise config_file.NameNotFound(missing[1])
        if refusal := re.search(r"RefuseConnection: (.*)", complaint):
            raise config_file.refused_by_config(refusal[1])
        # Warnings and the output of `Match exec` come before the mistake, and a count of the mistakes follows it.
        lines = [
            line
            for line in complaint.split("\n")
            if not re.search("terminating, |(Deprecated|Unsupported) option", line)
        ]
        raise BadInput(f"The SSH config cannot be used: {''.join(lines[-1:])[:500].rstrip('.')}.", "Correct that line.")
    options: Options = {}
    for line in re.findall(r"[^\r\n]+", result.stdout.decode(sys.getfilesystemencoding(), "surrogateescape")):
        key, _, value = line.partition(" ")
        options.setdefault(config_keywords.current_name(key), []).append(value)
    return options


def _has_byte_order_mark(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(3).startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))
    except OSError:
        return False
