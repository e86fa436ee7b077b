"""Reports the user's expired certificates, and runs the site's command to renew them."""

from pathlib import Path

from hpcferry.agent.client import running_agents
from hpcferry.agent.key_format import Certificate, certificate_in, public_blob
from hpcferry.model.errors import LoginFailed
from hpcferry.model.questions import RenewCertificate
from hpcferry.model.text import shown, time_text
from hpcferry.ssh.config import HostConfig
from hpcferry.ssh.prompter import Prompter
from hpcferry.system.programs import run_users_command
from hpcferry.system.tasks import in_thread

_RENEW_SECONDS = 600  # the command may wait for a login in the browser


def in_files(host: HostConfig) -> dict[Path, Certificate]:
    beside_keys = [Path(f"{key}{ending}") for key in host.identity_files for ending in ("-cert.pub", "")]
    found = {file: certificate_in(public_blob(file) or b"") for file in (*host.certificate_files, *beside_keys)}
    return {file: certificate for file, certificate in found.items() if certificate}


def _described_certificates(host: HostConfig) -> list[tuple[str, Certificate]]:
    """Returns the host's certificates, each with a description for messages.

    Certificates in the agent are used only if there is no certificate file, because they may belong to other centers.
    """
    if files := in_files(host):
        return [(f"The certificate {shown(str(file))}", certificate) for file, certificate in files.items()]
    with running_agents(host.agent_socket) as agents:
        held = [certificate_in(blob) for agent in agents for blob in agent.keys()]  # noqa: SIM118
    return [("A certificate in your agent", certificate) for certificate in held if certificate]


def _expiry_messages(named: list[tuple[str, Certificate]]) -> list[str]:
    return [
        f"{name} expired on {time_text(certificate.valid_until)}." for name, certificate in named if certificate.expired
    ]


def expiry_notes(host: HostConfig) -> list[str]:
    """Returns sentences that tell the user which certificates have expired. This call blocks."""
    notes = _expiry_messages(_described_certificates(host))
    return [*notes, "Renew it as the center describes."] if notes else []


async def renew_if_needed(host: HostConfig, command: str, prompter: Prompter) -> None:
    named = await in_thread(lambda: _described_certificates(host))
    if not all(certificate.expired for _, certificate in named):
        return
    reason = " ".join(_expiry_messages(named)) or f"There is no certificate for {host.site} yet."
    if await prompter.ask(RenewCertificate(host.site, reason, shown(command))):
        problem = await run_users_command(command, _RENEW_SECONDS)
        if problem:
            raise LoginFailed(host.site, f"{reason} The renew command {problem}", "Try that command in a terminal.")
