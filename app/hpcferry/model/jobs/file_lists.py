"""Lists of paths below a source folder, as users write them."""

from collections.abc import Iterable

from hpcferry.model.errors import BadInput
from hpcferry.model.files import paths
from hpcferry.model.text import shown

LARGEST_LIST = 32 << 20
MOST_PATHS = 200_000
_TOO_LONG_ADVICE = "Split it, list folders instead of their files, or use an include pattern."


def paths_in_list(data: bytes, title: str, source: bytes) -> tuple[bytes, ...]:
    """Returns the paths in a list, relative to the folder `source`. Messages call the list `title`.

    The list has one path a line. Paths that end in zero bytes, as `find -print0` writes them, are taken exactly.
    """
    if len(data) > LARGEST_LIST:
        raise BadInput(f"{title} is larger than {LARGEST_LIST >> 20} MiB.", _TOO_LONG_ADVICE)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        try:
            data = data.decode("utf-16").encode()
        except UnicodeError:
            raise BadInput(f"{title} is damaged, or is not a text file.", "Save it as UTF-8.") from None
    data = data.removeprefix(b"\xef\xbb\xbf")
    if data.endswith(b"\0"):
        return checked_paths(data.split(b"\0"), title, source)
    if b"\0" in data:
        raise BadInput(f"{title} is not a text file.", "Save it as UTF-8, with one path on each line.")
    return checked_paths(map(_path_on, data.splitlines()), title, source)


def _path_on(line: bytes) -> bytes:
    text = line.decode("utf-8", "surrogateescape").strip()
    if text.startswith("#"):
        return b""
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]
    return text.encode("utf-8", "surrogateescape")


def checked_paths(lines: Iterable[bytes], title: str, source: bytes) -> tuple[bytes, ...]:
    """Returns each path once, in its shortest form. An absolute path must lie below `source`."""
    found: dict[bytes, None] = {}
    top = source.rstrip(b"/") + b"/"
    for number, line in enumerate(lines, 1):
        if not line:
            continue
        is_absolute = line.startswith((b"/", b"~/")) or line[1:3] == b":/"
        below = (line + b"/").removeprefix(top) if is_absolute else line
        names = [name for name in below.split(b"/") if name not in (b"", b".")]
        if b".." in names or (is_absolute and not (line + b"/").startswith(top)):
            raise BadInput(
                f"{title}, line {number}: “{shown(line[:200])}” is not inside {shown(source)}.",
                "Write each path relative to that folder, as in out/a.nc.",
            )
        if not names:
            raise BadInput(
                f"{title}, line {number}: “{shown(line[:200])}” is the whole source folder.",
                "Remove that line. To have find list only files, give it -type f.",
            )
        found[b"/".join(names)] = None
        if len(found) > MOST_PATHS:
            raise BadInput(f"{title} has more than {MOST_PATHS:,} paths.", _TOO_LONG_ADVICE)
    if not found:
        raise BadInput(f"{title} names no files, so nothing was done.", "Write one path on each line.")
    return tuple(found)


def below_one_folder(sources: Iterable[bytes]) -> tuple[bytes, tuple[bytes, ...]]:
    """Returns the deepest folder that holds all the absolute paths, and the paths relative to it."""
    first, *others = sources
    shared = set(paths.lineage(paths.parent(first))).intersection(
        *(paths.lineage(paths.parent(path)) for path in others)
    )
    folder = max(shared, key=len, default=b"")
    return folder, tuple(path[len(folder) :].lstrip(b"/") for path in (first, *others))
