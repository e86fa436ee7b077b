"""Tests the connection to a site, step by step. The login is kept, so the user needs no second one-time code."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.sftp.session import Session
from hpcferry.model.errors import ConnectError, FerryError
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.checks import CheckResult, Finding, Step
from hpcferry.model.sites.ssh import SshSite
from hpcferry.model.text import shown
from hpcferry.ssh.config import HostConfig, resolve
from hpcferry.system.tasks import in_thread


async def check_site(site: SshSite, config: Path | None, log_in: Callable[[], Awaitable[Session]]) -> list[Finding]:
    """Returns one finding for each step, in order."""
    found: dict[Step, Finding] = {}
    try:
        host = await in_thread(lambda: resolve(site, config))
        found |= _findings_before_sftp(host)
        session = await log_in()
        found[Step.LOGIN] = _ok(Step.LOGIN, f"Logged in as {shown(host.user)}, with {session.connection.transport}.")
        try:
            home = await SftpEndpoint(session, browsing=True).resolve(b"~")
        except FerryError as error:
            raise ConnectError(site.name, error.message, error.advice, step=Step.SFTP) from error
        found[Step.SFTP] = _ok(Step.SFTP, f"It works. Your home folder is {shown(home)}.")
        found[Step.SHELL] = await _check_shell(session, site)
    except ConnectError as error:
        steps = site.check_steps
        found |= {step: Finding(step, CheckResult.SKIPPED, "Not tried.") for step in steps[steps.index(error.step) :]}
        found[error.step] = Finding(error.step, CheckResult.FAILED, error.message, error.advice)
    return [found[step] for step in site.check_steps]


def _ok(step: Step, text: str) -> Finding:
    return Finding(step, CheckResult.OK, text)


def _findings_before_sftp(host: HostConfig) -> dict[Step, Finding]:
    """Returns the findings of the steps before SFTP, as if all had worked.

    The caller replaces the findings of a step that fails, and of all later steps.
    """
    first = host.hops[0]
    jumps = [hop.site for hop in host.hops[:-1]]
    responder = "Its ProxyCommand" if first.proxy_command else shown(str(SiteName(first.hostname, port=first.port)))
    overruled = ", ".join(dict.fromkeys(keyword for hop in host.hops for keyword in hop.overruled))
    note = f" HPC Ferry does not follow these settings of your SSH config: {overruled}." if overruled else ""
    findings = [
        _ok(Step.NAME, f"{host.site} is {shown(host.address)}.{note}"),
        _ok(Step.PORT, f"{responder} answers."),
        _ok(Step.JUMP, f"Through {', then '.join(jumps)}.")
        if jumps
        else Finding(Step.JUMP, CheckResult.SKIPPED, "None."),
        _ok(Step.HOST_KEY, "It is known and trusted."),
        _ok(Step.LOGIN, f"Logged in as {shown(host.user)}."),
    ]
    return {finding.step: finding for finding in findings}


async def _check_shell(session: Session, site: SshSite) -> Finding:
    where = f" on {site.shell_host}" if site.shell_host else ""
    if await session.shell():
        return _ok(Step.SHELL, f"It works{where}, so checksums are computed at the center.")
    if failure := session.shell_failure:
        return Finding(Step.SHELL, CheckResult.FAILED, failure.message, failure.advice)
    return Finding(
        Step.SHELL,
        CheckResult.LIMITED,
        f"No shell is available{where}. Transfers work, but each copy is read back to verify it, which takes longer.",
        "If a login node sees the same files, name it as this site's shell host.",
    )
