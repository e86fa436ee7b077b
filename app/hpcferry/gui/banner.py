"""The message bar under the panes. It appears only when a job needs the user's help or has important news."""

import time
from pathlib import Path

from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QDesktopServices

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.message_bar import MessageBar, Remedy
from hpcferry.gui.notify import Notifier
from hpcferry.gui.transfers.hop_picture import HopPicture
from hpcferry.gui.widgets import text_button
from hpcferry.model.errors import FerryError, FolderGone, Unanswered
from hpcferry.model.events import (
    Detached,
    EditSaved,
    Event,
    JobChanged,
    NeedLogin,
    NeedNetwork,
    NeedRoom,
    Notice,
    RunEnded,
)
from hpcferry.model.jobs.hop import HopStatus
from hpcferry.model.jobs.status import JobState
from hpcferry.model.text import shown, time_text
from hpcferry.wording.progress import LOAD_MEANING, LOADS_HINT


class Banner(MessageBar):
    raised = Signal()

    def __init__(self, bridge: Bridge, notifier: Notifier) -> None:
        super().__init__()
        self._bridge = bridge
        self._notifier = notifier
        self.picture = HopPicture()
        self.top_row.insertWidget(2, self.picture)
        self.regardless_button = text_button("Resume regardless", self._resume_regardless)
        self.top_row.insertWidget(self.top_row.indexOf(self.button), self.regardless_button)
        self.loads_button = text_button("Carry in loads", self._carry_in_loads)
        self.top_row.insertWidget(self.top_row.indexOf(self.button), self.loads_button)
        self._job_id: int | None = None  # the job that the current message is about
        self._job_state = JobState.WAITING  # the message is hidden when that job leaves this state
        bridge.happened.connect(self._happened)
        bridge.failed.connect(self._failed)
        bridge.when(bridge.engine.files.unsent_edits(), self._warn_of_unsent_edits)

    def _warn_of_unsent_edits(self, files: list[Path]) -> None:
        if files:
            folder = QUrl.fromLocalFile(files[0].parents[1])
            self.show_warning(
                f"Your edits of {shown(files[0].name)} may not have been sent. They are kept until you delete them.",
                ("Show them", lambda: QDesktopServices.openUrl(folder)),
            )

    def _failed(self, error: FerryError) -> None:
        self._job_id = None
        self.show_error(error)

    def _resume_regardless(self) -> None:
        self.hide()
        if self._job_id is not None:
            self._bridge.when(self._bridge.engine.resume(self._job_id, regardless=True))

    def _carry_in_loads(self) -> None:
        self.hide()
        if self._job_id is not None:
            self._bridge.when(self._bridge.engine.resume(self._job_id, in_loads=True))

    def _resume(self, text: str, job: int) -> Remedy:
        return text, lambda: self._bridge.when(self._bridge.engine.resume(job))

    def _show(self, text: str, detail: str, remedy: Remedy | None, icon: str, color: look.Color) -> None:
        self.picture.hide()
        self.regardless_button.hide()
        self.loads_button.hide()
        super()._show(text, detail, remedy, icon, color)
        self.raised.emit()

    def _ask_for_switch(self, need: NeedNetwork) -> None:
        engine = self._bridge.engine
        remedy = self._resume("I have switched", need.job)
        if need.can_switch:
            remedy = "Switch the VPN", lambda: self._bridge.when(engine.switch_vpn())
        self._job_id = need.job
        self._job_state = JobState.WAITING
        self._show(f"{need.message}\n{LOAD_MEANING}", "", remedy, "vpn", look.accent)
        self.picture.show_need(need)
        self._notifier.notify(f"HPC Ferry needs {need.site}", need.message)

    def _happened(self, event: Event) -> None:
        match event:
            case NeedNetwork(hop=HopStatus()):
                self._ask_for_switch(event)
            case NeedNetwork(job, site):
                self._job_id = job
                self._job_state = JobState.WAITING
                text = (
                    f"{site} does not answer. Check your network or VPN. The transfer continues when the site answers."
                )
                if event.refusal:
                    text = f"{event.refusal} The transfer tries again by itself."
                self.show_warning(
                    f"{text} {LOADS_HINT}" if event.may_need_loads else text, self._resume("Try now", job)
                )
                self.loads_button.setVisible(event.may_need_loads)
            case NeedLogin(job, error):
                self._job_id = job
                self._job_state = JobState.WAITING
                advice = "The transfer continues when you log in." if isinstance(error, Unanswered) else error.advice
                self.show_warning(f"{error.message} {advice}", self._resume("Log in now", job))
                self._notifier.notify(f"HPC Ferry needs a login to {error.site}", error.message)
            case NeedRoom(job, message):
                self._job_id = job
                self._job_state = JobState.WAITING
                self.show_warning(message, self._resume("Try now", job))
            case Detached(job, direct):
                self._job_id = job
                self._job_state = JobState.RUNNING
                advice = direct.caveat or "You can switch off this computer. HPC Ferry verifies the files later."
                self.show_success(f"The transfer runs {direct.where}. {advice}")
            case EditSaved(place):
                self._job_id = None
                self.show_success(f"Saved to {place} at {time_text(time.time(), seconds=True)[-8:]}.")
            case Notice(_, message):
                self._job_id = None
                self.show_warning(message)
            case RunEnded(status, error=FolderGone() as error):
                self._job_id = status.id
                self._job_state = status.state
                self.show_error(error, self._resume("Resume", status.id))
                self.regardless_button.show()
            case RunEnded(status, error=FerryError() as error) if status.may_need_loads:
                self._job_id = status.id
                self._job_state = status.state
                self.show_warning(f"{error} {LOADS_HINT}", self._resume("Try again", status.id))
                self.loads_button.show()
            case RunEnded(status, error=FerryError() as error):
                self._job_id = status.id
                self._job_state = status.state
                self.show_error(error, self._resume("Resume", status.id) if status.state.stopped_midway else None)
            case JobChanged(status) if status.id == self._job_id and (
                status.state is not self._job_state or status.is_watching
            ):
                self._job_id = None
                self.hide()
