"""The order of jobs, and their bandwidth limits."""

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


def fill_pace_menu(menu: QMenu, bridge: Bridge, status: JobStatus, everyone: Sequence[JobStatus]) -> None:
    def put(text: str, priority: int, *, possible: bool) -> None:
        action = menu.addAction(text, lambda: bridge.when(bridge.engine.set_pace(status.id, priority=priority)))
        action.setEnabled(possible and paced)

    def limit(bandwidth: Bandwidth) -> None:
        bridge.when(bridge.engine.set_pace(status.id, limit=parse_rate(bandwidth.limit)))

    others = [0, *(one.pace.priority for one in everyone if one.state.unfinished and one.id != status.id)]
    own, paced = status.pace, status.request.route is not Route.DIRECT
    menu.clear()
    put("Send &first", max(others) + 1, possible=own.priority <= max(others))
    put("&Share the line", 0, possible=bool(own.priority))
    put("Send &last", min(others) - 1, possible=own.priority >= min(others))
    menu.addSeparator()
    now, window = Bandwidth(f"{size_text(own.limit)}/s" * bool(own.limit)), (menu.parentWidget() or menu).window()
    menu.addAction("L&imit its speed…", lambda: ask_for_limit(window, now, limit, status.request.title)).setEnabled(
        paced
    )


def ask_for_limit(parent: QWidget, now: Bandwidth, take: Callable[[Bandwidth], object], job: str = "") -> None:
    dialog = DecisionDialog(
        parent, "Bandwidth", f"Limit the speed of {job or 'all transfers together'}", "speedometer-slow"
    )
    rate, hours = QLineEdit(now.limit, placeholderText="no limit"), QLineEdit(now.hours, placeholderText="always")
    form, note = QFormLayout(), HintLabel("")
    form.addRow("&At most", rate)
    if not job:
        form.addRow("&When", hours)
    dialog.body.addLayout(form)
    dialog.body.addWidget(note)
    note.setMinimumHeight(2 * note.fontMetrics().lineSpacing())
    rate.setFocus()

    def typed() -> Bandwidth:
        return Bandwidth(rate.text().strip(), hours.text().strip())

    def check() -> None:
        try:
            typed()
        except BadInput as error:
            note.setText(str(error))
            save.setEnabled(False)
        else:
            note.setText("Such as 20 MB/s or 100 Mbit/s" + ("." if job else ", and “weekdays 08:00-18:00”."))
            save.setEnabled(True)

    save = dialog.add_choice("&Save", lambda: take(typed()), default=True)
    dialog.add_cancel()
    for field in (rate, hours):
        field.textChanged.connect(check)
    check()
    dialog.open()
