"""The widgets for each type of field that a site's form can have."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import SignalInstance
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QLineEdit, QSpinBox, QWidget

from hpcferry.gui.widgets import row, text_button
from hpcferry.model.sites.form import (
    ChoiceField,
    FileField,
    FormField,
    KeyFileField,
    NumberField,
    SwitchField,
    TextField,
)


@dataclass(frozen=True)
class FieldEditor:
    """The widget for one setting. `read` and `write` use values as the file of sites holds them."""

    label: str  # shown to the left of the widget
    widget: QWidget
    read: Callable[[], object]
    write: Callable[[Any], None]
    changed: SignalInstance
    line_edit: QLineEdit | None = None  # only text fields have one


def editor_for(field: FormField, make_key: Callable[[], object]) -> FieldEditor:
    """Makes the widget for a field. The button for a new key calls `make_key`."""
    match field:
        case TextField():
            return _text_editor(field, make_key)
        case SwitchField():
            switch = QCheckBox(field.label)
            return FieldEditor("", switch, switch.isChecked, switch.setChecked, switch.toggled)
        case NumberField():
            number = QSpinBox(minimum=1, maximum=field.maximum)
            number.setFixedWidth(80)
            return FieldEditor(field.label, number, number.value, number.setValue, number.valueChanged)
        case ChoiceField():
            return _choice_editor(field)


def _text_editor(field: TextField, make_key: Callable[[], object]) -> FieldEditor:
    line_edit = QLineEdit(placeholderText=field.placeholder)
    line_edit.setAccessibleName(field.label.replace("&", ""))
    buttons = []
    if isinstance(field, KeyFileField):
        buttons = [
            text_button("Choose…", lambda: _choose_key_file(line_edit)),
            text_button("Make a new key…", make_key),
        ]
    elif isinstance(field, FileField):
        buttons = [text_button("Choose…", lambda: _choose_file(line_edit))]
    holder = QWidget()
    holder.setLayout(row(line_edit, *buttons, grow=line_edit))
    holder.setFocusProxy(line_edit)

    def write(value: object) -> None:
        line_edit.setText(str(value or ""))
        line_edit.setCursorPosition(0)

    return FieldEditor(field.label, holder, line_edit.text, write, line_edit.textChanged, line_edit)


def _choose_key_file(line_edit: QLineEdit) -> None:
    dialog = QFileDialog(line_edit.window(), "Choose a private key", str(Path.home() / ".ssh"))
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.fileSelected.connect(lambda file: line_edit.setText(file.removesuffix(".pub")))
    dialog.open()


def _choose_file(line_edit: QLineEdit) -> None:
    dialog = QFileDialog(line_edit.window(), f"Choose the {line_edit.accessibleName()}", str(Path.home()))
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.fileSelected.connect(line_edit.setText)
    dialog.open()


def _choice_editor(field: ChoiceField) -> FieldEditor:
    box = QComboBox()
    for value, text in field.choices.items():
        box.addItem(text, value)

    def write(value: object) -> None:
        box.setCurrentIndex(box.findData(value))

    return FieldEditor(field.label, box, box.currentData, write, box.currentIndexChanged)
