"""When a server says why it refuses, the user reads that, and is not sent to look elsewhere."""

import contextlib
import socket
import subprocess
import threading

import pytest

from hpcferry.model.errors import LoginFailed, TurnedAway, Unreachable
from hpcferry.model.events import NeedNetwork
from hpcferry.model.jobs.request import Route
from hpcferry.model.jobs.status import JobState
from hpcferry.model.settings import Vpn
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh.sftp_packets import string
from tests.rig.center import eventually, keygen, openssh_version, sftp_server
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.trees import write

BUSY = "It says: “(Exceeded MaxStartups|Not allowed at this time)”"


def refusal_of(ferry, place, kind):
    with pytest.raises(kind) as caught:
        ferry.list(place)
    return str(caught.value)


@BOTH_TRANSPORTS
def test_an_expired_password_is_named(ferry, centers):
    text = refusal_of(ferry, centers.start("a", account="expired password").at(), LoginFailed)
    assert "Password change required" in text and "choose a new password" in text and "bashrc" not in text


@BOTH_TRANSPORTS
def test_a_closed_account_is_named(ferry, centers):
    a = centers.start("a", shell="nologin", sshd=f"Subsystem sftp {sftp_server()}")
    text = refusal_of(ferry, a.at(), LoginFailed)
    assert "“This account is currently not available.”" in text and "bashrc" not in text


@BOTH_TRANSPORTS
def test_an_account_that_pam_refuses_after_the_key_is_no_lost_link(ferry, centers):
    text = refusal_of(ferry, centers.start("a", account="locked").at(), LoginFailed)
    assert "“Your project has ended”" in text and "VPN" not in text


@BOTH_TRANSPORTS
def test_the_reason_for_hanging_up_is_quoted(ferry, centers, tmp_path):
    keygen(tmp_path / "other")
    a = centers.start("a", sshd="MaxAuthTries 1", ssh=f"IdentityFile {tmp_path}/other")
    text = refusal_of(ferry, a.at(), LoginFailed)
    assert "“Too many authentication failures”" in text and "IdentitiesOnly" in text


@BOTH_TRANSPORTS
def test_a_banner_is_quoted_with_a_refusal(ferry, centers, tmp_path):
    a = centers.start("a", sshd=f"Banner {write(tmp_path / 'banner', b'Closed until Monday')}")
    a.authorized_keys.write_text("")
    assert "“Closed until Monday”" in refusal_of(ferry, a.at(), LoginFailed)


@BOTH_TRANSPORTS
def test_a_jump_that_is_forbidden_is_named(ferry, centers):
    centers.start("gate", sshd="AllowTcpForwarding no")
    assert "dministratively prohibited" in refusal_of(ferry, centers.start("a", ssh="ProxyJump gate").at(), TurnedAway)


@BOTH_TRANSPORTS
@pytest.mark.parametrize("why", ["busy", *(["penalty"] if openssh_version() >= (9, 8) else [])])
def test_a_server_that_turns_logins_away_is_not_blamed_on_the_network(ferry, centers, stack, why):
    a = centers.start("a", sshd="MaxStartups 1" if why == "busy" else "PerSourcePenalties noauth:60\nLogLevel VERBOSE")
    if why == "busy":
        stack.enter_context(a.kept_busy())
    else:
        subprocess.run(["ssh", "-F", centers.ssh_config, "-o", "PubkeyAuthentication=no", "a"], capture_output=True)
        eventually(lambda: "penalty" in a.log)
    with pytest.raises(TurnedAway, match=BUSY) as caught:
        ferry.list(a.at())
    assert "VPN" not in str(caught.value)


def disconnect_packet(words):
    payload = b"\1" + (12).to_bytes(4) + string(words) + string(b"")
    padding = 4 + -(len(payload) + 9) % 8
    return string(bytes([padding]) + payload + bytes(padding))


@BOTH_TRANSPORTS
@pytest.mark.parametrize(
    ("sent", "kind", "words"),
    [
        (b"SSH-2.0-other\r\n" + disconnect_packet(b"Too many users\x1b[2J"), TurnedAway, "“Too many users"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", Unreachable, "not answer as an SSH server. It says: “HTTP/1.1 400"),
    ],
    ids=["disconnect", "web server"],
)
def test_other_first_words_are_quoted_as_text(ferry, centers, sent, kind, words):
    def answer():
        with server.accept()[0] as client, contextlib.suppress(OSError):
            client.sendall(sent)
            client.shutdown(socket.SHUT_WR)
            while client.recv(10_000):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(Unreachable, match=words) as caught:
            ferry.list(f"127.0.0.1:{server.getsockname()[1]}:")
    assert type(caught.value) is kind and "\x1b" not in str(caught.value)


def test_a_hop_that_is_turned_away_waits_and_asks_for_no_switch(ferry, centers, quick_probes, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.hop.side_finder.AFTER_REFUSAL_SECONDS", 0.1)
    a = centers.start("a")
    b = centers.start("b", sshd="MaxStartups 1")
    ferry.engine.save_site(SshSite("b", vpn="B")).result()
    ferry.engine.save_vpn(Vpn("B", f"touch {tmp_path}/switched", automatic=True)).result()
    write(a.root / "f")
    with b.kept_busy():
        ferry.start(a.at("f"), b.at(), route=Route.HOP)
        [need] = eventually(lambda: ferry.seen(NeedNetwork))
    assert ferry.end().status.state is JobState.DONE
    assert "accepts no login at the moment" in need.message and "VPN" not in need.message and not need.hop
    assert not (tmp_path / "switched").exists()
