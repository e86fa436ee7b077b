"""Asking a center's shell about its storage. Every answer may be missing, and none is trusted."""

import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from hpcferry.model.text import shown_lines
from hpcferry.model.units.durations import DAY
from hpcferry.ssh import quotas
from hpcferry.ssh.shell import Shell, quote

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
    quota: quotas.Quota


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
        if facts.get(b"workspace directory", b"").startswith(b"/"):
            found.append(Workspace(block.partition(b"\n")[0].strip(), facts[b"workspace directory"], _expiry(facts)))
    return found


def _expiry(facts: Mapping[bytes, bytes]) -> float | None:
    """Returns when a workspace expires. Version 1 of hpc-workspace prints a "date", and version 2 a "time"."""
    from email.utils import parsedate  # slow to import

    printed = facts.get(b"expiration date") or facts.get(b"expiration time", b"")
    with contextlib.suppress(ValueError, OverflowError):
        # Unlike `strptime`, this reads English month names whatever this computer's language is.
        if date := parsedate(printed[:100].decode()):
            return time.mktime(date)
    left = re.fullmatch(rb"(\d{1,5}) days?,? (\d{1,2}) hours?", facts.get(b"remaining time", b""))
    return time.time() + int(left[1]) * DAY + int(left[2]) * 3600 if left else None


async def allocate(shell: Shell, name: str, days: int, filesystem: str) -> str:
    """Allocates a workspace, and returns the output of `ws_allocate`. The names must contain no shell syntax."""
    assert all(re.fullmatch(r"\w[\w.-]*", word, re.ASCII) for word in (name, filesystem or "x"))
    option = f"-F {filesystem} " if filesystem else ""
    return shown_lines((await _run_in_login_shell(shell, f"ws_allocate {option}{name} {days}".encode()))[-400:])


async def disk_of(shell: Shell, folder: bytes) -> Disk | None:
    script = b"( cd %s || exit; df -Pi . | tail -n 1; echo ==quota\n%s )" % (quote(folder), quotas.SCRIPT)
    inodes, _, answers = (await shell.run(script) or b"").partition(b"==quota\n")
    if not (found := _INODES.search(inodes)):
        return None
    has_limit = int(found[1]) and int(found[2]) < _UNLIMITED_FROM
    return Disk(found[3], int(found[2]) if has_limit else None, quotas.quota_in(answers))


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
