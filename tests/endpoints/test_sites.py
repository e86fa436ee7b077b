"""Saved sites in use: their hosts and limits, and the test of their connection."""

import socket
import time

import pytest

from hpcferry.model.events import Notice
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.checks import CheckResult, Step
from hpcferry.model.sites.ssh import SshSite
from tests.rig.center import PASSWORD, eventually, free_port, keygen
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.shortcuts import always_gain_by_more_logins
from tests.rig.trees import MIB, drafts, noise, snapshot, write

pytestmark = BOTH_TRANSPORTS

VERBOSE = "LogLevel VERBOSE\n"


def copy_to(ferry, a, b, site):
    write(a.root / "f", noise(9 * MIB))
    ferry.engine.save_site(site).result()
    assert ferry.copy(a.at("f"), f"{site.name}:{b.root}").status.state is JobState.DONE
    assert snapshot(b.root / "f") == snapshot(a.root / "f")


def test_a_site_needs_no_ssh_config_entry(ferry, centers, a, b, tmp_path):
    gate = centers.start("gate")
    for center in (gate, b):
        center.authorized_keys.write_text(
            keygen(tmp_path / "own") if center is gate else gate.authorized_keys.read_text()
        )
    site = SshSite("new", host="127.0.0.1", port=b.port, jump=f"127.0.0.1:{gate.port}", key=str(tmp_path / "own"))
    copy_to(ferry, a, b, site)
    assert gate.logins == 1


def test_a_shell_host_verifies_for_a_transfer_host_that_has_none(ferry, centers, a):
    b = centers.start("b", faults={}, sshd="MaxSessions 1")
    login = centers.start("login")
    copy_to(ferry, a, b, SshSite("b", shell_host="login"))
    assert login.logins == 1 and "read" not in dict(b.requests)


def test_a_shell_host_that_is_down_costs_only_time(ferry, centers, a):
    b = centers.start("b", faults={})
    copy_to(ferry, a, b, SshSite("b", shell_host=f"127.0.0.1:{free_port()}"))
    assert "read" in dict(b.requests) and "downloading them again" in ferry.seen(Notice)[0].message


@pytest.mark.parametrize("limit", [1, 2, 3, 6])
def test_the_limit_on_channels_holds(ferry, centers, a, limit):
    b = centers.start("b", sshd=VERBOSE)
    copy_to(ferry, a, b, SshSite("b", max_channels=limit))
    assert b.log.count("Starting session") == limit


@pytest.mark.parametrize(("asks", "limit", "logins"), [(False, 3, 3), (True, 3, 1), (False, 1, 1)])
def test_further_logins_keep_to_the_limit_and_never_ask(ferry, centers, a, monkeypatch, asks, limit, logins):
    always_gain_by_more_logins(monkeypatch)
    sshd = "PasswordAuthentication yes\nPubkeyAuthentication no" if asks else ""
    b = centers.start("b", sshd=sshd, faults={"hold_writes_from": 2 * MIB})
    ferry.answers = [PASSWORD]
    data = write(a.root / "file", noise(12 * MIB)).read_bytes()
    ferry.engine.save_site(SshSite("b", max_connections=limit)).result()
    ferry.start(a.at("file"), b.at())
    eventually(lambda: drafts(b.root) and b.logins == logins)
    time.sleep(1)
    b.set_faults()
    assert ferry.end().files_copied == 1
    assert (b.logins, len(ferry.questions)) == (logins, asks)
    assert (b.root / "file").read_bytes() == data


def test_an_edit_takes_effect_at_once_and_a_bookmark_costs_no_login(ferry, a, b):
    ferry.engine.save_site(SshSite("x", host="a")).result()
    ferry.engine.set_bookmark(ferry.list("x:").location, True).result()
    assert (ferry.list("x:").location.path, a.logins) == (bytes(a.home), 1)
    ferry.engine.save_site(SshSite("x", host="b"), "x").result()
    assert ferry.list("x:").location.path == bytes(b.home)


def verdicts(findings):
    return {finding.step: finding.verdict for finding in findings}


def test_a_check_walks_every_step_and_its_login_is_kept(ferry, centers):
    centers.start("gate")
    a = centers.start("a", ssh="ProxyJump gate")
    steps = [Step.NAME, Step.PORT, Step.JUMP, Step.HOST_KEY, Step.LOGIN, Step.SFTP, Step.SHELL]
    assert verdicts(ferry.engine.check(SshSite("a")).result()) == dict.fromkeys(steps, CheckResult.OK)
    ferry.list(a.at())
    assert a.logins == 1


def test_a_host_with_sftp_only_works_with_a_limit(ferry, centers):
    centers.start("a", sshd="ForceCommand internal-sftp")
    assert verdicts(ferry.engine.check(SshSite("a")).result())[Step.SHELL] is CheckResult.LIMITED


@pytest.mark.parametrize(
    ("fault", "step", "words"),
    [
        ("bad name", Step.NAME, "was not found"),
        ("closed port", Step.PORT, "refused the connection"),
        ("jump is down", Step.PORT, "refused the connection"),
        ("jump refuses the key", Step.JUMP, "gate did not accept"),
        ("jump forbids it", Step.JUMP, "jump host cannot reach"),
        ("unknown key", Step.HOST_KEY, "not known yet"),
        ("key tied to an address", Step.LOGIN, "from="),
        ("no sftp", Step.SFTP, "login to a worked"),
        ("shell host is down", Step.SHELL, "refused the connection"),
    ],
)
def test_a_check_names_the_step_that_fails(ferry, centers, fault, step, words):
    gate = centers.start("gate", sshd="AllowTcpForwarding no" if fault == "jump forbids it" else "")
    a = centers.start(
        "a", known=fault != "unknown key", sshd="Subsystem other /bin/false" if fault == "no sftp" else ""
    )
    closed = f"127.0.0.1:{free_port()}"
    if fault == "key tied to an address":
        a.authorized_keys.write_text('from="192.0.2.1" ' + a.authorized_keys.read_text())
    if fault == "jump refuses the key":
        gate.authorized_keys.write_text("")
    site = {
        "bad name": SshSite("a", host="empty..label"),  # no resolver is asked about such a name
        "closed port": SshSite("a", host=closed),
        "jump is down": SshSite("a", jump=closed),
        "shell host is down": SshSite("a", shell_host=closed),
    }.get(fault, SshSite("a", jump="gate" if fault.startswith("jump") else ""))
    findings = ferry.engine.check(site).result()
    [failed] = [finding for finding in findings if finding.verdict is CheckResult.FAILED]
    assert failed.step == step
    assert words in f"{failed.text} {failed.advice}"
    assert all(finding.verdict is CheckResult.SKIPPED for finding in findings[findings.index(failed) + 1 :])


def test_a_port_where_something_else_answers(ferry):
    with socket.create_server(("127.0.0.1", 0)) as server:
        checking = ferry.engine.check(SshSite("web", host=f"127.0.0.1:{server.getsockname()[1]}"))
        with server.accept()[0] as caller:
            caller.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        assert "does not answer as an SSH server" in checking.result()[1].text
