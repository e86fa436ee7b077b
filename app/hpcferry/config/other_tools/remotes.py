"""What the readers for the four tools share: making a `Remote` of settings, or saying why that cannot be done."""

import re
from collections.abc import Iterable, Mapping

from hpcferry.model.errors import BadInput
from hpcferry.model.sites.kinds import site_from
from hpcferry.model.sites.remotes import Remote, RemoteState, Tool
from hpcferry.model.text import shown

TEMPORARY_KEYS = "Its keys are temporary and need a session token. Put them into an AWS profile, and import that."
_UNNAMED = "remote"  # the importer chooses the real name


def unsupported(tool: Tool, name: str, reason: str) -> Remote:
    return Remote(tool, name, RemoteState.UNSUPPORTED, remarks=(reason,))


def remote_from(
    tool: Tool, name: str, settings: Mapping[str, object], secret: str = "", remarks: Iterable[str] = ()
) -> Remote:
    """`settings` are those of the file of sites."""
    try:
        site, secret_in_url = site_from(_UNNAMED, settings).split_secret()
    except BadInput as error:
        return unsupported(tool, name, str(error))
    return Remote(tool, name, RemoteState.NEW, site, secret_in_url or secret, tuple(remarks))


def store_from(
    tool: Tool, name: str, settings: Mapping[str, object], secret_key: str = "", remarks: Iterable[str] = ()
) -> Remote:
    if secret_key and not settings.get("access_key"):
        return unsupported(tool, name, "It has a secret key, but no access key. Add that to its settings.")
    if re.search(r"\s", secret_key):
        return unsupported(tool, name, "Its secret key contains a space. Copy it again into its settings.")
    return remote_from(tool, name, {"type": "s3", **settings}, secret_key, remarks)


def amazon_url(region: str) -> str:
    return f"https://s3.{region}.amazonaws.com" if region else "https://s3.amazonaws.com"


def switch_in(values: Mapping[str, str], key: str, *, default: bool = False) -> bool:
    """Returns a true-or-false setting. Raises `BadInput` for any other word, since a guess could turn off https."""
    word = values.get(key, "").lower()
    if word in ("true", "yes", "on", "1", "t"):
        return True
    if word in ("false", "no", "off", "0", "f"):
        return False
    if word:
        raise BadInput(f"Its setting “{key}” cannot be “{shown(word[:50])}”.", "Give true or false.")
    return default


def not_taken_over(values: Mapping[str, str], keys: Iterable[str]) -> list[str]:
    """Returns a remark that names those of the `keys` that are set."""
    found = [key for key in keys if values.get(key)]
    return [f"HPC Ferry does not use these of its settings: {', '.join(found)}."] if found else []
