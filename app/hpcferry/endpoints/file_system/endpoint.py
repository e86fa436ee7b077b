"""The base of the endpoints that are a POSIX file system."""

from hpcferry.endpoints.base import TrialResult
from hpcferry.endpoints.file_system import trials
from hpcferry.endpoints.file_system.calls import FileSystem
from hpcferry.endpoints.file_system.drafts import Draft, InPlaceDraft
from hpcferry.endpoints.upload import Upload, UploadRules


class FileSystemEndpoint(FileSystem):
    def begin(self, target: bytes, rules: UploadRules, token: bytes | None = None) -> Upload:
        kind = InPlaceDraft if rules.in_place else Draft
        return kind(self, target, rules, token)

    async def forbidden_in(self, folder: bytes, tag: str) -> list[str]:
        return await trials.forbidden_in(self, folder, tag)

    async def try_out(self, folder: bytes, tag: str) -> TrialResult | None:
        return await trials.Trials(self, folder, tag).run()
