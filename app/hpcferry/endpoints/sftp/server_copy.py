"""Makes an SSH site copy a file to another place on the same site."""

from collections.abc import Sequence

from hpcferry.endpoints.file_system.drafts import Draft
from hpcferry.endpoints.sftp.file import copy_data
from hpcferry.endpoints.sftp.session import Session
from hpcferry.endpoints.upload import Upload
from hpcferry.model.errors import WriteFailed
from hpcferry.model.files.segments import BLOCK, Segment
from hpcferry.ssh import batches
from hpcferry.system.tasks import all_of


class SftpServerCopy:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._has_extension = b"copy-data" in session.browsing.extensions

    async def can_copy(self) -> bool:
        return self._has_extension or await self._session.gnu_shell() is not None

    async def copy_parts(
        self, source: bytes, parts: Sequence[Segment], upload: Upload, *, trust_shell: bool
    ) -> list[bytes]:
        assert isinstance(upload, Draft)
        await upload.make_writable_file()
        await all_of(self._copy(source, upload.readable_at, part, trust_shell=trust_shell) for part in parts)
        return [b""] * len(parts)

    async def _copy(self, source: bytes, draft: bytes, part: Segment, *, trust_shell: bool) -> None:
        """Copies one part, with the shell or with the SFTP extension.

        The shell preserves holes, and the extension is quicker for small files.
        """
        prefers_shell = trust_shell and (part.size >= BLOCK or not self._has_extension)
        if prefers_shell and (shell := await self._session.gnu_shell()):
            copied = await batches.copy_range(shell, source, draft, part)
        else:
            client = min(self._session.data, key=lambda client: client.open_files)
            copied = self._has_extension and await copy_data(client, self._session.windows, source, draft, part)
        if not copied:
            raise WriteFailed(draft, "The server could not copy it.")
