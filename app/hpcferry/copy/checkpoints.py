"""Records in the journal which parts of a file have been sent, so that a copy can resume inside the file."""

from collections.abc import Callable, Collection

from hpcferry.copy.items import Item
from hpcferry.journal.job_log import DraftRecord, JobLog
from hpcferry.model.files.entries import Entry
from hpcferry.model.files.segments import Digests, Segment


class Checkpoints:
    def __init__(self, item: Item, log: JobLog) -> None:
        self._item = item
        self._target = item.target
        self._log = log
        self.digests: Digests = {}  # a digest is empty if the part was sent without hashing
        self.on_add: Callable[[], None] = lambda: None
        self.part_tokens: dict[Segment, bytes] = {}
        earlier = log.drafts.get(self._target)
        self.upload_token = earlier.token if earlier else None  # identifies the upload of an earlier pass
        self.are_stored = earlier is not None
        if earlier and item.entry.unchanged_since(earlier.source):
            self.digests = dict(earlier.digests)
            self.part_tokens = dict(earlier.part_tokens)

    def store(self, upload_token: bytes, source: Entry) -> None:
        """Replaces the journal's record. From now on, each part that is added goes into the journal too."""
        record = DraftRecord(upload_token, source, self._item.source, self.digests, self.part_tokens)
        self._log.note_draft(self._target, record)
        self.are_stored = True

    def remember(self, part: Segment, digest: bytes, token: bytes) -> None:
        """Adds a part in memory only, until the next `store`."""
        self.digests[part] = digest
        self.part_tokens[part] = token

    def add(self, part: Segment, digest: bytes, token: bytes) -> None:
        self.remember(part, digest, token)
        if self.are_stored:
            self._log.note_part(self._target, part, digest, token)
        self.on_add()

    def keep_only(self, parts: Collection[Segment]) -> None:
        self.digests = {part: self.digests[part] for part in parts}
        self.part_tokens = {part: self.part_tokens[part] for part in parts}

    def forget_all(self) -> None:
        self.keep_only(())

    def remove(self) -> None:
        """Removes the journal's record, when the upload has been committed or aborted."""
        self._log.clear_draft(self._target)
