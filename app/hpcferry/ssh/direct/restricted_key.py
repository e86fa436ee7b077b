"""The line in authorized_keys that lets a key do one thing: run rrsync in one folder, in one direction."""

import contextlib
import datetime
import re
from dataclasses import dataclass

from hpcferry.ssh.direct.scripts import backslashed
from hpcferry.ssh.shell import Shell, quote

LIFETIME = datetime.timedelta(hours=2)  # longer than the hour that is skipped when daylight saving time begins
# Anyone who can write one of these files can run commands, and some of the files hold secrets.
START_UP_FILES = (
    b".ssh",
    b".profile",
    b".bashrc",
    b".bash_profile",
    b".bash_login",
    b".bash_logout",
    b".kshrc",
    b".k5login",
    b".zshenv",
    b".zshrc",
    b".zprofile",
    b".zlogin",
    b".cshrc",
    b".tcshrc",
    b".login",
    b".pam_environment",
)
RUN_AT_LOGIN = (*START_UP_FILES, b"bin", b".local/bin", b".config")  # below the home folder


@dataclass(frozen=True)
class Rrsync:
    path: bytes
    local_time: datetime.datetime  # sshd reads an expiry as local time, and accepts a time zone only since 9.1


async def find_rrsync(shell: Shell) -> Rrsync | None:
    """Finds an rrsync that lets several rsync processes write at the same time, which needs version 3.2.4."""
    script = b'p=$(command -v rrsync) && "$p" -help | grep -q -e -no-lock && (unset TZ; date "+%Y%m%d%H%M $p")'
    if found := re.fullmatch(rb"(\d{12}) (/[^\n]+)\n", await shell.run(script) or b""):
        with contextlib.suppress(ValueError):
            return Rrsync(found[2], datetime.datetime.strptime(found[1].decode(), "%Y%m%d%H%M"))
    return None


def line_for(public_key: bytes, rrsync: Rrsync, folder: bytes, *, writes: bool) -> bytes:
    direction = b"-wo -munge -no-del -no-lock" if writes else b"-ro"
    command = b" ".join((backslashed(rrsync.path), direction, backslashed(folder))).replace(b'"', b'\\"')
    expiry = (rrsync.local_time + LIFETIME).strftime("%Y%m%d%H%M").encode()
    return b'restrict,expiry-time="%s",command="%s" %s hpcferry-single-purpose\n' % (expiry, command, public_key)


async def append(shell: Shell, file: bytes, text: bytes) -> bool:
    """Appends text to a file. This uses the shell, because only `>>` is safe while another program writes too."""
    folder = quote(file.rpartition(b"/")[0])
    script = b"(umask 077; mkdir -p %s && printf %%s %s >>%s && echo added)" % (folder, quote(text), quote(file))
    return await shell.run(script) == b"added\n"


def without(content: bytes, added: bytes) -> bytes:
    """Returns the file's content without the key line that was added.

    `added` begins with a line break if the file did not end with one. That line break is removed too, unless other
    lines follow.
    """
    if content.endswith(added):
        return content.removesuffix(added)
    key = added.split()[-2]
    return b"".join(line for line in content.splitlines(keepends=True) if key not in line)
