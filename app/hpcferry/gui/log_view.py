"""The Log tab: what happened since the window opened."""

import time

from PySide6.QtWidgets import QFrame, QPlainTextEdit

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.transfers.job_row import status_text
from hpcferry.model.errors import FerryError
from hpcferry.model.events import (
    AgentUsed,
    ChangesSent,
    Deleted,
    Detached,
    EditSaved,
    Event,
    FileFailed,
    FilesChanged,
    NeedLogin,
    NeedNetwork,
    NeedRoom,
    Notice,
    RunEnded,
    SiteChanged,
)
from hpcferry.model.text import shown
from hpcferry.wording.progress import changes_text


class LogView(QPlainTextEdit):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setMaximumBlockCount(5000)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAccessibleName("Log")
        self.setPlaceholderText("Connections, results and errors are noted here while the window is open.")
        bridge.happened.connect(self._happened)
        bridge.failed.connect(self.add_error)

    def add_error(self, error: FerryError) -> None:
        self._add(f"{error} {error.detail}")

    def _add(self, text: str) -> None:
        self.appendPlainText(f"{time.strftime('%H:%M:%S')}  {text}")

    def _happened(self, event: Event) -> None:
        match event:
            case SiteChanged(site, state):
                self._add(f"{site}: {state.value}")
            case FileFailed(job, failure):
                self._add(f"Job {job}: {shown(failure.path)}: {failure.reason}")
            case Notice(job, message) | NeedRoom(job, message):
                self._add(f"Job {job}: {message}" if job else message)
            case NeedLogin(job, error):
                self._add(f"Job {job}: {error} {error.detail}")
            case NeedNetwork(job, site, message):
                self._add(f"Job {job}: waiting for {site}. {message}")
            case AgentUsed(record) if record.count == 1:
                self._add(f"{record.text}: {record.answer}. {record.warning}")
            case Detached(job, direct):
                self._add(f"Job {job}: runs {direct.where}")
            case Deleted(job, path):
                self._add(f"Job {job}: deleted {shown(path)}")
            case ChangesSent(job):
                self._add(f"Job {job}: {changes_text(event)}")
            case FilesChanged(text):
                self._add(text)
            case EditSaved(place):
                self._add(f"Saved to {place}")
            case RunEnded(status):
                self._add(f"Job {status.id}, {status.request.title}: {status_text(status)}")
