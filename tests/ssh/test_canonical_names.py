"""With `CanonicalizeHostname`, a host has its full name only on the network that knows that name."""

import os
import socket

import pytest

from hpcferry.model.errors import Unreachable
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh.config import resolve
from tests.rig.center import program
from tests.rig.trees import MIB, noise, write


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    """Returns a file in the form of /etc/hosts. No other name can be found, and no name server is asked."""
    file = write(tmp_path / "hosts", b"")
    variables = f"LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_HOSTS={file}"
    without_network = f'#!/bin/sh\nexec unshare --map-root-user --net env {variables} {program("ssh")} "$@"'
    write(tmp_path / "bin/ssh", without_network.encode(), mode=0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    look_up = socket.getaddrinfo

    def look_up_in_file(name, port, *arguments, **options):
        if name.rstrip(".") not in ["127.0.0.1", *file.read_text().split()]:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up("127.0.0.1", port, type=socket.SOCK_STREAM)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_in_file)
    return file


@pytest.mark.parametrize("fallback", ["yes", "no"])
def test_a_hop_waits_for_the_network_that_knows_the_name(ferry, centers, net, hosts, fallback):
    centers.configure(
        "Host a\nHostName login\nCanonicalizeHostname yes\nCanonicalDomains a.test\n"
        f"CanonicalizeFallbackLocal {fallback}"
    )
    centers.known_hosts.write_text(f"{centers.known_hosts.read_text()}[login.a.test]:{net.a.port} {net.a.host_key}")

    def change_names(need):
        hosts.write_text("127.0.0.1 login.a.test\n" if need.site == "a" else "")

    write(net.a.root / "f", noise(3 * MIB))
    net.switch("")
    ferry.start(net.a.at("f"), net.b.at(), cache_limit=2 * MIB)
    assert net.switch_until_done(ferry, between=change_names).status.state is JobState.DONE
    assert net.visits.count("a") > 1


@pytest.mark.parametrize("reader", ["ssh", "our own"])
def test_the_full_name_selects_further_settings(hosts, tmp_path, monkeypatch, reader):
    settings = "CanonicalizeHostname yes\nCanonicalDomains a.test b.test\nHost *.b.test\nUser ann"
    config = write(tmp_path / "config", settings.encode())
    if reader == "our own":
        monkeypatch.setattr("shutil.which", lambda program: None)
    hosts.write_text("127.0.0.1 login.b.test\n")
    address = resolve(SshSite("login"), config).address
    assert address == "ann@login.b.test:22"
    hosts.write_text("127.0.0.1 login.a.test\n")
    with pytest.raises(Unreachable, match=r"does not lead to login\.b\.test"):
        resolve(SshSite("login"), config).require_network_of(address)
