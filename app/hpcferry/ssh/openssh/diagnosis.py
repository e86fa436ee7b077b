"""Finds out from the log of `ssh` why a login failed."""

import re

from hpcferry.model.errors import ConnectError, LinkLost, LoginFailed
from hpcferry.model.sites.checks import Step
from hpcferry.model.text import shown, shown_lines
from hpcferry.ssh import certificates, failures
from hpcferry.ssh.config import HostConfig


def diagnose(host: HostConfig, log: str, errors: str, *, sent_secret: bool) -> ConnectError:
    """Returns the error that describes a failed login.

    `log` is the log of the hop that failed. `errors` holds banners and the output of the user's own ProxyCommand. This
    call blocks.
    """
    detail = f"{log}\n{errors}".strip()[-4000:]
    if re.search(r"REVOKED HOST KEY|[Hh]ost key .* revoked", log):
        return failures.key_revoked(host)
    if found := re.search(r"HAS CHANGED.*?\n(SHA256:[\w+/=]+).*Offending \S+ key in (.*?):(\d+)\s", log, re.DOTALL):
        return failures.key_changed(host, shown(found[1]), found[2], int(found[3]))
    if "Could not resolve hostname" in log:
        return failures.name_not_found(host, detail)
    if "connect to host" in log or "during banner exchange" in log:
        return failures.port_closed(host, detail, refused="refused" in log)
    if "Unable to negotiate" in log:
        return failures.NoCommonCipher(host, detail)
    if "kex_exchange_identification" in log or "banner exchange" in log:
        return failures.beyond_the_jump(host, detail) if host.jump else failures.no_ssh_there(host, errors, detail)
    denied = re.search(r"Permission denied \((.*)\)", log)
    hung_up = re.search(r"Connection (closed|reset)|timed out|Broken pipe|Received disconnect", log)
    if denied or "Too many authentication failures" in log or (hung_up and sent_secret):
        notes = certificates.expiry_notes(host) + re.findall(r"^(Load key .*|sign_and_send_pubkey: .*)", log, re.M)
        if not denied:
            notes.append(failures.SERVER_HUNG_UP)
        allowed_methods = denied[1].split(",") if denied else ["publickey"]
        return failures.login_refused(host, allowed_methods, list(map(shown_lines, notes)))
    if hung_up:
        return LinkLost(host.site, shown_lines(detail))
    error_summary = shown_lines("\n".join((log.strip() or errors.strip()).splitlines()[-2:]))[-500:]
    step = Step.HOST_KEY if "Host key verification failed" in log else Step.LOGIN
    advice = f"See whether “ssh {host.alias}” works in a terminal."
    return LoginFailed(
        host.site, f"ssh could not log in to {host.site}: {error_summary}", advice, shown_lines(detail), step=step
    )
