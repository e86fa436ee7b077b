"""Lists the kinds of site, and makes a site from settings that a user typed."""

import dataclasses
import difflib
import re
from collections.abc import Collection, Mapping

from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.s3 import S3Site
from hpcferry.model.sites.site import KIND_SETTING, Site
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.sites.values import checked_text, setting_name
from hpcferry.model.sites.webdav import WebDavSite
from hpcferry.model.text import shown

SITE_KINDS: dict[str, type[Site]] = {kind.kind: kind for kind in (SshSite, S3Site, WebDavSite)}
DEFAULT_KIND = SshSite


def site_from(name: str, typed: Mapping[str, object]) -> Site:
    """Makes a site from typed settings, or raises `BadInput`. Empty text stands for a setting's default."""
    given = {setting_name(key): value for key, value in typed.items()}
    kind = kind_of(given)
    if "url" in given and not given.get(KIND_SETTING):
        raise BadInput("A site with a URL needs a type.", 'Add type = "s3" or type = "webdav".')
    _require_known(given, [*kind.defaults(), KIND_SETTING])
    if len(given) < len(typed):
        raise BadInput("A setting is given twice, in different spellings.", "Remove one.")
    return dataclasses.replace(
        kind.from_settings(_name(name.strip()), given),
        vpn=shown(checked_text("vpn", given.get("vpn", ""))),
        bookmarks=_bookmarks(given.get("bookmarks", [])),
        preset=checked_text("preset", given.get("preset", "")),
    )


def settings_of(site: Site) -> dict[str, object]:
    """Returns the settings from which `site_from` makes this site again.

    The default kind gets no "type", so that the first release, which has no such setting, can still read the file.
    """
    kind = {} if isinstance(site, DEFAULT_KIND) else {KIND_SETTING: site.kind}
    return {**kind, **site.settings()}


def kind_of(settings: Mapping[str, object]) -> type[Site]:
    text = checked_text(KIND_SETTING, settings.get(KIND_SETTING, "")).lower()
    if text and text not in SITE_KINDS:
        raise BadInput(f"There is no type of site “{shown(text[:50])}”.", f"The choices are: {', '.join(SITE_KINDS)}.")
    return SITE_KINDS[text] if text else DEFAULT_KIND


def _require_known(given: Collection[str], known: list[str]) -> None:
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            advice = f"Did you mean “{close[0]}”?" if close else f"The choices are: {', '.join(known)}."
            raise BadInput(f"There is no setting “{shown(key[:100])}”.", advice)


def is_site_name(name: str) -> bool:
    try:
        return str(SiteName.parse(name)) == name
    except BadInput:
        return False


def _name(name: str) -> str:
    if is_site_name(name):
        return name
    example = re.sub(r"\W+", "-", name[:40]).strip("-") or "my-center"
    raise BadInput(
        f"“{shown(name[:100])}” cannot be a site's name, which is also typed as NAME:PATH."
        if name
        else "A site needs a name.",
        f"Use letters, digits, dots and dashes, as in {example}.",
    )


def _bookmarks(value: object) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    paths = [checked_text("bookmarks", path) for path in listed]
    return tuple(dict.fromkeys(filter(None, paths)))
