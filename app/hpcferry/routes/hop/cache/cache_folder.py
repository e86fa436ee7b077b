"""Where the cache lies, how large it may grow, and its key. Everything here blocks."""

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


def _label(home: Path) -> str:
    """Two homes may share a disk and a keyring."""
    return hashlib.sha256(os.fsencode(home)).hexdigest()[:12]


def folder_for(home: Path, settings: Settings) -> Path:
    chosen = settings.cache_folder
    return home / Path(chosen).expanduser() / f"hpcferry-cache-{_label(home)}" if chosen else home / "cache"


def prepare(home: Path, settings: Settings) -> None:
    folder = folder_for(home, settings)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        message = f"The cache cannot be put in {shown(str(folder.parent))}: {error.strerror}."
        raise BadInput(message, "Choose a folder that exists and that you can write to.") from error


def require(home: Path, settings: Settings, *, seen_before: bool) -> Path:
    """A folder of our own that is gone means an unplugged disk: its empty mount point must not be filled."""
    folder = folder_for(home, settings)
    if not (settings.cache_folder and seen_before):
        with contextlib.suppress(BadInput):
            prepare(home, settings)
    if not folder.is_dir():
        raise CacheAway(str(folder.parent))
    return folder


def empty(folder: Path) -> None:
    """One that is no longer the cache."""
    with contextlib.suppress(OSError):
        for pack in folder.glob("*.pack"):
            pack.unlink()
        folder.rmdir()


def limit_for(folder: Path, settings: Settings, used: int, asked: int | None) -> int:
    """By default, half of what would be free without the cache. A chosen limit still leaves a little free."""
    room = shutil.disk_usage(folder).free + used
    chosen = asked or (parse_cache_limit(settings.cache_limit) if settings.cache_limit else room // 2)
    return min(chosen, max(room - _KEPT_FREE, room // 2))


def describe(home: Path, settings: Settings) -> tuple[Path, int, int]:
    """The folder, the bytes in it, and the limit, which is 0 while the disk is away."""
    folder, used, limit = folder_for(home, settings), 0, 0
    with contextlib.suppress(OSError):
        used = sum(pack.stat().st_size for pack in folder.glob("*.pack"))
        limit = limit_for(folder if settings.cache_folder else home, settings, used, None)
    return folder, used, limit


def key_for(home: Path, vault: SecretStore) -> bytes:
    """In the keyring; without one, in a private file."""
    name, file = f"cache key {_label(home)}", home / "cache.key"
    with contextlib.suppress(OSError, ValueError):
        if len(key := bytes.fromhex(file.read_text() if file.exists() else vault.recall(name) or "")) == 32:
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
