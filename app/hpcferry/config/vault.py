"""Passwords and passphrases: in memory, and in the system's keyring when the user asks for that."""

import contextlib
import functools
import logging
from typing import TYPE_CHECKING

from hpcferry.model.errors import Refused
from hpcferry.model.text import shown

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

_SERVICE = "hpcferry"
# Settings can select any backend, among them ones that write plain files or drop what they get.
_REAL = tuple(f"keyring.backends.{name}" for name in ("SecretService", "libsecret", "kwallet", "macOS", "Windows"))

logging.getLogger("keyring").addHandler(logging.NullHandler())


class Vault:
    """Backends raise errors of their own kinds, and none of those may stop a login."""

    def __init__(self) -> None:
        self._memory: dict[str, str] = {}
        self._rejected: set[str] = set()  # in case the keyring would not let go of them

    @functools.cached_property
    def _keyring(self) -> "KeyringBackend | None":
        import keyring  # slow to import, and a key without a passphrase never needs it

        with contextlib.suppress(Exception):
            chosen = keyring.get_keyring()
            backends: list[KeyringBackend] = getattr(chosen, "backends", [chosen])
            return next(one for one in backends if type(one).__module__ in _REAL)
        return None

    def has_keyring(self) -> bool:
        return self._keyring is not None

    def recall(self, name: str) -> str | None:
        if name not in self._memory and name not in self._rejected and self._keyring:
            with contextlib.suppress(Exception):
                return self._keyring.get_password(_SERVICE, name)
        return self._memory.get(name)

    def keep(self, name: str, secret: str, *, in_keyring: bool) -> None:
        self._memory[name] = secret
        if in_keyring and self._keyring:
            try:
                self._keyring.set_password(_SERVICE, name, secret)
            except Exception as error:
                raise Refused(
                    f"The keyring did not take the {name} ({shown(type(error).__name__)}), so it lasts until you quit.",
                    "Unlock the keyring before the next login.",
                ) from None

    def forget(self, name: str) -> bool:
        self._rejected.add(name)
        known = self._memory.pop(name, None) is not None
        if self._keyring:
            with contextlib.suppress(Exception):
                self._keyring.delete_password(_SERVICE, name)
                return True
        return known
