"""The paths that each kind of ssh for Windows prints, and the agent that is used."""

import asyncio
import os
import secrets
from pathlib import Path

import pytest

from hpcferry.agent.client import running_agents
from hpcferry.agent.key_format import string
from hpcferry.agent.wire import MessageType
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh.config import resolve
from tests.rig.trees import write


@pytest.fixture
def known_hosts(tmp_path, monkeypatch):
    """Returns a function that finds the known_hosts files, if an ssh in `folder` prints the given lists."""

    def find(folder, own, shared):
        lines = [
            "@echo off",
            "echo hostname fau",
            f"echo userknownhostsfile {own}",
            f"echo globalknownhostsfile {shared}",
        ]
        write(folder / "ssh.bat", "\r\n".join(lines).encode())
        monkeypatch.setenv("PATH", str(folder), os.pathsep)
        return resolve(SshSite("fau"), None).known_hosts

    return find


def test_the_ssh_of_windows(known_hosts, tmp_path):
    found = known_hosts(tmp_path / "OpenSSH", r"C:\Users\a b/.ssh/known_hosts", r"__PROGRAMDATA__\ssh/ssh_known_hosts")
    assert found == (Path("C:/Users/a b/.ssh/known_hosts"), Path(os.environ["PROGRAMDATA"], "ssh/ssh_known_hosts"))


def test_the_ssh_of_git_bash(known_hosts, tmp_path):
    folder = write(tmp_path / "Git/usr/bin/msys-2.0.dll").parent
    found = known_hosts(folder, "/c/Users/a b/.ssh/known_hosts /dev/null", "/etc/ssh/ssh_known_hosts")
    assert found == (Path("C:/Users/a b/.ssh/known_hosts"), Path(os.devnull), tmp_path / "Git/etc/ssh/ssh_known_hosts")


class AgentWithOneKey(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._transport.write(string(bytes([MessageType.KEYS]) + (1).to_bytes(4) + string(b"key") + string(b"mine")))


def test_the_agent_in_the_variable_is_used(monkeypatch):
    pipe = rf"\\.\pipe\hpcferry-test-{secrets.token_hex(8)}"
    monkeypatch.setenv("SSH_AUTH_SOCK", pipe)

    def keys():
        with running_agents("") as agents:
            return [agent.keys() for agent in agents]

    async def serve_and_ask():
        [server] = await asyncio.get_running_loop().start_serving_pipe(AgentWithOneKey, pipe)
        try:
            return await asyncio.to_thread(keys)
        finally:
            await asyncio.sleep(0.2)  # the server must see the end of the connection
            server.close()

    assert asyncio.run(serve_and_ask()) == [{b"key": b"mine"}]


def test_the_socket_file_of_git_bashs_agent_is_never_written_to(tmp_path):
    with running_agents(str(write(tmp_path / "agent.1", b"!<socket >1 s"))) as agents:
        assert agents == []
