"""How to reach one site, according to the user's SSH config."""

import dataclasses
import getpass
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from hpcferry.model.errors import BadInput, LoginFailed
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh import config_file
from hpcferry.ssh.config_file import Options, expand_home, token_expander
from hpcferry.system.programs import run_briefly

_DEFAULT_KEYS = ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"]
_METHOD_SWITCHES = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}
_OPENSSH_ONLY_OPTIONS = (
    "AddressFamily",
    "BindAddress",
    "BindInterface",
    "HostbasedAuthentication",
    "KnownHostsCommand",
    "PKCS11Provider",
    "ProxyUseFdpass",
    "RevokedHostKeys",
    "VerifyHostKeyDNS",
)
_UNSET = ("", "none", "no", "false", "any")
_MAX_JUMPS = 8
CONNECT_SECONDS = 15


@dataclass(frozen=True)
class HostConfig:
    site: str  # the name to use in messages
    alias: str
    hostname: str
    port: int
    user: str
    identity_files: tuple[Path, ...]
    own_key: Path | None  # from the site's settings; the first of `identity_files`
    keys_are_chosen: bool  # true if the config names key files, instead of using OpenSSH's defaults
    certificate_files: tuple[Path, ...]
    identities_only: bool
    agent_socket: str | None  # None means no agent, and "" means the system's default agent
    methods: tuple[str, ...]
    known_hosts: tuple[Path, ...]  # new host keys are added to the first file
    key_alias: str | None
    hash_known_hosts: bool
    proxy_command: str | None
    jump: "HostConfig | None"
    config: Path | None
    control_path: str | None
    kerberos: bool
    ciphers: tuple[str, ...]
    beyond_builtin: tuple[str, ...]  # options in use that only OpenSSH knows
    probe_timeout: float = CONNECT_SECONDS  # seconds to wait for the host's first response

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

    def with_probe_timeout(self, seconds: float) -> "HostConfig":
        """Returns a copy with a new probe timeout for the first hop.

        The timeout does not change for a host behind a ProxyCommand, because that command may have to log in somewhere
        first.
        """
        if self.jump:
            return dataclasses.replace(self, jump=self.jump.with_probe_timeout(seconds))
        return self if self.proxy_command else dataclasses.replace(self, probe_timeout=seconds)

    @property
    def hops(self) -> list["HostConfig"]:
        """The jump hosts in order, followed by this host."""
        return [*(self.jump.hops if self.jump else ()), self]


def resolve(site: SshSite, config: Path | None) -> HostConfig:
    """Returns the SSH settings for a site. This call blocks while `ssh -G` runs."""
    try:
        if config and not config.exists():
            raise BadInput(f"The SSH config {shown(str(config))} does not exist.", "Restore it, or name another.")
        return _resolve(site, site.name, site.login, config, site.jump or None, 0)
    except BadInput as error:
        raise LoginFailed(site.name, error.message, error.advice, step=Step.NAME) from error


