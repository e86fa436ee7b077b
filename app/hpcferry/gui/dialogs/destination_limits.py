"""The dialogs for names and links that a destination cannot hold."""

from PySide6.QtWidgets import QWidget

from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.model.questions import InsteadOfLinks, LinksNotPossible, SubstituteNames
from hpcferry.model.text import shown

_PAGE = "windows-and-macos.md"


def names_dialog(parent: QWidget, question: SubstituteNames) -> DecisionDialog:
    dialog = DecisionDialog(
        parent, "Names on Windows", "Windows does not allow some of these names", "form-textbox", page=_PAGE
    )
    dialog.say(f"One of them is “{shown(question.example)}”. {question.problem}")
    dialog.say(question.meaning)
    dialog.add_choice("Use &substitutes", lambda: True, default=True)
    dialog.add_choice("&Do not copy these files", lambda: False)
    return dialog


def no_links_dialog(parent: QWidget, question: LinksNotPossible) -> DecisionDialog:
    dialog = DecisionDialog(parent, "Links", "The links cannot be copied", "link-variant-off", page=_PAGE)
    dialog.say(f"{question.explanation} One of the links is {shown(question.example)}.")
    dialog.say("A link holds no data. It only leads to a file or folder in another place.")
    if question.can_copy_data:
        dialog.add_choice("Copy the &data that they lead to", lambda: InsteadOfLinks.COPY_DATA)
    else:
        dialog.say("To get that data, use “Copy with options…”, and choose “Copy what they lead to”.")
    dialog.add_choice("&Leave the links out", lambda: InsteadOfLinks.LEAVE_OUT, default=True)
    return dialog
