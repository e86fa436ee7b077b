"""What sites of every kind have in common. Each kind adds its own settings in a subclass."""

import abc
import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Self

from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.form import FormPage, KeyFileField

KIND_SETTING = "type"


@dataclass(frozen=True)
class Site(abc.ABC):
    """Two sites are equal if they log in the same way. Equal sites share a login."""

    kind: ClassVar[str]  # the value of the setting "type"
    title: ClassVar[str]  # the name of the kind that people see
    # The pages with the kind's own settings. The window adds the name, the VPN and the bookmarks.
    form_pages: ClassVar[tuple[FormPage, ...]] = (FormPage("Login", ()),)
    check_steps: ClassVar[tuple[Step, ...]] = (Step.LOGIN,)  # the steps to show while a connection test runs
    has_buckets: ClassVar[bool] = False  # the folders in "/" are buckets, which cannot be renamed
    permissions_note: ClassVar[str] = ""  # what to know before changing permissions at such a site
    presigns: ClassVar[bool] = False  # its endpoint has the ability `presigning`

    name: str
    vpn: str = field(default="", compare=False, kw_only=True)
    bookmarks: tuple[str, ...] = field(default=(), compare=False, kw_only=True)
    preset: str = field(default="", compare=False, kw_only=True)  # the preset that knows the site's storage areas

    @classmethod
    @abc.abstractmethod
    def from_settings(cls, name: str, given: Mapping[str, object]) -> Self:
        """Checks the settings that only this kind has, and makes a site of them. Raises `BadInput`."""

    @property
    @abc.abstractmethod
    def address_text(self) -> str:
        """The address of the site, as lists of sites show it."""

    @property
    def warning(self) -> str:
        """What the user should know about the safety of these settings, if anything."""
        return ""

    @property
    def secret_name(self) -> str:
        """The name under which the keyring holds the site's secret. It is empty for a kind that has several."""
        return ""

    def split_secret(self) -> tuple[Self, str]:
        """Returns the site without any secret that was pasted into its settings, and that secret."""
        return self, ""

    def renamed(self, name: str) -> Self:
        """Returns the same site under another name."""
        return dataclasses.replace(self, name=name)

    @classmethod
    def key_file_setting(cls) -> str | None:
        """Returns the name of the setting for a private key file, or None if this kind has no such setting."""
        fields = (form_field for page in cls.form_pages for form_field in page.fields)
        return next((form_field.setting for form_field in fields if isinstance(form_field, KeyFileField)), None)

    @classmethod
    def defaults(cls) -> dict[str, object]:
        """Returns the default of each setting, as the file of sites holds it. The kind's own settings come first."""
        fields = sorted(dataclasses.fields(cls), key=lambda setting: bool(setting.kw_only))
        return {setting.name: _stored(setting.default) for setting in fields if setting.name != "name"}

    def settings(self) -> dict[str, object]:
        """Returns the settings that differ from their defaults, as the file of sites holds them."""
        defaults = self.defaults()
        values = {key: _stored(getattr(self, key)) for key in defaults}
        return {key: value for key, value in values.items() if value != defaults[key]}


def _stored(value: object) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    return list(value) if isinstance(value, tuple) else value
