"""The dialogs of the direct route.

They ask how a center should reach the other side, and whether to stream the data if it cannot.
"""

from PySide6.QtWidgets import QCheckBox, QRadioButton, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import HintLabel
from hpcferry.model.jobs.direct import DirectChoice, RunsOn, Way
from hpcferry.model.questions import ConfirmDirect, ConfirmDirectWithStore, StreamInstead

_WAYS = {
    Way.SINGLE_PURPOSE_KEY: (
        "With a single-&purpose key (safer)",
        "Made for this transfer and kept here. It opens one folder at {other}, in one direction, and runs no command.",
    ),
    Way.OWN_KEY: (
        "With my own &key",
        "The key stays here. While the transfer runs, {starter}'s administrators could use that login to {other}.",
    ),
    Way.SLURM: ("As a Slurm &job", "{starter} logs in by its own means, and your agent is not forwarded."),
}


def direct_dialog(parent: QWidget, question: ConfirmDirect) -> DecisionDialog:
    offer = question.offer
    dialog = DecisionDialog(parent, "Direct transfer", f"Send {question.request.title} directly?", "transit-skip")
    dialog.say(f"{offer.summary} {offer.caveat}".strip())
    buttons: dict[Way, QRadioButton] = {}
    for way, (label, meaning) in _WAYS.items():
        if way in offer.ways or (way is not Way.SLURM and not question.request.way):
            button = buttons[way] = QRadioButton(label)
            button.setEnabled(way in offer.ways)
            hint = HintLabel(offer.obstacles.get(way) or meaning.format(starter=offer.starter, other=offer.other))
            hint.setContentsMargins(22, 0, 0, 0)
            option = QVBoxLayout()
            option.setSpacing(1)
            option.addWidget(button)
            option.addWidget(hint)
            dialog.body.addLayout(option)
    approve_now = QCheckBox("&Approve this one login now, so that I need not wait for its request")
    dialog.body.addWidget(approve_now)
    if Way.SLURM in buttons:
        buttons[Way.SLURM].toggled.connect(approve_now.setDisabled)
    buttons[offer.ways[0]].setChecked(True)

    def choice() -> DirectChoice:
        return DirectChoice(next(way for way in buttons if buttons[way].isChecked()), approve_now.isChecked())

    dialog.add_choice("&Start", choice)
    dialog.add_choice("S&tream instead", lambda: DirectChoice(None))
    dialog.add_cancel(default=True)
    return dialog


def store_dialog(parent: QWidget, question: ConfirmDirectWithStore) -> DecisionDialog:
    offer = question.offer
    dialog = DecisionDialog(parent, "Direct transfer", f"Send {question.request.title} directly?", "transit-skip")
    dialog.say(offer.summary)
    dialog.say("This computer renews the addresses while it is connected. It checks each file before it gets its name.")
    with_slurm = QCheckBox(f"Run it as a Slurm &job, and not on the login node of {offer.center}")
    with_slurm.setChecked(question.request.way is Way.SLURM)
    if offer.offers_slurm:
        dialog.body.addWidget(with_slurm)
    dialog.add_choice("&Start", lambda: RunsOn.SLURM if with_slurm.isChecked() else RunsOn.LOGIN_NODE)
    dialog.add_choice("S&tream instead", lambda: RunsOn.THIS_COMPUTER)
    dialog.add_cancel(default=True)
    return dialog


def stream_dialog(parent: QWidget, question: StreamInstead) -> DecisionDialog:
    heading = f"{question.request.title} cannot be sent directly"
    dialog = DecisionDialog(parent, "Direct transfer", heading, "transit-skip", look.caution)
    for reason in question.reasons:
        dialog.say(reason)
    dialog.say("It can stream through this computer instead, with the logins that you have.")
    dialog.add_choice("&Stream it", lambda: True, default=True)
    dialog.add_cancel()
    return dialog
