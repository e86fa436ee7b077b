"""The settings of a site that is reached over SSH."""

import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from hpcferry.model.errors import BadInput
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.checks import Step
from hpcferry.model.sites.form import ChoiceField, FormPage, KeyFileField, NumberField, SwitchField, TextField
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.values import checked_number, checked_switch, checked_text
from hpcferry.model.text import shown

MOST_CONNECTIONS = 8
USUAL_CONNECTIONS = 4
MOST_CHANNELS = 8  # one for browsing, four for data, two for shells, and one that compresses
_LARGEST_CHANNEL_SETTING = 1000  # the setting may be larger than the number of channels that are used


class Transport(enum.Enum):
    AUTO = "auto"
    BUILTIN = "builtin"
    OPENSSH = "openssh"


_LOGIN_PAGE = FormPage(
    "Login",
    (
        TextField("host", "&Host", "the transfer host, or a host of your SSH config"),
        TextField("user", "&User", "as in your SSH config"),
        TextField("port", "&Port", "22, or as in your SSH config"),
        KeyFileField("key", "&Key", "your usual keys"),
        TextField(
            "jump",
            "&Jump hosts",
            "none, or as in your SSH config",
            hint="Hosts to pass through, in order, with commas between them.",
        ),
    ),
)
_ADVANCED_PAGE = FormPage(
    "Advanced",
    (
        TextField(
            "shell_host",
            "S&hell host",
            "the transfer host",
            hint="A login node that computes checksums, if the host offers only SFTP.",
        ),
        TextField("shell_vpn", "Shell host's V&PN", "the same as the transfer host"),
        TextField(
            "renew_command", "&Renew command", "none", hint="Runs on this computer when your certificate has expired."
        ),
        ChoiceField(
            "transport",
            "&Transport",
            {
                Transport.AUTO.value: "Automatic",
                Transport.BUILTIN.value: "Builtin SSH client",
                Transport.OPENSSH.value: "This computer's OpenSSH",
            },
        ),
        NumberField(
            "max_connections",
            "C&onnections",
            MOST_CONNECTIONS,
            hint="The maximum. A second connection is opened only if it is faster and needs no one-time code.",
        ),
        NumberField(
            "max_channels",
            "Ch&annels",
            _LARGEST_CHANNEL_SETTING,
            hint=f"Maximum number on each connection. No more than {MOST_CHANNELS} are ever used.",
        ),
    ),
)
_DIRECT_PAGE = FormPage(
    "Direct transfers",
    (
        SwitchField("outgoing_ssh", "This center allows out&going SSH"),
        SwitchField(
            "agent_forwarding",
            "This center allows agent for&warding",
            hint="These two switches give no access by themselves.",
        ),
        TextField(
            "direct_host",
            "&Address",
            "the same as from here",
            hint="How other centers reach this one, as host or host:port.",
        ),
        TextField(
            "slurm_partition",
            "Slurm &partition",
            "none",
            hint="A partition for data transfers, whose jobs can log in to the other center.",
        ),
        TextField("slurm_options", "Slurm &options", "such as --account=p123 --time=12:00:00"),
    ),
)


