"""Makes paths absolute at a web site, whose start folder takes the place of a home folder."""

import posixpath


def absolute_path(start_folder: bytes, path: bytes) -> bytes:
    relative = path[2:] if path == b"~" or path.startswith(b"~/") else path
    return b"/" + posixpath.normpath(posixpath.join(start_folder, relative)).lstrip(b"/")
