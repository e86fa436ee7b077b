"""How to reach one site, according to the user's SSH config."""

import getpass
import os
import re
import shutil
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hpcferry.core.errors import BadInput, LoginFailed
from hpcferry.core.locations import SiteName
from hpcferry.core.text import shown, shown_lines
from hpcferry.ssh import config_file
from hpcferry.ssh.config_file import Options, expand_home

_DEFAULT_KEYS = ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"]
_METHOD_SWITCHES = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}
_MAX_JUMPS = 8


@dataclass(frozen=True)
class HostConfig:
    site: str
    hostname: str
    port: int
    user: str
    identity_files: tuple[Path, ...]
    identities_only: bool
    agent_socket: str | None  # None: no agent; "": the system's own
    methods: tuple[str, ...]
    known_hosts: tuple[Path, ...]  # new keys go to the first
    known_as: str
    hash_known_hosts: bool
    proxy_command: str | None
    jump: "HostConfig | None"

    @property
    def address(self) -> str:
        return str(SiteName(self.hostname, self.user, self.port))


def resolve(site: str, config: Path | None) -> HostConfig:
    """Blocks while `ssh -G` runs."""
    if config and not config.exists():
        raise LoginFailed(site, f"The SSH config {shown(str(config))} does not exist.", "Restore it, or name another.")
    try:
        return _resolve(site, config, None, 0)
    except BadInput as error:
        raise LoginFailed(site, error.message, error.advice) from error


def _resolve(site: str, config: Path | None, jumps: str | None, depth: int) -> HostConfig:
    if depth > _MAX_JUMPS:
        raise BadInput(f"The way to {site} leads through more than {_MAX_JUMPS} jump hosts.", "Check ProxyJump.")
    name = SiteName.parse(site)
    options = _ask_openssh(name, config) or config_file.options_for(name, config_file.user_config(config))

    def one(key: str, default: str = "") -> str:
        return options.get(key, [default])[0]

    def unless_none(key: str) -> str | None:
        return None if one(key).lower() in ("", "none") else one(key)

    hostname, user, port_text = one("hostname"), one("user") or getpass.getuser(), one("port", "22")
    if not (re.fullmatch(r"[0-9]{1,5}", port_text) and 0 < int(port_text) < 65536):
        raise BadInput(f"The SSH config gives {site} the port “{shown(port_text)}”.", "Use a number up to 65535.")
    port, alias = int(port_text), unless_none("hostkeyalias")
    expand = _expander({"h": hostname, "p": str(port), "r": user, "n": name.host, "k": alias or name.host})

    jump = None
    if chain := jumps or unless_none("proxyjump"):
        earlier, _, last = expand(chain).rpartition(",")
        jump = _resolve(last, config, earlier or None, depth + 1)
    command = unless_none("proxycommand")
    known = [
        *_file_list(one("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2")),
        *_file_list(one("globalknownhostsfile", "/etc/ssh/ssh_known_hosts")),
    ]
    preferred = one("preferredauthentications", ",".join(_METHOD_SWITCHES)).split(",")
    return HostConfig(
        site=site,
        hostname=hostname,
        port=port,
        user=user,
        identity_files=tuple(Path(expand(expand_home(key))) for key in options.get("identityfile", _DEFAULT_KEYS)),
        identities_only=_is_on(one("identitiesonly", "no")),
        agent_socket=_agent_socket(expand(expand_home(one("identityagent")))),
        methods=tuple(m for m in preferred if m in _METHOD_SWITCHES and _is_on(one(_METHOD_SWITCHES[m], "yes"))),
        known_hosts=tuple(Path(expand(expand_home(file))) for file in known),
        known_as=alias or (hostname if port == 22 else f"[{hostname}]:{port}"),
        hash_known_hosts=_is_on(one("hashknownhosts", "no")),
        proxy_command=expand(command) if command and not jump else None,
        jump=jump,
    )


def _is_on(value: str) -> bool:
    return value.lower() not in ("no", "false")


def _file_list(value: str) -> list[str]:
    """`ssh -G` joins paths with spaces and does not quote them, so split only where a new path begins."""
    return [os.devnull] if value.lower() == "none" else re.split(r" (?=[/~%]|[A-Za-z]:|__PROGRAMDATA__)", value)


def _agent_socket(value: str) -> str | None:
    if value.lower() == "none":
        return None
    if value.startswith("$"):
        return os.environ.get(value[1:])
    return "" if value == "SSH_AUTH_SOCK" else value


def _expander(host_tokens: dict[str, str]) -> Callable[[str], str]:
    local = socket.gethostname()
    tokens = host_tokens | {
        "%": "%",
        "d": str(config_file.ssh_home()),
        "u": getpass.getuser(),
        "i": str(os.getuid()) if hasattr(os, "getuid") else "0",
        "l": local,
        "L": local.partition(".")[0],
    }

    def replace(match: re.Match[str]) -> str:
        return tokens.get(match[1], match[0]) if match[1] else os.environ.get(match[2], match[0])

    return lambda text: re.sub(r"%(.)|\$\{(\w+)\}", replace, text)


def _ask_openssh(name: SiteName, config: Path | None) -> Options | None:
    """None where there is no `ssh`, or where it would stumble over the file's encoding."""
    ssh = shutil.which("ssh")
    if not ssh or _has_byte_order_mark(config_file.user_config(config)):
        return None
    command = [ssh, "-G", "-T"]
    for flag, given in (("-F", config), ("-l", name.user), ("-p", name.port)):
        if given:
            command += [flag, str(given)]
    try:
        result = subprocess.run(
            [*command, "--", name.host],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired as error:
        raise BadInput("Reading the SSH config took too long.", "Check its “Match exec” lines.") from error
    if result.returncode:
        complaint = shown_lines(result.stderr).partition("\n")[0][:500].rstrip(".")
        raise BadInput(f"The SSH config cannot be used: {complaint}.", "Correct that line.")
    options: Options = {}
    for line in os.fsdecode(result.stdout).splitlines():
        key, _, value = line.partition(" ")
        options.setdefault(key, []).append(value)
    return options


def _has_byte_order_mark(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(3).startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))
    except OSError:
        return False
