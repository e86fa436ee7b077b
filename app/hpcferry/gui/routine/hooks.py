"""The dialog for hooks, which are the user's own commands that run when something happens to a job."""

import functools

from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.message_bar import MessageBar
from hpcferry.gui.widgets import HintLabel, row, text_button
from hpcferry.model.settings import Hook, Settings

_LABELS = {
    Hook.FINISHED: "finishes",
    Hook.FAILED: "fails",
    Hook.OUT_OF_SPACE: "runs out of space",
    Hook.NEED_NETWORK: "needs another network",
}


def ask_for_hooks(parent: QWidget, bridge: Bridge, settings: Settings) -> None:
    dialog = DecisionDialog(parent, "Hooks", "Run a command of yours when a job…", "hook", size=(720, 0))
    routine = bridge.engine.routine
    form = QFormLayout()
    messages = MessageBar()
    fields = {hook: QLineEdit(settings.hooks.get(hook, ""), placeholderText="none") for hook in Hook}

    def try_out(hook: Hook) -> None:
        work = routine.try_hook(hook, fields[hook].text().strip())
        bridge.when(work, lambda _: messages.show_success("It ran, and ended well."), messages.show_error, owner=dialog)

    for hook, field in fields.items():
        button = text_button("Try", functools.partial(try_out, hook))
        button.setAutoDefault(False)
        button.setEnabled(bool(field.text()))
        field.setAccessibleName(f"When a job {_LABELS[hook]}")
        field.textChanged.connect(lambda text, button=button: button.setEnabled(bool(text.strip())))
        form.addRow(_LABELS[hook], row(field, button, grow=field))
    dialog.body.addLayout(form)
    hint = "It gets HPCFERRY_TITLE, HPCFERRY_MESSAGE and more as variables, and the same as JSON on its standard input."
    dialog.body.addWidget(HintLabel(hint))
    dialog.body.addWidget(messages)
    fields[Hook.FINISHED].setFocus()
    dialog.add_choice(
        "&Save",
        lambda: bridge.when(routine.set_hooks({hook: fields[hook].text().strip() for hook in Hook})),
        default=True,
    )
    dialog.add_cancel()
    dialog.open()