def _resolve(
    site: SshSite, label: str, name: SiteName, config: Path | None, jumps: str | None, depth: int
) -> HostConfig:
    if depth > _MAX_JUMPS:
        raise BadInput(f"The way to {site.name} leads through more than {_MAX_JUMPS} jump hosts.", "Check ProxyJump.")
    options = _ask_openssh(name, config) or config_file.options_for(name, config_file.user_config(config))

    def option(key: str, default: str = "") -> str:
        return options.get(key, [default])[0]

    def unless_none(key: str) -> str | None:
        return None if option(key).lower() in ("", "none") else option(key)

    def files(listed: list[str]) -> tuple[Path, ...]:
        return tuple(Path(expand(expand_home(file))) for file in listed if file.lower() != "none")

    hostname = option("hostname")
    user = option("user") or getpass.getuser()
    port_text = option("port", "22")
    if depth and site.jump and not name.user and user == getpass.getuser():
        user = site.login.user or user  # a center's jump host uses the account at the center, not the local user name
    if not (re.fullmatch(r"[0-9]{1,5}", port_text) and 0 < int(port_text) < 65536):
        raise BadInput(f"The SSH config gives {label} the port “{shown(port_text)}”.", "Use a number up to 65535.")
    port = int(port_text)
    alias = unless_none("hostkeyalias")
    expand = token_expander(hostname, str(port), user, name.host, alias)

    jump = None
    chain = jumps or unless_none("proxyjump")
    if chain and chain != "none":
        earlier, _, last = expand(chain).rpartition(",")
        via = SiteName.parse(last)
        jump = _resolve(site, str(via), via, config, earlier or None, depth + 1)
    command = None if chain else unless_none("proxycommand")
    known = [
        *_file_list(option("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2")),
        *_file_list(option("globalknownhostsfile", "/etc/ssh/ssh_known_hosts")),
    ]
    preferred = option("preferredauthentications", ",".join(_METHOD_SWITCHES)).split(",")
    keys = options.get("identityfile", _DEFAULT_KEYS)
    own_key = Path(expand_home(site.key)) if site.key else None
    key_files = (own_key, *files(keys)) if own_key else files(keys)
    return HostConfig(
        site=label,
        alias=name.host,
        hostname=hostname,
        port=port,
        user=user,
        identity_files=tuple(dict.fromkeys(key_files)),
        own_key=own_key,
        keys_are_chosen=not set(_DEFAULT_KEYS) <= set(keys),
        certificate_files=files(options.get("certificatefile", [])),
        identities_only=_is_on(option("identitiesonly", "no")),
        agent_socket=_agent_socket(expand(expand_home(option("identityagent")))),
        methods=tuple(
            method
            for method in preferred
            if method in _METHOD_SWITCHES and _is_on(option(_METHOD_SWITCHES[method], "yes"))
        ),
        known_hosts=files(known),
        key_alias=alias,
        hash_known_hosts=_is_on(option("hashknownhosts", "no")),
        proxy_command=expand(command) if command else None,
        jump=jump,
        config=config,
        control_path=unless_none("controlpath"),
        kerberos=_is_on(option("gssapiauthentication", "no")),
        ciphers=tuple(option("ciphers").split(",")),
        beyond_builtin=tuple(key for key in _OPENSSH_ONLY_OPTIONS if option(key.lower()).lower() not in _UNSET),
    )


def _is_on(value: str) -> bool:
    return value.lower() not in ("no", "false")


def _file_list(value: str) -> list[str]:
    """Splits a list of paths from `ssh -G`.

    `ssh -G` joins paths with spaces and does not quote them, so this splits only where a new path begins.
    """
    return [os.devnull] if value.lower() == "none" else re.split(r" (?=[/~%]|[A-Za-z]:|__PROGRAMDATA__)", value)


def _agent_socket(value: str) -> str | None:
    if value.lower() == "none":
        return None
    if value.startswith("$"):
        return os.environ.get(value[1:])
    return "" if value == "SSH_AUTH_SOCK" else value


def _ask_openssh(name: SiteName, config: Path | None) -> Options | None:
    """Returns the options that `ssh -G` prints.

    Returns None if `ssh` is not installed, or if it could not read the encoding of the config file.
    """
    ssh = shutil.which("ssh")
    if not ssh or _has_byte_order_mark(config_file.user_config(config)):
        return None
    command = [ssh, "-G", "-T"]
    for flag, given in (("-F", config), ("-l", name.user), ("-p", name.port)):
        if given:
            command += [flag, str(given)]
    try:
        result = run_briefly([*command, "--", name.host])
    except subprocess.TimeoutExpired as error:
        raise BadInput("Reading the SSH config took too long.", "Check its “Match exec” lines.") from error
    if result.returncode:
        complaint = shown_lines(result.stderr).partition("\n")[0][:500].rstrip(".")
        raise BadInput(f"The SSH config cannot be used: {complaint}.", "Correct that line.")
    options: Options = {}
    for line in result.stdout.decode(sys.getfilesystemencoding(), "surrogateescape").splitlines():
        key, _, value = line.partition(" ")
        options.setdefault(key, []).append(value)
    return options


def _has_byte_order_mark(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(3).startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))
    except OSError:
        return False
