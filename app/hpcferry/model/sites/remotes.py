"""The remotes in the settings of other tools, and what importing each of them does."""

import enum
from dataclasses import dataclass, field

from hpcferry.model.sites.site import Site


class Tool(enum.Enum):
    RCLONE = "rclone"
    AWS = "aws"
    S3CMD = "s3cmd"
    MC = "mc"

    @property
    def title(self) -> str:
        return "AWS" if self is Tool.AWS else self.value


class RemoteState(enum.Enum):
    NEW = "new"
    LACKS_SECRET = "lacks_secret"  # the site is saved, but the keyring does not hold its secret
    KNOWN = "known"  # the site is saved, or an earlier remote in the list is the same
    UNSUPPORTED = "unsupported"
    UNREADABLE = "unreadable"  # this stands for a whole file
    IMPORTED = "imported"
    WITHOUT_SECRET = "imported_without_secret"


@dataclass(frozen=True)
class Remote:
    """A remote of rclone, a profile of AWS, an alias of mc, or the settings of s3cmd."""

    tool: Tool
    name: str  # as the tool calls it
    state: RemoteState
    site: Site | None = None  # under the name that it gets here
    secret: str = field(default="", repr=False)
    remarks: tuple[str, ...] = ()

    @property
    def can_be_imported(self) -> bool:
        return self.state in (RemoteState.NEW, RemoteState.LACKS_SECRET)


@dataclass(frozen=True)
class FoundRemotes:
    remotes: tuple[Remote, ...]
    has_keyring: bool

    @property
    def loses_secrets(self) -> bool:
        return not self.has_keyring and any(remote.secret and remote.can_be_imported for remote in self.remotes)
