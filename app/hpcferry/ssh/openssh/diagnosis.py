"""Finds out from the log of `ssh` why a login failed."""

import itertools
import re
from dataclasses import dataclass

from hpcferry.model.errors import ConnectError, LinkLost, LoginFailed
from hpcferry.model.sites.checks import Step
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh import certificates, failures
from hpcferry.ssh.config import HostConfig

# The lines that ssh itself writes into its log. The rest are the messages that come with a server's prompts.
_OWN_LINES = re.compile(
    r"^(debug\d: |OpenSSH_|Authenticated |Warning: |\*\* |Permission denied, please|\S+: Permission denied \("
    r"|Received disconnect|Disconnected from|Connection (closed|reset|to)|Load key|no such identity|Certificate "
    r"|\w+_\w+: |\S+\.c:\w+\(\)).*\n?",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Traces:
    """What a failed login has left behind."""

    log: str  # of the hop that failed
    jump_log: str  # of the hop before it
    errors: str  # banners, and the output of the user's own ProxyCommand
    unseen_words: str  # what the server has said since its last prompt
    sent_secret: bool


def without_own_lines(log: str) -> str:
    return _OWN_LINES.sub("", log)


def logs_of_hops(log: str, hops: int) -> list[str]:
    """Splits a log that the `ssh` programs of several hops have shared. The hops log in one after the other."""
    log = re.sub(r"(?<=.)(?=Authenticated to \S+ \()", "\n", log)  # a banner may lack its last line break
    ends = [found.end() for found in re.finditer(r"^Authenticated to .*\n", log, re.MULTILINE)][: hops - 1]
    parts = [log[start:end] for start, end in itertools.pairwise([0, *ends, len(log)])]
    return parts + [""] * (hops - len(parts))


def certificate_problem(log: str) -> str:
    found = re.search(r"^Certificate (?:invalid: )?(.*)", log, re.MULTILINE)
    return f"ssh does not accept its certificate: {shown(found[1])}." if found else ""


def diagnose(host: HostConfig, traces: Traces) -> ConnectError:
    """Returns the error that describes a failed login. This call blocks."""
    log = re.sub(r"^debug\d: .*\n", "", traces.log, flags=re.MULTILINE)
    detail = f"{log}\n{traces.errors}".strip()[-4000:]
    if failure := _host_key_failure(host, log) or _connection_failure(host, traces, log, detail):
        return failure
    farewell = re.search(r"^Received disconnect from .*? port \d+:\d+: (.*)", log, re.MULTILINE)
    words = "\n".join(filter(None, [traces.unseen_words, farewell and farewell[1]]))
    denied = re.search(r"Permission denied \((.*)\)", log)
    hung_up = re.search(r"Connection (closed|reset)|timed out|Broken pipe|Received disconnect", log)
    # PAM refuses an account after its key was accepted. sshd then sends the reason, and hangs up.
    account_refused = "Server accepts key" in traces.log and words
    if denied or "Too many authentication failures" in log or (hung_up and (traces.sent_secret or account_refused)):
        notes = certificates.expiry_notes(host) + re.findall(r"^(Load key .*|sign_and_send_pubkey: .*)", log, re.M)
        if not (denied or words):
            notes.append(failures.SERVER_HUNG_UP)
        allowed_methods = denied[1].split(",") if denied else []
        return failures.login_refused(host, allowed_methods, list(map(shown_lines, notes)), words)
    if farewell:
        return failures.turned_away(host, farewell[1])
    if hung_up:
        return LinkLost(host.site, shown_lines(detail))
    error_summary = shown_lines("\n".join((log.strip() or traces.errors.strip()).splitlines()[-2:]))[-500:]
    step = Step.HOST_KEY if "Host key verification failed" in log else Step.LOGIN
    advice = f"See whether “ssh {host.alias}” works in a terminal."
    return LoginFailed(
        host.site, f"ssh could not log in to {host.site}: {error_summary}", advice, shown_lines(detail), step=step
    )


def _host_key_failure(host: HostConfig, log: str) -> ConnectError | None:
    if re.search(r"REVOKED HOST KEY|[Hh]ost key .* revoked", log):
        return failures.key_revoked(host)
    if found := re.search(r"HAS CHANGED.*?\n(SHA256:[\w+/=]+).*Offending \S+ key in (.*?):(\d+)\s", log, re.DOTALL):
        return failures.key_changed(host, shown(found[1]), found[2], int(found[3]), certificate_problem(log))
    if re.search(r"No \S+ host key is known for .* strict checking", log):
        return failures.new_key_forbidden(host, certificate_problem(log))
    if "Bad server host key: Invalid key length" in log:
        return failures.key_too_short(host)
    return None


def _connection_failure(host: HostConfig, traces: Traces, log: str, detail: str) -> ConnectError | None:
    if "Could not resolve host" in log:
        return failures.name_not_found(host, detail)
    if found := re.search(r"Unable to negotiate with .*? port \d+: (.*)", log):
        return failures.NoCommonCipher(host, found[1])
    if "connect to host" in log:
        return failures.port_closed(host, detail, refused="refused" in log)
    if "kex_exchange_identification" not in log and "banner exchange" not in log:
        return None
    if greeting := re.findall(r"^debug1: .*?: banner line \d+: (.*)", traces.log, re.MULTILINE):
        return failures.other_greeting(host, "\n".join(greeting))
    if "during banner exchange" in log:
        return failures.port_closed(host, detail, refused=False)
    if host.jump:
        reason = re.search(r"open failed: (.*)", traces.jump_log)
        return failures.beyond_the_jump(host, reason[1] if reason else "", detail)
    return failures.no_ssh_there(host, traces.errors, detail)
