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


def ask_permissions(parent: QWidget, entries: Sequence[Entry], apply: Callable[[ModeChange, bool], object]) -> None:
    """A box that is half ticked leaves its bit as each one has it."""
    heading = f"Permissions of {items_text([entry.name for entry in entries])}"
    dialog, grid = DecisionDialog(parent, "Permissions", heading, "lock-outline"), QGridLayout()
    boxes: dict[int, QCheckBox] = {}
    for place, who in enumerate(("You", "Your group", "Everyone else")):
        grid.addWidget(ElidedLabel(who, look.muted), place, 0)
        for column, what in enumerate(("Read", "Write", "Run or enter")):
            box = boxes[bit := 0o400 >> 3 * place + column] = QCheckBox(what)
            box.setAccessibleName(f"{who}: {what}")
            have = {bool(entry.mode & bit) for entry in entries}
            box.setCheckState(
                State.PartiallyChecked if len(have) > 1 else State.Checked if any(have) else State.Unchecked
            )
            grid.addWidget(box, place, column + 1)
    dialog.body.addLayout(grid)
    inside = QCheckBox("Also for everything &inside", dialog)
    if any(entry.kind is Kind.FOLDER for entry in entries):
        dialog.body.addWidget(inside)
        dialog.body.addWidget(
            HintLabel("“Run or enter” then goes only to folders, and to files that can be run already.")
        )
    else:
        inside.hide()

    def change() -> ModeChange:
        add, remove = (
            sum(bit for bit in boxes if boxes[bit].checkState() is state) for state in (State.Checked, State.Unchecked)
        )
        return ModeChange(add & ~0o111, remove, add & 0o111) if inside.isChecked() else ModeChange(add, remove)

    dialog.add_choice("&Apply", lambda: apply(change(), inside.isChecked()), default=True)
    dialog.add_cancel()
    dialog.open()
