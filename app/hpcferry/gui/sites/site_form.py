"""The form for the settings of one site. It is built from the description that each kind of site gives."""

import contextlib
from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QStackedLayout,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from hpcferry.gui import look
from hpcferry.gui.sites.field_editors import FieldEditor, editor_for
from hpcferry.gui.widgets import HintLabel, text_button
from hpcferry.model.errors import BadInput
from hpcferry.model.sites.form import FormField, TextField
from hpcferry.model.sites.kinds import SITE_KINDS, site_from
from hpcferry.model.sites.site import KIND_SETTING, Site
from hpcferry.model.text import shown

_NAME = TextField("name", "&Name", "such as my-center")
_VPN = TextField("vpn", "&VPN", "none", "The VPN that this site needs. Use the same name for all sites on that VPN.")
_COMMON_SETTINGS = ("name", "vpn", "bookmarks")


class SiteForm(QWidget):
    """Holds a set of tabs for each kind of site, and shows the tabs of the chosen kind."""

    edited = Signal()
    key_wanted = Signal()
    forget_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        self.kind_chooser = QComboBox(self)
        self.kind_chooser.setAccessibleName("Type")
        self.kind_chooser.setFixedWidth(180)
        chooser_row = QFormLayout()
        chooser_row.setHorizontalSpacing(14)
        chooser_row.addRow("T&ype", self.kind_chooser)
        column.addLayout(chooser_row)
        self._stack = QStackedLayout()
        column.addLayout(self._stack, 1)
        self._tabs_by_kind = {name: _KindTabs(kind, self) for name, kind in SITE_KINDS.items()}
        for name, tabs in self._tabs_by_kind.items():
            self.kind_chooser.addItem(SITE_KINDS[name].title, name)
            self._stack.addWidget(tabs)
        self._tabs = self._tabs_by_kind[self.kind_chooser.currentData()]  # the tabs that are shown
        self._as_loaded = self._values()
        self.warning = HintLabel("", look.caution)
        self.warning.hide()
        column.addWidget(self.warning)
        self.kind_chooser.currentIndexChanged.connect(self._show_chosen_kind)
        self.edited.connect(self._show_warning)

    @property
    def fields(self) -> dict[str, QLineEdit]:
        """The text fields of the chosen kind, by the name of their setting."""
        return {setting: editor.line_edit for setting, editor in self._tabs.editors.items() if editor.line_edit}

    @property
    def changed(self) -> bool:
        return self._values() != self._as_loaded

    def site(self) -> Site:
        """Returns the site that the fields describe. Raises `BadInput` if a value is wrong."""
        values = self._values()
        return site_from(str(values.pop("name")), values)

    def load(self, site: Site, *, unsaved: bool = False) -> None:
        """Shows the site. With `unsaved`, the form counts as changed from the start."""
        for name, tabs in self._tabs_by_kind.items():
            own_settings = site.settings() if name == site.kind else {}
            tabs.write(SITE_KINDS[name].defaults() | own_settings | {"name": site.name})
        self._show_tabs(site.kind)
        self.kind_chooser.setCurrentIndex(self.kind_chooser.findData(site.kind))
        self._as_loaded = {} if unsaved else self._values()
        self.edited.emit()

    def focus_name(self) -> None:
        self._tabs.setCurrentIndex(0)
        self.fields["name"].setFocus()
        self.fields["name"].selectAll()

    def _show_warning(self) -> None:
        """Warns about unsafe settings while they are typed, even before the site has a name."""
        values, text = self._values(), ""
        with contextlib.suppress(BadInput):
            site = site_from("unnamed", {setting: value for setting, value in values.items() if setting != "name"})
            text = site.renamed(shown(str(values["name"]).strip()) or "This site").warning
        self.warning.setText(text)
        self.warning.setVisible(bool(text))

    def _values(self) -> dict[str, object]:
        return self._tabs.read() | {KIND_SETTING: self.kind_chooser.currentData()}

    def _show_tabs(self, kind: str) -> None:
        self._tabs = self._tabs_by_kind[kind]
        self._stack.setCurrentWidget(self._tabs)

    def _show_chosen_kind(self) -> None:
        """Changes to the tabs of another kind, and keeps the URL and the settings that all kinds have."""
        before = self._tabs.read()
        self._show_tabs(self.kind_chooser.currentData())
        kept = [setting for setting in (*_COMMON_SETTINGS, "url") if setting in before and setting in self._tabs.read()]
        self._tabs.write(self._tabs.read() | {setting: before[setting] for setting in kept})
        self.edited.emit()


class _KindTabs(QTabWidget):
    """The pages of one kind of site, together with the fields that all kinds have."""

    def __init__(self, kind: type[Site], form: SiteForm) -> None:
        super().__init__()
        self._form = form
        self.editors: dict[str, FieldEditor] = {}
        self._written: Mapping[str, object] = kind.defaults()
        examples = "/bucket/project" if kind.has_buckets else "/lustre/project\n~/results"
        self._bookmarks = QPlainTextEdit(placeholderText=examples, tabChangesFocus=True)
        self._bookmarks.setAccessibleName("Bookmarks")
        self._bookmarks.textChanged.connect(form.edited.emit)
        first_page, *other_pages = kind.form_pages
        first_rows = self._add_page(first_page.title, (_NAME, *first_page.fields, _VPN))
        secret = "secret key" if kind.has_buckets else "passwords"
        forget = text_button(f"Remove the saved {secret} from this computer", form.forget_wanted.emit)
        forget.setToolTip("This affects only this site. You are asked again at the next login.")
        first_rows.addRow("", forget)
        for page in other_pages:
            self._add_page(page.title, page.fields)
        self._add_bookmarks_page()

    def read(self) -> dict[str, object]:
        """Returns all settings. A setting that has no field, such as the preset, keeps the value it was given."""
        edited = {setting: editor.read() for setting, editor in self.editors.items()}
        return {**self._written, **edited, "bookmarks": self._bookmarks.toPlainText().split("\n")}

    def write(self, settings: Mapping[str, Any]) -> None:
        self._written = settings
        for setting, editor in self.editors.items():
            editor.write(settings[setting])
        self._bookmarks.setPlainText("\n".join(settings["bookmarks"]))

    def _add_page(self, title: str, fields: tuple[FormField, ...]) -> QFormLayout:
        page = QWidget()
        rows = QFormLayout()
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 16, 0, 0)
        column.addLayout(rows)
        column.addStretch(1)
        rows.setHorizontalSpacing(14)
        rows.setVerticalSpacing(8)
        rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for field in fields:
            editor = editor_for(field, self._form.key_wanted.emit)
            editor.changed.connect(lambda *_: self._form.edited.emit())
            self.editors[field.setting] = editor
            rows.addRow(editor.label, editor.widget)
            if field.hint:
                rows.addRow("", HintLabel(field.hint))
        self.addTab(page, title)
        return rows

    def _add_bookmarks_page(self) -> None:
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 16, 0, 0)
        column.addWidget(HintLabel("One folder on each line. You can also add a folder with the star in its pane."))
        column.addWidget(self._bookmarks)
        self.addTab(page, "Bookmarks")
