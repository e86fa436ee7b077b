"""Keeps passwords and passphrases in memory, and also in the system's keyring when the user asks for that."""

import contextlib
import functools
import logging
from typing import TYPE_CHECKING

from hpcferry.model.errors import Refused
from hpcferry.model.text import shown

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

_SERVICE = "hpcferry"
# The keyring library can be set to use any backend. Some backends write plain files or discard the secret.
_SECURE_BACKENDS = tuple(
    f"keyring.backends.{name}" for name in ("SecretService", "libsecret", "kwallet", "macOS", "Windows")
)

logging.getLogger("keyring").addHandler(logging.NullHandler())


class Vault:
    """Stores secrets by name.

    Each keyring backend has its own exception types. All are caught, because a keyring error must not stop a login.
    """

    def __init__(self) -> None:
        self._memory: dict[str, str] = {}
        self._rejected: set[str] = set()  # forgotten names, in case the keyring failed to delete their secrets

    @functools.cached_property
    def _keyring(self) -> "KeyringBackend | None":
        import keyring  # The import is slow, and a key without a passphrase never needs the keyring.

        with contextlib.suppress(Exception):
            chosen = keyring.get_keyring()
            backends: list[KeyringBackend] = getattr(chosen, "backends", [chosen])
            return next(backend for backend in backends if type(backend).__module__ in _SECURE_BACKENDS)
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
                    f"The keyring did not accept the {name} ({shown(type(error).__name__)}), "
                    "so it is remembered only until you quit.",
                    "Unlock the keyring before the next login.",
                ) from None

    def rename(self, old: str, new: str) -> None:
        """Gives a secret another name. A secret that was only in memory does not go to the keyring."""
        if old in self._memory:
            self._memory[new] = self._memory[old]
        stored = None
        if self._keyring:
            with contextlib.suppress(Exception):
                stored = self._keyring.get_password(_SERVICE, old)
        if stored:
            self.keep(new, stored, in_keyring=True)
            self.forget(old)

    def forget(self, name: str) -> bool:
        """Removes the secret from memory and from the keyring. Returns whether there was such a secret."""
        self._rejected.add(name)
        known = self._memory.pop(name, None) is not None
        if self._keyring:
            with contextlib.suppress(Exception):
                self._keyring.delete_password(_SERVICE, name)
                return True
        return known
