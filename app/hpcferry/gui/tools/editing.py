"""Opens a file in the user's editor, and has the dialogs that editing needs."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QProcess
from PySide6.QtWidgets import QComboBox, QWidget

from hpcferry.gui import look
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.dialogs.decision import DecisionDialog
from hpcferry.gui.widgets import ElidedLabel, HintLabel
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.questions import EditedMeanwhile
from hpcferry.model.settings import Settings
from hpcferry.model.text import shown, size_text, time_text
from hpcferry.system.programs import editor_line

# Known editors are offered instead of the system's default action, which would run a file that is a program.
EDITOR_HINT = "Choose an editor that opens its own window. Each time you save, the file at the site is replaced."
_EDITORS = ("code", "gnome-text-editor", "gedit", "kate", "mousepad", "xed", "subl", "gvim", "emacs", "notepad")


def edit(parent: QWidget, bridge: Bridge, file: Location) -> None:
    def launch(editor: str, copy: Path) -> None:
        try:
            program, *arguments = editor_line(editor, copy)
            if not QProcess.startDetached(program, arguments, str(copy.parent))[0]:
                raise Refused(f"{shown(program)} could not be started.", "Choose another under Settings > Editor.")
        except (BadInput, Refused) as error:
            bridge.failed.emit(error)

    def fetch(editor: str) -> None:
        bridge.when(bridge.engine.files.begin_edit(file, watch=True), lambda copy: launch(editor, copy))

    def begin(settings: Settings) -> None:
        if settings.editor:
            fetch(settings.editor)
        else:
            _choose_editor(parent, bridge, settings, fetch)

    bridge.when(bridge.engine.settings(), begin)


def editor_box(settings: Settings) -> QComboBox:
    """Returns a field for the editor's command, which offers the editors that are installed."""
    box = QComboBox(editable=True)
    box.setAccessibleName("The editor's command")
    found = ["open -t"] if sys.platform == "darwin" else []
    found += [name for name in _EDITORS if shutil.which(name)]
    box.addItems(list(dict.fromkeys(filter(None, [settings.editor, *found]))))
    return box


def _choose_editor(parent: QWidget, bridge: Bridge, settings: Settings, then: Callable[[str], object]) -> None:
    dialog = DecisionDialog(parent, "Editor", "Which editor do you use?", "file-edit-outline")
    box = editor_box(settings)
    problem = ElidedLabel(color=look.bad)
    hint = HintLabel(EDITOR_HINT)
    for widget in (box, hint, problem):
        dialog.body.addWidget(widget)
    box.setFocus()
    button = dialog.add_choice("&Use this editor", lambda: box.currentText().strip(), default=True)

    def check(text: str) -> None:
        try:
            button.setEnabled(bool(editor_line(text, Path())))
            problem.setText("")
        except BadInput as error:
            button.setEnabled(False)
            problem.setText(error.message if text.strip() else "")

    box.currentTextChanged.connect(check)
    check(box.currentText())
    dialog.add_cancel()
    dialog.ask(lambda editor: bridge.when(bridge.engine.routine.set_editor(str(editor)), lambda _: then(str(editor))))


def edited_meanwhile_dialog(parent: QWidget, question: EditedMeanwhile) -> DecisionDialog:
    place = question.place
    now = question.now
    what = "changed" if now else "been removed"
    heading = f"“{shown(paths.basename(place.path))}” has {what} at {place.site} since you opened it"
    dialog = DecisionDialog(parent, "Changed meanwhile", heading, "file-compare", look.caution)
    if now:
        dialog.say(
            f"The file there now has {size_text(now.size)}, and was changed at {time_text(now.mtime, seconds=True)}."
        )
        dialog.add_choice("&Keep both", lambda: OnConflict.RENAME)
    dialog.add_choice("&Replace it with mine" if now else "&Save it again", lambda: OnConflict.OVERWRITE)
    dialog.say("If you do not upload your version, it stays in your editor and on this computer.")
    dialog.add_cancel("Do not upload", default=True)
    return dialog
