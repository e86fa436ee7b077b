"""The questions of a login: a new host's key, and secrets."""

from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from hpcferry.core.questions import GiveSecrets, TrustHostKey
from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import Decision
from hpcferry.gui.widgets import Line


def host_key_dialog(parent: QWidget, question: TrustHostKey) -> Decision:
    dialog = Decision(parent, "New host", f"Is this really {question.site}?", "shield-key-outline")
    dialog.say(f"This is your first connection to {question.address}. Its {question.key_type} key has the fingerprint")
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(dialog.font().pointSizeF())
    fingerprint = dialog.say(question.fingerprint)
    fingerprint.setFont(font)
    fingerprint.setMinimumWidth(fingerprint.fontMetrics().horizontalAdvance(question.fingerprint) + 4)
    dialog.say("Compare it with the one that the center publishes. If you trust it, it is added to your known hosts.")
    dialog.add_choice("&Trust and connect", lambda: True)
    dialog.add_cancel(default=True)
    return dialog


def secrets_dialog(parent: QWidget, question: GiveSecrets) -> Decision:
    dialog = Decision(parent, "Log in", f"Log in to {question.site}", "key-outline")
    if question.instructions:
        words = QPlainTextEdit()
        words.setPlainText(question.instructions)
        words.setReadOnly(True)
        words.setTabChangesFocus(True)
        words.setAccessibleName("Message from the server")
        words.setFixedHeight(words.fontMetrics().lineSpacing() * min(10, question.instructions.count("\n") + 2) + 12)
        dialog.body.addWidget(words)
    if question.problem:
        dialog.body.addWidget(Line(question.problem, look.bad))
    fields = []
    for prompt in question.prompts:
        dialog.say(prompt.text)
        field = QLineEdit()
        field.setAccessibleName(prompt.text)
        field.setEchoMode(QLineEdit.EchoMode.Normal if prompt.echo else QLineEdit.EchoMode.Password)
        dialog.body.addWidget(field)
        fields.append(field)
    fields[0].setFocus()
    dialog.body.addWidget(Line("Nothing that you type here is saved to disk.", look.muted))
    dialog.add_choice("Log in", lambda: tuple(field.text() for field in fields), default=True)
    dialog.add_cancel()
    return dialog
