"""Reads the aliases of mc, the MinIO client."""

import json
import os
import sys
from pathlib import Path

from hpcferry.config.foreign_files import problem_in, read_text
from hpcferry.config.other_tools.remotes import TEMPORARY_KEYS, store_from, unsupported
from hpcferry.model.sites.remotes import Remote, Tool

_EXAMPLE_KEY = "YOUR-ACCESS-KEY-HERE"
_PUBLIC_TEST_SERVER = "https://play.min.io"
_EXAMPLE_LOCAL_SERVER = "http://localhost:9000"


def usual_file() -> Path:
    folder = os.environ.get("MC_CONFIG_DIR") or Path.home() / ("mc" if sys.platform == "win32" else ".mc")
    return Path(folder).expanduser() / "config.json"


def read(path: Path) -> list[Remote]:
    if not (text := read_text(path)).strip():
        return []
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        where = f"Line {error.lineno}" if isinstance(error, json.JSONDecodeError) else "It"
        raise problem_in(path, f"{where} is not valid JSON.", "Correct it until “mc alias list” works.") from None
    match stored:
        case {"aliases": dict(aliases)} | {"hosts": dict(aliases)}:  # before version 10, they were called hosts
            return [remote for name, alias in aliases.items() if (remote := _remote(name, alias))]
    raise problem_in(path, "It has no aliases.", "Check that this is the config.json of mc.")


def _remote(name: str, alias: object) -> Remote | None:
    """Returns None for the examples that mc puts into every new file."""
    if not (isinstance(alias, dict) and isinstance(alias.get("url"), str)):
        return unsupported(Tool.MC, name, "It has no URL.")
    values = {key.lower(): str(value).strip() for key, value in alias.items() if value is not None}
    url, access_key = values["url"], values.get("accesskey", "")
    if access_key == _EXAMPLE_KEY or url == _PUBLIC_TEST_SERVER or (url == _EXAMPLE_LOCAL_SERVER and not access_key):
        return None
    if values.get("sessiontoken"):
        return unsupported(Tool.MC, name, TEMPORARY_KEYS)
    settings = {
        "url": url,
        "access_key": access_key,
        "anonymous": not access_key,
        "bucket_in_host": (values.get("path") or values.get("lookup", "")).lower() in ("off", "dns"),
    }
    return store_from(Tool.MC, name, settings, values.get("secretkey", ""))
