"""The menu that sets a job's priority, and the dialog that sets its speed limit."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QFormLayout, QLineEdit, QMenu, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import HintLabel
from hpcferry.model.errors import BadInput
from hpcferry.model.jobs.pace import Bandwidth, parse_rate
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobStatus
from hpcferry.model.text import size_text


def fill_pace_menu(menu: QMenu, bridge: Bridge, status: JobStatus, all_jobs: Sequence[JobStatus]) -> None:
    def add_priority_action(text: str, priority: int, *, possible: bool) -> None:
        action = menu.addAction(text, lambda: bridge.when(bridge.engine.set_pace(status.id, priority=priority)))
        action.setEnabled(possible and can_be_paced)

    def limit(bandwidth: Bandwidth) -> None:
        bridge.when(bridge.engine.set_pace(status.id, limit=parse_rate(bandwidth.limit)))

    others = [0] + [job.pace.priority for job in all_jobs if job.state.unfinished and job.id != status.id]
    own = status.pace
    can_be_paced = status.request.route is not Route.DIRECT
    menu.clear()
    add_priority_action("Send &first", max(others) + 1, possible=own.priority <= max(others))
    add_priority_action("Send at the &same time as the others", 0, possible=bool(own.priority))
    add_priority_action("Send &last", min(others) - 1, possible=own.priority >= min(others))
    menu.addSeparator()
    now = f"{size_text(own.limit)}/s" if own.limit else ""
    window = (menu.parentWidget() or menu).window()
    limit_action = menu.addAction("L&imit its speed…", lambda: _ask_for_limit(window, status.request.title, now, limit))
    limit_action.setEnabled(can_be_paced)


def _ask_for_limit(parent: QWidget, job: str, now: str, apply: Callable[[Bandwidth], object]) -> None:
    dialog = DecisionDialog(parent, "Speed limit", f"Limit the speed of {job}", "speedometer-slow")
    rate = QLineEdit(now, placeholderText="no limit")
    form = QFormLayout()
    note = HintLabel("")
    form.addRow("&At most", rate)
    dialog.body.addLayout(form)
    dialog.body.addWidget(note)
    note.setMinimumHeight(2 * note.fontMetrics().lineSpacing())
    rate.setFocus()

    def check() -> None:
        try:
            Bandwidth(rate.text().strip())
        except BadInput as error:
            note.setText(str(error))
            save.setEnabled(False)
        else:
            note.setText("For example: 20 MB/s, or 100 Mbit/s")
            save.setEnabled(True)

    save = dialog.add_choice("&Save", lambda: apply(Bandwidth(rate.text().strip())), default=True)
    dialog.add_cancel()
    rate.textChanged.connect(check)
    check()
    dialog.open()
