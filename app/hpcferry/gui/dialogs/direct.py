"""The dialogs of the direct route.

They ask how a center should reach the other side, which third site should pass the data on, and whether to stream
the data if neither works.
"""

from collections.abc import Sequence

from PySide6.QtWidgets import QCheckBox, QComboBox, QLabel, QRadioButton, QSpinBox, QVBoxLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import HintLabel, row
from hpcferry.model.jobs.direct import DirectChoice, DirectOffer, RunsOn, ThirdSite, Way
from hpcferry.model.questions import ConfirmDirect, ConfirmDirectWithStore, StreamInstead
from hpcferry.model.text import shown

_WAYS = {
    Way.SINGLE_PURPOSE_KEY: (
        "With a single-&purpose key (safer)",
        "The key is made for this transfer. It stays on this computer, and is needed only to log in. "
        "It gives access to only one folder at "
        "{others}, in one direction, and cannot run commands.",
    ),
    Way.OWN_KEY: (
        "With my own &key",
        "Your key stays on this computer. But while the transfer runs, the administrators of {starter} could act "
        "as you at {others}.",
    ),
    Way.SLURM: (
        "As a Slurm &job",
        "The transfer runs on compute nodes. "
        "{starter} needs a key of its own, and cannot use the keys on this computer.",
    ),
}
_THIRD_SITE_MEANING = (
    "A third site, such as your group's workstation, can read the files from the source and send them to the "
    "destination. It must be able to reach both. It stores no file and gets no key. "
    "Once the transfer has started, you can switch off this computer."
)


def direct_dialog(parent: QWidget, question: ConfirmDirect) -> DecisionDialog:
    offer = question.offer
    how = f"by way of {offer.starter}" if offer.relays_from else "directly"
    dialog = _confirming_dialog(parent, question, how)
    dialog.say(f"{offer.summary} {offer.caveat}".strip())
    buttons = _add_ways(dialog, question)
    logins = _LoginsField(offer, question.request.logins)
    dialog.body.addWidget(logins)
    approve_now = QCheckBox()
    dialog.body.addWidget(approve_now)

    def way() -> Way:
        return next(way for way, button in buttons.items() if button.isChecked())

    def update() -> None:
        approve_now.setText(_approval_text(logins.count.value() * (2 if offer.relays_from else 1)))
        for control in (logins, approve_now):
            control.setEnabled(way() is not Way.SLURM)

    def choice() -> DirectChoice:
        if way() is Way.SLURM:  # the size of the partition decides how many tasks log in
            return DirectChoice(Way.SLURM)
        return DirectChoice(way(), approve_now.isChecked(), logins.count.value())

    buttons[offer.ways[0]].setChecked(True)
    update()
    logins.count.valueChanged.connect(update)
    for button in buttons.values():
        button.toggled.connect(lambda is_checked: update() if is_checked else None)
    dialog.add_choice("&Start the direct transfer", choice)
    _add_ways_out(dialog, DirectChoice(None), is_switch=question.is_switch)
    return dialog


def _confirming_dialog(parent: QWidget, question: ConfirmDirect | ConfirmDirectWithStore, how: str) -> DecisionDialog:
    what = f"the rest of {question.request.title}" if question.is_switch else question.request.title
    return DecisionDialog(parent, "Direct transfer", f"Send {what} {how}?", "transit-skip", page="direct.md")


def _add_ways_out(dialog: DecisionDialog, streaming: object, *, is_switch: bool) -> None:
    if is_switch:
        dialog.add_cancel("Keep sending &through this computer", default=True)
    else:
        dialog.add_choice("Send &through this computer", lambda: streaming)
        dialog.add_cancel(default=True)


def _add_ways(dialog: DecisionDialog, question: ConfirmDirect) -> dict[Way, QRadioButton]:
    offer = question.offer
    others = f"{offer.relays_from} and at {offer.other}" if offer.relays_from else offer.other
    buttons: dict[Way, QRadioButton] = {}
    for way, (label, meaning) in _WAYS.items():
        if way in offer.ways or (way is not Way.SLURM and not question.request.way):
            button = buttons[way] = QRadioButton(label)
            button.setEnabled(way in offer.ways)
            hint = HintLabel(offer.obstacles.get(way) or meaning.format(starter=offer.starter, others=others))
            hint.setContentsMargins(22, 0, 0, 0)
            option = QVBoxLayout()
            option.setSpacing(1)
            option.addWidget(button)
            option.addWidget(hint)
            dialog.body.addLayout(option)
    return buttons


