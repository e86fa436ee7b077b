"""The files of a job as CSV that is safe to open in a spreadsheet."""

import base64
import csv
import datetime
import io
import re
from collections.abc import Iterable

from hpcferry.model.jobs.job_files import JobFile
from hpcferry.model.text import shown

_COLUMNS = [
    "state",
    "path",
    "kind",
    "size",
    "step",
    "bytes_done",
    "reason",
    "checked",
    "checked_at",
    "source_deleted",
    "path_base64",
]
# Where the list separator is the semicolon, as in German, a spreadsheet begins a cell at each one, also inside quotes.
_START_OF_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def csv_header() -> bytes:
    """Returns the first line. Without the byte order mark, Excel does not read the file as UTF-8."""
    return _lines([_COLUMNS]).encode("utf-8-sig")


def csv_lines(files: Iterable[JobFile]) -> bytes:
    return _lines(map(_cells, files)).encode()


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _as_text(value: bytes | str) -> str:
    """Returns the value on one line, with an apostrophe wherever a spreadsheet would see the start of a formula."""
    return _START_OF_FORMULA.sub(r"\1'", shown(value))


def _cells(file: JobFile) -> list[object]:
    path = _as_text(file.path)
    return [
        file.state.value,
        path,
        file.kind and file.kind.value,
        file.size,
        file.step and file.step.value,
        file.bytes_done if file.step else None,
        _as_text(file.reason),
        file.checked,
        file.checked_at and datetime.datetime.fromtimestamp(file.checked_at, datetime.UTC).isoformat(),
        "yes" if file.source_deleted else "no",
        "" if path.encode() == file.path else _as_text(base64.b64encode(file.path)),
    ]
