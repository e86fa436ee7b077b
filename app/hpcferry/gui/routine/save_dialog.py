"""The dialog that saves a job with a name, a schedule and an answer to conflicts."""

import dataclasses

from PySide6.QtWidgets import QComboBox, QFormLayout, QLineEdit, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.conflict_choice import ConflictChoice
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import HintLabel, Paragraph
from hpcferry.model.errors import BadInput
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Route
from hpcferry.model.jobs.saved import SavedJob, policies_for
from hpcferry.model.settings import checked_name
from hpcferry.model.text import shown
from hpcferry.model.units.schedules import Schedule

_NEVER = "only when I run it"
_ASKING = (OnConflict.ASK, OnConflict.UPDATE)


def ask_to_save(parent: QWidget, bridge: Bridge, job: SavedJob, *, is_new: bool) -> None:
    dialog = DecisionDialog(
        parent,
        "Saved job",
        "Save this job" if is_new else f"Change the saved job {shown(job.name)}",
        "calendar-clock",
        page="routine.md#saved-jobs",
    )
    text = job.request.description
    dialog.say(f"{text[0].upper()}{text[1:]}.")
    if job.request.route is Route.DIRECT:
        how = f"by way of {job.request.via}" if job.request.via else "directly"
        logins = f", with {job.request.logins} logins" if job.request.logins > 1 else ""
        dialog.say(f"It is sent {how}{logins}. Each run asks you before it starts.")
    name = QLineEdit(job.name)
    when = QComboBox(editable=True)
    problem = Paragraph()
    when.addItems(list(dict.fromkeys([job.schedule or _NEVER, _NEVER, "every hour", "daily 02:00", "Monday 07:00"])))
    form = QFormLayout()
    if is_new:
        form.addRow("&Name", name)
    form.addRow("&Runs", when)
    policy = job.request.on_conflict
    if is_new and policy in _ASKING:  # nobody is there to answer when a schedule starts the job
        policy = OnConflict.NEWER
    conflicts = ConflictChoice(policies_for(job.request.action), policy)
    if job.request.action.writes:
        form.addRow("If a file exis&ts", conflicts)
    dialog.body.addLayout(form)
    asking_note = HintLabel(
        "A scheduled run cannot ask you. It keeps the existing file, and reports the new file as failed."
    )
    dialog.body.addWidget(asking_note)
    asking_note.setVisible(policy in _ASKING)
    conflicts.currentIndexChanged.connect(lambda: asking_note.setVisible(conflicts.policy in _ASKING))
    sync_note = " A saved sync shows no preview." if job.request.action is Action.SYNC else ""
    dialog.body.addWidget(
        HintLabel(f"A schedule works while HPC Ferry is open. A missed run starts when you open it again.{sync_note}")
    )
    dialog.body.addWidget(problem)
    first_field = name if is_new else when
    first_field.setFocus()

    def typed() -> SavedJob:
        schedule = "" if when.currentText().strip() == _NEVER else when.currentText().strip()
        if schedule:
            Schedule.parse(schedule)
        request = dataclasses.replace(job.request, on_conflict=conflicts.policy)
        return dataclasses.replace(job, name=checked_name(name.text().strip()), request=request, schedule=schedule)

    def check() -> None:
        try:
            typed()
            problem.setText("")
        except BadInput as error:
            problem.setText(error.advice)
        button.setEnabled(not problem.text())

    def save() -> None:
        bridge.when(
            bridge.engine.routine.save_job(typed(), replace=not is_new), lambda _: bridge.saved_jobs_changed.emit()
        )

    button = dialog.add_choice("&Save", save, default=True)
    name.textChanged.connect(check)
    when.currentTextChanged.connect(check)
    dialog.add_cancel()
    dialog.open()
