"""Plain data with which a kind of site describes its form. The window builds the widgets from this description.

In every field, `setting` is the name of the setting in the file of sites. In a `label`, "&" marks the shortcut letter.
A `hint` is shown below the field.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class TextField:
    setting: str
    label: str
    placeholder: str = ""  # shown in the field while it is empty
    hint: str = ""


@dataclass(frozen=True)
class FileField(TextField):
    """The path of a file on this computer, with a button to choose it."""


@dataclass(frozen=True)
class KeyFileField(TextField):
    """The path of a private SSH key, with buttons to choose a file and to make a new key."""


@dataclass(frozen=True)
class SwitchField:
    setting: str
    label: str
    hint: str = ""


@dataclass(frozen=True)
class NumberField:
    """A whole number from 1 to `maximum`."""

    setting: str
    label: str
    maximum: int
    hint: str = ""


@dataclass(frozen=True)
class ChoiceField:
    setting: str
    label: str
    choices: Mapping[str, str]  # maps each stored value to the text that people see
    hint: str = ""


FormField = TextField | SwitchField | NumberField | ChoiceField


@dataclass(frozen=True)
class FormPage:
    """One tab of the form."""

    title: str
    fields: tuple[FormField, ...]
