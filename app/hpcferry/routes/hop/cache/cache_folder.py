"""The cache's location, size limit and encryption key. The functions here block."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

from hpcferry.model.errors import BadInput, CacheAway, Refused
from hpcferry.model.questions import SecretStore
from hpcferry.model.settings import Settings, parse_cache_limit
from hpcferry.model.text import shown
from hpcferry.system.damaged import set_aside

_KEPT_FREE = 512 << 20


def _home_id(home: Path) -> str:
    """Returns a short id for a home folder. Two home folders may share a disk and a keyring."""
    return hashlib.sha256(os.fsencode(home)).hexdigest()[:12]


def folder_for(home: Path, settings: Settings) -> Path:
    chosen = settings.cache_folder
    return home / Path(chosen).expanduser() / f"hpcferry-cache-{_home_id(home)}" if chosen else home / "cache"


def prepare(home: Path, settings: Settings) -> None:
    folder = folder_for(home, settings)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        message = f"The cache cannot be put in {shown(str(folder.parent))}: {error.strerror}."
        raise BadInput(message, "Choose a folder that exists and that you can write to.") from error


def require(home: Path, settings: Settings, *, seen_before: bool) -> Path:
    """Returns the cache folder, and creates it if that is safe. Raises `CacheAway` if the folder is missing.

    If the user chose the place, and the folder was there before, then its disk has been unplugged. The folder is not
    created again, because the empty mount point must not be filled.
    """
    folder = folder_for(home, settings)
    if not (settings.cache_folder and seen_before):
        with contextlib.suppress(BadInput):
            prepare(home, settings)
    if not folder.is_dir():
        raise CacheAway(str(folder.parent))
    return folder


def empty(folder: Path) -> None:
    """Removes a former cache folder and the packs in it."""
    with contextlib.suppress(OSError):
        for pack in folder.glob("*.pack"):
            pack.unlink()
        folder.rmdir()


def limit_for(folder: Path, settings: Settings, used: int, asked: int | None) -> int:
    """Returns the cache's size limit in bytes.

    The default is half of the space that would be free without the cache. Even a limit that the user chose leaves a
    little space free.
    """
    room = shutil.disk_usage(folder).free + used
    chosen = asked or (parse_cache_limit(settings.cache_limit) if settings.cache_limit else room // 2)
    return min(chosen, max(room - _KEPT_FREE, room // 2))


def describe(home: Path, settings: Settings) -> tuple[Path, int, int]:
    """Returns the cache folder, the bytes in it, and the limit. The limit is 0 while the disk is unplugged."""
    folder = folder_for(home, settings)
    used = 0
    limit = 0
    with contextlib.suppress(OSError):
        used = sum(pack.stat().st_size for pack in folder.glob("*.pack"))
        limit = limit_for(folder if settings.cache_folder else home, settings, used, None)
    return folder, used, limit


def key_for(home: Path, vault: SecretStore) -> bytes:
    """Returns the cache's key, and creates it if needed. It is kept in the keyring, or else in a private file."""
    name = f"cache key {_home_id(home)}"
    file = home / "cache.key"
    with contextlib.suppress(OSError, ValueError):
        stored = file.read_text() if file.exists() else vault.recall(name)
        key = bytes.fromhex(stored or "")
        if len(key) == 32:
            return key
    with contextlib.suppress(FileNotFoundError):
        set_aside(file)
    key = os.urandom(32)
    if vault.has_keyring():
        with contextlib.suppress(Refused):
            vault.keep(name, key.hex(), in_keyring=True)
            file.unlink(missing_ok=True)
            return key
    file.touch(0o600)
    file.write_text(key.hex())
    return key
