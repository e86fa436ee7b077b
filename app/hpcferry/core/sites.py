"""A site's settings, checked alike whether they come from the file, the window or the command line."""

import dataclasses
import difflib
import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from hpcferry.core.errors import BadInput
from hpcferry.core.locations import SiteName
from hpcferry.core.text import shown

MOST_CONNECTIONS = 8
USUAL_CONNECTIONS = 4
MOST_CHANNELS = 6  # one for browsing, four for data, and a shell


class Transport(enum.Enum):
    AUTO = "auto"
    BUILTIN = "builtin"
    OPENSSH = "openssh"


@dataclass(frozen=True)
class Site:
    """With only a name, it is whatever the SSH config makes of that name. Sites that log in alike are equal."""

    name: str
    host: str = ""
    user: str = ""
    port: int = 0
    vpn: str = field(default="", compare=False)
    shell_host: str = ""
    shell_vpn: str = ""
    jump: str = ""
    key: str = ""
    transport: Transport = Transport.AUTO
    renew_command: str = ""
    max_connections: int = USUAL_CONNECTIONS
    max_channels: int = MOST_CHANNELS
    # For the direct route.
    outgoing_ssh: bool = field(default=True, compare=False)
    agent_forwarding: bool = field(default=True, compare=False)
    direct_host: str = field(default="", compare=False)
    slurm_partition: str = field(default="", compare=False)
    slurm_options: str = field(default="", compare=False)
    bookmarks: tuple[str, ...] = field(default=(), compare=False)
    preset: str = field(default="", compare=False)  # which knows its storage areas

    @property
    def login(self) -> SiteName:
        named = SiteName.parse(self.host or self.name)
        return SiteName(named.host, self.user or named.user, self.port or named.port)

    @property
    def shell_site(self) -> "Site":
        user = SiteName.parse(self.shell_host).user or self.login.user or ""
        return dataclasses.replace(self, host=self.shell_host, user=user, port=0, shell_host="")

    def settings(self) -> dict[str, object]:
        """Those that differ from the default, as the file holds them."""
        changed = {key: getattr(self, key) for key in SETTINGS if getattr(self, key) != getattr(_PLAIN, key)}
        return {key: _stored(value) for key, value in changed.items()}


_PLAIN = Site("")
SETTINGS = tuple(one.name for one in dataclasses.fields(Site))[1:]


def _stored(value: object) -> object:
    return value.value if isinstance(value, Transport) else list(value) if isinstance(value, tuple) else value


def setting_name(typed: str) -> str:
    return re.sub(r"[- ]", "_", typed.strip().lower())


def site_from(name: str, typed: Mapping[str, object]) -> Site:
    """Empty text stands for the default."""
    given = {setting_name(key): value for key, value in typed.items()}
    if unknown := next((key for key in given if key not in SETTINGS), None):
        if close := difflib.get_close_matches(unknown, SETTINGS, 1):
            raise BadInput(f"There is no setting “{shown(unknown[:100])}”.", f"Did you mean “{close[0]}”?")
        raise BadInput(f"There is no setting “{shown(unknown[:100])}”.", f"There are: {', '.join(SETTINGS)}.")
    if len(given) < len(typed):
        raise BadInput("A setting is given twice, in different spellings.", "Remove one.")

    def text(key: str) -> str:
        return _text(key, given.get(key, ""))

    def host(value: str) -> str:
        return str(SiteName.parse(value)) if value else ""

    site = Site(
        name=_name(name.strip()),
        host=host(text("host")),
        user=_user(text("user")),
        port=_number("port", text("port"), 65535) or 0,
        vpn=shown(text("vpn")),
        shell_host=host(text("shell_host")),
        shell_vpn=shown(text("shell_vpn")),
        jump=",".join(host(one) for one in text("jump").split(",") if one.strip()),
        key=text("key").strip("\"'"),
        transport=_transport(text("transport").lower()),
        renew_command=text("renew_command"),
        max_connections=_number("max_connections", text("max_connections"), MOST_CONNECTIONS) or USUAL_CONNECTIONS,
        max_channels=_number("max_channels", text("max_channels"), 1000) or MOST_CHANNELS,
        outgoing_ssh=_yes_or_no("outgoing_ssh", given.get("outgoing_ssh", "")),
        agent_forwarding=_yes_or_no("agent_forwarding", given.get("agent_forwarding", "")),
        direct_host=host(text("direct_host")),
        slurm_partition=text("slurm_partition"),
        slurm_options=_slurm_options(text("slurm_options")),
        preset=text("preset"),
        bookmarks=_bookmarks(given.get("bookmarks", [])),
    )
    named = SiteName.parse(site.host or site.name)
    for key, own, other in (("user", site.user, named.user), ("port", site.port, named.port)):
        if site.host and own and other and own != other:
            raise BadInput(f"The {key} is given as both {own} and {other}.", "Remove one.")
    return site


def _text(key: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise BadInput(f"“{key}” must be one word, number or line of text.", "Put text in quotes.")
    text = str(value).strip()
    if len(text) > 4096 or re.search(r"[\0\r\n\ud800-\udfff]", text):
        raise BadInput(f"“{key}” must be one line of Unicode text, of at most 4,096 characters.", "Correct it.")
    return text


def _name(name: str) -> str:
    try:
        if str(SiteName.parse(name)) == name:
            return name
    except BadInput:
        pass
    example = re.sub(r"\W+", "-", name[:40]).strip("-") or "my-center"
    raise BadInput(
        f"“{shown(name[:100])}” cannot be a site's name, which is also typed as NAME:PATH."
        if name
        else "A site needs a name.",
        f"Use letters, digits, dots and dashes, as in {example}.",
    )


def _user(user: str) -> str:
    try:
        if not user or SiteName.parse(f"{user}@host").user == user:
            return user
    except BadInput:
        pass
    raise BadInput(f"“{shown(user[:100])}” is not a user name.", "Give it as the center wrote it, without spaces.")


def _number(key: str, text: str, most: int) -> int | None:
    if text and not (re.fullmatch(r"[0-9]{1,6}", text) and 1 <= int(text) <= most):
        raise BadInput(f"“{key}” cannot be “{shown(text[:50])}”.", f"Give a whole number from 1 to {most}.")
    return int(text) if text else None


def _yes_or_no(key: str, value: object) -> bool:
    if (word := str(value).strip().lower()) not in ("", "true", "yes", "false", "no"):
        raise BadInput(f"“{key}” cannot be “{shown(word[:50])}”.", "Give true or false.")
    return word not in ("false", "no")


def _slurm_options(text: str) -> str:
    if not all(word.startswith("--") for word in text.split()):
        raise BadInput("“slurm_options” takes long options only.", "Write them like --account=p123 --time=12:00:00.")
    return text


def _transport(text: str) -> Transport:
    try:
        return Transport(text or "auto")
    except ValueError:
        raise BadInput(f"There is no transport “{shown(text[:50])}”.", "Use auto, builtin or openssh.") from None


def _bookmarks(value: object) -> tuple[str, ...]:
    paths = [_text("bookmarks", one) for one in (value if isinstance(value, list | tuple) else [value])]
    return tuple(dict.fromkeys(filter(None, paths)))


@dataclass(frozen=True)
class NewKey:
    file: str
    public: str  # the line to paste into a center's portal
