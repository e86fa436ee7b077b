"""Asks a center for the quotas that apply to new files in a folder: those of the user, the group and the project.

A GPFS fileset counts as a project. Every answer may be missing, and none is trusted.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from hpcferry.model.text import shown

# It runs in the folder. Each answer follows a line with the tool, the kind of quota, and the number or name asked for.
# `quota` takes only a mount point, and without -v leaves out a quota that has not been used yet.
SCRIPT = b"""PATH=$PATH:/usr/lpp/mmfs/bin
ask() { echo; echo "==$1"; shift; $(command -v timeout >/dev/null && echo timeout 15) "$@"; }
disk=$(df -P . | tail -n 1); device=${disk%% *}; mount=/${disk#*% /}
user=$(id -un); group=$(id -g)
[ ! -g . ] || group=$(ls -ldn . | awk '{ print $4 }')
project=$({ lfs project -d . || lsattr -pd .; } | awk '$1 > 0 && $2 ~ /P/ { print $1; exit }')
fileset=$(mmlsattr -L . | sed -n 's/^fileset name: *//p')
if [ "$fileset" ]; then
  ask "gpfs user $fileset" mmlsquota -Y -u "$user" "${device#/dev/}"
  ask "gpfs group $group" mmlsquota -Y -g "$group" "${device#/dev/}"
  ask "gpfs project $fileset" mmlsquota -Y -j "$fileset" "${device#/dev/}"
else
  ask "lustre user $user" lfs quota -u "$user" .
  ask "lustre group $group" lfs quota -g "$group" .
  [ -z "$project" ] || ask "lustre project $project" lfs quota -p "$project" .
  ask "plain user $user" quota -v -w -p -u -f "$mount"
  ask "plain group $group" quota -v -w -p -g -f "$mount"
  [ -z "$project" ] || ask "plain project $project" quota -v -w -p -P --filesystem="$mount" "$project"
fi"""

_HEADING = re.compile(rb"^==(gpfs|lustre|plain) (user|group|project) ([^\n]{1,300})\n", re.MULTILINE)
# Matches usage, soft limit, hard limit and grace time, first in KiB and then in files.
_ROW = re.compile(rb" ".join([rb"(\d{1,20})\*? (\d{1,20}) (\d{1,20}) \S+"] * 2))
_GPFS_COLUMNS = (b"Usage", b"InDoubt", b"Quota", b"Limit")
_UNLIMITED_FROM = 1 << 62  # a value this large means that there is no limit


@dataclass(frozen=True)
class Quota:
    """What is left of the tightest limits. None means that no limit was found."""

    bytes_left: int | None = None
    files_left: int | None = None
    shared_by: str = ""  # the group or project whose limit this is; other folders on the disk may have another
    is_complete: bool = False  # every quota that may apply has been seen
    bytes_limit: int | None = field(default=None, compare=False)  # the limit of which `bytes_left` is left


@dataclass(frozen=True)
class _Answer:
    tool: bytes
    kind: bytes
    name: bytes
    text: bytes


def quota_in(output: bytes) -> Quota:
    """Reads the output of `SCRIPT`."""
    parts = _HEADING.split(output)[1:]
    answers = [_Answer(*parts[at : at + 4]) for at in range(0, len(parts), 4)]
    for tool in (b"gpfs", b"lustre", b"plain"):
        asked = [answer for answer in answers if answer.tool == tool]
        read = [_gpfs_quotas(answer, asked[0].name) if tool == b"gpfs" else _table_quotas(answer) for answer in asked]
        found = [list(quotas) for quotas in read]
        if any(found):
            return _tightest([quota for quotas in found for quota in quotas], is_complete=all(found))
    return Quota()


def _tightest(quotas: Sequence[Quota], *, is_complete: bool) -> Quota:
    on_bytes = [(quota.bytes_left, quota.shared_by) for quota in quotas if quota.bytes_left is not None]
    on_files = [(quota.files_left, quota.shared_by) for quota in quotas if quota.files_left is not None]
    bytes_left, bytes_shared_by = min(on_bytes) if on_bytes else (None, "")
    files_left, files_shared_by = min(on_files) if on_files else (None, "")
    limit = next((quota.bytes_limit for quota in quotas if quota.bytes_left == bytes_left), None)
    return Quota(bytes_left, files_left, bytes_shared_by if on_bytes else files_shared_by, is_complete, limit)


def _table_quotas(answer: _Answer) -> Iterator[Quota]:
    """Reads the output of `lfs quota` or `quota -p`."""
    text = answer.text
    if (answer.tool, answer.kind) == (b"plain", b"group"):  # it lists all groups of the user
        text = text.partition(b"(gid %s)" % answer.name)[2].partition(b"Disk quotas")[0]
    endings = (b" ".join(line.split()[-8:]) for line in text.splitlines())
    rows = list(filter(None, map(_ROW.fullmatch, endings)))
    if len(rows) == 1:  # a center's own `quota` script may list all file systems, whatever it is asked
        shared_by = "" if answer.kind == b"user" else shown(answer.kind + b" " + answer.name)
        yield _quota_from(list(map(int, rows[0].groups())), shared_by)


def _gpfs_quotas(answer: _Answer, fileset: bytes) -> Iterator[Quota]:
    """Reads the output of `mmlsquota -Y`. A user or a group may have one row for each fileset."""
    columns: list[bytes] = []
    for fields in (line.split(b":") for line in answer.text.splitlines() if line.startswith(b"mmlsquota:")):
        if fields[2:3] == [b"HEADER"]:
            columns = [name.lower() for name in fields]
            continue
        row = dict(zip(columns, fields, strict=False))
        its_fileset = fileset if answer.kind == b"project" else unquote_to_bytes(row.get(b"filesetname", b""))
        values = [row.get((unit + name).lower(), b"") for unit in (b"block", b"files") for name in _GPFS_COLUMNS]
        if its_fileset in (b"", fileset) and all(re.fullmatch(rb"-?\d{1,20}", value) for value in values):
            kib, doubtful_kib, soft, hard, files, doubtful_files, soft_files, hard_files = map(int, values)
            names = [b"group " + answer.name if answer.kind == b"group" else b"", its_fileset]
            numbers = [kib + doubtful_kib, soft, hard, files + doubtful_files, soft_files, hard_files]
            yield _quota_from(numbers, shown(b" ".join(filter(None, names))))


def _quota_from(numbers: Sequence[int], shared_by: str) -> Quota:
    kib, soft, hard, files, soft_files, hard_files = numbers
    left = _left(kib * 1024, soft * 1024, hard * 1024)
    limit = None if left is None else left + kib * 1024
    return Quota(left, _left(files, soft_files, hard_files), shared_by, bytes_limit=limit)


def _left(used: int, soft: int, hard: int) -> int | None:
    limit = min((limit for limit in (soft, hard) if 0 < limit < _UNLIMITED_FROM), default=None)
    return None if limit is None or abs(used) >= _UNLIMITED_FROM else limit - used
