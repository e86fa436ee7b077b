"""A drop-down list for what a job does where a name is taken at the destination."""

from collections.abc import Iterable

from PySide6.QtWidgets import QComboBox

from hpcferry.model.jobs.conflicts import OnConflict

_WORDS = {
    OnConflict.ASK: "Ask me",
    OnConflict.SKIP: "Skip the file",
    OnConflict.OVERWRITE: "Replace",
    OnConflict.NEWER: "Replace if newer",
    OnConflict.RENAME: "Keep both",
    OnConflict.UPDATE: "Replace if newer, else ask me",
}


class ConflictChoice(QComboBox):
    def __init__(self, policies: Iterable[OnConflict], chosen: OnConflict) -> None:
        super().__init__()
        self.offer(policies, chosen)

    def offer(self, policies: Iterable[OnConflict], chosen: OnConflict) -> None:
        self.clear()
        self._policies = list(dict.fromkeys([*policies, chosen]))
        self.addItems([_WORDS[policy] for policy in self._policies])
        self.setCurrentIndex(self._policies.index(chosen))

    @property
    def policy(self) -> OnConflict:
        return self._policies[self.currentIndex()]
