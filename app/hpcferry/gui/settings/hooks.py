"""Hooks, which are the user's own commands that run when something happens to a job."""

import functools

from PySide6.QtWidgets import QFormLayout, QLineEdit

from hpcferry.gui.bridge import Bridge
from hpcferry.gui.settings.section import Section
from hpcferry.gui.widgets import HintLabel, row, text_button
from hpcferry.model.settings import Hook, Settings

_LABELS = {
    Hook.FINISHED: "When a transfer finishes",
    Hook.FAILED: "When a transfer fails",
    Hook.OUT_OF_SPACE: "When a disk is full",
    Hook.NEED_NETWORK: "When a transfer needs another VPN",
}


class HookSection(Section):
    title = "Hooks"
    icon = "hook"
    manual_page = "routine.md#hooks"

    def __init__(self, bridge: Bridge, settings: Settings) -> None:
        super().__init__(bridge, "A hook is a command that runs on this computer, for example to send you a message.")
        self._fields = {hook: QLineEdit(settings.hooks.get(hook, ""), placeholderText="none") for hook in Hook}
        form = QFormLayout()
        for hook, field in self._fields.items():
            button = text_button("Try", functools.partial(self._try, hook))
            button.setEnabled(bool(field.text()))
            field.setAccessibleName(_LABELS[hook])
            field.textChanged.connect(lambda text, button=button: button.setEnabled(bool(text.strip())))
            form.addRow(_LABELS[hook], row(field, button, grow=field))
        self.body.addLayout(form)
        hint = "The command gets the details in variables such as HPCFERRY_MESSAGE, and as JSON on its standard input."
        self.body.addWidget(HintLabel(hint))
        self.setFocusProxy(self._fields[Hook.FINISHED])
        self.add_save_button()

    def _try(self, hook: Hook) -> None:
        work = self.bridge.engine.routine.try_hook(hook, self.values()[hook])
        self.when_done(work, lambda _: self.messages.show_success("The command ran without an error."))

    def values(self) -> dict[Hook, str]:
        return {hook: field.text().strip() for hook, field in self._fields.items()}

    def save(self) -> None:
        self.when_done(self.bridge.engine.routine.set_hooks(self.values()), self.report_saved)
