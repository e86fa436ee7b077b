"""The dialogs for making a key. The first asks for a passphrase, and the second shows the public key to copy."""

from collections.abc import Callable

from PySide6.QtGui import QFontDatabase, QTextOption
from PySide6.QtWidgets import QApplication, QLineEdit, QPlainTextEdit, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import ElidedLabel
from hpcferry.model.errors import FerryError
from hpcferry.model.sites.ssh import NewKey
from hpcferry.model.text import shown


def make_key(
    parent: QWidget, bridge: Bridge, site: str, made: Callable[[NewKey], None], failed: Callable[[FerryError], None]
) -> None:
    def show(key: NewKey) -> None:
        made(key)
        _public_key_dialog(parent, key).open()

    dialog = DecisionDialog(parent, "New key", f"Make a new SSH key for {site}", "key-plus", page="sites.md")
    dialog.say("The key is saved on this computer, and this site will use it. Your other keys are not changed.")
    dialog.say("A passphrase protects the key if this computer is lost. Many centers require one.")
    first = QLineEdit(placeholderText="Passphrase")
    second = QLineEdit(placeholderText="The same passphrase again")
    for field in (first, second):
        field.setEchoMode(QLineEdit.EchoMode.Password)
        field.setAccessibleName(field.placeholderText())
        dialog.body.addWidget(field)
    first.setFocus()
    button = dialog.add_choice("&Make key", first.text, default=True)
    problem = ElidedLabel(color=look.bad)
    dialog.body.addWidget(problem)

    def check() -> None:
        button.setEnabled(first.text() == second.text())
        problem.setText("" if first.text().startswith(second.text()) else "The two passphrases differ.")

    for field in (first, second):
        field.textChanged.connect(check)
    dialog.add_cancel()
    dialog.ask(lambda passphrase: bridge.when(bridge.engine.make_key(site, str(passphrase)), show, failed))


def _public_key_dialog(parent: QWidget, key: NewKey) -> DecisionDialog:
    dialog = DecisionDialog(parent, "New key", "Give this public key to the center", "key-outline", page="sites.md")
    text = QPlainTextEdit(key.public, readOnly=True, tabChangesFocus=True)
    text.setAccessibleName("Public key")
    text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    text.setWordWrapMode(QTextOption.WrapMode.WrapAnywhere)
    text.setFixedHeight(4 * text.fontMetrics().lineSpacing() + 12)
    dialog.body.addWidget(text)
    dialog.say(
        "Paste it into the center's web portal. It can take a while until the center accepts the key. "
        f"The private key stays on this computer, in {shown(key.file)}."
    )
    dialog.add_choice("&Copy and close", lambda: QApplication.clipboard().setText(key.public), default=True)
    dialog.add_cancel("Close")
    return dialog
