"""The command line that gives the user a shell in a folder at a site."""

import re
import shutil

from hpcferry.model.errors import Refused
from hpcferry.model.files.locations import SiteName
from hpcferry.ssh.config import HostConfig


def shell_in_folder(host: HostConfig, folder: bytes, *, has_own_jumps: bool) -> list[str]:
    """Returns an `ssh` command line. With `has_own_jumps`, the jump hosts are the site's and not the SSH config's."""
    if not (ssh := shutil.which("ssh")):
        raise Refused(f"A terminal at {host.site} needs the program ssh.", "Install OpenSSH's client.")
    command = [ssh, "-t", "-l", host.user, "-p", str(host.port), "-o", "RemoteCommand=none"]
    command += ["-o", f"StrictHostKeyChecking={'yes' if host.refuses_new_hosts else 'ask'}"]
    if host.config:
        command += ["-F", str(host.config)]
    if host.own_key:
        command += ["-i", str(host.own_key)]
    if has_own_jumps and host.jump:
        command += ["-J", ",".join(str(SiteName(hop.alias, hop.user, hop.port)) for hop in host.jump.hops)]
    return [*command, "--", host.alias, _change_folder_and_start_shell(folder)]


def _change_folder_and_start_shell(folder: bytes) -> str:
    """Login shells differ in their rules for quoting, so every unusual byte of the path is written in octal."""
    escaped = re.sub(rb"[^A-Za-z0-9/._-]", lambda found: b"\\%03o" % found[0][0], folder).decode()
    return f"""exec sh -c 'cd "$(printf "{escaped}/.")"; exec "${{SHELL:-sh}}" -l'"""
