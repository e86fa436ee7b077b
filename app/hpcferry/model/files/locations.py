"""Sites and locations as users type them."""

import os
import re
import sys
from dataclasses import dataclass

from hpcferry.model.errors import BadInput
from hpcferry.model.files import paths, windows_names
from hpcferry.model.text import as_edited, shown

THIS_COMPUTER = "this computer"

# User and host end up in the user's ProxyCommand, so they must not contain characters that a shell interprets.
_SITE = re.compile(
    r"(?:(?P<user>\w[\w.+@%=,#\\-]*)@)?"
    r"(?:\[(?P<ipv6>[0-9A-Za-z:.%]+)\]|(?P<host>\w[\w.+%=~-]*))"
    r"(?::(?P<port>[0-9]+))?"
)
_REMOTE = re.compile(r"(?P<site>(?:[^/:\[]*\[[^/\]]+\]|[^/:]+)(?::[0-9]+(?=:))?):(?P<path>.*)", re.DOTALL)


@dataclass(frozen=True)
class SiteName:
    """`[user@]host[:port]`, where the host may be an alias from the SSH config."""

    host: str
    user: str | None = None
    port: int | None = None

    @staticmethod
    def parse(text: str) -> "SiteName":
        """Parses a site name. A pasted `ssh user@host` or `sftp://user@host/` is also accepted."""
        bare = re.sub(r"^(ssh|sftp)(://|\s+)", "", text.strip()).rstrip("/:")
        match = _SITE.fullmatch(bare) if len(bare) <= 1000 else None
        if not match:
            raise BadInput(
                f"“{shown(text[:100])}” is not a site.",
                "Give a host from your SSH config, or user@host, or user@host:port.",
            )
        port = int(match["port"]) if match["port"] else None
        if port is not None and not 0 < port < 65536:
            raise BadInput(f"{port} is not a port.", "Ports go from 1 to 65535; SSH usually uses 22.")
        return SiteName(match["ipv6"] or match["host"], match["user"], port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (f"{self.user}@" if self.user else "") + host + (f":{self.port}" if self.port else "")


@dataclass(frozen=True)
class Location:
    site: str | None  # None means this computer
    path: bytes

    @staticmethod
    def parse(text: str) -> "Location":
        """Parses `SITE:PATH` or a local path. As with scp, a colon before the first slash marks a site."""
        if not text:
            raise BadInput("A location is empty.", "Give SITE:PATH, or a path on this computer.")
        if re.match(r"(ssh|sftp|scp)://", text):
            raise BadInput(f"“{shown(text)}” is a URL.", "Write it as user@host:PATH or user@host:PORT:PATH.")
        match = _REMOTE.fullmatch(text)
        if not match or (sys.platform == "win32" and re.match(r"[A-Za-z]:|[^:@]*\\", text)):
            return Location.local(text)
        return Location(str(SiteName.parse(match["site"])), os.fsencode(match["path"]))

    @staticmethod
    def local(path: str | os.PathLike[str]) -> "Location":
        """Returns the location of a path as this computer's other programs write it."""
        encoded = os.fsencode(path)
        return Location(None, windows_names.restored_path(encoded) if sys.platform == "win32" else encoded)

    def typed(self, text: str) -> "Location":
        """Returns the location that the user means by typing or pasting `text` while this folder is shown."""
        text = text.strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
            text = text[1:-1]
        if not text:
            return self
        if (place := Location.parse(text)).site:
            return place
        path = as_edited(text if self.site else text.replace(os.sep, "/"), self.path)
        is_whole = re.match(rb"/|~|[A-Za-z]:", path) or paths.shorthand_in(path)
        return Location(self.site, path) if is_whole else self.child(path)

    def child(self, name: bytes) -> "Location":
        return Location(self.site, paths.join(self.path, name))

    def __str__(self) -> str:
        return f"{self.site}:{shown(self.path)}" if self.site else shown(self.path)


def site_label(site: str | None) -> str:
    return site or THIS_COMPUTER
