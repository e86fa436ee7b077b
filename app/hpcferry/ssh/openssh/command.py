"""The command lines for `ssh`."""

import functools
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from hpcferry.model.errors import LoginFailed
from hpcferry.model.sites.checks import Step
from hpcferry.ssh import cygwin_paths
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.config_syntax import quoted
from hpcferry.ssh.connection import DEAD_AFTER_SECONDS, DEAD_IN_LOGIN_SECONDS, Service
from hpcferry.system.programs import run_briefly

CAN_MULTIPLEX = sys.platform != "win32"
CAN_READ_LOG_FILES = sys.platform != "win32"  # Windows' ssh lets nobody read its log file while it runs

# These options come first, so they override the user's config.
_ALWAYS = (
    "BatchMode=no",
    "ClearAllForwardings=yes",
    "ControlPersist=no",
    "FingerprintHash=sha256",
    "ForwardAgent=no",
    "ForwardX11=no",
    "LogLevel=VERBOSE",
    "NoHostAuthenticationForLocalhost=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "Tunnel=no",
    "UpdateHostKeys=no",  # it would rewrite known_hosts
    "VisualHostKey=no",
    # ssh also applies this limit to each step of the login, so the longer login timeout is used.
    f"ServerAliveInterval={DEAD_AFTER_SECONDS}",
    f"ServerAliveCountMax={DEAD_IN_LOGIN_SECONDS // DEAD_AFTER_SECONDS}",
)
_SINCE_8_7 = ("ForkAfterAuthentication=no", "StdinNull=no")
_ALWAYS_USES_ASKPASS = (8, 4)
TELLS_ACCEPTED_KEY = (8, 5)
FORWARDS_TO_A_PATH = (8, 2)


def find_ssh(host: HostConfig) -> tuple[str, tuple[int, int]]:
    """Returns the path and the version of `ssh`. This call blocks."""
    if not (ssh := shutil.which("ssh")):
        advice = "Install OpenSSH's client, or use the builtin transport."
        raise LoginFailed(host.site, "The openssh transport needs the program ssh.", advice, step=Step.NAME)
    if sys.platform == "win32" and _version(ssh) < _ALWAYS_USES_ASKPASS:  # it would ask in a console that is hidden
        advice = "Update Windows, which updates ssh too, or use the builtin transport."
        raise LoginFailed(
            host.site, "This computer's ssh is too old for the openssh transport.", advice, step=Step.NAME
        )
    return ssh, _version(ssh)


@functools.cache
def _version(ssh: str) -> tuple[int, int]:
    found = re.search(rb"_(\d+)\.(\d+)", run_briefly([ssh, "-V"]).stderr)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def through_master(ssh: str, socket: str) -> list[str]:
    """Returns the start of a command line that uses an existing master connection.

    If the master refuses, ssh would try a new login. `ProxyCommand=false` prevents that.
    """
    return [ssh, "-F", os.devnull, "-T", "-S", socket.replace("%", "%%"), "-o", "ProxyCommand=false"]


def sign_of_life_command(ssh: str, socket: str) -> list[str]:
    """Returns a command that asks the server for a subsystem that does not exist. A refusal shows that it is alive."""
    return [*through_master(ssh, socket), "-s", "--", "master", "hpcferry-keepalive"]


def session_command(ssh: str, socket: str, host: HostConfig) -> list[str]:
    """Returns the start of a command line for a session over a master, with the variables that the config sends."""
    options = [f"SendEnv={quoted(pattern)}" for pattern in host.send_env]
    if host.set_env:
        # OpenSSH 10 would expand these signs a second time. A master of our own sets such a variable by itself.
        plain = [setting for setting in host.set_env if "%" not in setting and "${" not in setting]
        options += ["SetEnv=" + " ".join(map(quoted, plain))] if plain else []
    return through_master(ssh, socket) + [word for option in options for word in ("-o", option)]


def service_arguments(service: Service, alias: str) -> list[str]:
    """Returns the last arguments of the command line, which request a service from the host.

    The shell first prints an empty line, because ssh gives no other sign that the server has accepted the command.
    """
    return ["-s", "--", alias, "sftp"] if service is Service.SFTP else ["--", alias, "echo; exec sh"]


def login_command(
    host: HostConfig,
    logs: Mapping[HostConfig, Path],
    socket: str | None = None,
    agents: Mapping[str, Path] | None = None,
    first: Service | None = None,
) -> list[str]:
    """Returns the command line for a login, up to but not including the host's name.

    A hop that has no entry in `logs` is reached through the user's ControlMaster. The jump hosts are written as a
    ProxyCommand, because ssh passes none of our options on to a ProxyJump.
    """
    ssh, version = find_ssh(host)
    if host not in logs:
        return session_command(ssh, host.control_path or "", host)
    options = [f'{option}="{str(path).replace("%", "%%")}"' for option, path in (agents or {}).items()]
    options += [*_ALWAYS, f"ControlMaster={'yes' if socket else 'no'}"]
    options.append(f"StrictHostKeyChecking={'yes' if host.refuses_new_hosts else 'ask'}")
    if version >= (8, 7):
        options += [*_SINCE_8_7, *(["SessionType=default"] if first is Service.SHELL else [])]
    if version >= TELLS_ACCEPTED_KEY:
        options.append("LogVerbose=sshconnect2.c:input_userauth_pk_ok():*,kex.c:kex_exchange_identification():*")
    if any("gcm" in cipher for cipher in host.algorithms.ciphers):
        options.append("Ciphers=" + ",".join(host.algorithms.ciphers))
    if host.jump:
        proxy = [*login_command(host.jump, logs), "-W", f"[{host.hostname}]:{host.port}", "--", host.jump.alias]
        has_shell = sys.platform != "win32" or cygwin_paths.root_of(ssh)
        line = shlex.join(proxy) if has_shell else subprocess.list2cmdline(proxy)
        options.append("ProxyCommand=" + line.replace("%", "%%"))
    elif not host.proxy_command:  # with a proxy, the timeout would run while the user answers the proxy's prompts
        options += [f"ConnectTimeout={math.ceil(host.probe_timeout)}", "ProxyJump=none"]
        options.append(f"ConnectionAttempts={host.connection_attempts}")
    command = [ssh, "-T", "-l", host.user, "-p", str(host.port)]
    if CAN_READ_LOG_FILES:
        command += ["-E", str(logs[host])]
    command += ["-S", socket.replace("%", "%%") if socket else "none"]
    if host.config:
        command += ["-F", str(host.config)]
    if host.own_key:  # `-i` replaces the default keys, so list all keys
        command += [word for file in host.identity_files if file.exists() for word in ("-i", str(file))]
    return command + [word for option in options for word in ("-o", option)]
