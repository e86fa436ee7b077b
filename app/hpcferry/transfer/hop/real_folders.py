"""Days can pass between a survey and a visit, and a folder may have become a link meanwhile."""

from hpcferry.core import paths
from hpcferry.core.entries import Kind
from hpcferry.core.errors import FileError
from hpcferry.core.jobs import Request
from hpcferry.core.tasks import Shared
from hpcferry.endpoints.base import Endpoint


class RealFolders:
    """For one visit. Each folder is looked at once."""

    def __init__(self, source: Endpoint, request: Request) -> None:
        self._source = source
        self._tops = {paths.parent(path) for path in request.sources}
        self._looks: dict[bytes, Shared[None]] = {}

    async def require(self, folder: bytes) -> None:
        """Raises `FileError` if the way to `folder` now leads through a link."""
        if folder not in self._looks:
            self._looks[folder] = Shared(self._look(folder))
        await self._looks[folder].result()

    async def _look(self, folder: bytes) -> None:
        if folder in self._tops:
            real = await self._source.resolve(folder) == folder
        else:
            await self.require(paths.parent(folder))
            real = (await self._source.stat(folder)).kind is Kind.FOLDER
        if not real:
            raise FileError(
                folder, "This is no longer a folder, so what was in it is left alone.", "Retry to look anew."
            )
