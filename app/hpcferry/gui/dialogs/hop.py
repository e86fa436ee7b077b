"""The dialogs of a hop. They ask whether to start it, and whether to switch the VPN while other transfers run."""

from PySide6.QtWidgets import QGridLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import ElidedLabel
from hpcferry.model.files.locations import site_label
from hpcferry.model.questions import ConfirmHop, SwitchAway
from hpcferry.wording.progress import LOAD_MEANING


def plan_dialog(parent: QWidget, question: ConfirmHop) -> DecisionDialog:
    request = question.request
    dialog = DecisionDialog(
        parent,
        "Carry in loads",
        f"{request.action.value.capitalize()} {request.title} in loads?",
        "ferry",
        page="hopping.md",
    )
    dialog.say(
        f"{site_label(request.source_site)} and {site_label(request.destination.site)} cannot be reached at the same "
        "time. So the data travels in loads."
    )
    dialog.say(f"{LOAD_MEANING} HPC Ferry fetches a load, asks you to switch the VPN, and then delivers that load.")
    grid = QGridLayout()
    grid.setHorizontalSpacing(16)
    grid.setVerticalSpacing(5)
    grid.setColumnStretch(1, 1)
    for number, (name, text) in enumerate(question.plan.rows):
        grid.addWidget(ElidedLabel(name, look.muted), number, 0)
        grid.addWidget(ElidedLabel(text), number, 1)
    dialog.body.addLayout(grid)
    dialog.add_choice("&Start", lambda: True, default=True)
    dialog.add_cancel()
    return dialog


def switch_dialog(parent: QWidget, question: SwitchAway) -> DecisionDialog:
    heading = (
        f"Switch to the {question.vpn} VPN now?" if question.vpn else f"Leave the VPN now, to reach {question.site}?"
    )
    dialog = DecisionDialog(parent, "Switch the VPN", heading, "vpn", look.caution, page="hopping.md")
    dialog.say(
        "These transfers may lose their network, and will then wait until it is back: "
        f"{', '.join(question.running[:8])}."
    )
    dialog.add_choice("&Switch", lambda: True)
    dialog.add_cancel("Not now", default=True)
    return dialog
