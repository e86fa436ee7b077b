"""The errors of connecting and logging in, with the same wording for both transports."""

import re
from collections.abc import Sequence

from hpcferry.model.errors import KeyChanged, LoginFailed, TurnedAway, Unreachable
from hpcferry.model.sites.checks import Step
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh.config import HostConfig

SERVER_HUNG_UP = "The server closed the connection, as it does after too many tries or a long wait."
_NETWORK = "your network, and whether this site needs its VPN."
_OTHER_PROTOCOL = re.compile(r"HTTP/|[0-9]{3}[ -]|<|\* OK|\+OK|RFB |@RSYNCD")
_CLOSED_ACCOUNT = "This account is currently not available"  # the words of the program nologin
_EXPIRED_PASSWORD = re.compile(r"password (has )?expired|password change required|change your password", re.IGNORECASE)
_CHANGE_PASSWORD = "Log in once with ssh in a terminal, or at the center's portal, and choose a new password."


class LoginRefused(LoginFailed):
    """The server did not accept the credentials."""


class NoCommonCipher(LoginFailed):
    def __init__(self, host: HostConfig, detail: str) -> None:
        super().__init__(
            host.site,
            f"{host.site} offers no kind of encryption that is allowed here: {shown(detail[:500])}.",
            "Check Ciphers, MACs, KexAlgorithms and HostKeyAlgorithms in your SSH config. "
            "If ssh can connect, use the openssh transport; if not, tell the center.",
            shown_lines(detail),
            step=Step.HOST_KEY,
        )


def _where(host: HostConfig) -> str:
    return f"{shown(host.hostname)} (port {host.port})"


def _quoted(words: str) -> str:
    if not (text := " ".join(shown_lines(words[-500:]).split())):
        return ""
    return f"It says: “{text}”" + ("" if text.endswith((".", "!", "?")) else ".")


def _sentences(*sentences: str) -> str:
    return " ".join(filter(None, dict.fromkeys(sentences)))


def name_not_found(host: HostConfig, detail: str) -> Unreachable:
    message = f"The host {shown(host.hostname)} was not found."
    return Unreachable(host.site, message, f"Check its spelling, {_NETWORK}", shown_lines(detail), step=Step.NAME)


def port_closed(host: HostConfig, detail: str, *, refused: bool) -> Unreachable:
    message = f"{_where(host)} {'refused the connection' if refused else 'does not answer'}."
    return Unreachable(host.site, message, f"Check the host and port, {_NETWORK}", shown_lines(detail), step=Step.PORT)


def no_ssh_there(host: HostConfig, complaint: str, detail: str) -> Unreachable:
    message = f"{host.site} does not answer as an SSH server. {shown_lines(complaint)}".strip()
    return Unreachable(host.site, message, f"Check the port, {_NETWORK}", shown_lines(detail), step=Step.PORT)


def other_greeting(host: HostConfig, words: str) -> Unreachable:
    """Returns the error for a server that sends text in place of SSH's greeting."""
    if _OTHER_PROTOCOL.match(words.strip()):
        return no_ssh_there(host, _quoted(words.strip().partition("\n")[0]), words[:4000])
    return turned_away(host, words)


def turned_away(host: HostConfig, words: str) -> TurnedAway:
    advice = "Try again later. If it happens again, ask the center's support."
    if re.search("Not allowed at this time|MaxStartups", words):
        advice = (
            "A server does this when it is busy, or after failed logins from your network. "
            "Wait up to ten minutes, and try again."
        )
    return TurnedAway(
        host.site, _sentences(f"{host.site} accepts no login at the moment.", _quoted(words)), advice, step=Step.PORT
    )


def handshake_stalled(host: HostConfig, detail: str) -> Unreachable:
    advice = "If you are on a VPN, its packets may be too large; an MTU of about 1350 often helps."
    return Unreachable(
        host.site,
        f"{host.site} answers at first, but then stops answering.",
        advice,
        shown_lines(detail),
        step=Step.PORT,
    )


def beyond_the_jump(host: HostConfig, reason: str, detail: str) -> Unreachable:
    advice = "Check that name and port, and that the center allows this jump."
    message = _sentences(f"The jump host cannot reach {_where(host)}.", _quoted(reason))
    kind = TurnedAway if "prohibited" in reason.lower() else Unreachable
    return kind(host.site, message, advice, shown_lines(detail), step=Step.JUMP)


