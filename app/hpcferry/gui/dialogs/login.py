"""The dialogs that a login can open: to trust the key of a new host, to enter secrets, or to renew a certificate."""

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QFontDatabase
from PySide6.QtWidgets import QCheckBox, QLineEdit, QPlainTextEdit, QPushButton, QSizePolicy, QWidget

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import HintLabel
from hpcferry.model.questions import (
    Confirm,
    GiveSecrets,
    LogInWithBrowser,
    RenewCertificate,
    Secrets,
    SecretStorage,
    TrustHostKey,
)

_WRAPS_AT = 420  # pixels
_NOT_IN_KEYRING = {
    SecretStorage.NEVER: "What you enter is used once, and is not saved.",
    SecretStorage.UNTIL_QUIT: "This computer has no keyring, so what you enter is forgotten when HPC Ferry quits.",
}


def host_key_dialog(parent: QWidget, question: TrustHostKey) -> DecisionDialog:
    dialog = DecisionDialog(
        parent, "New host", f"Is this really {question.site}?", "shield-key-outline", page="sites.md"
    )
    dialog.say(
        f"This is your first connection to {question.address}. Its {question.key_type} key has this fingerprint:"
    )
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(dialog.font().pointSizeF())
    fingerprint = dialog.say(question.fingerprint)
    fingerprint.setFont(font)
    fingerprint.setMinimumWidth(fingerprint.fontMetrics().horizontalAdvance(question.fingerprint) + 4)
    dialog.say(
        "Connect only if the center publishes the same fingerprint. The key is then added to your known hosts, "
        "and you are not asked again."
    )
    dialog.add_choice("&Trust and connect", lambda: True)
    dialog.add_cancel(default=True)
    return dialog


def secrets_dialog(parent: QWidget, question: GiveSecrets) -> DecisionDialog:
    dialog = DecisionDialog(
        parent, question.action, question.heading or f"Log in to {question.site}", "key-outline", page="sites.md"
    )
    if question.instructions:
        message_box = QPlainTextEdit()
        message_box.setPlainText(question.instructions)
        message_box.setReadOnly(True)
        message_box.setTabChangesFocus(True)
        message_box.setAccessibleName("Message from the server")
        metrics = message_box.fontMetrics()
        lines = sum(1 + metrics.horizontalAdvance(line) // _WRAPS_AT for line in question.instructions.split("\n"))
        message_box.setFixedHeight(metrics.lineSpacing() * min(10, lines + 1) + 12)
        dialog.body.addWidget(message_box)
    if question.problem:
        dialog.body.addWidget(HintLabel(question.problem, look.bad))
    fields = []
    for prompt in question.prompts:
        dialog.say(prompt.text)
        field = QLineEdit()
        field.setAccessibleName(prompt.text)
        field.setEchoMode(QLineEdit.EchoMode.Normal if prompt.echo else QLineEdit.EchoMode.Password)
        dialog.body.addWidget(field)
        fields.append(field)
    fields[0].setFocus()
    about_codes = " (codes are never kept)" if len(fields) > 1 else ""
    box = QCheckBox(f"&Remember in this computer's keyring{about_codes}", dialog)
    box.setVisible(question.keeping is SecretStorage.KEYRING)
    dialog.body.addWidget(
        box if question.keeping is SecretStorage.KEYRING else HintLabel(_NOT_IN_KEYRING[question.keeping])
    )
    dialog.add_choice(
        question.action, lambda: Secrets(tuple(field.text() for field in fields), box.isChecked()), default=True
    )
    dialog.add_cancel()
    return dialog


def browser_dialog(parent: QWidget, question: LogInWithBrowser) -> DecisionDialog:
    dialog = DecisionDialog(parent, "Log in", f"Log in to {question.site}", "key-outline", page="sites.md")
    dialog.say("Open this page in your web browser, log in, and grant access. This dialog then closes by itself.")
    address = QLineEdit(question.url)
    address.setReadOnly(True)
    address.setCursorPosition(0)
    address.setAccessibleName("Address of the login page")
    button = QPushButton("&Open in the web browser")
    button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    problem = HintLabel("No web browser could be started. Copy the address into your browser.", look.bad)
    button.clicked.connect(lambda: problem.setVisible(not QDesktopServices.openUrl(QUrl(question.url))))
    for widget in (address, button, problem, HintLabel(question.meaning)):
        dialog.body.addWidget(widget)
    problem.hide()
    dialog.add_cancel()
    button.setDefault(True)
    button.setFocus()
    return dialog


def confirm_dialog(parent: QWidget, question: Confirm) -> DecisionDialog:
    dialog = DecisionDialog(parent, "Log in", f"Log in to {question.site}", "key-outline", page="sites.md")
    dialog.say(question.text)
    if question.only_tells:
        dialog.say("Touch your security key now.")
    else:
        dialog.add_choice("&Allow", lambda: True)
    dialog.add_cancel(default=not question.only_tells)
    return dialog


def renew_dialog(parent: QWidget, question: RenewCertificate) -> DecisionDialog:
    dialog = DecisionDialog(
        parent, "Certificate", f"Renew your certificate for {question.site}?", "certificate-outline", page="sites.md"
    )
    dialog.say(question.reason)
    dialog.say(f"This runs the site's renew command: {question.command}")
    dialog.add_choice("&Renew", lambda: True, default=True)
    dialog.add_choice("&Log in without renewing", lambda: False)
    return dialog