@dataclass(frozen=True)
class SshSite(Site):
    """A site that is reached over SSH. If it has only a name, the SSH config decides what that name means."""

    kind = "ssh"
    title = "SSH"
    form_pages = (_LOGIN_PAGE, _ADVANCED_PAGE, _DIRECT_PAGE)
    check_steps = (Step.NAME, Step.PORT, Step.JUMP, Step.HOST_KEY, Step.LOGIN, Step.SFTP, Step.SHELL)

    host: str = ""
    user: str = ""
    port: int = 0
    shell_host: str = ""
    shell_vpn: str = ""
    jump: str = ""
    key: str = ""
    transport: Transport = Transport.AUTO
    renew_command: str = ""
    max_connections: int = USUAL_CONNECTIONS
    max_channels: int = MOST_CHANNELS
    # Only the direct route uses the settings below.
    outgoing_ssh: bool = field(default=True, compare=False)
    agent_forwarding: bool = field(default=True, compare=False)
    direct_host: str = field(default="", compare=False)
    slurm_partition: str = field(default="", compare=False)
    slurm_options: str = field(default="", compare=False)

    @property
    def login(self) -> SiteName:
        named = SiteName.parse(self.host or self.name)
        return SiteName(named.host, self.user or named.user, self.port or named.port)

    @property
    def address_text(self) -> str:
        return str(self.login)

    def renamed(self, name: str) -> Self:
        """Returns the site under another name. If the site has no host, its old name becomes the host."""
        return dataclasses.replace(self, name=name, host=self.host or self.name)

    @property
    def shell_site(self) -> "SshSite":
        """The shell host, as a site of its own."""
        user = SiteName.parse(self.shell_host).user or self.login.user or ""
        return dataclasses.replace(self, host=self.shell_host, user=user, port=0, shell_host="")

    @classmethod
    def from_settings(cls, name: str, given: Mapping[str, object]) -> Self:
        def text(key: str) -> str:
            return checked_text(key, given.get(key, ""))

        def number(key: str, maximum: int) -> int | None:
            return checked_number(key, text(key), maximum)

        site = cls(
            name=name,
            host=_host(text("host")),
            user=_user(text("user")),
            port=number("port", 65535) or 0,
            shell_host=_host(text("shell_host")),
            shell_vpn=shown(text("shell_vpn")),
            jump=",".join(_host(jump_host) for jump_host in text("jump").split(",") if jump_host.strip()),
            key=text("key").strip("\"'"),
            transport=_transport(text("transport").lower()),
            renew_command=text("renew_command"),
            max_connections=number("max_connections", MOST_CONNECTIONS) or USUAL_CONNECTIONS,
            max_channels=number("max_channels", _LARGEST_CHANNEL_SETTING) or MOST_CHANNELS,
            outgoing_ssh=checked_switch("outgoing_ssh", given.get("outgoing_ssh", "")),
            agent_forwarding=checked_switch("agent_forwarding", given.get("agent_forwarding", "")),
            direct_host=_host(text("direct_host")),
            slurm_partition=text("slurm_partition"),
            slurm_options=_slurm_options(text("slurm_options")),
        )
        named = SiteName.parse(site.host or site.name)
        for key, own, in_host in (("user", site.user, named.user), ("port", site.port, named.port)):
            if site.host and own and in_host and own != in_host:
                raise BadInput(f"The {key} is given as both {own} and {in_host}.", "Remove one.")
        return site


def require_ssh(site: Site, needed_for: str) -> SshSite:
    """Returns the site if it is an SSH site, and raises `BadInput` otherwise.

    `needed_for` begins the error message. An example is "A migration's source".
    """
    if not isinstance(site, SshSite):
        raise BadInput(f"{needed_for} needs SSH, but {site.name} is not an SSH site.", "Choose another site.")
    return site


def _host(text: str) -> str:
    return str(SiteName.parse(text)) if text else ""


def _user(user: str) -> str:
    try:
        if not user or SiteName.parse(f"{user}@host").user == user:
            return user
    except BadInput:
        pass
    raise BadInput(f"“{shown(user[:100])}” is not a user name.", "Give it as the center wrote it, without spaces.")


def _slurm_options(text: str) -> str:
    if not all(word.startswith("--") for word in text.split()):
        raise BadInput("“slurm_options” accepts only long options.", "Write them like --account=p123 --time=12:00:00.")
    return text


def _transport(text: str) -> Transport:
    try:
        return Transport(text or "auto")
    except ValueError:
        raise BadInput(f"There is no transport “{shown(text[:50])}”.", "Use auto, builtin or openssh.") from None


@dataclass(frozen=True)
class NewKey:
    file: str
    public: str  # the line to paste into a center's portal
