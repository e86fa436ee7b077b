"""The work folder at the center, and the single requests that this computer has the center make from there."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeVar

from hpcferry.endpoints.presigned import SignedRequest
from hpcferry.endpoints.temporary import discard, temporary_name
from hpcferry.endpoints.upload import Metadata, UploadRules
from hpcferry.model.errors import FileError, Mismatch, MustPause, OutOfSpace, SourceChanged
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.manners import Manners
from hpcferry.model.files.segments import Digests, Segment
from hpcferry.routes.presigned.pair import CenterAndStore
from hpcferry.routes.presigned.parts_log import PartsLog
from hpcferry.routes.rounds.record import Round
from hpcferry.routes.rounds.starter import Unsuitable, work_folder_name
from hpcferry.ssh.direct.starter import InstalledTools, installed_tools
from hpcferry.ssh.presigned import scripts
from hpcferry.ssh.presigned.commands import TRIAL_DATA, CurlFolder, CurlTools, Reply, curl_tools
from hpcferry.ssh.presigned.reports import Problem
from hpcferry.ssh.presigned.scripts import CurlRequest
from hpcferry.system.tasks import both, in_batches

T = TypeVar("T")

_SINGLE_REQUEST_SECONDS = 600
_TRIES = 5
_WORTH_A_RETRY = (408, 425, 429, 500, 502, 503, 504, 509)


def for_curl(request: SignedRequest) -> CurlRequest:
    return CurlRequest(request.url, request.headers)


class Workplace:
    """Makes the work folder when it is first needed. Every method may raise `ShellGone`."""

    def __init__(
        self, pair: CenterAndStore, folder: CurlFolder, tools: tuple[InstalledTools, CurlTools], log: PartsLog, tag: str
    ) -> None:
        self.pair = pair
        self.folder = folder
        self.programs = tools[0].programs
        self._tools = tools[1]
        self._log = log
        self._tag = tag
        self._has_ca_file = False
        self._turn = asyncio.Lock()

    @staticmethod
    async def at(pair: CenterAndStore, log: PartsLog, tag: str) -> "Workplace":
        """Checks that the center has what is needed, and creates nothing. Raises `Unsuitable`."""
        center = pair.center
        if not (center.ssh and (shell := await center.ssh.shell())):
            raise Unsuitable(f"{center.label} has no shell to start a transfer from.")
        tools = await both(installed_tools(shell), curl_tools(shell))
        if not (tools[0].programs >= {"curl", "awk"} and tools[0].home.startswith(b"/")):
            raise Unsuitable(f"{center.label} lacks curl, awk or a home folder.")
        folder = CurlFolder(shell, paths.join(tools[0].home, work_folder_name(tag)), b"")
        return Workplace(pair, folder, tools, log, tag)

    async def open(self, record: Round) -> None:
        """Makes the folder with its scripts, unless `record` says that it is there. Raises `Unsuitable`."""
        if record.folder:
            return
        center = self.pair.center.label
        record.folder, record.read = self.folder.path.decode("latin-1"), []
        await self._log.save(record)
        await self.folder.remove()
        if not await self.folder.make():
            raise Unsuitable(f"No folder can be made in your home folder at {center}.")
        tools, certificates = self._tools, await self.pair.presigning.certificates()
        self._has_ca_file = bool(certificates)
        settings = scripts.settings_file(tools.sha256, tools.md5, shares_curl=tools.can_share_curl)
        contents = {b"requests": scripts.REQUESTS, b"settings": settings, b"options": self.options()}
        await self.write(contents | ({b"ca.pem": certificates} if certificates else {}))
        if not await self.folder.has_scripts():
            raise Unsuitable(f"The shell at {center} does not see the same files as SFTP does.")

    async def close(self, record: Round) -> None:
        if record.folder:
            await self.folder.remove()
            record.folder = ""
            await self._log.save(record)

    def options(self, bytes_per_second: int = 0) -> bytes:
        return scripts.options_file(has_ca_file=self._has_ca_file, bytes_per_second=bytes_per_second)

    async def write(self, contents: Mapping[bytes, bytes], *, may_exist: bool = False) -> None:
        """Writes files that only the user can read."""
        center = self.pair.center

        async def write_one(name: bytes) -> None:
            path = paths.join(self.folder.path, name)
            if may_exist:
                await discard(center, path)
            await center.write_small(path, contents[name])

        try:
            await in_batches(write_one, list(contents), 64)
        except FileError as error:
            raise Unsuitable(f"{center.label} cannot store the transfer's lists of files. {error.message}") from error

    async def require_contact(self, path: bytes) -> None:
        """Raises `Unsuitable` if the center cannot reach the store. The center gets no presigned URL for this."""
        if problem := await self.folder.contact(for_curl(self.pair.presigning.plain_request(path))):
            raise Unsuitable(self.pair.why_unreachable(problem))

    async def checks_digests(self, folder: bytes, *, in_parts: bool) -> bool:
        """Has the center upload a few bytes with a right and a wrong digest. Returns whether the store told them apart.

        Raises `Unsuitable` if the store does not take the right upload.
        """
        pair, probe = self.pair, paths.join(folder, temporary_name(self._tag, b"probe"))
        upload = pair.presigning.upload(probe, probe, UploadRules(self._tag, Manners()))
        try:
            await upload.begin(Metadata(len(TRIAL_DATA), 0o600, None), in_parts=in_parts, is_checked=True)
            trial = functools.partial(self.folder.try_upload, for_curl(upload.request(1, _SINGLE_REQUEST_SECONDS)))
            if problem := await _patiently(functools.partial(trial, damaged=False), lambda problem: problem):
                error = pair.error_for(problem, probe)
                raise error if isinstance(error, OutOfSpace) else Unsuitable(error.reason)
            refusal = await _patiently(functools.partial(trial, damaged=True), lambda problem: problem)
        finally:
            await upload.abort()
        if not (refusal and refusal.http_status):
            return False
        return isinstance(pair.presigning.error_for(refusal.http_status, refusal.code, probe), Mismatch)

    async def digests_of(self, record: Round, path: bytes, entry: Entry, parts: Iterable[Segment]) -> Digests:
        """Has the center read one version of a file from the store, and returns the digests of its parts."""
        found: Digests = {}
        for part in parts:
            async with self._turn:  # a URL is signed only when it can be used at once
                try:
                    await self.open(record)
                except Unsuitable as problem:
                    raise MustPause(
                        problem.reason, "Resume when that is fixed, or resume with --route stream."
                    ) from None
                request = for_curl(self.pair.presigning.download(path, entry.version, _SINGLE_REQUEST_SECONDS))
                reading = functools.partial(self.folder.digest, request, part, entry.size)
                reply: Reply = await _patiently(reading, lambda reply: reply.problem)
            if reply.problem:
                raise self.pair.error_for(reply.problem, path)
            if reply.version != entry.version:
                raise SourceChanged(path)
            found[part] = reply.sha256
        return found


async def _patiently(ask: Callable[[], Awaitable[T]], problem_in: Callable[[T], Problem | None]) -> T:
    """Repeats a request while the store is busy."""
    for number in range(_TRIES - 1):
        answer = await ask()
        if not ((problem := problem_in(answer)) and problem.http_status in _WORTH_A_RETRY):
            return answer
        await asyncio.sleep(scripts.FIRST_PAUSE_SECONDS * 2**number)
    return await ask()
