"""The errors of connecting and logging in, with the same wording for both transports."""

from collections.abc import Sequence

from hpcferry.model.errors import KeyChanged, LoginFailed, Unreachable
from hpcferry.model.sites.checks import Step
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh.config import HostConfig

SERVER_HUNG_UP = "The server closed the connection, as it does after too many tries or a long wait."
_NETWORK = "your network, and whether this site needs its VPN."


class LoginRefused(LoginFailed):
    """The server did not accept the credentials."""


class NoCommonCipher(LoginFailed):
    def __init__(self, host: HostConfig, detail: str) -> None:
        super().__init__(
            host.site,
            f"{host.site} offers no kind of encryption that is allowed here.",
            "If ssh can connect to it, use the openssh transport; if not, tell the center.",
            shown_lines(detail),
            step=Step.HOST_KEY,
        )


def _where(host: HostConfig) -> str:
    return f"{shown(host.hostname)} (port {host.port})"


def name_not_found(host: HostConfig, detail: str) -> Unreachable:
    message = f"The host {shown(host.hostname)} was not found."
    return Unreachable(host.site, message, f"Check its spelling, {_NETWORK}", shown_lines(detail), step=Step.NAME)


def port_closed(host: HostConfig, detail: str, *, refused: bool) -> Unreachable:
    message = f"{_where(host)} {'refused the connection' if refused else 'does not answer'}."
    return Unreachable(host.site, message, f"Check the host and port, {_NETWORK}", shown_lines(detail), step=Step.PORT)


def no_ssh_there(host: HostConfig, complaint: str, detail: str) -> Unreachable:
    message = f"{host.site} does not answer as an SSH server. {shown_lines(complaint)}".strip()
    return Unreachable(host.site, message, f"Check the port, {_NETWORK}", shown_lines(detail), step=Step.PORT)


def handshake_stalled(host: HostConfig, detail: str) -> Unreachable:
    advice = "If you are on a VPN, its packets may be too large; an MTU of about 1350 often helps."
    return Unreachable(
        host.site, f"{host.site} greets, and then goes silent.", advice, shown_lines(detail), step=Step.PORT
    )


def beyond_the_jump(host: HostConfig, detail: str) -> Unreachable:
    advice = "Check that name and port, and that the center allows this jump."
    message = f"The jump host cannot reach {_where(host)}."
    return Unreachable(host.site, message, advice, shown_lines(detail), step=Step.JUMP)


def key_revoked(host: HostConfig) -> LoginFailed:
    message = f"The host key of {host.site} is marked as revoked, so nothing was sent."
    return LoginFailed(
        host.site, message, "Tell the center, and do not log in until it has a new one.", step=Step.HOST_KEY
    )


def key_changed(host: HostConfig, fingerprint: str, file: str, line: int) -> LoginFailed:
    return KeyChanged(
        host.site,
        f"The host key of {host.site} has changed, so nothing was sent. Someone may be listening in.",
        f"If the center confirms the new key {fingerprint}, delete line {line} of {shown(file)} and connect again.",
        step=Step.HOST_KEY,
    )


def key_not_accepted(host: HostConfig, fingerprint: str) -> LoginFailed:
    return LoginFailed(
        host.site,
        f"The host key of {host.site} is not known yet, and was not accepted.",
        f"Compare {fingerprint} with the one that the center publishes, then accept it in a terminal or in the window.",
        step=Step.HOST_KEY,
    )


def declined(host: HostConfig, notes: Sequence[str]) -> LoginFailed:
    return LoginFailed(
        host.site,
        " ".join([*dict.fromkeys(notes), f"{host.site} asks for a password or code, and none was given."]),
        "Connect again to enter it. For scripts, run “hpcferry login” on a terminal first, or set SSH_ASKPASS.",
    )


def login_refused(host: HostConfig, allowed: Sequence[str], notes: Sequence[str]) -> LoginFailed:
    advice = ["Check the user name."]
    if "publickey" in allowed:
        advice.append(
            "Check that your key is registered there; a new one can take hours to spread. "
            "A key that worked on another network may be tied to an address, with from= in its entry."
        )
    if any(method.startswith("gssapi") for method in allowed):
        advice.append("For Kerberos, get a ticket with kinit, and set GSSAPIAuthentication yes in your SSH config.")
    return LoginRefused(
        host.site,
        " ".join([f"{host.site} did not accept the login as {shown(host.user)}.", *dict.fromkeys(notes)]),
        " ".join(advice),
        f"The server allows: {shown(', '.join(allowed)) or 'nothing'}.",
    )
