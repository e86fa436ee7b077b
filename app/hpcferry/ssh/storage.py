"""Asking a center's shell about its storage. Every answer may be missing, and none is trusted."""

import contextlib
import re
import time
from dataclasses import dataclass

from hpcferry.model.text import shown_lines
from hpcferry.ssh.shell import Shell, quote

# Matches usage, soft limit, hard limit and grace time, first for space and then for files.
_QUOTA = re.compile(rb" ".join([rb"(\d{1,20})\*? (\d{1,20}) (\d{1,20}) \S+"] * 2))
_INODES = re.compile(rb"\s(\d{1,20})\s+\S+\s+(\d{1,20})\s+\S+\s+(/.*)")
_UNLIMITED_FROM = 1 << 62  # a value this large means that there is no limit
_TIMEOUT_PREFIX = b"$(command -v timeout >/dev/null && echo timeout 30)"


@dataclass(frozen=True)
class Workspace:
    name: bytes
    path: bytes
    expires: float | None


@dataclass(frozen=True)
class Disk:
    mount: bytes
    free_files: int | None
    quota: tuple[int | None, int | None] | None  # bytes and files that are left


async def _run_in_login_shell(shell: Shell, command: bytes) -> bytes:
    """Runs a command in a login shell, because centers set their variables and paths only there.

    The command is passed on standard input, because tcsh accepts -l only as its single option.
    """
    return (
        await shell.run(b"printf '%%s\\n' %s | %s \"${SHELL:-sh}\" -l 2>&1" % (quote(command), _TIMEOUT_PREFIX)) or b""
    )


async def survey_account(shell: Shell) -> tuple[dict[str, bytes], list[Workspace], bool]:
    """Returns the account's environment variables, its workspaces, and whether it can allocate workspaces."""
    output = await _run_in_login_shell(shell, b"echo; env; echo ==workspaces; ws_list; which ws_allocate")
    before, _, after = output.partition(b"\n==workspaces\n")
    variables = {
        name.decode(): value for name, value in re.findall(rb"^([A-Za-z_][A-Za-z0-9_]*)=(.+)$", before, re.MULTILINE)
    }
    return variables, workspaces_in(after), bool(re.search(rb"^/\S*/ws_allocate$", after, re.MULTILINE))


async def expand_folder(shell: Shell, word: bytes) -> bytes | None:
    """Returns the absolute path that a `$VARIABLE` or `~user` stands for. `word` must contain no other shell syntax."""
    assert re.fullmatch(rb"\$\{?\w+\}?|~\w[\w.-]*", word)
    quoted = word if word.startswith(b"~") else b'"%s"' % word
    found = re.search(
        rb"^==means (/[^\0\n]*)$", await _run_in_login_shell(shell, b"echo; echo ==means " + quoted), re.MULTILINE
    )
    return found[1] if found else None


def workspaces_in(listing: bytes) -> list[Workspace]:
    found = []
    for block in re.split(rb"^[Ii]d: *", listing, flags=re.MULTILINE)[1:]:
        lines = (line.partition(b": ") for line in block.split(b"\n")[1:])
        facts = {name.strip(): value.strip() for name, _, value in lines}
        expires = None
        with contextlib.suppress(ValueError, KeyError, OverflowError):
            expires = time.mktime(time.strptime(facts[b"expiration date"].decode(), "%a %b %d %H:%M:%S %Y"))
        if facts.get(b"workspace directory", b"").startswith(b"/"):
            found.append(Workspace(block.partition(b"\n")[0].strip(), facts[b"workspace directory"], expires))
    return found


async def allocate(shell: Shell, name: str, days: int, filesystem: str) -> str:
    """Allocates a workspace, and returns the output of `ws_allocate`. The names must contain no shell syntax."""
    assert all(re.fullmatch(r"\w[\w.-]*", word, re.ASCII) for word in (name, filesystem or "x"))
    option = f"-F {filesystem} " if filesystem else ""
    return shown_lines((await _run_in_login_shell(shell, f"ws_allocate {option}{name} {days}".encode()))[-400:])


async def disk_of(shell: Shell, folder: bytes) -> Disk | None:
    script = b"""cd %s && { df -Pi . | tail -n 1; echo ==quota
        %s lfs quota -q -u "$(id -un)" . || %s quota -w -p -f . ; }""" % (
        quote(folder),
        _TIMEOUT_PREFIX,
        _TIMEOUT_PREFIX,
    )
    inodes, _, quota = (await shell.run(b"( %s )" % script) or b"").partition(b"==quota\n")
    if not (found := _INODES.search(inodes)):
        return None
    return Disk(found[3], _left(int(found[2]), 0) if int(found[1]) else None, quota_in(quota))


def quota_in(output: bytes) -> tuple[int | None, int | None] | None:
    """Returns the bytes and files that are left, according to the output of `lfs quota` or `quota -p`.

    In both outputs, a line ends with usage, soft limit, hard limit and grace time, first in KiB and then in files.
    """
    endings = (b" ".join(line.split()[-8:]) for line in output.splitlines())
    if not (found := next(filter(None, map(_QUOTA.fullmatch, endings)), None)):
        return None
    used, soft, hard, files, soft_files, hard_files = map(int, found.groups())
    kib_limit = soft or hard
    file_limit = soft_files or hard_files
    if not (kib_limit or file_limit):
        return None  # the group or the project may still have a limit
    bytes_left = _left(kib_limit * 1024, used * 1024) if kib_limit else None
    files_left = _left(file_limit, files) if file_limit else None
    return bytes_left, files_left


def _left(limit: int, used: int) -> int | None:
    return limit - used if max(limit, used) < _UNLIMITED_FROM else None


async def pack(shell: Shell, folder: bytes, archive: bytes) -> str | None:
    """Makes a private tar archive, and compares it with the folder. Returns what went wrong."""
    parent, _, name = folder.rpartition(b"/")
    script = (
        b"""(umask 077; mkdir -p %s && cd %s && tar -cf %s %s && tar -df %s && echo packed) 2>&1 | tail -c 400"""
        % (
            quote(archive.rpartition(b"/")[0]),
            quote(parent or b"/"),
            quote(archive),
            quote(b"./" + name),
            quote(archive),
        )
    )
    output = await shell.run(script) or b"The shell is gone."
    return None if output.splitlines()[-1:] == [b"packed"] else shown_lines(output)


async def is_folder(shell: Shell, path: bytes) -> bool:
    return await shell.run(b"test -d %s && echo yes" % quote(path)) == b"yes\n"
