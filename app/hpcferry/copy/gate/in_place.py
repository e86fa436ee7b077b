"""Writing a file under its final name, for a site that allows no rename or no delete. The user must ask for it."""

import contextlib

from hpcferry.endpoints.base import Endpoint, Writer
from hpcferry.endpoints.temporary import Draft
from hpcferry.model.errors import FileError, NameTaken
from hpcferry.model.files import paths


class InPlaceDraft(Draft):
    """With `begun`, the file under that name is known to be the part that this job has written."""

    def __init__(self, endpoint: Endpoint, target: bytes, *, begun: bool, in_order: bool) -> None:
        super().__init__(endpoint, target, "", paths.basename(target), in_order=in_order)
        self._may_exist = begun

    async def _create(self, size: int) -> Writer:
        if await self._endpoint.find(self.path):  # not every server refuses to create a file that exists
            raise NameTaken(self.path)
        writer = await self._endpoint.open_writer(self.path, size, create=True)
        self._may_exist = True
        return writer

    async def abort(self) -> None:
        if self._may_exist:
            with contextlib.suppress(FileError):
                await self._endpoint.remove(self.path)
                self._may_exist = False
