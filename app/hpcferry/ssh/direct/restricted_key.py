"""The line in authorized_keys that lets a key do one thing: run the mover, or rrsync in one folder."""

import contextlib
import datetime
import re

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


async def find_rrsync(shell: Shell) -> bytes | None:
    """Finds an rrsync that lets several rsync processes write at the same time, which needs version 3.2.4."""
    script = b'p=$(command -v rrsync) && "$p" -help | grep -q -e -no-lock && echo "$p"'
    found = re.fullmatch(rb"(/[^\n]+)\n", await shell.run(script) or b"")
    return found[1] if found else None


def rrsync_command(rrsync: bytes, folder: bytes, *, writes: bool) -> bytes:
    direction = b"-wo -munge -no-del -no-lock" if writes else b"-ro"
    return b" ".join((backslashed(rrsync), direction, backslashed(folder)))


async def local_time(shell: Shell) -> datetime.datetime | None:
    """sshd reads an expiry as local time, and accepts a time zone only since 9.1."""
    with contextlib.suppress(ValueError):
        output = await shell.run(b"(unset TZ; date +%Y%m%d%H%M)") or b""
        return datetime.datetime.strptime(output.decode().strip(), "%Y%m%d%H%M")
    return None


def line_for(public_key: bytes, command: bytes, now: datetime.datetime) -> bytes:
    expiry = (now + LIFETIME).strftime("%Y%m%d%H%M").encode()
    options = b'restrict,expiry-time="%s",command="%s"' % (expiry, command.replace(b'"', b'\\"'))
    return b"%s %s hpcferry-single-purpose\n" % (options, public_key)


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