def key_revoked(host: HostConfig) -> LoginFailed:
    message = f"The host key of {host.site} is marked as revoked, so nothing was sent."
    return LoginFailed(
        host.site, message, "Tell the center, and do not log in until it has a new one.", step=Step.HOST_KEY
    )


def key_changed(host: HostConfig, fingerprint: str, file: str, line: int, note: str) -> LoginFailed:
    return KeyChanged(
        host.site,
        _sentences(
            f"The host key of {host.site} has changed, so nothing was sent. "
            "Someone may be intercepting the connection.",
            note,
        ),
        f"If the center confirms the new key {fingerprint}, delete line {line} of {shown(file)} and connect again.",
        step=Step.HOST_KEY,
    )


def key_too_short(host: HostConfig) -> LoginFailed:
    return LoginFailed(
        host.site,
        f"The host key of {host.site} has fewer than {host.algorithms.rsa_bits} bits, so nothing was sent.",
        "Tell the center. RequiredRSASize in the SSH config sets this limit.",
        step=Step.HOST_KEY,
    )


def new_key_forbidden(host: HostConfig, note: str) -> LoginFailed:
    return LoginFailed(
        host.site,
        _sentences(f"The host key of {host.site} is not known yet, and your SSH config accepts no new key.", note),
        "Add the key that the center publishes to known_hosts, or set “StrictHostKeyChecking ask” for this host.",
        step=Step.HOST_KEY,
    )


def key_not_accepted(host: HostConfig, fingerprint: str, note: str) -> LoginFailed:
    return LoginFailed(
        host.site,
        _sentences(f"The host key of {host.site} is not known yet, and was not accepted.", note),
        f"Compare {fingerprint} with the one that the center publishes, then accept it in a terminal or in the window.",
        step=Step.HOST_KEY,
    )


def declined(host: HostConfig, notes: Sequence[str], words: str) -> LoginFailed:
    """`words` are what the server said with its question. A script sees them nowhere else."""
    return LoginFailed(
        host.site,
        _sentences(*notes, f"{host.site} asks for a password or code, and none was given.", _quoted(words)),
        "Connect again to enter it. For scripts, run “hpcferry login” on a terminal first, or set SSH_ASKPASS.",
    )


def password_expired(host: HostConfig, words: str) -> LoginFailed:
    message = _sentences(f"Your password at {host.site} has expired.", _quoted(words))
    return LoginFailed(host.site, message, _CHANGE_PASSWORD)


def sessions_refused(host: HostConfig, words: str) -> LoginFailed:
    if _EXPIRED_PASSWORD.search(words):
        return password_expired(host, words)
    advice = "Follow that message, or ask the center. If it comes from your own ~/.bashrc there, change that file."
    return LoginFailed(
        host.site,
        f"The login to {host.site} worked, but it then ends every session at once. {_quoted(words)}",
        "Ask the center to open your account again." if _CLOSED_ACCOUNT in words else advice,
        step=Step.SFTP,
    )


def login_refused(host: HostConfig, allowed: Sequence[str], notes: Sequence[str], words: str) -> LoginFailed:
    """`allowed` are the login methods that the server has left open, and `words` are what it said."""
    advice = ["Check the user name." if allowed or not words else "Follow that message, or ask the center."]
    if "Too many authentication failures" in words:
        advice = ["Check the user name. If you have many keys, name the right one, and set “IdentitiesOnly yes”."]
    if "publickey" in allowed:
        advice.append(
            "Check that your key is registered there; a new key can take hours to become active. "
            "A key that worked on another network may be limited to certain addresses, with from= in its entry."
        )
    if any(method.startswith("gssapi") for method in allowed):
        advice.append("For Kerberos, get a ticket with kinit, and set GSSAPIAuthentication yes in your SSH config.")
    return LoginRefused(
        host.site,
        _sentences(f"{host.site} did not accept the login as {shown(host.user)}.", *notes, _quoted(words)),
        " ".join(advice),
        f"The server allows: {shown(', '.join(allowed)) or 'nothing'}.",
    )
