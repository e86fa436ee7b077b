"""The packages of a conda or Python environment, and the file from which conda or pip rebuilds the environment.

All names come from a server. Only a name that matches a strict pattern becomes an entry of the file, so that no name
can act as an option or as a second line. Every other name becomes a comment.
"""

import collections
import enum
import re
import shlex
from dataclasses import dataclass, field

from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.text import counted, shown

_CONDA_RECORD = re.compile(rb"(\w[\w.+-]*)-(\w[\w.+!]*)-[\w.+]+\.json")
_PYTHON_RECORD = re.compile(
    rb"([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)-((?:\d+!)?\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?(?:\.post\d+)?(?:\.dev\d+)?)"
    rb"(?:\.dist-info|(?:-py[\d.]+)?\.egg-info)"
)
_PLATFORM = re.compile(r"/(noarch|(linux|osx|win)-\w+)/?$")
_CHANNEL = re.compile(r"(https://[\w.-]+(:\d+)?/)?[A-Za-z][\w.-]*(/\w[\w.-]*)*", re.ASCII)
_USUAL_FOLDER_NAMES = ("", "env", "venv", "conda", "default", "base", "root")


class Tool(enum.Enum):
    CONDA = "conda"
    PIP = "pip"


@dataclass
class Packages:
    """What is installed in one environment."""

    tool: Tool
    python: str = ""  # the version
    conda: dict[str, str] = field(default_factory=dict)  # versions by name
    pip: dict[str, str] = field(default_factory=dict)
    channels: collections.Counter[str] = field(default_factory=collections.Counter)
    by_hand: set[str] = field(default_factory=set)  # what the file cannot install, each with the reason
    uses_system_packages: bool = False

    def add_conda(self, record: bytes, channel: str) -> None:
        """Adds a package by the name of its file in conda-meta."""
        if not (found := _CONDA_RECORD.fullmatch(record)):
            self.add_by_hand(record, "its name or version is unusual")
        elif (public := _public_channel(channel)) is None:
            self.add_by_hand(record.removesuffix(b".json"), "it came from a private or local channel")
        else:
            self.conda[found[1].decode()] = found[2].decode()
            self.channels.update([public] if public else [])

    def add_pip(self, record: bytes) -> None:
        """Adds a package by the name of its folder in site-packages."""
        if found := _PYTHON_RECORD.fullmatch(record):
            self.pip[found[1].decode()] = found[2].decode()
        else:
            self.add_by_hand(record, "it is a special build, or its name is unusual")

    def add_by_hand(self, record: bytes, reason: str) -> None:
        self.by_hand.add(f"{shown(record.removesuffix(b'.dist-info'))}: {reason}")

    def has_from_conda(self, record: bytes) -> bool:
        """Whether conda has a package with the name and the version of this record in site-packages."""
        if not (found := _PYTHON_RECORD.fullmatch(record)):
            return False
        name = found[1].decode().lower()
        return found[2].decode() in (self.conda.get(name), self.conda.get(name.replace("_", "-")))

    @property
    def count(self) -> int:
        return len(self.conda) + len(self.pip)

    @property
    def remarks(self) -> list[str]:
        remarks = [f"It had Python {self.python}."] if self.python and self.tool is Tool.PIP else []
        if self.uses_system_packages:
            remarks.append("It also used packages of the old center's own Python, which are not in the list.")
        if self.by_hand:
            remarks.append(f"Install {counted(len(self.by_hand), 'more package')} by hand: see the end of the list.")
        return remarks

    def as_file(self, name: str, source: Location) -> bytes:
        # pip takes “coding:” in the first two lines as the encoding of the file, so the path comes later.
        lines = ["# A package list, saved by HPC Ferry.", "#", _comment(f"The environment was {source}")]
        lines += map(_comment, self.remarks)
        pinned = [f"{package}=={version}" for package, version in sorted(self.pip.items())]
        lines += self._conda_lines(name, pinned) if self.tool is Tool.CONDA else pinned
        if self.by_hand:
            lines += ["", "# Install these by hand:", *map(_comment, sorted(self.by_hand))]
        return "".join(f"{line}\n" for line in lines).encode("ascii")

    def _conda_lines(self, name: str, pinned: list[str]) -> list[str]:
        lines = [f'name: "{name}"']
        if channels := sorted(self.channels, key=lambda channel: (-self.channels[channel], channel)):
            if "defaults" not in channels:
                channels.append("nodefaults")
            lines += ["channels:", *(f'  - "{channel}"' for channel in channels)]
        # Builds are not pinned, because the new center may have another kind of processor.
        lines += ["dependencies:", *(f"  - {package}={version}" for package, version in sorted(self.conda.items()))]
        if pinned and "pip" not in self.conda:
            lines.append("  - pip")
        if pinned:
            lines += ["  - pip:", *(f"      - {package}" for package in pinned)]
        return lines


@dataclass(frozen=True)
class PackageList:
    """The saved list of an environment that is left out, or the reason why there is no list."""

    part: str
    folder: bytes  # inside the part
    environment: Location
    name: str
    tool: Tool = Tool.PIP
    count: int = 0
    file: str = ""  # on this computer; empty if no list could be saved
    copy: Location | None = None  # at the new center
    remarks: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        """The command that rebuilds the environment. Without a copy at the new center, it runs in the list's folder."""
        file = shlex.quote(shown(self.copy.path) if self.copy else re.split(r"[/\\]", self.file)[-1])
        if self.tool is Tool.CONDA:
            return f"conda env create -f {file}"
        return f"python3 -m venv {self.name} && {self.name}/bin/pip install -r {file}"


def environment_name(path: bytes) -> str:
    """Returns a name that is safe in a file name and in a command. A folder like .venv is named after its project."""

    def plain(folder: bytes) -> str:
        return re.sub(rb"[^\w.-]+", b"-", paths.basename(folder))[:50].strip(b".-").decode()

    name = plain(path)
    return f"{plain(paths.parent(path)) or 'old'}-{name or 'env'}" if name in _USUAL_FOLDER_NAMES else name


def _public_channel(channel: str) -> str | None:
    """Returns the channel as conda takes it, empty text if it is unknown, or None if it is local or holds a secret."""
    if channel in ("", "<unknown>"):
        return ""
    channel = _PLATFORM.sub("", channel).removeprefix("https://conda.anaconda.org/").rstrip("/")
    if channel.startswith(("https://repo.anaconda.com/pkgs/", "pkgs/")):
        return "defaults"
    has_token = "/t/" in f"/{channel}"
    return channel if _CHANNEL.fullmatch(channel) and not has_token else None


def _comment(text: str) -> str:
    return f"# {shown(text).encode('ascii', 'backslashreplace').decode()}"
