"""Converts the relative paths of a comparison into full paths on each side."""

from hpcferry.model.files import paths
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.request import Request


class SyncRoots:
    """Builds full paths from the paths of a comparison.

    A comparison's path is relative to the destination folder, and begins with the name of a named source's copy.
    """

    def __init__(self, request: Request) -> None:
        self._destination = request.destination.path
        self.sources = {paths.basename(request.target_of(source)): source for source in request.sources}

    def path(self, side: Side, relative: bytes) -> bytes:
        if side is Side.DESTINATION:
            return paths.join(self._destination, relative) if relative else self._destination
        name, slash, rest = relative.partition(b"/")
        return self.sources[name] + slash + rest
