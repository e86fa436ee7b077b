"""The command that tests the connection to a site."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from hpcferry.cli import json_report
from hpcferry.cli.exit_status import Exit
from hpcferry.cli.program import Program, json_option
from hpcferry.model.files.locations import SiteName
from hpcferry.model.sites.checks import CheckResult, Finding

if TYPE_CHECKING:
    from hpcferry.cli.driver import Driver


@click.command()
@click.argument("site")
@click.option(
    "--remember", is_flag=True, help="Keep the password, passphrase or secret key in the keyring if it works."
)
@json_option
@click.pass_obj
def check(program: Program, site: str, remember: bool, as_json: bool) -> Exit:
    """Test the connection to a site, step by step."""
    name = str(SiteName.parse(site))
    with program.driver(as_json=as_json, remember=remember) as driver:
        findings = run_check(driver, name)
    print_findings(findings, as_json=as_json)
    return status_of(findings)


def run_check(driver: "Driver", name: str) -> list[Finding]:
    return driver.wait(driver.engine.check(driver.wait(driver.engine.site(name))))


def print_findings(findings: Sequence[Finding], *, as_json: bool) -> None:
    for finding in findings:
        if as_json:
            json_report.emit(
                "check",
                step=finding.step.name.lower(),
                result=finding.verdict.value,
                message=finding.text,
                advice=finding.advice,
            )
        else:
            mark = "FAILED" if finding.verdict is CheckResult.FAILED else finding.verdict.value
            print(f"{finding.step.title:<11} {mark:<8} {finding.text}")
            if finding.advice:
                print(textwrap.indent(finding.advice, " " * 21))


def status_of(findings: Sequence[Finding]) -> Exit:
    return Exit.NO_CONNECTION if any(finding.verdict is CheckResult.FAILED for finding in findings) else Exit.OK
