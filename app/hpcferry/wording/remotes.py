"""The words for the remotes of other tools, in the window and on the command line."""

from collections.abc import Iterable

from hpcferry.model.sites.remotes import Remote, RemoteState
from hpcferry.model.text import shown

NOTHING_FOUND = "No S3 store or WebDAV server was found in your settings for rclone, AWS, s3cmd and mc."
NO_KEYRING = (
    "This computer has no keyring, so passwords and secret keys are not imported. You are asked for them at each login."
)
_STATES = {
    RemoteState.NEW: "new",
    RemoteState.LACKS_SECRET: "lacks its secret",
    RemoteState.KNOWN: "not new",
    RemoteState.UNSUPPORTED: "cannot be imported",
    RemoteState.UNREADABLE: "cannot be read",
    RemoteState.IMPORTED: "imported",
    RemoteState.WITHOUT_SECRET: "imported without its secret",
}


def origin_text(remote: Remote) -> str:
    return f"{remote.tool.title} “{shown(remote.name[:80])}”" if remote.name else f"The settings of {remote.tool.title}"


def state_text(remote: Remote) -> str:
    return _STATES[remote.state]


def missing_secrets_text(imported: Iterable[Remote]) -> str:
    """Returns one line for each reason why a secret was not imported, with the names of the sites."""
    names_by_reason: dict[str, list[str]] = {}
    for remote in imported:
        if remote.site and remote.state is RemoteState.WITHOUT_SECRET:
            names_by_reason.setdefault(remote.remarks[0], []).append(remote.site.name)
    return "\n".join(f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items())


def site_text(remote: Remote) -> str:
    site = remote.site
    return f"{site.name} ({site.title}, {shown(site.address_text)})" if site else ""
