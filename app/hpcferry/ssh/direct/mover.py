"""The plans and commands for the mover, a small Python program that sends files in ranges (resources/mover.py)."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs.direct import Share
from hpcferry.ssh.direct.scripts import backslashed
from hpcferry.ssh.shell import Shell

PROGRAM, PLAN, LIMIT = b"mover.py", b"plan", b"limit"
_FIND_PYTHON = b"""for p in python3 /usr/libexec/platform-python; do
  p=$(command -v $p) && "$p" -I -S -c 'import sys, hmac, zlib; sys.exit(sys.version_info < (3, 6))' && break; p=
done; echo "$p"; (cd && pwd -P)"""


@dataclass(frozen=True)
class Python:
    path: bytes
    home: bytes


async def find_python(shell: Shell) -> Python | None:
    output = await shell.run(b"( %s\n)" % _FIND_PYTHON) or b""
    found = re.fullmatch(rb"(/[^\0-\x1f]+)\n(/[^\0-\x1f]*)\n", output)
    return Python(found[1], found[2]) if found else None


def command(python: Python, folder: bytes) -> bytes:
    """Returns the command without its lane, in a form that any login shell understands.

    With -I and -S, Python loads nothing from the user's own folders or environment.
    """
    return b"%s -I -S %s" % (backslashed(python.path), backslashed(folder + b"/" + PROGRAM))


@dataclass(frozen=True, slots=True)
class Name:
    """One name of a file at the destination."""

    target: bytes
    draft: bytes
    replaces: Entry | None


@dataclass(frozen=True, slots=True)
class PlannedFile:
    source: bytes
    entry: Entry
    names: Sequence[Name]  # more than one for hard links
    has_basis: bool  # the destination may have some of the data, in an old file or from an earlier round
    share: Share


def plans(
    files: Sequence[PlannedFile], lanes: int, old_suffix: bytes, *, follows_links: bool = False
) -> tuple[bytes, bytes]:
    """Returns the plan of the sender, and the plan of the receiver. Each holds only the paths of its own side."""
    settings = {"lanes": lanes, "secret": secrets.token_hex(32)}
    sender = [json.dumps(settings | {"sends": True, "follows_links": follows_links})]
    receiver = [json.dumps(settings | {"sends": False, "old_suffix": _text(old_suffix)})]
    for number, file in enumerate(files):
        entry, share = file.entry, file.share
        facts: dict[str, object] = {"number": number, "size": entry.size, "mtime": entry.mtime}
        if file.has_basis:
            facts["basis"] = True
        names = [
            (_text(name.target), _text(name.draft), name.replaces and (name.replaces.size, name.replaces.mtime))
            for name in file.names
        ]
        for place, lane in enumerate(share.lanes):
            if entry.size > share.range_size:
                facts["share"] = share.range_size, place, len(share.lanes)
            sender.append(f"{lane} {json.dumps(facts | {'path': _text(file.source)})}")
            at_destination = {"path": names[0][1], "mode": entry.mode & 0o777, "names": names}
            receiver.append(f"{lane} {json.dumps(facts | at_destination)}")
    return "\n".join([*sender, ""]).encode(), "\n".join([*receiver, ""]).encode()


def _text(path: bytes) -> str:
    return path.decode("latin-1")


def lane_script(lane: int, sender: bytes, receiver: bytes) -> bytes:
    """Joins two commands in both directions. The receiver's messages are the lane's log."""
    return b"""rm -f back-%(lane)d; mkfifo back-%(lane)d || exit
%(sender)s <back-%(lane)d | %(receiver)s >back-%(lane)d 2>>log-%(lane)d
status=$?
LC_ALL=C grep -v '^mover ' log-%(lane)d >&2
exit $status
""" % {b"lane": lane, b"sender": sender, b"receiver": receiver}
