"""Choosing a transport for a site, and logging in with it."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from hpcferry.agent.key_format import kind_of, needs_openssh, plain_key, public_half
from hpcferry.model.errors import LoginFailed
from hpcferry.model.events import Notice
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.ssh import SshSite, Transport
from hpcferry.model.text import shown
from hpcferry.ssh.builtin.algorithms import Usable
from hpcferry.ssh.builtin.connection import BuiltinConnection
from hpcferry.ssh.certificates import renew_if_needed
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.connection import Connection, Service
from hpcferry.ssh.failures import NoCommonCipher
from hpcferry.ssh.keys import is_locked
from hpcferry.ssh.openssh.connection import OpenSshConnection
from hpcferry.ssh.openssh.masters import has_master, without_dead_masters
from hpcferry.ssh.prompter import LoginServices, Prompter
from hpcferry.system.programs import run_briefly
from hpcferry.system.tasks import in_thread

_BUILTIN_KEYS = ("ssh-ed25519", "ssh-rsa", "ecdsa-")


async def connect(
    site: SshSite, host: HostConfig, services: LoginServices, first: Service, *, silent: bool = False
) -> Connection:
    """Logs in to a site with a suitable transport. With `silent`, the login fails instead of asking a question."""

    async def log_in(connection: Connection) -> Connection:
        await connection.log_in(first)
        return connection

    prompter = Prompter(site.name, services, silent=silent)
    if site.renew_command:
        await renew_if_needed(host, site.renew_command, prompter)
    free_to_choose = site.transport is Transport.AUTO and shutil.which("ssh") is not None
    if (free_to_choose or site.transport is Transport.OPENSSH) and any(hop.control_path for hop in host.hops):
        host = await in_thread(functools.partial(without_dead_masters, host))
    reason = await in_thread(lambda: why_openssh(host)) if free_to_choose else None
    if reason or site.transport is Transport.OPENSSH:
        return await log_in(OpenSshConnection(host, prompter, reason))
    if (warning := _check_builtin_settings(host)) and not silent:
        services.emit(Notice(None, warning))
    try:
        return await log_in(BuiltinConnection(host, prompter))
    except NoCommonCipher:
        if not free_to_choose:
            raise
    return await log_in(OpenSshConnection(host, Prompter(site.name, services, silent=silent), "its encryption"))


def _check_builtin_settings(host: HostConfig) -> str | None:
    """Returns a warning about the settings that the builtin transport will not follow.

    Raises `LoginFailed` if it could then trust a key that the user has revoked.
    """
    keywords = list(dict.fromkeys(keyword for hop in host.hops for keyword in hop.beyond_builtin))
    message = f"The builtin transport cannot follow {', '.join(keywords)} in the SSH config of {host.site}."
    advice = "Install OpenSSH's client if it is missing, and set the site's transport to auto."
    if "RevokedHostKeys" in keywords:
        raise LoginFailed(host.site, message, advice, step=Step.NAME)
    return f"{message} {advice}" if keywords else None


def why_openssh(host: HostConfig) -> str | None:
    """Returns what this host needs that only OpenSSH supports, or None. This call blocks."""
    for hop in host.hops:
        if has_master(hop):
            return "a running ControlMaster"
        if reason := next(filter(None, map(needs_openssh, hop.identity_files)), None):
            return reason
        if hop.uses_keychain and any(map(is_locked, hop.identity_files)):
            return "a passphrase in the keychain"
        if hop.beyond_builtin:
            return hop.beyond_builtin[0]
        if keyword := Usable.among(hop.algorithms).unmet_keyword:
            return keyword
        kinds = (kind_of(plain_key(public_half(file) or b"")) for file in hop.identity_files)
        if other := [kind for kind in kinds if kind in hop.algorithms.user_keys and not kind.startswith(_BUILTIN_KEYS)]:
            return f"a key of the type {shown(other[0])}"
        if re.search(r"\bssh(\.exe)?\"? ", hop.proxy_command or ""):
            return "the ssh in its ProxyCommand"  # only with OpenSSH do the prompts of that inner ssh reach our dialogs
    # Many systems enable Kerberos for all hosts, so the setting matters only if the user has a ticket.
    return "Kerberos" if any(hop.kerberos for hop in host.hops) and _has_ticket() else None


def _has_ticket() -> bool:
    if sys.platform == "win32":
        return True  # tickets come with the Windows login, and no default config turns Kerberos on
    if klist := shutil.which("klist"):
        try:
            return run_briefly([klist, "-s"]).returncode == 0
        except subprocess.TimeoutExpired:
            return False
    return "KRB5CCNAME" in os.environ or Path(f"/tmp/krb5cc_{os.getuid()}").exists()
