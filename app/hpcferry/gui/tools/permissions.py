"""The dialog for permission bits."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import ElidedLabel, HintLabel
from hpcferry.model.files.entries import Entry, Kind
from hpcferry.model.files.permissions import ModeChange
from hpcferry.model.text import items_text

State = Qt.CheckState


def ask_permissions(
    parent: QWidget, entries: Sequence[Entry], apply: Callable[[ModeChange, bool], object], note: str
) -> None:
    """Opens the permissions dialog. A partly checked box leaves that permission bit unchanged in every entry."""
    heading = f"Permissions of {items_text([entry.name for entry in entries])}"
    dialog = DecisionDialog(parent, "Permissions", heading, "lock-outline")
    if note:
        dialog.say(note)
    grid = QGridLayout()
    boxes: dict[int, QCheckBox] = {}
    for row, who in enumerate(("You", "Your group", "All other users")):
        grid.addWidget(ElidedLabel(who, look.muted), row, 0)
        for column, what in enumerate(("Read", "Write", "Run or open")):
            bit = 0o400 >> (3 * row + column)
            box = boxes[bit] = QCheckBox(what)
            box.setAccessibleName(f"{who}: {what}")
            bit_values = {bool(entry.mode & bit) for entry in entries}
            if len(bit_values) > 1:
                box.setCheckState(State.PartiallyChecked)
            else:
                box.setCheckState(State.Checked if any(bit_values) else State.Unchecked)
            grid.addWidget(box, row, column + 1)
    dialog.body.addLayout(grid)
    inside = QCheckBox("Also for everything &inside", dialog)
    if any(entry.kind is Kind.FOLDER for entry in entries):
        dialog.body.addWidget(inside)
        dialog.body.addWidget(
            HintLabel(
                "“Run or open” lets users run a program or open a folder. Data files inside do not become programs."
            )
        )
    else:
        inside.hide()

    def change() -> ModeChange:
        add = sum(bit for bit, box in boxes.items() if box.checkState() is State.Checked)
        remove = sum(bit for bit, box in boxes.items() if box.checkState() is State.Unchecked)
        return ModeChange(add & ~0o111, remove, add & 0o111) if inside.isChecked() else ModeChange(add, remove)

    dialog.add_choice("&Apply", lambda: apply(change(), inside.isChecked()), default=True)
    dialog.add_cancel()
    dialog.open()