def _approval_text(logins: int) -> str:
    if logins == 1:
        return "&Approve this login now, so that I am not asked later"
    return f"&Approve these {logins} logins now, so that I am not asked later"


class _LoginsField(QWidget):
    """The number of logins. It starts with the job's own number, or else with the number that would help."""

    def __init__(self, offer: DirectOffer, wanted: int) -> None:
        super().__init__()
        self.count = QSpinBox(minimum=1, maximum=offer.most_logins)
        self.count.setValue(wanted if wanted > 1 else offer.helpful_logins)
        self.count.setEnabled(offer.most_logins > 1)
        label = QLabel("&Logins at each side" if offer.relays_from else "Number of &logins")
        label.setBuddy(self.count)
        line = row(label, self.count, spacing=8)
        line.addStretch()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 4, 0, 0)
        column.setSpacing(3)
        column.addLayout(line)
        column.addWidget(HintLabel(_logins_advice(offer)))


def _logins_advice(offer: DirectOffer) -> str:
    if offer.most_logins == 1:
        return "The settings of the site allow only one connection."
    approval = "One approval for each side covers them all." if offer.relays_from else "One approval covers them all."
    if offer.helpful_logins > 1:
        return f"The sites seem far apart, so {offer.helpful_logins} logins are probably faster than one. {approval}"
    return f"The sites are close, so one login is probably enough. More can help on a very fast network. {approval}"


def store_dialog(parent: QWidget, question: ConfirmDirectWithStore) -> DecisionDialog:
    offer = question.offer
    dialog = _confirming_dialog(parent, question, "directly")
    dialog.say(offer.summary)
    dialog.say(
        "This computer renews the addresses while it is connected. "
        "A file gets its final name only after this computer has checked it."
    )
    with_slurm = QCheckBox("Run it as a Slurm &job, and not on the center's login node")
    with_slurm.setChecked(question.request.way is Way.SLURM)
    if offer.offers_slurm:
        dialog.body.addWidget(with_slurm)
    dialog.add_choice(
        "&Start the direct transfer", lambda: RunsOn.SLURM if with_slurm.isChecked() else RunsOn.LOGIN_NODE
    )
    _add_ways_out(dialog, RunsOn.THIS_COMPUTER, is_switch=question.is_switch)
    return dialog


def stream_dialog(parent: QWidget, question: StreamInstead, third_sites: Sequence[str]) -> DecisionDialog:
    request = question.request
    heading = f"{request.title} cannot be sent {f'by way of {request.via}' if request.via else 'directly'}"
    dialog = DecisionDialog(parent, "Direct transfer", heading, "transit-skip", look.caution, page="direct.md")
    for reason in question.reasons:
        dialog.say(reason)
    dialog.say("The files can go through this computer instead. HPC Ferry must then stay open until they have arrived.")
    dialog.add_choice("&Send through this computer", lambda: True, default=True)
    untried = [name for name in third_sites if name != request.via]
    if question.third_site_may_help and untried:
        dialog.say(_THIRD_SITE_MEANING)
        sites = _add_third_sites(dialog, untried)
        dialog.add_choice("&Try the third site", lambda: ThirdSite(sites.currentData()))
    dialog.add_cancel()
    return dialog


def third_site_dialog(parent: QWidget, heading: str, third_sites: Sequence[str], *, is_move: bool) -> DecisionDialog:
    """Its answer is the name of the chosen site."""
    dialog = DecisionDialog(parent, "Direct transfer", heading, "transit-skip", page="direct.md")
    dialog.say(_THIRD_SITE_MEANING)
    if is_move:
        dialog.say("The originals are deleted later, when this computer has verified the copies.")
    if third_sites:
        sites = _add_third_sites(dialog, third_sites)
        sites.setFocus()
        dialog.add_choice("&Continue", sites.currentData, default=True)
    else:
        dialog.say("You have no other SSH site that can do this. Add the SSH host under Sites, and then try again.")
    dialog.add_cancel("Cancel" if third_sites else "Close")
    return dialog


def _add_third_sites(dialog: DecisionDialog, names: Sequence[str]) -> QComboBox:
    sites = QComboBox()
    sites.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    for name in names:
        sites.addItem(look.icon("server"), shown(name), name)
    label = QLabel("T&hird site")
    label.setBuddy(sites)
    dialog.body.addLayout(row(label, sites, grow=sites, spacing=8))
    return sites
