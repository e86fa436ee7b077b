"""A server with `ChannelTimeout` closes idle channels. That must not cost a new login, and so a new code."""

import asyncio
import os

import pytest

from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.sftp.session import Session
from hpcferry.model.files.segments import Segment
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh.config import resolve
from hpcferry.ssh.sharing.logins import SharedLogins
from tests.rig.center import eventually
from tests.rig.ferry import BOTH_TRANSPORTS

pytestmark = BOTH_TRANSPORTS


@pytest.fixture
def strict(centers, monkeypatch):
    monkeypatch.setattr("hpcferry.ssh.idle_channels.KEEP_ALIVE_SECONDS", 0.2)
    return centers.start("a", sshd="ChannelTimeout session:*=2s\nLogLevel VERBOSE")


def all_channels_are_closed(center):
    return center.log.count("Starting session") == center.log.count("Close session")


def test_idle_channels_are_opened_again_on_the_same_login(strict, ferry, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).write_bytes(os.urandom(3 << 20))
    assert ferry.copy(tmp_path / "first", strict.at()).status.state.value == "done"
    eventually(lambda: all_channels_are_closed(strict))
    assert ferry.copy(tmp_path / "second", strict.at()).status.state.value == "done"
    assert (strict.root / "second").read_bytes() == (tmp_path / "second").read_bytes()
    assert len(ferry.list(strict.at()).entries) == 2
    assert strict.log.count("Starting session: command") >= 2  # the shell was opened again too
    assert strict.logins == 1


def test_an_open_file_and_a_silent_command_outlast_the_timeout(strict, centers, transport, home):
    path = os.fsencode(strict.root / "f")

    async def work():
        site = SshSite("a", transport=transport)
        session = await Session.open(site, resolve(site, centers.ssh_config), None, SharedLogins(home))
        try:
            await session.open_data_channels().result()
            endpoint = SftpEndpoint(session)
            writer = await endpoint.open_writer(path, 4, create=True)
            shell = await session.shell()
            assert await shell.run(b"sleep 3; echo awake") == b"awake\n"
            await writer.write(0, b"data")
            await writer.close()
            return await endpoint.digests_at_site(path, [Segment(0, 4)], 4)
        finally:
            session.close()

    assert asyncio.run(work())
    assert "Close session" in strict.log
    assert (strict.root / "f").read_bytes() == b"data"
    assert strict.logins == 1


def test_a_login_that_another_program_holds_outlasts_the_timeout(strict, command, stack):
    assert command("login", "a").returncode == 0
    stack.callback(command, "logout")
    eventually(lambda: all_channels_are_closed(strict))
    assert command("ls", strict.at()).returncode == 0
    assert strict.logins == 1
