"""The dialog that gives files to another group."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QWidget

from hpcferry.gui import look
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import ElidedLabel, HintLabel
from hpcferry.model.files.entries import Entry, Group, Kind
from hpcferry.model.text import items_text


@dataclass(frozen=True)
class GroupChoice:
    name: str
    inside: bool
    for_new_files: bool


def group_dialog(parent: QWidget, entries: Sequence[Entry], groups: Sequence[Group]) -> DecisionDialog:
    """Returns a dialog whose answer is a `GroupChoice`."""
    heading = f"Group of {items_text([entry.name for entry in entries])}"
    dialog = DecisionDialog(
        parent, "Group", heading, "account-group-outline", page="links-and-groups.md#owners-and-groups"
    )
    owners = [entry.owners for entry in entries if entry.owners]
    now = sorted({each.group.name for each in owners})
    box = QComboBox(editable=True)
    box.addItems([group.name for group in groups])
    box.setCurrentText(now[0] if len(now) == 1 else "")
    form = QFormLayout()
    form.addRow("Owner", ElidedLabel(", ".join(sorted({each.user for each in owners}))))
    form.addRow("Group now", ElidedLabel(", ".join(now)))
    form.addRow("New &group", box)
    problem = ElidedLabel(color=look.bad)
    form.addRow("", problem)
    dialog.body.addLayout(form)
    inside = QCheckBox("Also for everything &inside", dialog)
    for_new_files = QCheckBox("Also for files that are made there &later", dialog)
    has_folders = any(entry.kind is Kind.FOLDER for entry in entries)
    for option in (inside, for_new_files):
        dialog.body.addWidget(option)
        option.setVisible(has_folders)
    dialog.body.addWidget(
        HintLabel(
            "The files may count against the new group's quota. To let the group read or write them, use Permissions."
        )
    )
    button = dialog.add_choice(
        "&Apply", lambda: GroupChoice(box.currentText(), inside.isChecked(), for_new_files.isChecked()), default=True
    )
    dialog.add_cancel()

    def check() -> None:
        name = box.currentText().strip()
        is_known = (name.isascii() and name.isdecimal()) or any(group.name == name for group in groups)
        is_begun = any(group.name.startswith(name) for group in groups)
        button.setEnabled(is_known)
        problem.setText("" if is_known or is_begun else "Choose one of your groups, or type a group's number.")

    check()
    box.currentTextChanged.connect(check)
    box.setFocus()
    return dialog
