"""What sites of every kind have in common. Each kind adds its own settings in a subclass."""

import abc
import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Self

KIND_SETTING = "type"


@dataclass(frozen=True)
class Site(abc.ABC):
    """Two sites are equal if they log in alike, so that they can share a login."""

    kind: ClassVar[str]  # the value of the setting "type"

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
        """Where the site is, for lists of sites."""

    def renamed(self, name: str) -> Self:
        """Returns the same site under another name."""
        return dataclasses.replace(self, name=name)

    @classmethod
    def defaults(cls) -> dict[str, object]:
        """Returns the default of each setting. The kind's own settings come first."""
        fields = sorted(dataclasses.fields(cls), key=lambda setting: bool(setting.kw_only))
        return {setting.name: setting.default for setting in fields if setting.name != "name"}

    def settings(self) -> dict[str, object]:
        """Returns the settings that differ from their defaults, as the file of sites holds them."""
        defaults = self.defaults().items()
        return {key: _stored(getattr(self, key)) for key, default in defaults if getattr(self, key) != default}


def _stored(value: object) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    return list(value) if isinstance(value, tuple) else value
