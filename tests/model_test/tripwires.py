"""Points inside a running job at which the model can act: calls, changes to the journal, and a hop's visits."""

import asyncio
import functools
import inspect

from hpcferry.endpoints.local.endpoint import LocalEndpoint
from hpcferry.endpoints.s3.api import Api
from hpcferry.endpoints.s3.endpoint import S3Endpoint
from hpcferry.endpoints.s3.upload import ObjectUpload
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.sftp.file import SftpFile
from hpcferry.endpoints.web.client import HttpClient
from hpcferry.journal.database import Database
from hpcferry.routes.hop.side_finder import SideFinder
from hpcferry.ssh.presigned.commands import CurlFolder
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import SharedTask
from tests.rig.memory_site import MemoryEndpoint, MemoryUpload, Store


class Killed(Exception):
    """The program is dead, so this call never reaches a disk or a server."""


class Watcher:
    """Hears of each point, on the engine's thread. This one does nothing."""

    async def before_call(self, *, is_local):
        """A disk or a server is about to be asked something."""

    def before_journal_change(self):
        pass

    async def before_visit(self, sides):
        """A hop is about to go to one of these sides. It has no call under way."""

    def before_writing(self, path, size):
        """A temporary file is about to be opened for a file of this size."""

    def before_center_writes(self):
        """A center is about to get presigned URLs."""

    def before_reading(self, path):
        """May return a function, which is called when the product has read the file."""


class Tripwires:
    def __init__(self, patch):
        self.watcher = Watcher()
        self.is_dead = False
        self._patch = patch
        self._wrap(LocalEndpoint, "call", self._call)
        for kind in (SftpEndpoint, SftpFile, Shell):
            for name, method in list(vars(kind).items()):
                if inspect.iscoroutinefunction(method) and not name.startswith("_"):
                    self._wrap(kind, name, self._call)
        for kind in (LocalEndpoint, SftpEndpoint):
            self._wrap(kind, "open_writer", self._open_writer)
            self._wrap(kind, "open_reader", self._open_reader)
        self._wrap(Store, "request", self._call)
        self._wrap(MemoryEndpoint, "open_reader", self._open_reader)
        self._wrap(MemoryUpload, "sending", self._sending)
        self._wrap(Api, "call", self._call)
        self._wrap(HttpClient, "send_once", _never_cut_off)
        self._wrap(S3Endpoint, "open_reader", self._open_reader)
        self._wrap(ObjectUpload, "start", self._start_upload)
        self._wrap(CurlFolder, "publish_batches", self._hand_out_urls)
        self._wrap(SideFinder, "answering", self._visit)
        self._wrap(Database, "later", self._journal_change)

    def _wrap(self, kind, name, wrapper):
        real = getattr(kind, name)

        @functools.wraps(real)
        def method(*arguments, **options):
            return wrapper(real, *arguments, **options)

        self._patch.setattr(kind, name, method)

    async def _call(self, real, owner, *arguments, **options):
        if not self.is_dead:
            await self.watcher.before_call(is_local=isinstance(owner, LocalEndpoint | Store | Api))
        if self.is_dead:
            raise Killed
        return await real(owner, *arguments, **options)

    async def _open_writer(self, real, endpoint, path, size, **options):
        if not self.is_dead:
            self.watcher.before_writing(path, size)
        return await real(endpoint, path, size, **options)

    def _sending(self, real, upload, parts):
        if not self.is_dead:
            self.watcher.before_writing(upload.target, upload.metadata.size)
        return real(upload, parts)

    def _start_upload(self, real, upload, metadata, sent):
        if not self.is_dead:
            self.watcher.before_writing(upload._target, metadata.size)
        return real(upload, metadata, sent)

    def _hand_out_urls(self, real, folder):
        if not self.is_dead:
            self.watcher.before_center_writes()
        return real(folder)

    async def _open_reader(self, real, endpoint, path, *arguments):
        reader = await real(endpoint, path, *arguments)
        if afterwards := self.watcher.before_reading(path):
            real_release = reader.release

            def release():
                afterwards()
                real_release()

            reader.release = release
        return reader

    async def _visit(self, real, finder, sides):
        if not self.is_dead:
            await self.watcher.before_visit(sides)
        return await real(finder, sides)

    def _journal_change(self, real, database, *arguments):
        if not self.is_dead:
            self.watcher.before_journal_change()
        return real(database, *arguments)


async def _never_cut_off(real, *arguments, **options):
    """A cancelled request is still carried out, but before the job stops. So the model then finds the disk at rest."""
    request = SharedTask(real(*arguments, **options))
    try:
        return await request.result()
    finally:
        await asyncio.wait([request.task])
